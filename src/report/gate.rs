//! May it ship? Only if every test that the suite lists was checked in every column, against the live
//! server in its own words, and passed at the rates that are asked for.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::coverage;
use super::results::{Column, Results};
use super::run::{Run, Served, scores};
use super::summary::{Figures, by_category};
use crate::failure::Fault;
use crate::record::Verdict;
use crate::text;

pub struct Policy {
    pub min_pass_rate: f64,
    /// A category's name, or a glob, with its own minimum.
    pub categories: Vec<(String, f64)>,
    /// For each test, over its repeats.
    pub min_test_pass_rate: Option<f64>,
    pub failures_must_be_known: bool,
    /// Accept missing tests, `offline` and overlays.
    pub is_partial: bool,
}

#[derive(Serialize)]
pub struct Check {
    pub label: String,
    pub check: String,
    pub pass: bool,
    pub detail: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    /// Every column must pass every check: a strong model does not cover for a weak one.
    pub checks: Vec<Check>,
    /// What the results fall short of, though it does not close the gate.
    pub not_shown: Vec<String>,
    /// The tools on offer that no counted run sent a call to. They do not close the gate either.
    pub tools_never_run: BTreeSet<String>,
    /// Each column that counts, with its pass rate.
    #[serde(skip)]
    pub rates: Vec<(String, Option<f64>)>,
    /// How many tests are in those rates.
    #[serde(skip)]
    pub tests: usize,
    #[serde(skip)]
    pub lacks_tests: bool,
    #[serde(skip)]
    pub lacks_the_server: bool,
    #[serde(skip)]
    pub lacks_a_model: bool,
}

impl Gate {
    pub fn of(results: &Results, policy: &Policy) -> Self {
        let mut gate = Self::default();
        for file in &results.empty {
            gate.check("", "a test ran in each file", false, file.clone());
        }
        let missing = results.listed.missing_columns(&results.columns);
        gate.lacks_tests = gate.gap(
            "",
            "every provider of the suite ran",
            "missing",
            missing,
            policy,
        );
        if !results.listed.has_tests() {
            gate.lacks_tests = true;
            gate.not_shown
                .push("The results do not list the suite's tests".into());
        }
        let is_own = |run: &Run| !run.setting.has_overlay;
        let (mut checked, mut all_counted) = (HashSet::new(), Vec::new());
        for (index, column) in results.columns.iter().enumerate() {
            let Column { label, runs, .. } = column;
            if !runs.iter().any(is_own) && results.runs().any(is_own) {
                let Figures { passed, failed, .. } = Figures::of(runs);
                let all = passed + failed;
                gate.not_shown.push(format!(
                    "{label} has an overlay, and is not counted: {passed} of {all} passed"
                ));
                continue;
            }
            let mut missing = results.listed.missing_tests(index, &results.columns);
            missing.extend(names(runs.iter(), |run| {
                column.absent.contains_key(&run.test.id)
            }));
            gate.lacks_tests |= gate.gap(
                label,
                "every test of the suite ran",
                "missing",
                missing,
                policy,
            );

            let in_own_words: HashSet<_> = runs
                .iter()
                .filter(|run| is_own(run))
                .map(|run| &run.test.id.family)
                .collect();
            let counted = runs
                .iter()
                .filter(|run| is_own(run) || !in_own_words.contains(&run.test.id.family));
            let counted: Vec<_> = counted.collect();
            let that = |is_so: fn(&Run) -> bool| names(counted.iter().copied(), is_so);
            let (reworded, offline) = (
                that(|run| run.setting.has_overlay),
                that(|run| run.setting.is_offline),
            );
            gate.lacks_the_server |= gate.gap(
                label,
                "the server's own descriptions were read",
                "only on an overlay",
                reworded,
                policy,
            );
            gate.lacks_the_server |=
                gate.gap(label, "the server was live", "offline", offline, policy);
            gate.check_runs(label, &counted, policy);
            all_counted.extend(counted.iter().copied());
            checked.extend(scores(counted).into_keys());
        }
        gate.lacks_a_model = results.runs().all(Run::has_no_model);
        if gate.lacks_a_model && !checked.is_empty() {
            gate.not_shown.push(
                "Only solutions and steps ran, so no model read the server's descriptions".into(),
            );
        }
        gate.tools_never_run = coverage::never_run(&all_counted);
        gate.tests = checked.len();
        gate
    }

