//! May it ship?

use std::collections::BTreeSet;

use serde::Serialize;

use super::results::{Column, Results};
use super::run::Run;
use super::summary::{Figures, by_category};
use crate::text;
use crate::verdict::Verdict;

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
        .chain(
            results
                .columns
                .iter()
                .flat_map(|column| of_column(column, policy)),
        )
        .collect()
}

fn of_column(Column { label, runs, .. }: &Column, policy: &Policy) -> Vec<Check> {
    let check = |check: String, pass, detail| Check {
        label: label.clone(),
        check,
        pass,
        detail,
    };
    let at_least = |what: &str, figures: Figures, minimum: f64| {
        let detail = format!(
            "{} of {} passed",
            figures.passed,
            figures.passed + figures.failed
        );
        check(
            format!("{what} is at least {minimum}"),
            figures.pass_rate.is_some_and(|rate| rate >= minimum),
            detail,
        )
    };
    let none = |what: &str, offends: &dyn Fn(&Run) -> bool| {
        let names: BTreeSet<_> = runs
            .iter()
            .filter(|run| offends(run))
            .map(|run| &run.name)
            .collect();
        check(
            what.into(),
            names.is_empty(),
            if names.is_empty() {
                String::new()
            } else {
                text::list(&names, 5)
            },
        )
    };
    let mut checks = vec![at_least(
        "the pass rate",
        Figures::of(runs),
        policy.min_pass_rate,
    )];
    let categories = by_category(runs);
    for (pattern, minimum) in &policy.categories {
        let named: Vec<_> = categories
            .iter()
            .filter(|(category, _)| text::glob_matches(pattern, category))
            .collect();
        if named.is_empty() {
            checks.push(check(
                format!("the category {pattern} has tests"),
                false,
                text::suggest(pattern, categories.keys().copied()),
            ));
        }
        checks.extend(named.into_iter().map(|(category, runs)| {
            at_least(
                &format!("the pass rate of {category}"),
                Figures::of(runs.iter().copied()),
                *minimum,
            )
        }));
    }
    checks.push(none("no run was lost to an error", &Run::is_lost));
    checks.push(none("no critical test failed", &|run| {
        run.critical && !run.passed_every_check()
    }));
    if policy.failures_must_be_known {
        checks.push(none("every failure has a knownFailure reason", &|run| {
            run.verdict == Verdict::Failed && run.known_failure.is_none()
        }));
    }
    checks
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::testing::{repeats, results, row};

    fn unmet(rows: Vec<Value>) -> Vec<String> {
        let policy = Policy {
            min_pass_rate: 0.5,
            categories: Vec::new(),
            failures_must_be_known: false,
        };
        let checks = checks(&results([rows]), &policy).into_iter();
        checks
            .filter(|check| !check.pass)
            .map(|check| check.check)
            .collect()
    }

    #[test]
    fn each_check_can_close_the_gate_alone() {
        assert!(unmet(repeats("m", "a", "+-")).is_empty());
        assert_eq!(
            unmet(repeats("m", "a", "+--")),
            ["the pass rate is at least 0.5"]
        );
        assert_eq!(
            unmet(repeats("m", "a", "++?")),
            ["no run was lost to an error"]
        );
        assert_eq!(unmet(Vec::new()), ["a test ran in each file"]);
        let by_threshold = json!({
            "metadata": {"critical": true},
            "gradingResult": {"componentResults": [{"pass": true}, {"pass": false}]},
        });
        assert_eq!(
            unmet(vec![row("a", true, by_threshold)]),
            ["no critical test failed"]
        );
    }
}
