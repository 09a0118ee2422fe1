//! Finds what to hold each column and each test against: its twin in an earlier run, or a baseline.

use std::collections::BTreeMap;

use super::results::{Column, Results};
use super::run::Run;
use crate::failure::{Failure, Result};
use crate::record::TestInfo;
use crate::{json, text};

/// A test's runs before and after. One side may have none.
pub type Pair<'a> = [Vec<&'a Run>; 2];

pub struct Paired<'a> {
    pub before: &'a Results,
    pub after: &'a Results,
    pub columns: Vec<[&'a Column; 2]>,
    /// The columns that are in no pair.
    pub alone: Vec<&'a Column>,
}

impl<'a> Paired<'a> {
    /// Two runs of one column each are compared whatever their labels.
    pub fn runs(before: &'a Results, after: &'a Results) -> Self {
        let twin = |column: &Column| match (&before.columns[..], after.columns.len()) {
            ([only], 1) => Some(only),
            (all, _) => all
                .iter()
                .find(|old| (&old.provider, &old.prompt) == (&column.provider, &column.prompt))
                .or(all.iter().find(|old| old.label == column.label)),
        };
        let columns: Vec<_> = (after.columns.iter())
            .filter_map(|new| Some([twin(new)?, new]))
            .collect();
        let is_alone = |column: &&Column| {
            !columns
                .iter()
                .flatten()
                .any(|paired| std::ptr::eq(*paired, *column))
        };
        let alone = before
            .columns
            .iter()
            .chain(&after.columns)
            .filter(is_alone)
            .collect();
        Self {
            before,
            after,
            columns,
            alone,
        }
    }

    /// A provider with several prompts is the baseline on each of them. A solution is no rival.
    pub fn with_baseline(results: &'a Results, label: &str) -> Result<Self> {
        let rivals = results
            .columns
            .iter()
            .filter(|column| !column.is_solution());
        let (baselines, others): (Vec<_>, Vec<_>) = rivals
            .clone()
            .partition(|column| column.label == label || column.provider == label);
        if baselines.is_empty() {
            return Err(Failure::config(format!(
                "no provider with a model has the label `{label}`"
            ))
            .hint(text::suggest(
                label,
                rivals.map(|column| column.label.as_str()),
            )));
        }
        let mut paired = Self {
            before: results,
            after: results,
            columns: Vec::new(),
            alone: Vec::new(),
        };
        for other in others {
            match baselines
                .iter()
                .find(|own| baselines.len() == 1 || own.prompt == other.prompt)
            {
                Some(baseline) => paired.columns.push([baseline, other]),
                None => paired.alone.push(other),
            }
        }
        if paired.columns.is_empty() {
            return Err(Failure::config(format!(
                "there is no other provider to compare with `{label}`"
            ))
            .hint("Give the suite a second provider, with a `label` of its own."));
        }
        Ok(paired)
    }

    pub fn has_baseline(&self) -> bool {
        std::ptr::eq(self.before, self.after)
    }
}

/// A test that was edited still pairs up, unless its family has another such with the same vars.
pub fn tests<'a>(columns: [&'a Column; 2]) -> Vec<Pair<'a>> {
    let mut by_id: BTreeMap<_, Pair> = BTreeMap::new();
    for (side, column) in columns.into_iter().enumerate() {
        for run in &column.runs {
            by_id.entry(&run.test.id).or_default()[side].push(run);
        }
    }
    let by_vars = join_halves(by_id.into_values(), |test| {
        json::digest((&test.id.family, &test.vars))
    });
    join_halves(by_vars, |test| test.id.family.clone())
}

/// Joins two tests that are on opposite sides, if no other unpaired test has their `key`.
fn join_halves<'a>(
    all: impl IntoIterator<Item = Pair<'a>>,
    key: fn(&TestInfo) -> String,
) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    let mut groups: BTreeMap<_, Vec<Pair>> = BTreeMap::new();
    for pair in all {
        match (pair[0].first(), pair[1].first()) {
            (Some(run), None) | (None, Some(run)) => {
                groups.entry(key(&run.test)).or_default().push(pair)
            }
            _ => pairs.push(pair),
        }
    }
    for halves in groups.into_values() {
        match &halves[..] {
            [one, other] if one[0].is_empty() != other[0].is_empty() => {
                pairs.push([0, 1].map(|side| [&one[side][..], &other[side]].concat()))
            }
            _ => pairs.extend(halves),
        }
    }
    pairs
}
