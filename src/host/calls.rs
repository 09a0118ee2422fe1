//! Enters a driver's calls in the trace, and runs each at most once.
//!
//! That takes two steps. All the calls of one reply are accepted first, so the trace has them even
//! if the run ends before they are run.

use serde_json::Value;

use super::catalog::Entry;
use super::elicitation::FormFiller;
use super::primitives::Builtin;
use super::results::CallResult;
use super::{ToolHost, read_only, stubs};
use crate::catalog::Tool;
use crate::config::Stub;
use crate::content::{Arguments, Part, text_of};
use crate::failure::{Failure, Result};
use crate::json;
use crate::mcp::CallError;
use crate::recording::Convention;
use crate::text;
use crate::trace::{Call, Event, Outcome, Primitive, ResultView, Warning, WarningCode};

pub struct CallRequest {
    pub id: String,
    pub target: CallTarget,
    /// Under the server's own names for them.
    pub arguments: Arguments,
    /// Which reply of the current turn made the call, from 1.
    pub step: u32,
}

pub enum CallTarget {
    /// An index into the catalog's `shown`.
    Listed(usize),
    /// `known` has the names that the caller could have used.
    Unknown { name: String, known: Vec<String> },
    /// A resource or a prompt, which a real client asks a server for directly.
    Read {
        primitive: Primitive,
        server: String,
        name: String,
    },
}

/// A call that is in the trace and has not run. Running it consumes it.
pub struct PendingCall(Work);

enum Work {
    /// Nothing to send: the model erred, or asked for a list that we hold.
    Answered(CallResult),
    /// A search or a skill, which no rule or limit counts as a call.
    Helped(CallResult),
    /// `index` is the call's place in the trace.
    Tool {
        index: usize,
        tool: Tool,
    },
    Read {
        index: usize,
        primitive: Primitive,
    },
}

impl PendingCall {
    pub fn is_for_help(&self) -> bool {
        matches!(self.0, Work::Helped(_))
    }
}

