use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::page::{Format, Page, decimal};
use super::{Status, comparisons};
use crate::failure::Result;
use crate::record::TestInfo;
use crate::report::compare::{Change, Comparison};
use crate::report::growth::{self, Excess, Size, Tokens};
use crate::report::regression::{Decision, Policy};
use crate::report::results::{ReadOptions, Results};
use crate::text;

/// Show what changed between two runs; exit with 1 unless they rule out a large drop
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval compare main.json branch.json --markdown")]
pub struct Args {
    /// A file from `promptfoo eval -o`, or a folder of them
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// How far the pass rate may fall while that is not significant; 0.1 is ten points
    #[arg(long, value_name = "RATE", default_value = "0.1", value_parser = super::rate)]
    max_drop: f64,
    /// Compare only the tests and columns that both runs have
    #[arg(long)]
    partial: bool,
    /// Also exit with 1 if the tokens of the catalog or of results grow by more than this; 0.1 is 10%
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_token_growth: Option<f64>,
    #[command(flatten)]
    output: Format,
}

fn share(text: &str) -> Result<f64, String> {
    // 10 is far likelier to mean 10% than elevenfold, and would let any growth pass.
    text.parse()
        .ok()
        .filter(|share| (0.0..5.0).contains(share))
        .ok_or_else(|| "write a share below 5, such as 0.1 for 10%".into())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    tokens: Tokens,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    token_excesses: Vec<Excess>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let read = |path| {
            let options = ReadOptions {
                counts_tokens: true,
                ..ReadOptions::default()
            };
            Results::read_with(&[path], options)
        };
        let (before, after) = (read(self.before.clone())?, read(self.after.clone())?);
        let policy = Policy {
            max_drop: self.max_drop,
            is_partial: self.partial,
        };
        let decision = Decision::of(&before, &after, policy)?;
        let compared = &decision.columns;
        let tokens = growth::tokens(&before, &after);
        if self.max_token_growth.is_some() {
            growth::require_measured(&tokens)?;
        }
        let columns: Vec<_> = compared
            .iter()
            // The columns that are gone come last, and have no tokens.
            .zip(
                tokens
                    .into_iter()
                    .chain(std::iter::repeat_with(Tokens::default)),
            )
            .map(|(comparison, tokens)| Column {
                token_excesses: (self.max_token_growth)
                    .map_or(Vec::new(), |limit| tokens.excesses(limit)),
                comparison,
                tokens,
            })
            .collect();
        let pass = decision.passes()
            && columns
                .iter()
                .all(|column| column.token_excesses.is_empty());
        let rerun = rerun(&decision.to_rerun, &self.after);
        let mut data = json!({"pass": pass, "providers": columns, "rerun": rerun});
        crate::json::merge(&mut data, json!(decision));
        self.output.print(data, |page| {
            page.heading(if pass {
                describe_pass(compared)
            } else {
                describe_failure(&decision, &columns)
            });
            let excesses = comparisons::once_each(&columns, |column| {
                let sentences = column.token_excesses.iter().map(describe_excess);
                (&column.comparison.label, sentences.collect())
            });
            page.list(excesses);
            comparisons::write(page, compared);
            write_tokens(page, &columns);
            if !decision.unmatched.is_empty() {
                page.say(format!("In one run only: {}.", text::list(&decision.unmatched, 10)));
            }
            if let Some(command) = rerun {
                let advice = "To settle whether those tests broke, run this before and after the change, and compare only \
                    the two new files with --partial. The runs above chose the tests, and so cannot count";
                page.entry(advice, command);
            }
        })?;
        Ok(Status::of(pass))
    }
}

