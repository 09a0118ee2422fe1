//! The figures for a set of runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::coverage::Coverage;
use super::notices::{self, Notice};
use super::results::{Column, Results};
use super::run::{Run, scores};
use super::server::{self, CountedError, ToolFigures};
use super::stats::{self, tally};
use crate::record::{Verdict, WrongArgument};

pub const NO_CATEGORY: &str = "(none)";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub passed: usize,
    pub failed: usize,
    /// Lost runs. They are in no rate or mean.
    pub errors: usize,
    /// Runs with no check. They are in no rate.
    pub unchecked: usize,
    pub errors_by_cause: BTreeMap<&'static str, usize>,
    pub pass_rate: Option<f64>,
    pub interval: [f64; 2],
    /// For each k, the mean over the tests that have k runs or more.
    pub pass_k: BTreeMap<usize, f64>,
    pub mean_steps: Option<f64>,
    pub mean_latency_ms: Option<f64>,
    pub mean_tokens: Option<f64>,
    /// Of all runs, lost ones too. Absent unless each run that used tokens has a price.
    pub cost: Option<f64>,
}

/// Reliability over more repeats than this is not worth a figure.
const LARGEST_K: usize = 32;

impl Figures {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let runs: Vec<_> = runs.into_iter().collect();
        let count = |verdict| runs.iter().filter(|run| run.verdict() == verdict).count();
        let passed = count(Verdict::Passed);
        let failed = count(Verdict::Failed);
        let mean = |figure: fn(&Run) -> Option<f64>| {
            stats::mean(
                runs.iter()
                    .filter(|run| !run.is_lost())
                    .filter_map(|run| figure(run)),
            )
        };
        let scores = scores(runs.iter().copied());
        let pass_k = |k| {
            stats::mean(
                scores
                    .values()
                    .filter(|s| s.judged >= k)
                    .map(|s| stats::pass_k(s.passed, s.judged, k)),
            )
        };
        let mut paid = runs
            .iter()
            .filter(|run| run.cost.is_some() || run.tokens.is_some_and(|tokens| tokens > 0.0))
            .peekable();
        Self {
            errors: runs.iter().filter(|run| run.is_lost()).count(),
            unchecked: count(Verdict::Unchecked),
            errors_by_cause: tally(runs.iter().filter_map(|run| {
                if let Verdict::Lost(cause) = run.verdict() {
                    Some(cause.name())
                } else {
                    None
                }
            })),
            pass_rate: stats::rate(passed, passed + failed),
            interval: stats::interval(&scores.values().copied().collect::<Vec<_>>()),
            pass_k: (1..=LARGEST_K)
                .map_while(|k| Some((k, pass_k(k)?)))
                .collect(),
            mean_steps: mean(|run| run.steps.map(|steps| steps as f64)),
            mean_latency_ms: mean(|run| run.latency_ms),
            mean_tokens: mean(|run| run.tokens),
            cost: paid
                .peek()
                .is_some()
                .then(|| paid.map(|run| run.cost).sum())
                .flatten(),
            passed,
            failed,
        }
    }
}

/// The tool that each run chose, against the one that its rules expect.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Selections {
    pub correct: usize,
    pub wrong_tool: usize,
    /// A call where none was wanted.
    pub false_accept: usize,
    /// No call where one was wanted.
    pub false_reject: usize,
    pub accuracy: Option<f64>,
    pub tools: BTreeMap<String, ToolRates>,
    /// The commonest first. `None` is no call.
    pub confusions: Vec<Confusion>,
}

#[derive(Default, Serialize)]
pub struct ToolRates {
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub expected: usize,
    pub selected: usize,
    pub correct: usize,
}

#[derive(Clone, Serialize)]
pub struct Confusion {
    pub expected: Option<String>,
    pub selected: Option<String>,
    pub count: usize,
}

impl Selections {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let pairs = tally(
            runs.into_iter()
                .filter(|run| !run.is_lost())
                .filter_map(|run| run.selection.clone())
                .map(|s| (s.expected, s.selected)),
        );
        let mut all = Self::default();
        let total = pairs.values().sum();
        for ((expected, selected), count) in pairs {
            match (&expected, &selected) {
                _ if expected == selected => all.correct += count,
                (None, _) => all.false_accept += count,
                (_, None) => all.false_reject += count,
                _ => all.wrong_tool += count,
            }
            if let Some(name) = &expected {
                let tool = all.tools.entry(name.clone()).or_default();
                tool.expected += count;
                tool.correct += if expected == selected { count } else { 0 };
            }
            if let Some(name) = &selected {
                all.tools.entry(name.clone()).or_default().selected += count;
            }
            if expected != selected {
                all.confusions.push(Confusion {
                    expected,
                    selected,
                    count,
                });
            }
        }
        for tool in all.tools.values_mut() {
            tool.precision = stats::rate(tool.correct, tool.selected);
            tool.recall = stats::rate(tool.correct, tool.expected);
        }
        all.confusions
            .sort_by_key(|confusion| std::cmp::Reverse(confusion.count));
        Self {
            accuracy: stats::rate(all.correct, total),
            ..all
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary<'a> {
    pub label: &'a str,
    #[serde(flatten)]
    pub figures: Figures,
    pub categories: BTreeMap<&'a str, Figures>,
    pub selection: Selections,
    /// The commonest first.
    pub wrong_arguments: Vec<Counted<'a>>,
    pub failures: Vec<Case<'a>>,
    #[serde(flatten)]
    pub server: ServerSide<'a>,
}

/// What the runs say about the server, whatever their verdicts.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerSide<'a> {
    /// The model made calls, and none succeeded.
    pub every_call_failed: bool,
    pub notices: Vec<Notice<'a>>,
    pub tools: Vec<ToolFigures<'a>>,
    pub coverage: Coverage<'a>,
    pub error_texts: Vec<CountedError<'a>>,
}

