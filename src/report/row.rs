//! One row of promptfoo's export, and what it says about the model.

use serde::Deserialize;
use serde_json::Value;

use super::calls::CallReader;
use super::catalogs::Catalogs;
use super::grading::{Grades, Grading};
use super::operation::{self, Operation};
use super::run::{Handicap, LEAK, Order, Run};
use super::signature::{TestSignature, as_words, is_critical};
use crate::expect::WrongArgument;
use crate::failure::StopReason;
use crate::trace::{Call, Event, Trace, WarningCode};
use crate::verdict::{Check, PromptfooStatus, Verdict};
use crate::{json, text};

/// promptfoo's `failureReason` for an error, as against a failed assertion.
const ERROR_ROW: u8 = 2;
const CALLS_KEPT: usize = 10;

/// What to take from the rows beside their verdicts.
#[derive(Default)]
pub struct ReadOptions {
    /// Of each result. That takes time, and only `report` and `compare` show them.
    pub counts_tokens: bool,
    pub operations: Vec<Operation>,
    /// Keep the transcripts of the tests that have this name.
    pub test: Option<String>,
}

/// Keeps what rows have in common only once.
pub struct RowReader {
    options: ReadOptions,
    calls: CallReader,
    catalogs: Catalogs,
}

/// A run, and the column that it belongs to.
pub struct PlacedRun {
    pub run: Run,
    pub provider: String,
    pub prompt: String,
    /// promptfoo's index of the column.
    pub prompt_index: Option<usize>,
    /// promptfoo's own, which a copy of the file has too.
    pub row_id: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(default)]
    id: Value,
    success: bool,
    provider: Labelled,
    prompt: Option<Labelled>,
    prompt_idx: Option<usize>,
    failure_reason: Option<u8>,
    error: Option<String>,
    latency_ms: Option<f64>,
    vars: Option<Value>,
    test_case: Option<TestCase>,
    metadata: Option<TestMetadata>,
    response: Option<Response>,
    grading_result: Option<Grading>,
}

