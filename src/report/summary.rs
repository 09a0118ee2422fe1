//! The figures for a set of runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::results::{Column, Run, Verdict, scores};
use crate::expect::WrongArgument;
use crate::stats;

pub const NO_CATEGORY: &str = "(none)";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub passed: usize,
    pub failed: usize,
    /// Lost runs. They are in no rate or mean.
    pub errors: usize,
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
        let count = |verdict| runs.iter().filter(|run| run.verdict == verdict).count();
        let (passed, failed) = (count(Verdict::Passed), count(Verdict::Failed));
        let mean = |figure: fn(&Run) -> Option<f64>| {
            stats::mean(runs.iter().filter(|run| !run.is_lost()).filter_map(|run| figure(run)))
        };
        let scores = scores(runs.iter().copied());
        let pass_k = |k| {
            stats::mean(
                scores.values().filter(|s| s.judged >= k).map(|s| stats::pass_k(s.passed, s.judged, k)),
            )
        };
        let mut paid = runs
            .iter()
            .filter(|run| run.cost.is_some() || run.tokens.is_some_and(|tokens| tokens > 0.0))
            .peekable();
        Self {
            errors: runs.len() - passed - failed,
            errors_by_cause: tally(
                runs.iter().filter_map(|run| {
                    if let Verdict::Lost(cause) = run.verdict { Some(cause) } else { None }
                }),
            ),
            pass_rate: stats::rate(passed, passed + failed),
            interval: stats::wilson(passed, passed + failed),
            pass_k: (1..=LARGEST_K).map_while(|k| Some((k, pass_k(k)?))).collect(),
            mean_steps: mean(|run| run.steps.map(|steps| steps as f64)),
            mean_latency_ms: mean(|run| run.latency_ms),
            mean_tokens: mean(|run| run.tokens),
            cost: paid.peek().is_some().then(|| paid.map(|run| run.cost).sum()).flatten(),
            passed,
            failed,
        }
    }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    items.fold(BTreeMap::new(), |mut counts, item| {
        *counts.entry(item).or_default() += 1;
        counts
    })
}

/// The first call of each run against the one that its rules expect.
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
        let (mut all, total) = (Self::default(), pairs.values().sum());
        for ((expected, selected), count) in pairs {
            *match (&expected, &selected) {
                _ if expected == selected => &mut all.correct,
                (None, _) => &mut all.false_accept,
                (_, None) => &mut all.false_reject,
                _ => &mut all.wrong_tool,
            } += count;
            if let Some(name) = &expected {
                let tool = all.tools.entry(name.clone()).or_default();
                tool.expected += count;
                tool.correct += if expected == selected { count } else { 0 };
            }
            selected.iter().for_each(|name| all.tools.entry(name.clone()).or_default().selected += count);
            all.confusions.extend((expected != selected).then_some(Confusion { expected, selected, count }));
        }
        for tool in all.tools.values_mut() {
            (tool.precision, tool.recall) =
                (stats::rate(tool.correct, tool.selected), stats::rate(tool.correct, tool.expected));
        }
        all.confusions.sort_by_key(|confusion| std::cmp::Reverse(confusion.count));
        Self { accuracy: stats::rate(all.correct, total), ..all }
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

pub fn by_category(runs: &[Run]) -> BTreeMap<&str, Vec<&Run>> {
    runs.iter().fold(BTreeMap::new(), |mut groups, run| {
        groups.entry(run.category.as_deref().unwrap_or(NO_CATEGORY)).or_insert_with(Vec::new).push(run);
        groups
    })
}

impl<'a> Summary<'a> {
    pub fn of(Column { label, runs, .. }: &'a Column) -> Self {
        let wrong = tally(runs.iter().filter(|run| !run.is_lost()).flat_map(|run| &run.wrong_arguments));
        let mut wrong_arguments: Vec<_> =
            wrong.into_iter().map(|(wrong, count)| Counted { wrong, count }).collect();
        wrong_arguments.sort_by_key(|counted| std::cmp::Reverse(counted.count));
        let mut failures = BTreeMap::new();
        for run in runs.iter().filter(|run| run.verdict != Verdict::Passed) {
            let Run { name, category, reason, calls, known_failure, .. } = run;
            let case =
                Case { test: name, category, lost: run.is_lost(), runs: 0, reason, calls, known_failure };
            failures.entry((run.is_lost(), category, name, &run.key)).or_insert(case).runs += 1;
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
        }
    }
}
