//! May it ship?

use std::collections::BTreeSet;

use serde::Serialize;

use super::results::{Column, Results};
use super::run::{Run, scores};
use super::summary::{Figures, by_category};
use crate::text;
use crate::verdict::Verdict;

pub struct Policy {
    pub min_pass_rate: f64,
    /// A category's name, or a glob, with its own minimum.
    pub categories: Vec<(String, f64)>,
    /// For each test, over its repeats.
    pub min_test_pass_rate: Option<f64>,
    pub failures_must_be_known: bool,
    /// The results are meant to cover only a part of their suite.
    pub is_partial: bool,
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
    let unmet = |check: &str, detail: String| Check {
        label: String::new(),
        check: check.into(),
        pass: false,
        detail,
    };
    let mut checks: Vec<_> = results
        .empty
        .iter()
        .map(|file| unmet("a test ran in each file", file.clone()))
        .collect();
    let lacking = |names: Vec<String>| {
        format!(
            "missing: {}. If that is meant, pass --partial",
            text::list(names, 5)
        )
    };
    let missing_columns = results.listed.missing_columns(&results.columns);
    if !policy.is_partial && !missing_columns.is_empty() {
        checks.push(unmet(
            "every column of the suite ran",
            lacking(missing_columns),
        ));
    }
    for column in &results.columns {
        checks.extend(of_column(column, policy));
        let missing = results
            .listed
            .missing_critical_tests(column, &results.columns);
        if !policy.is_partial && !missing.is_empty() {
            let check = unmet(
                "every critical test of the suite ran",
                lacking(missing.into_iter().collect()),
            );
            checks.push(Check {
                label: column.label.clone(),
                ..check
            });
        }
    }
    checks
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
    if let Some(minimum) = policy.min_test_pass_rate {
        let scores = scores(runs);
        let is_below = |run: &Run| {
            scores
                .get(&*run.key)
                .is_some_and(|score| score.rate() < minimum)
        };
        checks.push(none(
            &format!("each test's pass rate is at least {minimum}"),
            &is_below,
        ));
    }
    checks.push(none("no run was lost to an error", &Run::is_lost));
    checks.push(none("no critical test failed", &|run| {
        run.critical && !run.passed_every_check() && !is_unchecked(run)
    }));
    if runs.iter().any(is_unchecked) {
        checks.push(none("each critical test has an assertion", &is_unchecked));
    }
    if policy.failures_must_be_known {
        checks.push(none("every failure has a knownFailure reason", &|run| {
            run.verdict == Verdict::Failed && run.known_failure.is_none()
        }));
    }
    checks
}

fn is_unchecked(run: &Run) -> bool {
    run.critical && run.checked_nothing && run.verdict == Verdict::Passed
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::testing::{repeats, results, results_of_suite, row};

    const POLICY: Policy = Policy {
        min_pass_rate: 0.5,
        categories: Vec::new(),
        min_test_pass_rate: None,
        failures_must_be_known: false,
        is_partial: false,
    };

    fn unmet(rows: Vec<Value>) -> Vec<String> {
        let checks = checks(&results([rows]), &POLICY).into_iter();
        checks
            .filter(|check| !check.pass)
            .map(|check| check.check)
            .collect()
    }

    #[test]
    fn a_critical_test_needs_an_assertion() {
        let aside = json!({"pass": true, "metadata": {"mcpEval": {"standsAside": true}}});
        for grading in [
            json!({"pass": true, "reason": "No assertions"}),
            json!({"pass": true, "componentResults": [aside]}),
        ] {
            let test = |critical| {
                vec![row(
                    "a",
                    true,
                    json!({"metadata": {"critical": critical}, "gradingResult": grading}),
                )]
            };
            assert_eq!(unmet(test(true)), ["each critical test has an assertion"]);
            assert!(unmet(test(false)).is_empty());
        }
    }

    #[test]
    fn one_weak_test_can_close_the_gate() {
        let results = results([repeats("m", "a", "++++"), repeats("m", "b", "+-")]);
        let holds = |minimum| {
            checks(
                &results,
                &Policy {
                    min_test_pass_rate: Some(minimum),
                    ..POLICY
                },
            )
            .iter()
            .all(|check| check.pass)
        };
        assert!(holds(0.5) && !holds(0.6));
    }

    #[test]
    fn what_the_suite_lists_must_have_run() {
        let critical = |mut test: Value| {
            test["metadata"]["critical"] = true.into();
            test
        };
        let ran = |label, test: &Value| json!({"success": true, "provider": {"label": label}, "testCase": test});
        let by_id = critical(json!({"metadata": {"id": "a"}}));
        let asking = |message, more| {
            critical(json!({"vars": {"message": message}, "options": {"system": more}}))
        };
        let hi = asking(json!("Hi"), "a");
        let two = json!(["m", "n"].map(|label| json!({"id": "x", "label": label})));
        for (config, rows, missing) in [
            (
                json!({"tests": [by_id, hi, {}]}),
                vec![ran("m", &by_id), ran("m", &hi)],
                "",
            ),
            (json!({"tests": [by_id, hi]}), vec![ran("m", &hi)], "a"),
            (
                json!({"tests": [hi, asking(json!("Bye"), "a")]}),
                vec![ran("m", &hi)],
                "Bye",
            ),
            (
                json!({"tests": [hi, asking(json!("Hi"), "b")]}),
                vec![ran("m", &hi)],
                "Hi",
            ),
            (
                json!({"tests": [asking(json!(["Hi", "Bye"]), "a"), asking(json!("file://a.txt"), "a")]}),
                vec![ran("m", &hi)],
                "",
            ),
            (
                json!({"defaultTest": critical(json!({})), "tests": [{"description": "b"}]}),
                vec![ran("m", &hi)],
                "b",
            ),
            (
                json!({"scenarios": [{"config": [{"vars": {"n": 1}}], "tests": [critical(json!({}))]}]}),
                vec![ran("m", &hi)],
                "1",
            ),
            (
                json!({"tests": [by_id]}),
                vec![ran("m", &by_id), ran("n", &hi)],
                "a",
            ),
            (
                json!({"tests": [{"providers": ["m"], "metadata": by_id["metadata"]}]}),
                vec![ran("m", &by_id), ran("n", &hi)],
                "",
            ),
            (json!({"providers": two}), vec![ran("m", &hi)], "n"),
            (
                json!({"providers": [{"x": {"label": "n"}}]}),
                vec![ran("m", &hi)],
                "n",
            ),
            (
                json!({"providers": ["x", "y"]}),
                vec![ran("m", &hi)],
                "1 of 2 providers",
            ),
            (
                json!({"prompts": ["a", "b"]}),
                vec![ran("m", &hi)],
                "1 of 2 prompts",
            ),
        ] {
            let results = results_of_suite(config.clone(), [rows]);
            let detail = checks(&results, &POLICY)
                .into_iter()
                .find(|check| !check.pass)
                .map(|check| check.detail);
            let expected = format!("missing: {missing}. If that is meant, pass --partial");
            assert_eq!(
                detail,
                (!missing.is_empty()).then_some(expected),
                "{config}"
            );
            assert!(
                checks(
                    &results,
                    &Policy {
                        is_partial: true,
                        ..POLICY
                    }
                )
                .iter()
                .all(|check| check.pass)
            );
        }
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