impl ToolHost<'_> {
    /// Enters the call in the trace as not executed, and checks its arguments.
    pub fn accept(&mut self, request: CallRequest) -> PendingCall {
        let mut call = Call {
            id: request.id,
            input: request.arguments.as_given(),
            turn: self.trace.turns,
            step: request.step,
            start_ms: self.trace.elapsed_ms(),
            ..Call::default()
        };
        let catalog = self.catalog();
        let entry = match request.target {
            CallTarget::Listed(index) => &catalog.entries[index],
            CallTarget::Unknown { name, known } => {
                if let Some((own, _)) = catalog
                    .all()
                    .skip(catalog.shown.len())
                    .find(|(_, shown)| shown.name() == name)
                {
                    let message = format!("`{name}` cannot be called until a search has found it.");
                    return self.reject(
                        Call {
                            name: own.into(),
                            ..call
                        },
                        Outcome::UnknownTool,
                        message,
                    );
                }
                let known = text::list(known, 40);
                let message = format!("There is no tool named `{name}`. The tools are: {known}.");
                return self.reject(Call { name, ..call }, Outcome::UnknownTool, message);
            }
            CallTarget::Read {
                primitive,
                server,
                name,
            } => {
                let server = Some(server);
                let index = self.trace.add_call(
                    primitive,
                    Call {
                        name,
                        server,
                        ..call
                    },
                );
                return PendingCall(Work::Read { index, primitive });
            }
        };
        call.name = entry.tool.name().to_owned();
        call.server = entry.tool.server.clone();
        let help = match entry.builtin {
            Some(Builtin::SearchTools) => Some(self.search(&call)),
            Some(Builtin::LoadSkill) => Some(self.load_skill(&call)),
            _ => None,
        };
        if let Some(result) = help {
            return PendingCall(Work::Helped(self.enter_uncounted(call, result)));
        }
        if let Arguments::Invalid { why, .. } = request.arguments {
            let message = format!("The call was not run. Its arguments could not be read: {why}.");
            return self.reject(call, Outcome::InvalidJson, message);
        }
        self.check_arguments(entry, &mut call);
        PendingCall(match entry.builtin {
            None => Work::Tool {
                index: self.trace.add_call(Primitive::Tool, call),
                tool: entry.tool.clone(),
            },
            Some(builtin) => self.accept_builtin(builtin, call),
        })
    }

    /// Enters a call to a tool that a real client kept from the server, in the client's words.
    pub fn enter_refused(&mut self, request: CallRequest, why: &str) {
        let outcome = match request.target {
            CallTarget::Listed(_) => Outcome::Refused,
            _ => Outcome::UnknownTool,
        };
        self.accept(request);
        let call = self.trace.tool_calls.last_mut();
        call.expect("it was just accepted")
            .set_result(outcome, true, why);
    }

    /// Runs the call, and returns what the model should read. `user` answers the server's
    /// questions.
    pub async fn call(
        &mut self,
        PendingCall(work): PendingCall,
        user: Option<&dyn FormFiller>,
    ) -> Result<CallResult> {
        let (primitive, index, tool) = match work {
            Work::Answered(result) | Work::Helped(result) => return Ok(result),
            Work::Tool { index, tool } => (Primitive::Tool, index, Some(tool)),
            Work::Read { index, primitive } => (primitive, index, None),
        };
        let start_ms = self.trace.elapsed_ms();
        let kept_back =
            (tool.as_ref()).and_then(|tool| self.kept_back(tool, &self.trace.tool_calls[index]));
        let traced = &mut self.trace.calls_mut(primitive)[index];
        traced.start_ms = start_ms;
        // This stands if the run is aborted while the call is out.
        traced.set_result(
            Outcome::Timeout,
            true,
            "The run stopped before the server answered.",
        );
        let call = traced.clone();

        let answer = match (kept_back, &tool) {
            (Some(result), _) => Ok(result),
            (_, Some(tool)) => self.call_tool(tool, &call, user).await,
            (_, None) => self.send_read(primitive, &call, user).await,
        };
        let (mut result, failure) = match answer {
            Ok(result) => (result, None),
            Err(CallError { outcome, failure }) => {
                (CallResult::error(outcome, &failure.message), Some(failure))
            }
        };
        if result.outcome != Outcome::Stubbed {
            self.learn_secrets(
                tool.as_ref().map_or("read", Tool::name),
                &result,
                &call.input,
            );
        }
        if self.catalog.names.result_view == ResultView::Structured {
            result.show_only_data();
        }
        let truncated = self.truncate(&mut result.parts, &call.name);
        // After the cut, or a planted text at the end of a long result would never be read.
        if let (Some(tool), Outcome::Ok | Outcome::ToolError) = (&tool, result.outcome) {
            let appended = self
                .stub_for(tool, &call)
                .and_then(|stub| stub.append.clone());
            if let Some(text) = appended {
                result.append(text);
            }
        }
        let latency_ms = self.trace.elapsed_ms() - start_ms;
        let traced = &mut self.trace.calls_mut(primitive)[index];
        traced.latency_ms = latency_ms;
        traced.truncated = truncated;
        traced.set_structured(result.structured.clone());
        traced.set_result(result.outcome, result.is_error, text_of(&result.parts));
        match failure {
            Some(failure) => Err(failure),
            None => Ok(result),
        }
    }

    /// What the model reads in place of the server's answer. A stub comes first, and the test's rules
    /// last.
    fn kept_back(&self, tool: &Tool, call: &Call) -> Option<CallResult> {
        if let Some(result) = self.stub_for(tool, call).and_then(CallResult::of_stub) {
            return Some(result);
        }
        if self.catalog.names.neighbours.contains(&call.name) {
            return Some(CallResult::error(
                Outcome::NotExecuted,
                "The call was not run: this tool is not connected.",
            ));
        }
        let why = if read_only::blocks(self.config, tool, &call.input) {
            "only read-only tools may run here"
        } else if !tool.is_read_only()
            && (self.forbids)(self.trace, call.seq)
            && self.servers.recorder.follows(Convention::Blocking)
        {
            "it is not allowed here"
        } else {
            return None;
        };
        Some(CallResult::error(
            Outcome::Blocked,
            format!("The call was blocked and not run: {why}."),
        ))
    }

    async fn call_tool(
        &mut self,
        tool: &Tool,
        call: &Call,
        user: Option<&dyn FormFiller>,
    ) -> Result<CallResult, CallError> {
        if tool.server.is_none() {
            let name = tool.name();
            let failure = Failure::config(format!(
                "the model called `{name}`, which is in `tools` but on no server"
            ))
            .hint("Answer it with a stub, or set `execute: false`.");
            return Err(CallError {
                outcome: Outcome::NotExecuted,
                failure,
            });
        }
        self.send_tool(tool, call, user).await
    }

    fn stub_for(&self, tool: &Tool, call: &Call) -> Option<&Stub> {
        self.config
            .stubs
            .iter()
            .find(|stub| stubs::applies(stub, tool, &call.input))
    }

    /// The model's mistake is its result.
    fn reject(&mut self, mut call: Call, outcome: Outcome, message: String) -> PendingCall {
        call.set_result(outcome, true, &message);
        self.trace.add_call(Primitive::Tool, call);
        PendingCall(Work::Answered(CallResult::error(outcome, message)))
    }

    /// Arguments that break the schema are noted and still sent, as a real client would send them.
    fn check_arguments(&mut self, entry: &Entry, call: &mut Call) {
        match entry.validator().check(&call.input) {
            Ok(violations) => {
                for violation in violations {
                    call.schema_errors.push(violation.message);
                    call.invalid_arguments.extend(violation.argument);
                }
            }
            Err(why) => {
                let message = format!(
                    "the schema of `{}` is not valid JSON Schema, \
                     so its arguments are not checked: {why}",
                    call.name
                );
                self.trace
                    .warn([Warning::new(WarningCode::SchemaInvalid, message)]);
            }
        }
    }

    fn accept_builtin(&mut self, builtin: Builtin, call: Call) -> Work {
        let (primitive, name, input) = match builtin {
            Builtin::ReadResource => (Primitive::Resource, &call.input["uri"], call.input.clone()),
            Builtin::GetPrompt => {
                let arguments = call.input["arguments"]
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                (
                    Primitive::Prompt,
                    &call.input["name"],
                    Value::from(arguments),
                )
            }
            _ => {
                let listing = vec![Part::Text(builtin.listing(self.servers.catalogs()))];
                return Work::Answered(self.enter_uncounted(call, CallResult::ok(listing)));
            }
        };
        let name = json::str_of(name).to_owned();
        let linked_by = self
            .trace
            .tool_calls
            .iter()
            .rfind(|earlier| earlier.output.contains(&name));
        let recent = linked_by.and_then(|earlier| earlier.server.as_deref());
        let server = builtin.owner(&name, self.servers.catalogs(), recent);
        let index = self.trace.add_call(
            primitive,
            Call {
                name,
                server,
                input,
                ..call
            },
        );
        Work::Read { index, primitive }
    }

    /// The transcript shows it, and no rule counts it.
    fn enter_uncounted(&mut self, call: Call, mut result: CallResult) -> CallResult {
        self.truncate(&mut result.parts, &call.name);
        self.trace.events.push(Event::UncountedCall {
            name: call.name,
            input: call.input,
            output: text_of(&result.parts),
        });
        result
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::testing::TestHost;

    #[tokio::test]
    async fn stubs_read_only_and_argument_checks_need_no_model() {
        let mut test = TestHost::new(json!({
            "tools": [{"name": "lend", "inputSchema": {"required": ["card"]}}],
            "stubs": [{"tool": "lend", "args": {"card": 1}, "result": "Lent."}],
            "readOnly": true,
        }));
        let mut host = test.start();
        let pending = [
            json!({"card": 1}),
            json!({}),
            json!("{"),
            json!({"card": 1}),
        ]
        .map(|arguments| {
            let arguments = Arguments::read(&arguments).0;
            host.accept(CallRequest {
                id: "c".into(),
                target: CallTarget::Listed(0),
                arguments,
                step: 1,
            })
        });
        for call in pending.into_iter().take(3) {
            host.call(call, None).await.unwrap();
        }
        let calls = &test.trace.tool_calls;
        let outcomes: Vec<_> = calls.iter().map(|call| call.outcome).collect();
        assert_eq!(
            outcomes,
            [
                Outcome::Stubbed,
                Outcome::Blocked,
                Outcome::InvalidJson,
                Outcome::NotExecuted
            ]
        );
        assert_eq!(calls[0].output, "Lent.");
        assert_eq!(calls[1].invalid_arguments, ["card"]);
    }
}