    pub fn is_open(&self) -> bool {
        !self.checks.is_empty() && self.checks.iter().all(|check| check.pass)
    }

    fn check(&mut self, label: &str, check: &str, pass: bool, detail: String) {
        let (label, check) = (label.into(), check.into());
        self.checks.push(Check {
            label,
            check,
            pass,
            detail,
        });
    }

    /// Evidence that is lacking for `names`, which `--partial` accepts. Returns whether there are any.
    fn gap(
        &mut self,
        label: &str,
        check: &str,
        how: &str,
        names: impl IntoIterator<Item = String>,
        policy: &Policy,
    ) -> bool {
        let names: Vec<_> = names.into_iter().collect();
        if names.is_empty() {
            return false;
        }
        let detail = format!("{how}: {}", text::list(names, 5));
        if policy.is_partial {
            let place = if label.is_empty() {
                String::new()
            } else {
                format!(" in {label}")
            };
            self.not_shown
                .push(format!("Not shown{place} that {check} ({detail})"));
        } else {
            self.check(
                label,
                check,
                false,
                format!("{detail}. If that is meant, pass --partial"),
            );
        }
        true
    }

    fn at_least(&mut self, label: &str, what: &str, runs: &[&Run], minimum: f64) -> Option<f64> {
        let Figures {
            passed,
            failed,
            pass_rate,
            ..
        } = Figures::of(runs.iter().copied());
        let detail = match pass_rate {
            Some(_) => format!("{passed} of {} passed", passed + failed),
            None => "no run was checked. Give the tests assertions, and fix any errors".into(),
        };
        let pass = pass_rate.is_some_and(|rate| rate >= minimum);
        self.check(
            label,
            &format!("{what} is at least {minimum}"),
            pass,
            detail,
        );
        pass_rate
    }

    fn none(&mut self, label: &str, check: &str, runs: &[&Run], offends: impl Fn(&Run) -> bool) {
        let names = names(runs.iter().copied(), offends);
        let detail = if names.is_empty() {
            String::new()
        } else {
            text::list(&names, 5)
        };
        self.check(label, check, names.is_empty(), detail);
    }

    fn check_runs(&mut self, label: &str, runs: &[&Run], policy: &Policy) {
        let rate = self.at_least(label, "the pass rate", runs, policy.min_pass_rate);
        self.rates.push((label.into(), rate));
        let categories = by_category(runs.iter().copied());
        for (pattern, minimum) in &policy.categories {
            let mut named = categories
                .iter()
                .filter(|(name, _)| text::glob_matches(pattern, name))
                .peekable();
            if named.peek().is_none() {
                let advice = text::suggest(pattern, categories.keys().copied());
                self.check(
                    label,
                    &format!("the category {pattern} has tests"),
                    false,
                    advice,
                );
            }
            for (name, runs) in named {
                self.at_least(label, &format!("the pass rate of {name}"), runs, *minimum);
            }
        }
        if let Some(minimum) = policy.min_test_pass_rate {
            let scores = scores(runs.iter().copied());
            let is_below = |run: &Run| {
                scores
                    .get(&run.test.id)
                    .is_some_and(|score| score.rate() < minimum)
            };
            self.none(
                label,
                &format!("each test's pass rate is at least {minimum}"),
                runs,
                is_below,
            );
        }
        // A run that broke a ban and then broke down has failed, and has still not been seen whole.
        let has_broken_down = |run: &Run| {
            run.is_lost()
                || (!run.setting.is_solution
                    && run.fault.is_some_and(|fault| fault != Fault::Model))
        };
        self.none(label, "no run ended in an error", runs, has_broken_down);
        // A solution does not fail by chance, so no rate excuses it.
        if runs.iter().any(|run| run.setting.is_solution) {
            self.none(label, "every solution passes", runs, |run| {
                run.setting.is_solution
                    && run.verdict() == Verdict::Failed
                    && run.test.known_failure.is_none()
            });
        }
        let is_unchecked = |run: &Run| run.verdict() == Verdict::Unchecked;
        self.none(label, "no critical test failed", runs, |run| {
            run.test.critical && !run.passed_every_check() && !is_unchecked(run)
        });
        if runs
            .iter()
            .any(|run| run.test.critical && is_unchecked(run))
        {
            self.none(label, "each critical test has an assertion", runs, |run| {
                run.test.critical && is_unchecked(run)
            });
        }
        if policy.failures_must_be_known {
            let is_unknown =
                |run: &Run| run.verdict() == Verdict::Failed && run.test.known_failure.is_none();
            self.none(
                label,
                "every failure has a knownFailure reason",
                runs,
                is_unknown,
            );
        }
        let unchecked = names(runs.iter().copied(), is_unchecked);
        if !unchecked.is_empty() {
            self.lacks_tests = true;
            self.not_shown.push(format!(
                "On {label}, these tests have no check, and so are in no rate: {}",
                text::list(unchecked, 5)
            ));
        }
        match runs.iter().map(|run| run.served).max() {
            Some(Served::Error) => {
                self.none(label, "some call to the server succeeded", runs, |run| {
                    run.served == Served::Error
                })
            }
            Some(Served::NoCall) => {
                self.lacks_the_server = true;
                self.not_shown
                    .push(format!("On {label}, no call was seen to reach a server"));
            }
            _ => {}
        }
    }
}