/// promptfoo's command for fresh runs of these tests, by the narrowest filter that they allow.
fn rerun(tests: &[&TestInfo], after: &Path) -> Option<String> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let all = |name: fn(&TestInfo) -> Option<String>| {
        tests
            .iter()
            .map(|test| name(test))
            .collect::<Option<BTreeSet<_>>>()
    };
    let joined = |names: BTreeSet<String>, between| Vec::from_iter(names).join(between);
    let described =
        all(|test| Some(regex::escape(test.description.as_ref()?).replace('\n', r"\n")));
    let filter = match (
        described,
        all(|test| Some(test.given_id.as_ref()?.replace(',', r"\,"))),
    ) {
        _ if tests.is_empty() => return None,
        (Some(descriptions), _) => format!(
            "--filter-pattern {}",
            quoted(&format!(r"^\s*({})\s*$", joined(descriptions, "|")))
        ),
        (_, Some(ids)) => format!(
            "--filter-metadata {}",
            quoted(&format!("id={}", joined(ids, ",")))
        ),
        _ => format!("--filter-failing {}", quoted(&after.display().to_string())),
    };
    Some(format!(
        "MCP_EVAL_RECORDING=off npx promptfoo eval {filter} --repeat 10 --no-cache -o rerun.json"
    ))
}

fn describe_failure(decision: &Decision, columns: &[Column]) -> String {
    let any = |has: fn(&Column) -> bool| columns.iter().any(has);
    let worse = labels_of(&decision.columns, Change::Worse);
    let is_undecided = decision.verdict == Change::Undecided;
    let kinds = [
        (
            !worse.is_empty(),
            format!("worse in {}", text::list(&worse, 3)),
        ),
        (
            is_undecided && decision.pooled.worst_delta < 0.0,
            format!(
                "the pass rate may have fallen by {:.0} points",
                -100.0 * decision.pooled.worst_delta
            ),
        ),
        (is_undecided, "these runs do not rule out a drop".into()),
        (
            any(|one| !one.comparison.broken_critical_tests.is_empty()),
            "a critical test broke".into(),
        ),
        (
            any(|one| !one.comparison.newly_lost.is_empty()),
            "tests lost their verdict".into(),
        ),
        (
            any(|one| !one.token_excesses.is_empty()),
            "tokens grew past the limit".into(),
        ),
    ];
    let found = kinds.into_iter().filter(|(is_so, _)| *is_so);
    let words: Vec<_> = found.map(|(_, words)| words).collect();
    let title = if is_undecided {
        "Undecided"
    } else {
        "A regression"
    };
    format!("{title}: {}", words.join("; "))
}

fn labels_of<'a>(all: impl IntoIterator<Item = &'a Comparison>, change: Change) -> Vec<&'a str> {
    let changed = all.into_iter().filter(|one| one.verdict == change);
    changed.map(|one| one.label.as_str()).collect()
}

fn describe_pass(compared: &[Comparison]) -> String {
    let better = labels_of(compared, Change::Better);
    if !better.is_empty() {
        format!("No regression, and better in {}", text::list(better, 3))
    } else if compared.iter().all(|one| one.fixed + one.broken == 0) {
        "No regression: no test changed".into()
    } else {
        let fixed: usize = compared.iter().map(|one| one.fixed).sum();
        let broken: usize = compared.iter().map(|one| one.broken).sum();
        format!(
            "No proven change: {fixed} fixed and {broken} broken is not significant in any column"
        )
    }
}

fn describe_excess(Excess { what, size }: &Excess) -> String {
    format!(
        "The tokens of {what} grew past the limit: {}",
        describe_size(*size)
    )
}

fn describe_size(Size { before, after }: Size) -> String {
    let change = comparisons::arrow([before, after].map(|tokens| decimal(Some(tokens), 0)));
    if before == after || before == 0.0 {
        return change;
    }
    format!("{change} ({:+.1}%)", (after / before - 1.0) * 100.0)
}

fn write_tokens(page: &mut Page, columns: &[Column]) {
    page.list(comparisons::once_each(columns, |column| {
        (&column.comparison.label, describe_tokens(&column.tokens))
    }));
    let unmeasured: BTreeSet<_> = columns
        .iter()
        .flat_map(|column| &column.tokens.unmeasured)
        .collect();
    if !unmeasured.is_empty() {
        let tools = text::list(unmeasured, 6);
        page.say(format!(
            "Growth is not known for results that are new or were cut: {tools}."
        ));
    }
}

fn describe_tokens(tokens: &Tokens) -> Vec<String> {
    let mut sentences = Vec::new();
    for (what, size) in [
        ("the catalog", tokens.catalog),
        ("a result", tokens.results),
    ] {
        if let Some(size) = size.filter(|size| size.before != size.after) {
            sentences.push(format!("Tokens of {what}: {}", describe_size(size)));
        }
    }
    sentences
}
