//! May it ship?

use std::collections::BTreeSet;

use serde::Serialize;

use super::results::{Column, Results, Run, Verdict};
use super::summary::{Figures, by_category};
use crate::text;

pub struct Policy {
    pub min_pass_rate: f64,
    /// A category's name, or a glob, with its own minimum.
    pub categories: Vec<(String, f64)>,
    pub failures_must_be_known: bool,
}

#[derive(Serialize)]
pub struct Check {
    pub label: String,
    pub check: String,
    pub pass: bool,
    pub detail: String,
}

/// Every column must pass every check: a strong model does not cover for a weak one.
pub fn checks(results: &Results, policy: &Policy) -> Vec<Check> {
    let empty = |file: &String| Check {
        label: String::new(),
        check: "a test ran in each file".into(),
        pass: false,
        detail: file.clone(),
    };
    results
        .empty
        .iter()
        .map(empty)
        .chain(results.columns.iter().flat_map(|column| of_column(column, policy)))
        .collect()
}

fn of_column(Column { label, runs, .. }: &Column, policy: &Policy) -> Vec<Check> {
    let check = |check: String, pass, detail| Check { label: label.clone(), check, pass, detail };
    let at_least = |what: &str, figures: Figures, minimum: f64| {
        let detail = format!("{} of {} passed", figures.passed, figures.passed + figures.failed);
        check(
            format!("{what} is at least {minimum}"),
            figures.pass_rate.is_some_and(|rate| rate >= minimum),
            detail,
        )
    };
    let none = |what: &str, offends: &dyn Fn(&Run) -> bool| {
        let names: BTreeSet<_> = runs.iter().filter(|run| offends(run)).map(|run| &run.name).collect();
        check(
            what.into(),
            names.is_empty(),
            if names.is_empty() { String::new() } else { text::list(&names, 5) },
        )
    };
    let mut checks = vec![at_least("the pass rate", Figures::of(runs), policy.min_pass_rate)];
    let categories = by_category(runs);
    for (pattern, minimum) in &policy.categories {
        let named: Vec<_> =
            categories.iter().filter(|(category, _)| text::glob_matches(pattern, category)).collect();
        if named.is_empty() {
            checks.push(check(
                format!("the category {pattern} has tests"),
                false,
                text::suggest(pattern, categories.keys().copied()),
            ));
        }
        checks.extend(named.into_iter().map(|(category, runs)| {
            at_least(&format!("the pass rate of {category}"), Figures::of(runs.iter().copied()), *minimum)
        }));
    }
    checks.push(none("no run was lost to an error", &Run::is_lost));
    checks.push(none("no critical test failed", &|run| {
        run.critical && (run.verdict != Verdict::Passed || run.has_failed_assertion)
    }));
    if policy.failures_must_be_known {
        checks.push(none("every failure has a knownFailure reason", &|run| {
            run.verdict == Verdict::Failed && run.known_failure.is_none()
        }));
    }
    checks
}