fn names<'a>(
    runs: impl Iterator<Item = &'a Run>,
    is_so: impl Fn(&Run) -> bool,
) -> BTreeSet<String> {
    runs.filter(|run| is_so(run))
        .map(|run| run.test.name.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::testing::results_of_suite;

    #[test]
    fn what_the_suite_lists_must_have_run() {
        let ran = |label, test: &Value| json!({"success": true, "provider": {"label": label}, "testCase": test});
        let asking = |message: Value, system| json!({"vars": {"message": message}, "options": {"system": system}});
        let (by_id, hi) = (json!({"metadata": {"id": "a"}}), asking(json!("Hi"), "a"));
        let for_m = json!({"providers": ["m"], "metadata": {"id": "a"}});
        let m = || ran("m", &hi);
        for (config, rows, missing) in [
            (
                json!({"tests": [by_id, hi, hi]}),
                vec![ran("m", &by_id), m()],
                "",
            ),
            (json!({"tests": [by_id, hi]}), vec![m()], "a"),
            (
                json!({"tests": [hi, asking(json!("Hi"), "b")]}),
                vec![m(), m()],
                "Hi",
            ),
            (
                json!({"tests": [asking(json!(["Hi", "Bye"]), "a")]}),
                vec![m()],
                r#"["Hi","Bye"]"#,
            ),
            (
                json!({"tests": [asking(json!("file://a"), "a")]}),
                vec![m()],
                "",
            ),
            (
                json!({"tests": [asking(json!("file://a"), "a"), hi]}),
                vec![m()],
                "file://a",
            ),
            (
                json!({"scenarios": [{"config": [{"vars": {"n": 1}}], "tests": [{}]}]}),
                vec![m()],
                "1",
            ),
            (
                json!({"tests": [by_id]}),
                vec![ran("m", &by_id), ran("n", &hi)],
                "a",
            ),
            (
                json!({"tests": [for_m]}),
                vec![ran("m", &by_id), ran("n", &hi)],
                "",
            ),
            (json!({"tests": [for_m]}), vec![m(), ran("n", &by_id)], "a"),
            (
                json!({"providers": [{"x": {"label": "n"}}]}),
                vec![m()],
                "n",
            ),
            (
                json!({"providers": ["x", "y"]}),
                vec![m()],
                "1 of 2 providers",
            ),
            (json!({"prompts": ["a", "b"]}), vec![m()], "1 of 2 prompts"),
        ] {
            let results = results_of_suite(config.clone(), [rows]);
            let unmet = |is_partial| {
                let policy = Policy {
                    min_pass_rate: 1.0,
                    categories: Vec::new(),
                    min_test_pass_rate: None,
                    failures_must_be_known: false,
                    is_partial,
                };
                let mut checks = Gate::of(&results, &policy).checks.into_iter();
                checks.find(|check| !check.pass).map(|check| check.detail)
            };
            let expected = format!("missing: {missing}. If that is meant, pass --partial");
            assert_eq!(
                [unmet(false), unmet(true)],
                [(!missing.is_empty()).then_some(expected), None],
                "{config}"
            );
        }
    }
}
