//! What changed between two runs, and whether that is more than chance.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::results::{Column, Results};
use super::run::{Run, scores};
use super::summary::{Figures, Selections};
use crate::catalog::change;
use crate::failure::{Failure, Result};
use crate::{json, report::stats, text};

#[derive(Serialize)]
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
    pub verdict: Change,
    pub fixed_tests: Vec<String>,
    pub broken_tests: Vec<String>,
    pub before: Side,
    pub after: Side,
    pub confusions: Vec<ConfusionChange>,
    pub catalog_changes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Better,
    Worse,
    #[serde(rename = "no_clear_change")]
    Unclear,
    TooLittleData,
}

impl Change {
    fn of(fixed: usize, broken: usize, p_value: f64) -> Self {
        if p_value < stats::SIGNIFICANT {
            if fixed > broken {
                Self::Better
            } else {
                Self::Worse
            }
        } else if fixed + broken < stats::FEWEST_CHANGES {
            Self::TooLittleData
        } else {
            Self::Unclear
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    pub pass_rate: Option<f64>,
    pub selection_accuracy: Option<f64>,
    pub mean_steps: Option<f64>,
    pub mean_tokens: Option<f64>,
    pub mean_cost: Option<f64>,
}

#[derive(Serialize)]
pub struct ConfusionChange {
    pub expected: Option<String>,
    pub selected: Option<String>,
    pub before: usize,
    pub after: usize,
}

/// The columns that the runs share, and the labels of those that they do not. Two runs of one
/// column each are compared whatever their labels.
pub fn compare(before: &Results, after: &Results) -> Result<(Vec<Comparison>, Vec<String>)> {
    let twin = |column: &Column| match (&before.columns[..], after.columns.len()) {
        ([only], 1) => Some(only),
        (all, _) => all
            .iter()
            .find(|old| (&old.provider, &old.prompt) == (&column.provider, &column.prompt))
            .or(all.iter().find(|old| old.label == column.label)),
    };
    let pairs: Vec<_> = after
        .columns
        .iter()
        .filter_map(|new| Some((twin(new)?, new)))
        .collect();
    let is_alone = |column: &&Column| {
        !pairs
            .iter()
            .any(|(old, new)| std::ptr::eq(*old, *column) || std::ptr::eq(*new, *column))
    };
    let alone: Vec<_> = before
        .columns
        .iter()
        .chain(&after.columns)
        .filter(is_alone)
        .map(|column| column.label.clone())
        .collect();
    let comparisons: Vec<_> = pairs
        .iter()
        .map(|(old, new)| Comparison::of(old, new))
        .collect();
    if comparisons.iter().all(|comparison| comparison.paired == 0) {
        let alone = text::list(alone, 8);
        let message = format!(
            "no test has a verdict in the same column of both runs (unmatched columns: {alone})"
        );
        return Err(Failure::config(message).hint(
            "Columns are matched by their labels, and tests by `metadata.id`, \
             or else by description and vars. `report` shows lost runs.",
        ));
    }
    let is_mostly_lost = |column: &&Column| {
        column.runs.iter().filter(|run| run.is_lost()).count() * 2 > column.runs.len()
    };
    if let Some(column) = pairs
        .iter()
        .flat_map(|(old, new)| [*old, *new])
        .find(is_mostly_lost)
    {
        return Err(Failure::config(format!(
            "most runs of {} were lost to errors, so the rest prove nothing",
            column.label
        ))
        .hint("`report` shows why."));
    }
    Ok((comparisons, alone))
}

impl Comparison {
    /// A test is one pair however often it was repeated: it is fixed if its pass rate rose.
    pub fn of(before: &Column, after: &Column) -> Self {
        let old = scores(&before.runs);
        let new = scores(&after.runs);
        let names: BTreeMap<_, _> = before
            .runs
            .iter()
            .chain(&after.runs)
            .map(|run| (run.key.as_str(), &run.name))
            .collect();

        let changes: BTreeMap<_, _> = new
            .iter()
            .filter_map(|(key, now)| Some((*key, now.rate() - old.get(key)?.rate())))
            .collect();
        let named = |sign: f64| {
            let mut tests: Vec<_> = changes
                .iter()
                .filter(|(_, change)| **change * sign > 0.0)
                .map(|(key, _)| names[key].clone())
                .collect();
            tests.sort();
            tests
        };
        let fixed_tests = named(1.0);
        let broken_tests = named(-1.0);
        let fixed = fixed_tests.len();
        let broken = broken_tests.len();
        let p_value = stats::mcnemar(fixed, broken);

        let side = |column: &Column| {
            let runs: Vec<&Run> = column
                .runs
                .iter()
                .filter(|run| changes.contains_key(run.key.as_str()) && !run.is_lost())
                .collect();
            let figures = Figures::of(runs.iter().copied());
            let selections = Selections::of(runs.iter().copied());
            let side = Side {
                pass_rate: figures.pass_k.get(&1).copied(),
                selection_accuracy: selections.accuracy,
                mean_steps: figures.mean_steps,
                mean_tokens: figures.mean_tokens,
                mean_cost: figures.cost.map(|cost| cost / runs.len() as f64),
            };
            (
                side,
                selections
                    .confusions
                    .into_iter()
                    .map(|c| ((c.expected, c.selected), c.count))
                    .collect::<BTreeMap<_, _>>(),
            )
        };
        let ((old_side, old_confusions), (new_side, new_confusions)) = (side(before), side(after));
        let confusion = |pair: &(Option<String>, Option<String>)| {
            let [before, after] = [&old_confusions, &new_confusions]
                .map(|counts| counts.get(pair).copied().unwrap_or(0));
            (before != after).then(|| ConfusionChange {
                expected: pair.0.clone(),
                selected: pair.1.clone(),
                before,
                after,
            })
        };
        let mut confusions: Vec<_> = old_confusions
            .keys()
            .chain(new_confusions.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(confusion)
            .collect();
        confusions.sort_by_key(|change| std::cmp::Reverse(change.before.abs_diff(change.after)));
        let old_tools = definitions(before);
        let new_tools = definitions(after);
        Self {
            label: after.label.clone(),
            paired: changes.len(),
            unpaired: names.len() - changes.len(),
            delta: stats::mean(changes.values().copied()).unwrap_or(0.0),
            verdict: Change::of(fixed, broken, p_value),
            catalog_changes: if old_tools.is_empty() || new_tools.is_empty() {
                Vec::new()
            } else {
                change::of_tools(&old_tools, &new_tools)
            },
            before: old_side,
            after: new_side,
            fixed,
            broken,
            p_value,
            fixed_tests,
            broken_tests,
            confusions,
        }
    }
}

/// Each tool's words. Where tests saw different ones, the choice does not depend on which ran
/// first.
fn definitions(column: &Column) -> Vec<Value> {
    let catalogs = column
        .runs
        .iter()
        .filter_map(|run| run.definitions.as_deref());
    let mut all: Vec<_> = catalogs.flatten().collect();
    all.sort_by_cached_key(|tool| (&tool.name, json::to_text(tool)));
    all.dedup_by_key(|tool| &tool.name);
    all.into_iter().map(json::to_value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::testing::{repeats, results};

    /// One run of each test.
    fn compared(before: &str, after: &str) -> Result<Comparison> {
        let side = |outcomes: &str| {
            let tests = outcomes.chars().enumerate();
            results(tests.map(|(id, one)| repeats("m", &id.to_string(), &one.to_string())))
        };
        Ok(compare(&side(before), &side(after))?.0.remove(0))
    }

    #[test]
    fn only_enough_changes_in_one_direction_are_a_change() {
        for (before, after, verdict) in [
            ("------", "++++++", Change::Better),
            ("++++++", "------", Change::Worse),
            ("++++++", "+-----", Change::TooLittleData),
            ("+++---", "---+++", Change::Unclear),
        ] {
            assert_eq!(
                compared(before, after).unwrap().verdict,
                verdict,
                "{before} {after}"
            );
        }
    }

    #[test]
    fn a_lost_test_is_left_out_and_a_mostly_lost_column_is_refused() {
        let comparison = compared("+++", "+-?").unwrap();
        assert_eq!(
            [comparison.paired, comparison.unpaired, comparison.broken],
            [2, 1, 1]
        );
        assert!(compared("+++", "+??").is_err());
    }
}