impl<'a> ServerSide<'a> {
    pub fn of(runs: impl Iterator<Item = &'a Run> + Clone, results: &'a Results) -> Self {
        Self {
            every_call_failed: notices::has_every_call_failed(runs.clone()),
            notices: notices::notices(runs.clone()),
            tools: server::tools(runs.clone()),
            coverage: Coverage::of(runs.clone(), results.runs()),
            error_texts: server::errors(runs),
        }
    }
}

#[derive(Serialize)]
pub struct Counted<'a> {
    #[serde(flatten)]
    pub wrong: &'a WrongArgument,
    pub count: usize,
}

/// A test's runs that did not pass, shown by the first of them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Case<'a> {
    pub test: &'a str,
    pub category: &'a Option<String>,
    pub lost: bool,
    pub runs: usize,
    pub reason: &'a str,
    pub calls: &'a [String],
    pub known_failure: &'a Option<String>,
}

pub fn by_category<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeMap<&'a str, Vec<&'a Run>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for run in runs {
        groups
            .entry(run.test.category.as_deref().unwrap_or(NO_CATEGORY))
            .or_default()
            .push(run);
    }
    groups
}

impl<'a> Summary<'a> {
    pub fn of(Column { label, runs, .. }: &'a Column, results: &'a Results) -> Self {
        let wrong = tally(
            runs.iter()
                .filter(|run| !run.is_lost())
                .flat_map(|run| &run.wrong_arguments),
        );
        let mut wrong_arguments: Vec<_> = wrong
            .into_iter()
            .map(|(wrong, count)| Counted { wrong, count })
            .collect();
        wrong_arguments.sort_by_key(|counted| std::cmp::Reverse(counted.count));
        let mut failures = BTreeMap::new();
        for run in runs.iter().filter(|run| run.cause().is_some()) {
            let test = &run.test;
            let case = Case {
                test: &test.name,
                category: &test.category,
                lost: run.is_lost(),
                runs: 0,
                reason: &run.reason,
                calls: &run.calls,
                known_failure: &test.known_failure,
            };
            failures
                .entry((run.is_lost(), &test.category, &test.name, &test.id))
                .or_insert(case)
                .runs += 1;
        }
        Self {
            label,
            figures: Figures::of(runs),
            categories: by_category(runs)
                .into_iter()
                .map(|(category, runs)| (category, Figures::of(runs)))
                .collect(),
            selection: Selections::of(runs),
            failures: failures.into_values().collect(),
            wrong_arguments,
            server: ServerSide::of(runs.iter(), results),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::report::testing::{repeats, results, row, run};

    #[test]
    fn lost_runs_are_counted_beside_the_rate() {
        let results = results([repeats("m", "a", "++?"), repeats("m", "b", "+-")]);
        let figures = Figures::of(&results.columns[0].runs);
        assert_eq!(figures.pass_rate, Some(0.75));
        assert_eq!(figures.errors_by_cause, [("server", 1)].into());
        assert_eq!(figures.pass_k, [(1, 0.75), (2, 0.5)].into());
    }

    #[test]
    fn each_kind_of_selection_is_counted() {
        let choices = json!([["a", "a"], ["a", "b"], ["a", "b"], ["a", null], [null, "a"]]);
        let chosen = |pair: &serde_json::Value| {
            let selection = json!({"expected": pair[0], "selected": pair[1]});
            run(row(
                "t",
                false,
                json!({"gradingResult": {"pass": false, "metadata": {"mcpEval": {"selection": selection}}}}),
            ))
        };
        let runs: Vec<_> = crate::json::items(&choices).iter().map(chosen).collect();
        let all = Selections::of(&runs);
        assert_eq!(
            [
                all.correct,
                all.wrong_tool,
                all.false_reject,
                all.false_accept
            ],
            [1, 2, 1, 1]
        );
        assert_eq!(
            [all.tools["a"].precision, all.tools["a"].recall],
            [Some(0.5), Some(0.25)]
        );
        assert_eq!(all.confusions[0].count, 2);
    }
}
