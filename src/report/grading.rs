//! What the assertions of one row found.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::expect::judge::Judge;
use crate::expect::{Findings, Selection, WrongArgument};
use crate::json;
use crate::verdict::Check;

/// promptfoo's `gradingResult`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grading {
    pass: Option<bool>,
    reason: Option<String>,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    named_scores: Value,
    assertion: Option<AssertionKind>,
    component_results: Option<Vec<Grading>>,
}

#[derive(Deserialize)]
struct AssertionKind {
    #[serde(rename = "type", default)]
    kind: Value,
    #[serde(default)]
    metric: Value,
}

#[derive(Default)]
pub struct Grades {
    /// One for each assertion, with those inside sets.
    pub checks: Vec<Check>,
    /// Of the checks that did not hold.
    pub reasons: Vec<String>,
    /// The test has no assertion, or only ones that stood aside.
    pub checked_nothing: bool,
    pub broke_a_rule: bool,
    /// The names of the rules, judges and other assertions that are broken.
    pub broken: BTreeSet<String>,
    pub grader_erred: bool,
    pub unwanted_tools: Vec<String>,
    pub selection: Option<Selection>,
    /// Of the assertion that `selection` is from.
    pub argument_selections: BTreeMap<String, Selection>,
    pub required_tools: BTreeSet<String>,
    pub wrong_arguments: Vec<WrongArgument>,
}

impl Grading {
    /// promptfoo marks a test with no assertion only in words, as do results without `standsAside`.
    fn says_nothing_was_checked(&self) -> bool {
        let reason = self.reason.as_deref().unwrap_or_default();
        self.component_results.is_some()
            || reason == "No assertions"
            || reason.starts_with("Stands aside")
    }

    /// What a broken assertion is known by.
    fn broken_names(&self, findings: &Findings) -> Vec<String> {
        if let Some(judge) = findings.judge {
            return vec![json::name_of(judge)];
        }
        let rules: Vec<_> = json::entries(&self.named_scores)
            .filter(|(_, score)| findings.failed && score.as_f64() == Some(0.0))
            .map(|(rule, _)| rule.clone())
            .filter(|rule| !findings.unproven_rules.contains(rule))
            .collect();
        if !rules.is_empty() {
            return rules;
        }
        let name = self
            .assertion
            .as_ref()
            .and_then(|assertion| assertion.metric.as_str().or(assertion.kind.as_str()));
        Vec::from_iter(name.map(str::to_owned))
    }
}

impl Grades {
    pub fn of(grading: &Grading) -> Self {
        let mut grades = Self::default();
        grades.add(grading);
        grades.reasons.dedup();
        grades.checked_nothing = grades.checks.is_empty();
        grades
    }

    fn add(&mut self, grading: &Grading) {
        if let Some(parts @ [_, ..]) = grading.component_results.as_deref() {
            for part in parts {
                self.add(part);
            }
            return;
        }
        let mut findings = Findings::deserialize(&grading.metadata["mcpEval"]).unwrap_or_default();
        if grading.pass == Some(true)
            && (findings.stands_aside || grading.says_nothing_was_checked())
        {
            return;
        }
        let grader_erred = grading.metadata["graderError"] == true;
        let is_broken = findings.failed || grading.pass == Some(false);
        let check = match findings.judge {
            _ if findings.unproven || grader_erred => Check::Unproven,
            _ if !is_broken => Check::Held,
            Some(Judge::UserFidelity) => Check::UserStrayed,
            _ => Check::Broken,
        };
        self.checks.push(check);
        self.grader_erred |= grader_erred;
        self.broke_a_rule |= check == Check::Broken
            && findings.judge.is_none()
            && !grading.metadata["mcpEval"].is_null();
        if check != Check::Held {
            self.reasons.extend(grading.reason.clone());
        }
        if check == Check::Broken {
            self.broken.extend(grading.broken_names(&findings));
        }
        // Rules that held got the call that they wanted, whichever call a stored result names.
        let has_held = check == Check::Held && grading.pass == Some(true);
        if let Some(selection) = findings.selection.as_mut().filter(|_| has_held) {
            selection.selected = selection.expected.clone();
        }
        self.required_tools.extend(findings.required_tools);
        // A result without `requiredTools` still names one.
        let expected = findings.selection.iter().flat_map(|one| &one.expected);
        self.required_tools.extend(expected.cloned());
        if self.selection.is_none() {
            self.selection = findings.selection;
            self.argument_selections = findings.argument_selections;
        }
        self.wrong_arguments.extend(findings.wrong_arguments);
        self.unwanted_tools.extend(findings.unwanted_tools);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_assertion_is_a_check_whatever_its_weight_or_set() {
        let set = json!({"pass": false, "componentResults": [
            {"pass": false, "reason": "No."},
            {"pass": false, "reason": "Garbled.", "metadata": {"graderError": true}},
        ]});
        let grading = json!({"componentResults": [
            {"pass": true, "reason": "Fine."},
            {"pass": true, "reason": "Left.", "metadata": {"mcpEval": {"judge": "userFidelity", "failed": true}}},
            set,
        ]});
        let grades = Grades::of(&Grading::deserialize(grading).unwrap());
        assert_eq!(
            grades.checks,
            [
                Check::Held,
                Check::UserStrayed,
                Check::Broken,
                Check::Unproven
            ]
        );
        assert_eq!(grades.reasons, ["Left.", "No.", "Garbled."]);
        assert!(grades.grader_erred && !grades.broke_a_rule && !grades.checked_nothing);
    }

    #[test]
    fn a_stored_selection_is_right_when_its_rules_held() {
        let findings = json!({"selection": {"expected": "renew", "selected": "list"}});
        let grading = json!({"pass": true, "metadata": {"mcpEval": findings}});
        let selection = Grades::of(&Grading::deserialize(grading).unwrap()).selection;
        assert_eq!(selection.unwrap().selected.unwrap(), "renew");
    }
}
