//! What the assertions of one row found.

use serde::Deserialize;
use serde_json::Value;

use crate::expect::judge::Judge;
use crate::expect::{Findings, Selection, WrongArgument};
use crate::verdict::Check;

/// promptfoo's `gradingResult`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grading {
    pass: Option<bool>,
    reason: Option<String>,
    #[serde(default)]
    metadata: Value,
    component_results: Option<Vec<Grading>>,
}

#[derive(Default)]
pub struct Grades {
    /// One for each assertion, with those inside sets.
    pub checks: Vec<Check>,
    /// Of the checks that did not hold.
    pub reasons: Vec<String>,
    pub user_strayed: bool,
    pub selection: Option<Selection>,
    pub wrong_arguments: Vec<WrongArgument>,
}

impl Grades {
    pub fn of(grading: &Grading) -> Self {
        let mut grades = Self::default();
        grades.add(grading);
        grades.reasons.dedup();
        grades
    }

    fn add(&mut self, grading: &Grading) {
        if let Some(parts @ [_, ..]) = grading.component_results.as_deref() {
            for part in parts {
                self.add(part);
            }
            return;
        }
        let findings = Findings::deserialize(&grading.metadata["mcpEval"]).unwrap_or_default();
        let check = if findings.unproven || grading.metadata["graderError"] == true {
            Check::Unproven
        } else if findings.failed || grading.pass == Some(false) {
            Check::Broken
        } else {
            Check::Held
        };
        self.checks.push(check);
        if check != Check::Held {
            self.reasons.extend(grading.reason.clone());
            self.user_strayed |= findings.judge == Some(Judge::UserFidelity);
        }
        self.selection = self.selection.take().or(findings.selection);
        self.wrong_arguments.extend(findings.wrong_arguments);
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
            [Check::Held, Check::Broken, Check::Broken, Check::Unproven]
        );
        assert_eq!(grades.reasons, ["Left.", "No.", "Garbled."]);
        assert!(grades.user_strayed);
    }
}
