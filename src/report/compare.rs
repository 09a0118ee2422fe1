//! What changed between two runs, and whether that is more than chance.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalogs;
use super::pairing::{self, Pair, Paired};
use super::permutation::{self, Outcome};
use super::results::Column;
use super::run::{Run, Score};
use super::stats;
use super::summary::{Figures, Selections};
use crate::catalog::change;
use crate::json;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub label: String,
    /// The tests with a verdict on both sides. Every figure here is over these.
    pub paired: usize,
    /// Tests that are on one side only, or were lost on one.
    pub unpaired: usize,
    pub fixed: usize,
    pub broken: usize,
    /// The mean change in a test's pass rate.
    pub delta: f64,
    pub p_value: f64,
    /// For the number of columns. This one decides the verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adjusted_p_value: Option<f64>,
    pub verdict: Change,
    /// This field and the next three are for a `Decision` to fill.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub broken_critical_tests: Vec<String>,
    /// Tests that had a verdict, and now lose it to the server or the suite.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub newly_lost: Vec<String>,
    /// Tests that passed, and now have no verdict or no row.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gone_tests: Vec<String>,
    /// What the earlier run showed of the server, and the later one does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_shown: Option<String>,
    pub fixed_tests: Vec<String>,
    pub broken_tests: Vec<String>,
    pub before: Side,
    pub after: Side,
    pub confusions: Vec<ConfusionChange>,
    pub catalog_changes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Better,
    Worse,
    /// A large drop is neither proven nor ruled out.
    Undecided,
    #[serde(rename = "no_clear_change")]
    Unclear,
    TooLittleData,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    pub pass_rate: Option<f64>,
    pub selection_accuracy: Option<f64>,
    pub mean_steps: Option<f64>,
    pub mean_tokens: Option<f64>,
    pub mean_cost: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct ConfusionChange {
    pub expected: Option<String>,
    pub selected: Option<String>,
    pub before: usize,
    pub after: usize,
}

/// What a change is evidence about.
#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    /// Every run counts, so repeats can show that a few tests changed.
    TheseTests,
    /// A test counts once, since its repeats say nothing more about other requests.
    NewRequests,
}

pub fn columns(paired: &Paired, question: Question) -> Vec<Comparison> {
    let mut comparisons: Vec<_> = (paired.columns.iter())
        .map(|columns| Comparison::of(*columns, question))
        .collect();
    let raw: Vec<_> = comparisons
        .iter()
        .map(|comparison| comparison.p_value)
        .collect();
    for (comparison, adjusted) in comparisons.iter_mut().zip(stats::holm(&raw)) {
        comparison.adjusted_p_value = Some(adjusted);
        if adjusted >= stats::SIGNIFICANT && comparison.verdict != Change::TooLittleData {
            comparison.verdict = Change::Unclear;
        }
    }
    comparisons
}

impl Comparison {
    pub fn of([before, after]: [&Column; 2], question: Question) -> Self {
        let all = pairing::tests([before, after]);
        let paired: Vec<_> = all
            .iter()
            .filter(|pair| scores_of(pair).iter().all(|score| score.judged > 0))
            .collect();
        let change = |pair: &Pair| change_of(&scores_of(pair));
        let fixed_tests = names(paired.iter().copied().filter(|pair| change(pair) > 0.0));
        let broken_tests = names(paired.iter().copied().filter(|pair| change(pair) < 0.0));
        let fixed = fixed_tests.len();
        let broken = broken_tests.len();
        let delta = stats::mean(paired.iter().map(|pair| change(pair))).unwrap_or(0.0);
        let (outcome, has_risen) = match question {
            Question::TheseTests => (
                permutation::test(
                    &paired
                        .iter()
                        .map(|pair| scores_of(pair))
                        .collect::<Vec<_>>(),
                ),
                delta > 0.0,
            ),
            Question::NewRequests => (
                Outcome {
                    p_value: stats::mcnemar(fixed, broken),
                    least_p_value: stats::mcnemar(fixed + broken, 0),
                },
                fixed > broken,
            ),
        };
        let verdict = match outcome {
            Outcome {
                least_p_value: stats::SIGNIFICANT..,
                ..
            } => Change::TooLittleData,
            Outcome {
                p_value: stats::SIGNIFICANT..,
                ..
            } => Change::Unclear,
            // More requests gained than lost, but by so little that the rate has not risen.
            _ if has_risen && delta < 1e-9 => Change::Unclear,
            _ if has_risen => Change::Better,
            _ => Change::Worse,
        };
        let [old_runs, new_runs] = [0, 1].map(|side| {
            paired
                .iter()
                .flat_map(|pair| &pair[side])
                .copied()
                .filter(|run| run.has_passed().is_some())
                .collect::<Vec<_>>()
        });
        Self {
            label: if after.runs.is_empty() { before } else { after }
                .label
                .clone(),
            paired: paired.len(),
            unpaired: all.len() - paired.len(),
            p_value: outcome.p_value,
            adjusted_p_value: None,
            broken_critical_tests: Vec::new(),
            newly_lost: Vec::new(),
            gone_tests: Vec::new(),
            not_shown: None,
            before: Side::of(&old_runs),
            after: Side::of(&new_runs),
            confusions: confusion_changes([&old_runs, &new_runs]),
            catalog_changes: match [before, after].map(definitions) {
                [old, new] if old.is_empty() || new.is_empty() => Vec::new(),
                [old, new] => change::of_tools(&old, &new),
            },
            fixed,
            broken,
            delta,
            verdict,
            fixed_tests,
            broken_tests,
        }
    }
}

