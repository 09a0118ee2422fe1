//! The one adapter from a row of promptfoo's export to the record of a run, whichever provider and
//! assertions made the row.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::record::{Check, CheckState, Findings, Mistake, PromptfooStatus, RunRecord, TestInfo};
use crate::trace::Trace;
use crate::{json, text};

/// promptfoo's `failureReason` for an error, as against a failed assertion.
const ERROR_ROW: u8 = 2;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// promptfoo's own, which a copy of the file has too.
    #[serde(default)]
    pub id: Value,
    pub provider: Labelled,
    pub prompt: Option<Labelled>,
    /// The index of its column.
    pub prompt_idx: Option<usize>,
    pub latency_ms: Option<f64>,
    pub response: Option<Response>,
    #[serde(default)]
    pub test_case: Value,
    pub success: bool,
    failure_reason: Option<u8>,
    error: Option<String>,
    #[serde(default)]
    vars: Value,
    metadata: Option<TestMetadata>,
    #[serde(default)]
    grading_result: Value,
}

#[derive(Deserialize)]
pub struct Labelled {
    pub id: Option<String>,
    pub label: Option<String>,
    /// Of a prompt, as it was rendered.
    pub raw: Option<String>,
}

/// The rest of a row's metadata is a second copy of the trace.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TestMetadata {
    id: Option<Value>,
    category: Option<Value>,
    critical: Option<Value>,
    known_failure: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Response {
    pub cost: Option<f64>,
    pub token_usage: Value,
    pub metadata: Value,
}

impl Labelled {
    pub fn name(&self) -> String {
        let label = self.label.clone().filter(|label| !label.is_empty());
        label.or(self.id.clone()).unwrap_or_default()
    }
}

impl Row {
    pub fn record(&self) -> RunRecord {
        let metadata = self
            .response
            .as_ref()
            .map_or(&Value::Null, |own| &own.metadata);
        let mut graded = Graded::default();
        let status = match self.success {
            _ if self.failure_reason == Some(ERROR_ROW) => PromptfooStatus::Error,
            true => PromptfooStatus::Pass,
            false => PromptfooStatus::Fail,
        };
        if status != PromptfooStatus::Error {
            graded.add(&self.grading_result, false);
        } else if let Some(before) = metadata.get("mcpEval") {
            graded.add(&json!({"metadata": {"mcpEval": before}}), false);
        }
        let trace = Trace::read(metadata).unwrap_or_else(|failure| {
            if Trace::is_in(metadata) {
                graded
                    .findings
                    .checks
                    .push(Check::new("trace", CheckState::Unproven, Vec::new()));
                graded.reasons.push(failure.to_string());
            }
            Trace::read_partly(metadata)
        });
        graded.reasons.dedup();
        if graded.reasons.is_empty() {
            graded.reasons.extend(self.error.clone());
        }
        RunRecord {
            test: self.test(&trace),
            reason: text::clip(&graded.reasons.join("\n"), 1_000).into_owned(),
            findings: graded.findings,
            status,
            trace,
        }
    }

    /// promptfoo redacts its copy of the test, so the row's own metadata and the provider's key come
    /// first.
    fn test(&self, trace: &Trace) -> TestInfo {
        let mut test = json::pick(&self.test_case, |_| true);
        if test["vars"].is_null() {
            test["vars"] = self.vars.clone();
        }
        if let Some(own) = &self.metadata {
            let marks = json!({"id": own.id, "category": own.category, "critical": own.critical, "knownFailure": own.known_failure});
            json::merge(
                &mut test,
                json!({"metadata": json::pick(&marks, |key| !marks[key].is_null())}),
            );
        }
        let mut test = TestInfo::of(&test);
        if let (Some(key), None) = (&trace.test_key, &test.given_id) {
            test.id.family = key.clone();
        }
        test
    }
}

#[derive(Default)]
struct Graded {
    findings: Findings,
    /// Of the checks that did not hold.
    reasons: Vec<String>,
}

impl Graded {
    /// `result` is promptfoo's `gradingResult`, or one of its parts.
    fn add(&mut self, result: &Value, is_optional: bool) {
        let assertion = result
            .get("assertion")
            .unwrap_or(&result["metadata"]["assertionSet"]);
        let is_optional = is_optional || assertion["weight"].as_f64() == Some(0.0);
        if let Some(parts) = result["componentResults"].as_array() {
            let mut rest = &parts[..];
            while let [part, others @ ..] = rest {
                self.add(part, is_optional);
                // promptfoo lists the parts of a set again behind it.
                rest = others
                    .strip_prefix(json::items(&part["componentResults"]))
                    .unwrap_or(others);
            }
            return;
        }
        let mut findings = Findings::in_result(result).unwrap_or_else(|| of_promptfoo(result));
        for check in &mut findings.checks {
            check.is_optional = is_optional;
        }
        if findings
            .checks
            .iter()
            .any(|check| check.state != CheckState::Held)
        {
            self.reasons
                .extend(result["reason"].as_str().map(str::to_owned));
        }
        self.findings.add(findings);
    }
}

/// Of an assertion that is not ours. promptfoo marks a test with no assertion only in words.
fn of_promptfoo(result: &Value) -> Findings {
    let (assertion, reason) = (&result["assertion"], json::str_of(&result["reason"]));
    let kind = assertion["type"].as_str().unwrap_or("unnamed");
    let state = match result["pass"] == false {
        _ if result["metadata"]["graderError"] == true => CheckState::Ungraded,
        false if reason == "No assertions" || reason.starts_with("Stands aside") => {
            return Findings::default();
        }
        false => CheckState::Held,
        true => CheckState::Broken,
    };
    let is_a_claim = state == CheckState::Broken && kind.starts_with("not-");
    let name = assertion["metric"].as_str().unwrap_or(kind);
    Findings::of(vec![Check::new(
        name,
        state,
        Vec::from_iter(is_a_claim.then_some(Mistake::Claim)),
    )])
}
