use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::page::{Format, Page, decimal};
use super::{Status, comparisons};
use crate::failure::Result;
use crate::report::compare::{self, Change, Comparison, Question};
use crate::report::growth::{self, Excess, Size, Tokens};
use crate::report::results::{ReadOptions, Results};
use crate::text;

/// Show what changed between two runs; exit with 1 on a significant drop, a broken critical test, or tests that lost their verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval compare main.json branch.json --markdown")]
pub struct Args {
    /// A file from `promptfoo eval -o`, or a folder of them
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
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
        let (before, after) = (read(self.before)?, read(self.after)?);
        let (compared, unmatched) = compare::compare(&before, &after, Question::TheseTests)?;
        let tokens = growth::tokens(&before, &after);
        if self.max_token_growth.is_some() {
            growth::require_measured(&tokens)?;
        }
        let columns: Vec<_> = compared
            .iter()
            .zip(tokens)
            .map(|(comparison, tokens)| Column {
                token_excesses: (self.max_token_growth)
                    .map_or(Vec::new(), |limit| tokens.excesses(limit)),
                comparison,
                tokens,
            })
            .collect();
        let pass = columns
            .iter()
            .all(|column| !column.comparison.is_regression() && column.token_excesses.is_empty());
        let data = json!({"pass": pass, "providers": columns, "unmatched": unmatched});
        self.output.print(data, |page| {
            page.heading(if pass {
                describe_pass(&compared)
            } else {
                describe_regression(&columns)
            });
            let excesses = comparisons::once_each(&columns, |column| {
                let sentences = column.token_excesses.iter().map(describe_excess);
                (&column.comparison.label, sentences.collect())
            });
            page.list(excesses);
            comparisons::write(page, &compared);
            write_tokens(page, &columns);
            if !unmatched.is_empty() {
                let labels = text::list(&unmatched, 10);
                page.say(format!("In one run only, so not compared: {labels}."));
            }
        })?;
        Ok(Status::of(pass))
    }
}

fn describe_regression(columns: &[Column]) -> String {
    let any = |has: fn(&Column) -> bool| columns.iter().any(has);
    let worse: Vec<_> = labels_of(columns.iter().map(|one| one.comparison), Change::Worse);
    let kinds = [
        (
            !worse.is_empty(),
            format!("worse in {}", text::list(&worse, 3)),
        ),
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
    format!("A regression: {}", words.join("; "))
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
