//! What training results say: where to look next, and whether a change helped.

use std::collections::BTreeMap;

use serde_json::Value;

use super::split::request_of;
use crate::catalog::Tool;
use crate::report::results::{Column, Results, Run, Verdict, scores};
use crate::{json, stats, text};

const FAILURES_SHOWN: usize = 10;
const PASSES_SHOWN: usize = 5;

fn runs(results: &Results) -> impl Iterator<Item = &Run> {
    results.columns.iter().flat_map(|column| &column.runs)
}

/// The mean over tests of each one's pass rate.
fn column_accuracy(column: &Column) -> f64 {
    stats::mean(scores(&column.runs).values().map(|score| score.passed as f64 / score.judged as f64))
        .unwrap_or(0.0)
}

pub fn accuracy(results: &Results) -> f64 {
    stats::mean(results.columns.iter().map(column_accuracy)).unwrap_or(0.0)
}

/// The target is met when the weakest model meets it.
pub fn lowest_accuracy(results: &Results) -> f64 {
    results.columns.iter().map(column_accuracy).fold(1.0, f64::min)
}

/// Tokens and dollars.
pub fn spent(results: &Results) -> (f64, f64) {
    runs(results).fold((0.0, 0.0), |(tokens, cost), run| {
        (tokens + run.tokens.unwrap_or(0.0), cost + run.cost.unwrap_or(0.0))
    })
}

/// The tool, or the confused pair, that a run is about.
fn subject(run: &Run, tools: &[Tool]) -> Vec<String> {
    let chosen =
        run.selection.iter().flat_map(|selection| selection.expected.iter().chain(&selection.selected));
    let names = chosen.chain(run.wrong_arguments.iter().take(1).map(|wrong| &wrong.tool));
    let mut names: Vec<_> =
        names.filter(|name| tools.iter().any(|tool| tool.name() == *name)).take(2).cloned().collect();
    names.sort();
    names.dedup();
    names
}

/// Each subject of failures with their number, the worst first.
pub fn trouble(results: &Results, tools: &[Tool]) -> Vec<(Vec<String>, usize)> {
    let mut counts: BTreeMap<Vec<String>, usize> = BTreeMap::new();
    let failed = runs(results).filter(|run| run.verdict == Verdict::Failed);
    failed
        .map(|run| subject(run, tools))
        .filter(|names| !names.is_empty())
        .for_each(|names| *counts.entry(names).or_default() += 1);
    let mut trouble: Vec<_> = counts.into_iter().collect();
    trouble.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    trouble
}

/// The failures and the passes that concern `focus`, as lines for the rewriter.
pub fn examples(
    results: &Results,
    tests: &[Value],
    tools: &[Tool],
    focus: &[String],
) -> (Vec<String>, Vec<String>) {
    let requests: BTreeMap<_, _> = tests
        .iter()
        .map(|test| (json::as_text(&test["metadata"]["id"]).trim().to_owned(), request_of(test)))
        .collect();
    let lines = |verdict, most| {
        let line = |run: &Run| {
            let (request, names) =
                (Value::from(text::clip(requests.get(&run.name)?, 400)), subject(run, tools));
            let outcome = if verdict == Verdict::Passed {
                names.join(", ")
            } else {
                text::clip(&text::one_line(&run.reason), 300).into()
            };
            names
                .iter()
                .any(|name| focus.contains(name))
                .then(|| (run.key.clone(), format!("- {request}: {outcome}")))
        };
        // By key: one line a test, in an order that favours no tool.
        runs(results)
            .filter(|run| run.verdict == verdict)
            .filter_map(line)
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .take(most)
            .collect()
    };
    (lines(Verdict::Failed, FAILURES_SHOWN), lines(Verdict::Passed, PASSES_SHOWN))
}

/// Why a change must not be kept, if so.
pub fn objection(before: &Results, after: &Results) -> Option<String> {
    for (old, new) in before.columns.iter().zip(&after.columns) {
        let flaws = |column: &Column, key: &str| {
            column
                .runs
                .iter()
                .filter(|run| run.key == key && (run.verdict != Verdict::Passed || run.has_failed_assertion))
                .count()
        };
        if let Some(run) =
            new.runs.iter().find(|run| run.critical && flaws(new, &run.key) > flaws(old, &run.key))
        {
            return Some(format!("it breaks the critical test {} on {}", run.name, new.label));
        }
        if column_accuracy(new) < column_accuracy(old) - 1e-9 {
            return Some(format!("it is worse on {}", new.label));
        }
    }
    (accuracy(after) <= accuracy(before) + 1e-9).then(|| "it does not help".into())
}

/// What words alone could not cure.
pub fn advice(results: &Results, tools: &[Tool]) -> Vec<String> {
    let advise = |(names, count): (Vec<String>, usize)| {
        let failures = text::count(count, "failure");
        let mut wrong = runs(results)
            .filter(|run| run.verdict == Verdict::Failed)
            .flat_map(|run| &run.wrong_arguments)
            .filter(|wrong| names.contains(&wrong.tool));
        match (&names[..], wrong.next()) {
            ([a, b], _) => format!(
                "{a} and {b} are still confused ({failures}). Rename them, or merge them into one tool with an optional parameter."
            ),
            (_, Some(wrong)) => format!(
                "`{}` of {} is still wrong ({failures}). Rename it, give it an `enum`, or make it optional.",
                wrong.argument, wrong.tool
            ),
            (names, None) => format!(
                "{} is still missed or misused ({failures}). Rename it, or make a required parameter optional.",
                names.join(", ")
            ),
        }
    };
    trouble(results, tools).into_iter().take(5).map(advise).collect()
}