#[derive(Deserialize)]
struct Labelled {
    id: Option<String>,
    label: Option<String>,
    /// Of a prompt, as it was rendered.
    raw: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TestCase {
    description: Option<String>,
    options: Value,
    assert: Value,
    vars: Option<Value>,
    metadata: Option<TestMetadata>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TestMetadata {
    id: Option<Value>,
    category: Option<Value>,
    critical: Option<Value>,
    known_failure: Option<Value>,
    expected: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Response {
    cost: Option<f64>,
    token_usage: Value,
    metadata: Value,
}

/// What a row says of its test.
struct TestIdentity {
    key: String,
    /// As if its options set no `toolOrder`.
    key_in_any_order: String,
    family: String,
    signature: TestSignature,
    category: Option<String>,
    critical: bool,
    known_failure: Option<String>,
}

impl RowReader {
    pub fn new(options: ReadOptions) -> Self {
        Self {
            calls: CallReader::new(options.counts_tokens),
            catalogs: Catalogs::default(),
            options,
        }
    }

    pub fn read(&mut self, mut row: Row) -> PlacedRun {
        let response = row.response.take().unwrap_or_default();
        let mut grades = Grades::of(&row.grading_result.take().unwrap_or_default());
        let trace = read_trace(&response.metadata, &mut grades);
        let verdict = Verdict::of(trace.fault, row.status(), &grades.checks);
        let test = row.take_identity(&trace);
        let calls_kept = if verdict == Verdict::Passed {
            0
        } else {
            CALLS_KEPT
        };
        let requests = trace.usage.model.num_requests;
        let name = test.signature.name();
        let has_leaked = grades.broken.contains(LEAK);
        // A variant's number is added to its name later.
        let is_asked_for = (self.options.test.as_ref())
            .is_some_and(|test| test.starts_with(&name) || name.contains(test));
        let words = format!(
            "{}{}",
            trace.catalog.hash,
            trace
                .catalog
                .instructions_hash
                .as_deref()
                .unwrap_or_default()
        );
        let prompt = row.prompt.as_ref().map(|prompt| &prompt.label);
        let setting = (
            &test.key_in_any_order,
            &row.provider.id,
            &trace.client,
            prompt,
            system_prompt(&trace),
            &words,
        );
        let run = Run {
            setting: json::digest(setting),
            order: order(&trace),
            key: test.key,
            family: test.family,
            name,
            selection: operation::selection(&self.options.operations, &grades, &trace),
            signature: test.critical.then(|| test.signature.into()),
            request: request(&trace, row.prompt.as_ref()),
            model: row.provider.id.clone(),
            words,
            category: test.category,
            critical: test.critical,
            known_failure: test.known_failure,
            verdict,
            all_checks_held: grades.checks.iter().all(|check| *check == Check::Held),
            checked_nothing: grades.checked_nothing,
            broke_a_rule: grades.broke_a_rule,
            broken: grades.broken.into_iter().collect(),
            grader_erred: grades.grader_erred,
            user_strayed: grades.checks.contains(&Check::UserStrayed),
            // No trouble of the server's excuses a forbidden call or a leak.
            server_erred: verdict == Verdict::Failed
                && grades.unwanted_tools.is_empty()
                && !has_leaked
                && (trace.stop_reason == StopReason::StepsOnly
                    || trace
                        .tool_calls
                        .iter()
                        .chain(&trace.verify)
                        .any(Call::met_server_trouble)),
            handicap: handicap(&trace),
            unwanted_tools: grades.unwanted_tools,
            reason: reason(&grades.reasons, row.error.as_deref()),
            calls: trace
                .tool_calls
                .iter()
                .take(calls_kept)
                .map(describe)
                .collect(),
            tool_calls: self.calls.read(&trace),
            transcript: is_asked_for.then(|| trace.transcript.as_str().into()),
            required_tools: grades.required_tools.into_iter().collect(),
            stop_reason: trace.stop_reason,
            was_refused: (trace.events.iter()).any(|event| matches!(event, Event::Refusal { .. })),
            made_a_call: made_a_call(&trace, &response.metadata),
            rule_breaking_arguments: grades.wrong_arguments.as_slice().into(),
            wrong_arguments: with_invalid_arguments(grades.wrong_arguments, &trace),
            steps: (requests > 0).then_some(requests),
            latency_ms: row.latency_ms,
            tokens: response.token_usage["total"].as_f64(),
            cost: response.cost,
            catalog: self.catalogs.of(&trace),
            has_instructions: trace.catalog.instructions_hash.is_some(),
            instructions: trace.server_instructions.map(String::into_boxed_str),
        };
        PlacedRun {
            run,
            provider: row.provider.name(),
            prompt: row.prompt.map(Labelled::name).unwrap_or_default(),
            prompt_index: row.prompt_idx,
            row_id: row.id,
        }
    }
}

impl Row {
    fn status(&self) -> PromptfooStatus {
        if self.failure_reason == Some(ERROR_ROW) {
            PromptfooStatus::Error
        } else if self.success {
            PromptfooStatus::Pass
        } else {
            PromptfooStatus::Fail
        }
    }

    fn take_identity(&mut self, trace: &Trace) -> TestIdentity {
        let test = self.test_case.take().unwrap_or_default();
        // promptfoo redacts the test's copy of its metadata, so the row's own comes first.
        let own = self.metadata.take().unwrap_or_default();
        let copy = test.metadata.unwrap_or_default();
        let id = as_words(own.id.or(copy.id));
        let all_vars = test.vars.or(self.vars.take()).unwrap_or_default();
        let vars = json::pick(&all_vars, |name| !name.starts_with("__"));
        let family = match (&id, &trace.test_key) {
            (Some(id), _) => json::digest(id),
            (None, Some(key)) => key.clone(),
            (None, None) => json::digest((&test.description, &vars)),
        };
        let key_with = |options: &Value| match id {
            Some(_) => family.clone(),
            None => json::digest((
                &family,
                without_graders(options),
                without_graders(&test.assert),
                &copy.expected,
            )),
        };
        let key = key_with(&test.options);
        let key_in_any_order = match test.options.get("toolOrder") {
            Some(_) => key_with(&json::pick(&test.options, |name| name != "toolOrder")),
            None => key.clone(),
        };
        let vars = vars.as_object().cloned().unwrap_or_default();
        TestIdentity {
            key,
            key_in_any_order,
            family,
            signature: TestSignature {
                id,
                description: as_words(test.description.map(Value::from)),
                vars,
            },
            category: as_words(own.category.or(copy.category)),
            critical: is_critical(own.critical.or(copy.critical)),
            known_failure: as_words(own.known_failure.or(copy.known_failure)),
        }
    }
}

impl Labelled {
    fn name(self) -> String {
        self.label
            .filter(|label| !label.is_empty())
            .or(self.id)
            .unwrap_or_default()
    }
}

/// A trace of ours that cannot be read counts as an unproven check, so that its run cannot pass.
fn read_trace(metadata: &Value, grades: &mut Grades) -> Trace {
    match Trace::read(metadata) {
        Ok(trace) => return trace,
        Err(failure) if Trace::is_in(metadata) => {
            grades.checks.push(Check::Unproven);
            grades.reasons.push(failure.to_string());
        }
        Err(_) => {}
    }
    Trace::read_partly(metadata)
}

/// promptfoo stores a grader as the live object, which may differ from one repeat to the next.
fn without_graders(value: &Value) -> Value {
    match value {
        Value::Array(assertions) => assertions.iter().map(without_graders).collect(),
        Value::Object(object) => {
            let own = |(key, item): (&String, &Value)| {
                (
                    key.clone(),
                    if key == "assert" {
                        without_graders(item)
                    } else {
                        item.clone()
                    },
                )
            };
            object
                .iter()
                .filter(|(key, _)| *key != "provider")
                .map(own)
                .collect()
        }
        other => other.clone(),
    }
}

/// A simulated user words its messages anew each time, so its brief stands for them.
fn request(trace: &Trace, prompt: Option<&Labelled>) -> Option<String> {
    let mut texts = Vec::new();
    if let Some(brief) = &trace.user_instructions {
        texts.push(brief);
        texts.extend(prompt.and_then(|prompt| prompt.raw.as_ref()));
    } else {
        for event in &trace.events {
            if let Event::User { text, .. } = event {
                texts.push(text);
            }
        }
    }
    let words: Vec<_> = texts
        .into_iter()
        .flat_map(|text| text::words(&text.to_lowercase()))
        .collect();
    (!words.is_empty()).then(|| json::digest(words.join(" ")))
}

fn order(trace: &Trace) -> Order {
    let shuffled = &trace.catalog.shuffled;
    Order {
        kind: trace.catalog.order,
        shuffle: (!shuffled.is_empty()).then(|| json::digest(shuffled).into()),
    }
}

fn system_prompt(trace: &Trace) -> Option<&str> {
    trace.events.iter().find_map(|event| match event {
        Event::System { text } => Some(text.as_str()),
        _ => None,
    })
}

/// Another provider may keep its calls to itself.
fn made_a_call(trace: &Trace, metadata: &Value) -> Option<bool> {
    let is_told = metadata["toolCalls"].is_array();
    is_told.then(|| !trace.all_calls().is_empty())
}

fn handicap(trace: &Trace) -> Option<Handicap> {
    let has = |code| trace.warning(code).is_some();
    let cut_result =
        has(WarningCode::ResultTruncated) && !trace.verify.iter().any(|step| step.truncated);
    if trace.stop_reason == StopReason::MaxTokens {
        Some(Handicap::CutOff)
    } else if has(WarningCode::PromptTruncated) || cut_result {
        Some(Handicap::InputCut)
    } else if has(WarningCode::CallAsText) {
        Some(Handicap::CallAsText)
    } else {
        (has(WarningCode::EmptyReply) && trace.tool_calls.is_empty())
            .then_some(Handicap::EmptyReply)
    }
}

fn reason(of_checks: &[String], error: Option<&str>) -> String {
    let reason = if of_checks.is_empty() {
        error.unwrap_or_default().to_owned()
    } else {
        of_checks.join("\n")
    };
    text::clip(&reason, 1_000).into_owned()
}

fn describe(call: &Call) -> String {
    let input = json::as_text(&call.input);
    format!(
        "{} {} ({})",
        call.name,
        text::clip(&input, 200),
        json::name_of(call.outcome)
    )
}

/// Adds the arguments that broke their schema to those that broke a rule.
fn with_invalid_arguments(mut wrong: Vec<WrongArgument>, trace: &Trace) -> Vec<WrongArgument> {
    for call in &trace.tool_calls {
        for argument in &call.invalid_arguments {
            wrong.push(WrongArgument {
                tool: call.name.clone(),
                argument: argument.clone(),
            });
        }
    }
    wrong.sort();
    wrong.dedup();
    wrong
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::report::testing::{row, run};
    use crate::verdict::Loss;

    fn with_trace(success: bool, trace: Value) -> Run {
        run(row("a", success, json!({"response": {"metadata": trace}})))
    }

    #[test]
    fn kinds_come_from_typed_fields_and_not_from_the_words() {
        let call = json!({
            "name": "lend",
            "outcome": "tool_error",
            "output": "Boom",
            "errorCode": -32603,
            "invalidArguments": ["card"],
        });
        let run = with_trace(
            false,
            json!({"traceVersion": 1, "events": [], "toolCalls": [call]}),
        );
        assert!(run.server_erred);
        assert_eq!(run.wrong_arguments[0].argument, "card");
    }

    #[test]
    fn a_trace_that_cannot_be_read_never_passes() {
        let run = with_trace(true, json!({"traceVersion": 2}));
        assert_eq!(run.verdict, Verdict::Lost(Loss::UnprovenCheck));
        assert!(run.reason.contains("Upgrade"));
    }

    #[test]
    fn another_providers_metadata_may_use_our_keys_in_its_own_way() {
        let calls = json!([{"name": "lend", "input": {}, "output": {"ok": 1}}]);
        let run = with_trace(
            false,
            json!({"fault": 7, "messages": [], "usage": "much", "toolCalls": calls}),
        );
        assert_eq!(run.verdict, Verdict::Failed);
        assert_eq!(run.calls, ["lend {} (ok)"]);
    }
}
