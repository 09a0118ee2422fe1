//! One row of promptfoo's export, and what it says about the model.

use serde::Deserialize;
use serde_json::Value;

use super::results::{Place, Run, Verdict};
use crate::expect::{Findings, WrongArgument};
use crate::failure::Fault;
use crate::trace::Usages;
use crate::{json, text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Row {
    success: bool,
    provider: Labelled,
    prompt: Option<Labelled>,
    prompt_idx: Option<usize>,
    failure_reason: Option<u8>,
    error: Option<String>,
    latency_ms: Option<f64>,
    vars: Option<Value>,
    test_case: Option<TestCase>,
    metadata: Option<Marks>,
    response: Option<Response>,
    grading_result: Option<Grading>,
}

#[derive(Deserialize)]
struct Labelled {
    id: Option<String>,
    label: Option<String>,
}

#[derive(Default, Deserialize)]
struct TestCase {
    description: Option<String>,
    vars: Option<Value>,
    metadata: Option<Marks>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    id: Option<Value>,
    category: Option<Value>,
    critical: Option<Value>,
    known_failure: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Response {
    cost: Option<f64>,
    token_usage: Value,
    metadata: Option<TraceOutline>,
}

/// Loosely typed, since another provider's metadata may use the same keys.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TraceOutline {
    test_key: Value,
    fault: Value,
    tool_calls: Value,
    usage: Value,
    tool_definitions: Value,
    warnings: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grading {
    pass: Option<bool>,
    reason: Option<String>,
    metadata: Option<Value>,
    component_results: Option<Vec<Grading>>,
}

impl Grading {
    /// The single assertions, out of any sets.
    fn leaves(&self) -> Vec<&Self> {
        match self.component_results.as_deref() {
            Some(parts @ [_, ..]) => parts.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    fn detail(&self, key: &str) -> &Value {
        self.metadata.as_ref().map_or(&Value::Null, |metadata| &metadata[key])
    }

    fn is_unusable(&self) -> bool {
        self.detail("mcpEval")["unusable"] == true || *self.detail("graderError") == true
    }
}

const ERROR_ROW: u8 = 2;

impl From<Row> for Run {
    fn from(row: Row) -> Self {
        let (test, response, grading) = (
            row.test_case.unwrap_or_default(),
            row.response.unwrap_or_default(),
            row.grading_result.unwrap_or_default(),
        );
        let (trace, leaves) = (response.metadata.unwrap_or_default(), grading.leaves());
        let failed: Vec<_> = leaves
            .iter()
            .filter(|leaf| leaf.pass == Some(false) || leaf.detail("mcpEval")["failed"] == true)
            .collect();
        let verdict = match Fault::deserialize(&trace.fault).ok() {
            Some(Fault::Model) => Verdict::Failed,
            Some(fault) => Verdict::Lost(fault.name()),
            None if row.failure_reason == Some(ERROR_ROW) => Verdict::Lost("unknown"),
            None if !row.success && failed.iter().any(|leaf| !leaf.is_unusable()) => Verdict::Failed,
            None if leaves.iter().any(|leaf| leaf.is_unusable()) => Verdict::Lost("check"),
            None if row.success => Verdict::Passed,
            None => Verdict::Failed,
        };

        // promptfoo redacts the test's own copy, so the row's comes first.
        let (own, copy) = (row.metadata.unwrap_or_default(), test.metadata.unwrap_or_default());
        let words = |mark: Option<Value>| {
            mark.filter(|mark| *mark != false)
                .map(|mark| json::as_text(&mark).trim().to_owned())
                .filter(|mark| !mark.is_empty())
        };
        let id = words(own.id.or(copy.id));
        let vars = json::pick(&test.vars.or(row.vars).unwrap_or_default(), |name| !name.starts_with("__"));
        let key = id
            .as_ref()
            .map(json::digest)
            .or(trace.test_key.as_str().map(str::to_owned))
            .unwrap_or_else(|| json::digest((&test.description, &vars)));
        let from_vars = || {
            text::clip(&text::list(json::entries(&vars).map(|(_, value)| json::as_text(value)), 3), 80)
                .into_owned()
        };

        let findings: Vec<_> =
            leaves.iter().filter_map(|leaf| Findings::deserialize(leaf.detail("mcpEval")).ok()).collect();
        let calls = json::items(&trace.tool_calls);
        let mut wrong_arguments: Vec<_> = findings
            .iter()
            .flat_map(|found| found.wrong_arguments.clone())
            .chain(calls.iter().flat_map(against_schema))
            .collect();
        wrong_arguments.sort();
        wrong_arguments.dedup();
        let show = |call: &Value| {
            format!(
                "{} {} ({})",
                json::str_of(&call["name"]),
                text::clip(&json::as_text(&call["input"]), 200),
                json::str_of(&call["outcome"])
            )
        };
        let mut reasons: Vec<_> = failed.iter().filter_map(|leaf| leaf.reason.as_deref()).collect();
        reasons.dedup();
        let reason = if reasons.is_empty() { row.error.unwrap_or_default() } else { reasons.join("\n") };
        let label = |of: Labelled| of.label.filter(|label| !label.is_empty()).or(of.id).unwrap_or_default();
        Self {
            name: id.or(test.description).unwrap_or_else(from_vars),
            category: words(own.category.or(copy.category)),
            critical: words(own.critical.or(copy.critical))
                .is_some_and(|mark| !mark.eq_ignore_ascii_case("false")),
            known_failure: words(own.known_failure.or(copy.known_failure)),
            server_erred: verdict == Verdict::Failed
                && calls.iter().any(|call| {
                    call["outcome"] == "tool_error"
                        && json::items(&call["schemaErrors"]).is_empty()
                        && json::str_of(&call["output"]).starts_with("MCP error -32603")
                }),
            wrote_call_as_text: json::items(&trace.warnings)
                .iter()
                .any(|warning| warning["code"] == "call_as_text"),
            has_failed_assertion: !failed.is_empty(),
            user_strayed: failed.iter().any(|leaf| leaf.detail("mcpEval")["judge"] == "userFidelity"),
            reason: text::clip(&reason, 1_000).into_owned(),
            calls: calls.iter().take(if verdict == Verdict::Passed { 0 } else { 10 }).map(show).collect(),
            selection: findings.into_iter().find_map(|found| found.selection),
            steps: Usages::deserialize(&trace.usage).ok().map(|usage| usage.model.num_requests),
            latency_ms: row.latency_ms,
            tokens: response.token_usage["total"].as_f64(),
            cost: response.cost,
            definitions: json::items(&trace.tool_definitions).to_vec(),
            place: Place {
                provider: label(row.provider),
                prompt: row.prompt.map(label).unwrap_or_default(),
                prompt_index: row.prompt_idx,
            },
            key,
            verdict,
            wrong_arguments,
        }
    }
}

/// A schema error starts with the argument's path, or quotes the argument that is missing.
fn against_schema(call: &Value) -> impl Iterator<Item = WrongArgument> {
    json::items(&call["schemaErrors"]).iter().filter_map(|error| {
        let error = json::str_of(error);
        let at_path = || Some(error.strip_prefix('/')?.split(": ").next()?.replace('/', "."));
        let missing = || Some(error.strip_suffix(" is a required property")?.trim_matches('"').to_owned());
        Some(WrongArgument {
            tool: json::str_of(&call["name"]).into(),
            argument: at_path().or_else(missing)?,
        })
    })
}
