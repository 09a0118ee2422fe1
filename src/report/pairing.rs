//! Finds each column and each test of one run in another.

use std::collections::BTreeMap;

use super::results::{Column, Results};
use super::run::Run;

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

/// A test whose options or rules were edited still pairs up, unless its family has another such.
pub fn tests<'a>(columns: [&'a Column; 2]) -> Vec<Pair<'a>> {
    let mut families: BTreeMap<&str, BTreeMap<&str, Pair>> = BTreeMap::new();
    for (side, column) in columns.into_iter().enumerate() {
        for run in &column.runs {
            families
                .entry(&run.family)
                .or_default()
                .entry(&run.key)
                .or_default()[side]
                .push(run);
        }
    }
    let mut pairs = Vec::new();
    for family in families.into_values() {
        let (whole, mut halves): (Vec<_>, Vec<_>) = family
            .into_values()
            .partition(|pair| pair.iter().all(|runs| !runs.is_empty()));
        if let [one, other] = &halves[..]
            && one[0].is_empty() != other[0].is_empty()
        {
            halves = vec![[0, 1].map(|side| [&one[side][..], &other[side]].concat())];
        }
        pairs.extend(whole);
        pairs.extend(halves);
    }
    pairs
}