pub(super) fn scores_of(pair: &Pair) -> [Score; 2] {
    pair.each_ref().map(|runs| Score::of(runs, Run::has_passed))
}

pub(super) fn change_of([old, new]: &[Score; 2]) -> f64 {
    new.rate() - old.rate()
}

pub(super) fn names<'a>(pairs: impl Iterator<Item = &'a Pair<'a>>) -> Vec<String> {
    let runs = pairs.filter_map(|[before, after]| after.first().or(before.first()));
    let mut names: Vec<_> = runs.map(|run| run.test.name.clone()).collect();
    names.sort();
    names
}

impl Side {
    fn of(runs: &[&Run]) -> Self {
        let figures = Figures::of(runs.iter().copied());
        Self {
            pass_rate: figures.pass_k.get(&1).copied(),
            selection_accuracy: Selections::of(runs.iter().copied()).accuracy,
            mean_steps: figures.mean_steps,
            mean_tokens: figures.mean_tokens,
            mean_cost: figures.cost.map(|cost| cost / runs.len() as f64),
        }
    }
}

/// The largest first.
fn confusion_changes(sides: [&[&Run]; 2]) -> Vec<ConfusionChange> {
    let mut counts: BTreeMap<_, [usize; 2]> = BTreeMap::new();
    for (side, runs) in sides.into_iter().enumerate() {
        for confusion in Selections::of(runs.iter().copied()).confusions {
            counts
                .entry((confusion.expected, confusion.selected))
                .or_default()[side] = confusion.count;
        }
    }
    let mut changes = Vec::new();
    for ((expected, selected), [before, after]) in counts {
        if before != after {
            changes.push(ConfusionChange {
                expected,
                selected,
                before,
                after,
            });
        }
    }
    changes.sort_by_key(|change| std::cmp::Reverse(change.before.abs_diff(change.after)));
    changes
}

/// Each tool's words. Where tests saw different ones, the choice does not depend on which ran
/// first.
fn definitions(column: &Column) -> Vec<Value> {
    let catalogs = catalogs::distinct(column.runs.iter().map(|run| &run.catalog));
    let mut all: Vec<_> = catalogs.iter().flat_map(|one| one.definitions()).collect();
    all.sort_by_cached_key(|tool| (&tool.name, json::to_text(tool)));
    all.dedup_by_key(|tool| &tool.name);
    all.into_iter().map(json::to_value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::testing::{repeats, results};
    use serde_json::json;

    fn of_rows(
        before: Vec<Vec<Value>>,
        after: Vec<Vec<Value>>,
        question: Question,
    ) -> Vec<Comparison> {
        columns(&Paired::runs(&results(before), &results(after)), question)
    }

    #[test]
    fn repeats_speak_for_these_tests_and_not_for_new_requests() {
        let side = |outcomes| vec![repeats("m", "a", outcomes), repeats("m", "b", outcomes)];
        let verdict = |question| of_rows(side("+++++"), side("-----"), question)[0].verdict;
        assert_eq!(
            [
                verdict(Question::TheseTests),
                verdict(Question::NewRequests)
            ],
            [Change::Worse, Change::TooLittleData]
        );
    }

    #[test]
    fn many_small_gains_are_no_gain_when_the_rate_falls() {
        let side = |gaining, losing| {
            let outcomes = |id| if id < 36 { gaining } else { losing };
            (0..55)
                .map(|id| repeats("m", &id.to_string(), outcomes(id)))
                .collect()
        };
        let seen = &of_rows(side("--", "++"), side("+-", "--"), Question::NewRequests)[0];
        assert!(seen.p_value < 0.05 && seen.delta < 0.0);
        assert_eq!(seen.verdict, Change::Unclear);
    }

    #[test]
    fn the_adjusted_p_value_decides() {
        let side = |outcomes| {
            (0..6)
                .flat_map(|id| {
                    [
                        repeats("a", &id.to_string(), outcomes),
                        repeats("b", &id.to_string(), "+"),
                    ]
                })
                .collect()
        };
        let dropped = &of_rows(side("+"), side("-"), Question::TheseTests)[0];
        assert_eq!(
            (dropped.p_value, dropped.adjusted_p_value, dropped.verdict),
            (0.03125, Some(0.0625), Change::Unclear)
        );
    }

    #[test]
    fn tests_that_differ_only_in_options_are_apart_and_an_edited_one_still_pairs_up() {
        let test = |system: &str, success| {
            let test = json!({"description": "Renew", "options": {"system": system, "provider": {"state": success}}});
            vec![json!({"success": success, "provider": {"label": "m"}, "testCase": test})]
        };
        let before = || vec![test("a", true), test("b", false)];
        for after in [
            vec![test("b", true), test("a", false)],
            vec![test("a", false), test("edited", true)],
        ] {
            let comparison = &of_rows(before(), after, Question::TheseTests)[0];
            assert_eq!(
                [comparison.paired, comparison.fixed, comparison.broken],
                [2, 1, 1]
            );
            assert_ne!(comparison.fixed_tests, comparison.broken_tests);
        }
    }
}
