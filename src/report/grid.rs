//! How each test went in each column.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::results::Results;
use crate::record::{TestId, Verdict};

pub struct GridRow<'a> {
    pub test: &'a str,
    pub key: &'a TestId,
    pub is_critical: bool,
    /// One for each column.
    pub cells: Vec<Counts>,
}

#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub lost: usize,
}

impl GridRow<'_> {
    /// How many of its runs did not pass.
    pub fn unpassed(&self) -> usize {
        self.cells.iter().map(|cell| cell.failed + cell.lost).sum()
    }
}

/// Critical tests that did not pass are first, and then those that did not pass most often.
pub fn rows(results: &Results) -> Vec<GridRow<'_>> {
    let mut rows: HashMap<_, GridRow> = HashMap::new();
    for (index, column) in results.columns.iter().enumerate() {
        for run in &column.runs {
            let row = rows.entry(&run.test.id).or_insert_with(|| GridRow {
                test: &run.test.name,
                key: &run.test.id,
                is_critical: run.test.critical,
                cells: vec![Counts::default(); results.columns.len()],
            });
            let cell = &mut row.cells[index];
            match run.verdict() {
                Verdict::Passed => cell.passed += 1,
                Verdict::Failed => cell.failed += 1,
                Verdict::Lost(_) => cell.lost += 1,
                Verdict::Unchecked => {}
            }
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_cached_key(|row| {
        let unpassed = row.unpassed();
        let urgency = (row.is_critical && unpassed > 0, unpassed);
        (Reverse(urgency), row.test, row.key)
    });
    rows
}
