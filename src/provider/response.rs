//! A finished test as promptfoo's `ProviderResponse`.

use schemars::JsonSchema;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::test::Test;
use crate::config::Output;
use crate::failure::{Failure, StopReason};
use crate::redact::{MARKER_START, Secrets, markers_in};
use crate::syntax::template::{Scope, Unknown};
use crate::trace::{Call, Event, Trace};
use crate::{json, text};

const ERROR_CHARS: usize = 4_000;

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    output: Answer,
    token_usage: TokenUsage,
    pub(crate) metadata: Metadata,
    finish_reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cached: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The API marked the last reply as refused. promptfoo's `is-refusal` reads it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_refusal: bool,
    /// Present when it marked any reply so. promptfoo's `guardrails` reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    guardrails: Option<Guardrails>,
    /// For npm/provider.js, which takes this and `tools` out again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(super) spans: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub(super) tools: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) latency_ms: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Guardrails {
    flagged: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Answer {
    Text(String),
    Calls(Vec<FunctionCall>),
}

impl Default for Answer {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

/// A call as OpenAI's `tool_calls` has it.
#[derive(Serialize, JsonSchema)]
struct FunctionCall {
    id: String,
    #[serde(rename = "type")]
    #[schemars(extend("const" = "function"))]
    kind: &'static str,
    function: Function,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Function {
    name: String,
    arguments: String,
}

/// A response's `metadata`.
#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Trace")]
pub(crate) struct Metadata {
    #[serde(flatten)]
    pub trace: Trace,
    /// On an error: the bans that the model had broken by then, as an assertion of ours would have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<crate::json::Object>")]
    pub mcp_eval: Option<Value>,
    /// `false` on an error. Otherwise promptfoo takes one that mentions a rate limit as cause to
    /// pause, or to run the test again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("const" = false))]
    rate_limit_retryable: Option<bool>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TokenUsage {
    prompt: u64,
    completion: u64,
    total: u64,
    cached: u64,
    num_requests: u64,
    completion_details: CompletionDetails,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CompletionDetails {
    reasoning: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
}

impl Response {
    /// `output` is `None` for "the calls if there are any, else the text".
    pub(super) fn new(
        trace: Trace,
        output: Option<Output>,
        failure: Option<Failure>,
        secrets: &Secrets,
    ) -> Self {
        let usage = trace.usage.model.plus(trace.usage.user);
        let rate_limit_retryable = failure.is_some().then_some(false);
        Self {
            output: match output {
                _ if trace.stop_reason == StopReason::StepsOnly => {
                    let results: Vec<_> = trace
                        .verify
                        .iter()
                        .map(|step| step.output.as_str())
                        .collect();
                    Answer::Text(results.join("\n"))
                }
                Some(Output::Transcript) => Answer::Text(trace.transcript.clone()),
                Some(Output::Calls) => calls(&trace),
                None if !trace.tool_calls.is_empty() => calls(&trace),
                _ => Answer::Text(trace.last_reply().into()),
            },
            token_usage: TokenUsage {
                prompt: usage.prompt,
                completion: usage.completion,
                total: usage.total,
                cached: usage.cached,
                num_requests: usage.num_requests,
                completion_details: CompletionDetails {
                    reasoning: usage.reasoning,
                    cache_read_input_tokens: usage.cached,
                    cache_creation_input_tokens: usage.cache_write,
                },
            },
            finish_reason: match trace.stop_reason {
                StopReason::Answered
                | StopReason::UserDone
                | StopReason::MaxTurns
                | StopReason::StepsOnly => "stop",
                StopReason::Selected | StopReason::MaxSteps => "tool_calls",
                StopReason::Refused => "content_filter",
                StopReason::MaxTokens => "length",
                StopReason::Budget | StopReason::Aborted | StopReason::Failed => "error",
            },
            is_refusal: trace.stop_reason == StopReason::Refused,
            guardrails: trace
                .events
                .iter()
                .any(|event| matches!(event, Event::Refusal { .. }))
                .then_some(Guardrails { flagged: true }),
            cost: usage.cost,
            cached: usage.num_requests > 0 && usage.replayed == usage.num_requests,
            error: failure.map(|failure| describe(&failure, secrets)),
            metadata: Metadata {
                trace,
                mcp_eval: None,
                rate_limit_retryable,
            },
            ..Self::default()
        }
    }

    /// For a test that did not get as far as its settings.
    pub(super) fn of_failure(mut trace: Trace, failure: Failure, secrets: &Secrets) -> Self {
        trace.stop_reason = failure.stop;
        trace.fault = Some(failure.fault);
        trace.finish(secrets);
        Self::new(trace, None, Some(failure), secrets)
    }

    /// An assertion such as `not-contains` must not pass on a marker. If one looks for what a marker
    /// hides, the output has the real text.
    pub(super) fn reveal_what_is_looked_for(
        &mut self,
        test: &Test,
        folder: &Path,
        secrets: &Secrets,
    ) {
        let texts = match &mut self.output {
            Answer::Text(text) => vec![text],
            Answer::Calls(calls) => calls
                .iter_mut()
                .map(|call| &mut call.function.arguments)
                .collect(),
        };
        let env = |name: &str| test.env.get(name).map(str::to_owned);
        let scope = Scope::new(&test.vars, &env, Unknown::Keep);
        for text in texts {
            let Some(real) = secrets.revealed(text) else {
                continue;
            };
            let tells_them_apart = |assertion: &Value| {
                let mut value = assertion["value"].clone();
                let _ = scope.fill(&mut value);
                if let Some(code) = test.code_of(assertion, folder) {
                    let code = secrets.hide(&code);
                    let is_named = |marker: &str| {
                        let name = marker[MARKER_START.len()..].split([':', '#', ']']).next();
                        code.contains(marker) || name.is_some_and(|own| text::mentions(&code, own))
                    };
                    return markers_in(text).any(is_named);
                }
                json::leaves(&value).into_iter().any(|(_, sought)| {
                    let sought = json::as_text(sought);
                    let is_regex = json::str_of(&assertion["type"]).ends_with("regex");
                    let pattern = if is_regex {
                        sought.to_string()
                    } else {
                        regex::escape(&sought)
                    };
                    // One that only JavaScript can read may look for anything.
                    regex::Regex::new(&format!("(?i){pattern}"))
                        .map_or(true, |own| own.is_match(&real) && !own.is_match(text))
                })
            };
            if test.assertions.iter().flatten().any(tells_them_apart) {
                *text = real;
            }
        }
    }

    pub(super) fn start_output_with(&mut self, lines: String) {
        if let Answer::Text(text) = &mut self.output {
            text.insert_str(0, &lines);
        }
    }
}

/// A failure as it may be shown and stored: no secrets, no terminal codes, and not too long.
pub fn describe(failure: &Failure, secrets: &Secrets) -> String {
    let message = text::clip(&secrets.hide(&failure.message), ERROR_CHARS).into_owned();
    text::visible(
        &Failure {
            message,
            hint: failure.hint.as_ref().map(|hint| secrets.hide(hint)),
            ..failure.clone()
        }
        .to_string(),
    )
}

fn calls(trace: &Trace) -> Answer {
    let call = |call: &Call| FunctionCall {
        id: call.id.clone(),
        kind: "function",
        function: Function {
            name: call.name.clone(),
            arguments: json::as_text(&call.input).into_owned(),
        },
    };
    Answer::Calls(trace.tool_calls.iter().map(call).collect())
}
