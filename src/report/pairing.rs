//! Finds each column and each test of one run in another.

use std::collections::BTreeMap;

use super::results::{Column, Results};
use super::run::Run;
use crate::json;
use crate::record::TestInfo;

/// A test's runs before and after. One side may have none.
pub type Pair<'a> = [Vec<&'a Run>; 2];

/// The columns that the runs share, and the labels of those that they do not. Two runs of one
/// column each are compared whatever their labels.
pub fn columns<'a>(before: &'a Results, after: &'a Results) -> (Vec<[&'a Column; 2]>, Vec<String>) {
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
        .filter_map(|new| Some([twin(new)?, new]))
        .collect();
    let is_alone = |column: &&Column| {
        !pairs
            .iter()
            .flatten()
            .any(|paired| std::ptr::eq(*paired, *column))
    };
    let alone = before
        .columns
        .iter()
        .chain(&after.columns)
        .filter(is_alone)
        .map(|column| column.label.clone())
        .collect();
    (pairs, alone)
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
