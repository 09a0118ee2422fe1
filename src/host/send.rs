//! Sends one call to its server, and reads the answer as a result for the model.

use serde_json::{Value, json};

use super::ToolHost;
use super::elicitation::{ElicitationLog, FormFiller};
use super::results::{self, CallResult};
use crate::catalog::{Tool, Validator, schema};
use crate::content::Part;
use crate::failure::Failure;
use crate::mcp::{Answer, CallError, ServerRequest};
use crate::trace::{Call, Outcome, Primitive, Trace, Warning, WarningCode};
use crate::{json, limits, text};

/// What `data` breaks of an `outputSchema`. The error says why the schema cannot be used.
fn flaws_of(data: &Value, declared: &Value) -> Result<Vec<String>, String> {
    if schema::fan_out(declared) > limits::REF_EXPANSION {
        return Err("its references expand too far".into());
    }
    let violations = Validator::of_results(declared).check(data)?;
    Ok(violations
        .into_iter()
        .map(|violation| violation.message)
        .collect())
}

/// Clients on the official SDKs reject a result that breaks its tool's `outputSchema`.
fn check_output(
    tool: &Tool,
    structured: Option<&Value>,
    trace: &mut Trace,
) -> Result<(), CallError> {
    let declared = &tool.listed["outputSchema"];
    if !declared.is_object() {
        return Ok(());
    }
    let flaws = match structured.map(|data| flaws_of(data, declared)) {
        None => vec!["it has no `structuredContent`".into()],
        Some(Ok(flaws)) => flaws,
        Some(Err(why)) => {
            let message = format!(
                "the `outputSchema` of `{}` cannot be used, so its results are not checked: {why}",
                tool.name()
            );
            trace.warn([Warning::new(WarningCode::SchemaInvalid, message)]);
            return Ok(());
        }
    };
    if flaws.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the result of `{}` breaks its `outputSchema`: {}",
        tool.name(),
        text::clip(&flaws.join("; "), 1_000)
    );
    Err(CallError {
        outcome: Outcome::ServerFailed,
        failure: Failure::server(message).hint("Real clients reject such a result. Correct it or the schema, or set `isError` on a failure."),
    })
}

impl ToolHost<'_> {
    pub(super) async fn send_tool(
        &mut self,
        tool: &Tool,
        call: &Call,
        user: Option<&dyn FormFiller>,
    ) -> Result<CallResult, CallError> {
        let outcome = Outcome::NotExecuted;
        let checked = self.servers.recorder.refuse_markers(&call.input);
        checked.map_err(|failure| CallError { outcome, failure })?;
        let params = json!({"name": tool.name(), "arguments": call.input});
        let result = match self
            .send("tools/call", params, call, tool.requires_task(), user)
            .await?
        {
            Answer::Refused(why) => return Ok(CallResult::refused(why)),
            Answer::Result(result) => result,
        };
        crate::catalog::protocol::check_result(tool.name(), &result).map_err(|failure| {
            CallError {
                outcome: Outcome::ServerFailed,
                failure,
            }
        })?;
        let is_error = result["isError"] == true;
        let structured = results::structured(&result);
        if !is_error {
            check_output(tool, structured.as_ref(), self.trace)?;
        }
        Ok(CallResult {
            outcome: if is_error {
                Outcome::ToolError
            } else {
                Outcome::Ok
            },
            is_error,
            parts: results::of_tool(&result),
            structured,
            raw: Some(Ok(result)),
        })
    }

    /// Reads a resource, or gets a prompt.
    pub(super) async fn send_read(
        &mut self,
        primitive: Primitive,
        call: &Call,
        user: Option<&dyn FormFiller>,
    ) -> Result<CallResult, CallError> {
        let is_resource = primitive == Primitive::Resource;
        let (method, params) = if is_resource {
            ("resources/read", json!({"uri": call.name}))
        } else {
            // A prompt's arguments are always text, as in the form that a real client shows.
            let arguments: Value = json::entries(&call.input)
                .map(|(name, value)| (name.clone(), json::as_text(value)))
                .collect();
            (
                "prompts/get",
                json!({"name": call.name, "arguments": arguments}),
            )
        };
        Ok(match self.send(method, params, call, false, user).await? {
            Answer::Refused(why) => CallResult::refused(why),
            Answer::Result(result) if is_resource => {
                CallResult::ok(results::of_resource(&result)).with_raw(result)
            }
            Answer::Result(result) => CallResult::ok(results::of_prompt(&result)).with_raw(result),
        })
    }

    async fn send(
        &mut self,
        method: &str,
        params: Value,
        call: &Call,
        as_task: bool,
        user: Option<&dyn FormFiller>,
    ) -> Result<Answer, CallError> {
        let log = ElicitationLog::new(call, &self.trace.events, user);
        let request = ServerRequest {
            server: call.server.as_deref().unwrap_or_default(),
            method,
            params,
            what: format!("the call to `{}`", call.name),
            as_task,
            handler: &log,
        };
        let answer = self.servers.send(request).await;
        self.trace.elicitations.extend(log.into_entries());
        answer
    }

    /// Cuts a result that is past the limit, with a warning, and says whether it did.
    pub(super) fn truncate(&mut self, parts: &mut Vec<Part>, name: &str) -> bool {
        let Some(length) = results::cut(parts, self.secrets) else {
            return false;
        };
        let limit = limits::RESULT_CHARS;
        let message =
            format!("a result of `{name}` had {length} characters, and was cut to {limit}");
        self.trace
            .warn([Warning::new(WarningCode::ResultTruncated, message)]);
        true
    }
}
