use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::page::{Format, Page, decimal, quoted};
use super::{Status, comparisons};
use crate::failure::{Failure, Result};
use crate::record::TestInfo;
use crate::report::compare::{Change, Comparison};
use crate::report::effort::{self, Effort};
use crate::report::growth::{self, Excess, Size, Tokens};
use crate::report::pairing::Paired;
use crate::report::regression::{Decision, Policy};
use crate::report::results::{ReadOptions, Results};
use crate::text;

/// Compare results before and after a change, or providers with a baseline; exit with 1 unless a large drop is ruled out
#[derive(clap::Args)]
#[command(after_help = "Examples:
  promptfoo-mcp-eval compare main.json branch.json --markdown
  promptfoo-mcp-eval compare results.json --baseline 'all tools'")]
pub struct Args {
    /// Files from `promptfoo eval -o`, or folders of them: one before and one after, or with --baseline those of one run
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// Compare each other provider with the one that has this label, and name the cheapest that is not worse
    #[arg(long, value_name = "LABEL")]
    baseline: Option<String>,
    /// How far the pass rate may fall while that is not significant; 0.1 is ten points
    #[arg(long, value_name = "RATE", default_value = "0.1", value_parser = super::rate)]
    max_drop: f64,
    /// Accept a run that left tests or providers out, and compare what both runs have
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
    #[serde(flatten)]
    effort: Effort,
    tokens: Tokens,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    token_excesses: Vec<Excess>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let read = |paths: &[PathBuf]| {
            let options = ReadOptions {
                counts_tokens: true,
                ..ReadOptions::default()
            };
            Results::read_with(paths, options)
        };
        let (first, second);
        let paired = match (&self.baseline, &self.results[..]) {
            (Some(label), paths) => {
                first = read(paths)?;
                Paired::with_baseline(&first, label)?
            }
            (None, [_, _]) => {
                (first, second) = (read(&self.results[..1])?, read(&self.results[1..])?);
                Paired::runs(&first, &second)
            }
            _ => {
                return Err(Failure::config("`compare` needs two things to compare")
                    .hint("Give it BEFORE and AFTER, or one run and --baseline LABEL."));
            }
        };
        let policy = Policy {
            max_drop: self.max_drop,
            is_partial: self.partial,
        };
        let decision = Decision::of(&paired, policy)?;
        let compared = &decision.columns;
        let tokens = growth::tokens(&paired);
        if self.max_token_growth.is_some() {
            growth::require_measured(&tokens)?;
        }
        let efforts =
            (paired.columns.iter()).map(|columns| Effort::of(*columns, paired.columns.len()));
        // The columns that are gone come last, and have no figures.
        let figures = tokens
            .into_iter()
            .zip(efforts)
            .chain(std::iter::repeat_with(Default::default));
        let columns: Vec<_> = compared
            .iter()
            .zip(figures)
            .map(|(comparison, (tokens, effort))| Column {
                token_excesses: (self.max_token_growth)
                    .map_or(Vec::new(), |limit| tokens.excesses(limit)),
                comparison,
                effort,
                tokens,
            })
            .collect();
        let pass = decision.passes()
            && columns
                .iter()
                .all(|column| column.token_excesses.is_empty());
        let rerun = rerun(&decision.to_rerun, &self.results[self.results.len() - 1]);
        let mut data = json!({"pass": pass, "providers": columns, "rerun": rerun});
        crate::json::merge(&mut data, json!(decision));
        let rivals = paired.columns.iter().zip(&columns);
        let cheapest =
            effort::cheapest(rivals.map(|(pair, own)| (*pair, own.comparison, &own.effort)));
        if let Some(baseline) = &self.baseline {
            data["baseline"] = baseline.as_str().into();
            data["cheapest"] = json!(cheapest.map(|(label, _)| label));
        }
        self.output.print(data, |page| {
            page.heading(match &self.baseline {
                Some(baseline) => describe_rivals(baseline, compared),
                None if pass => describe_pass(compared),
                None => describe_failure(&decision, &columns),
            });
            let excesses = comparisons::once_each(&columns, |column| {
                let sentences = column.token_excesses.iter().map(describe_excess);
                (&column.comparison.label, sentences.collect())
            });
            page.list(excesses);
            comparisons::write_verdicts(page, compared);
            let efforts = columns.iter().map(|own| (&own.comparison.label, &own.effort));
            if self.baseline.is_some() {
                comparisons::write_efforts(page, efforts);
                page.say(match cheapest {
                    Some((label, true)) => format!("The cheapest provider that is not worse: {label}."),
                    Some((label, false)) => format!("The cheapest provider that is not worse, by its tokens: {label}."),
                    None => "No provider can be named the cheapest, since one has no count of its tokens.".into(),
                });
            } else {
                comparisons::write_changes(page, compared);
                write_tokens(page, &columns);
            }
            if !decision.unmatched.is_empty() {
                page.say(format!("In one run only: {}.", text::list(&decision.unmatched, 10)));
            }
            if let Some(command) = rerun {
                let how = if self.baseline.is_some() { "and compare only its file" } else { "before and after the change, and compare only the two new files" };
                page.entry(format!("To settle whether those tests broke, run this {how} with --partial. The runs above chose the tests, and so cannot count"), command);
            }
        })?;
        Ok(Status::of(pass))
    }
}

/// promptfoo's command for fresh runs of these tests, by the narrowest filter that they allow.
fn rerun(tests: &[&TestInfo], after: &Path) -> Option<String> {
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
            "tests now end in errors".into(),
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

fn describe_rivals(baseline: &str, compared: &[Comparison]) -> String {
    let words_for = |one: &Comparison| match one.verdict {
        Change::Better => "better",
        Change::Worse => "worse",
        Change::Undecided if one.delta > 0.0 => "undecided",
        Change::Undecided => "perhaps worse",
        _ => "",
    };
    let kinds = ["better", "worse", "perhaps worse", "undecided"];
    let found = kinds.into_iter().filter_map(|words| {
        let alike = compared.iter().filter(|one| words_for(one) == words);
        let labels = Vec::from_iter(alike.map(|one| &one.label));
        let verb = if labels.len() == 1 { "is" } else { "are" };
        (!labels.is_empty()).then(|| format!("{} {verb} {words}", text::list(labels, 3)))
    });
    match found.collect::<Vec<_>>().join("; ") {
        none if none.is_empty() => {
            format!("Against {baseline}: no proven difference in the pass rate")
        }
        words => format!("Against {baseline}: {words}"),
    }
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
            "No proven change: {fixed} fixed and {broken} broken is not significant on any provider"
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
