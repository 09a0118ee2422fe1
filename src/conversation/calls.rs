//! Enters the model's calls in the trace, and runs each at most once.

use std::sync::Arc;
use std::time::Instant;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::primitives::Builtin;
use super::toolbox::Item;
use super::user::Simulator;
use super::{Conversation, content};
use crate::catalog::{self, Tool};
use crate::config::{Step, Stub};
use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::mcp::{self, Answer, Breakdown, Errand, Respondent};
use crate::model::message::{Arguments, Part, ToolCall, ToolResult, text_of};
use crate::recording::Tape;
use crate::text;
use crate::trace::{Call, Elicitation, Event, Outcome, Primitive, Warning};

/// A call that is in the trace and has not run.
pub struct Pending {
    /// The name that the model's API knows.
    wire_name: String,
    id: String,
    work: Work,
}

enum Work {
    /// Nothing to run: the model erred, or asked for a list that we hold.
    Settled {
        parts: Vec<Part>,
        is_error: bool,
    },
    Tool(usize, Arc<Tool>),
    Read(Primitive, usize),
}

type Reply = (Outcome, bool, Vec<Part>);

fn failed(outcome: Outcome, text: impl Into<String>) -> Reply {
    (outcome, true, vec![Part::Text(text.into())])
}

impl Conversation<'_> {
    pub(super) fn enter(&mut self, call: &ToolCall, step: u32) -> Pending {
        let toolbox = self.toolbox.clone();
        let wire = &toolbox.wire;
        let found = wire.find(&call.name);
        let mut input = match &call.arguments {
            Arguments::Object(object) => Value::from(object.clone()),
            Arguments::Invalid { raw, .. } => raw.as_str().into(),
        };
        found.into_iter().for_each(|index| wire.tools[index].map_back(&mut input));
        let wire_name = wire.legal_name(&call.name, self.model.endpoint.dialect);
        let record = Call {
            id: call.id.clone(),
            name: call.name.clone(),
            input,
            turn: self.trace.turns,
            step,
            start_ms: self.now(),
            ..Call::default()
        };
        let work = match found.map(|index| &toolbox.items[index]) {
            Some(item) => self.enter_known(record, item, &call.arguments),
            None => {
                let known = text::list(wire.tools.iter().map(|tool| &tool.name), 40);
                self.enter_mistake(
                    record,
                    Outcome::UnknownTool,
                    format!("There is no tool named `{}`. The tools are: {known}.", call.name),
                )
            }
        };
        Pending { wire_name, id: call.id.clone(), work }
    }

    fn enter_known(&mut self, mut record: Call, item: &Item, arguments: &Arguments) -> Work {
        let tool = &item.tool;
        (record.name, record.server) = (tool.name().to_owned(), tool.server.clone());
        if let Arguments::Invalid { why, .. } = arguments {
            return self.enter_mistake(
                record,
                Outcome::InvalidJson,
                format!("The call was not run. Its arguments could not be read: {why}."),
            );
        }
        record.schema_errors = item.validator().check(&record.input).unwrap_or_else(|why| {
            let message = format!(
                "the schema of `{}` is not valid JSON Schema, so its arguments are not checked: {why}",
                tool.name()
            );
            self.trace.warn(Warning::new("schema_invalid", message));
            Vec::new()
        });
        let (builtin, primitive, name, input) = match item.builtin {
            None => return Work::Tool(self.trace.add_call(Primitive::Tool, record), tool.clone()),
            Some(list @ (Builtin::ListResources | Builtin::ListPrompts)) => {
                let mut parts = vec![Part::Text(list.listing(self.servers.offers()))];
                self.cut(&mut parts, &record.name);
                self.trace.events.push(Event::Aside {
                    name: record.name,
                    input: record.input,
                    output: text_of(&parts),
                });
                return Work::Settled { parts, is_error: false };
            }
            Some(read @ Builtin::ReadResource) => {
                (read, Primitive::Resource, &record.input["uri"], record.input.clone())
            }
            Some(get @ Builtin::GetPrompt) => (
                get,
                Primitive::Prompt,
                &record.input["name"],
                json::pick(&record.input["arguments"], |_| true),
            ),
        };
        let name = str_of(name).to_owned();
        let recent = self
            .trace
            .tool_calls
            .iter()
            .rfind(|call| call.output.contains(&name))
            .and_then(|call| call.server.as_deref());
        let server = builtin.owner(&name, self.servers.offers(), recent);
        Work::Read(primitive, self.trace.add_call(primitive, Call { name, server, input, ..record }))
    }

    fn enter_mistake(&mut self, mut record: Call, outcome: Outcome, message: String) -> Work {
        record.settle(outcome, true, &message);
        self.trace.add_call(Primitive::Tool, record);
        Work::Settled { parts: vec![Part::Text(message)], is_error: true }
    }

    pub(super) async fn run_call(&mut self, Pending { wire_name, id, work }: Pending) -> Result<ToolResult> {
        let (primitive, index, tool) = match work {
            Work::Settled { parts, is_error } => {
                return Ok(ToolResult { id, name: wire_name, parts, is_error });
            }
            Work::Tool(index, tool) => (Primitive::Tool, index, Some(tool)),
            Work::Read(primitive, index) => (primitive, index, None),
        };
        let (started, start_ms) = (Instant::now(), self.now());
        let record = &mut self.trace.calls_mut(primitive)[index];
        record.start_ms = start_ms;
        // This stands if the run is aborted while the call is out.
        record.settle(Outcome::Timeout, true, "The run stopped before the server answered.");
        let call = record.clone();

        let replied = match &tool {
            Some(tool) => self.reply_of_tool(tool, &call).await,
            None => self.reply_of_read(primitive, &call).await,
        };
        let (failure, (outcome, is_error, mut parts)) = match replied {
            Ok(reply) => (None, reply),
            Err(Breakdown { outcome, failure }) => (Some(failure.clone()), failed(outcome, failure.message)),
        };
        self.cut(&mut parts, &call.name);
        let record = &mut self.trace.calls_mut(primitive)[index];
        record.latency_ms = started.elapsed().as_millis() as u64;
        record.settle(outcome, is_error, text_of(&parts));
        failure.map_or(Ok(ToolResult { id, name: wire_name, parts, is_error }), Err)
    }

    async fn reply_of_tool(&mut self, tool: &Tool, call: &Call) -> Result<Reply, Breakdown> {
        let not_run = |failure| Breakdown { outcome: Outcome::NotExecuted, failure };
        let applies = |stub: &&Stub| {
            text::glob_matches(&stub.tool, tool.name())
                && stub.matcher.iter().all(|args| args.matches(&call.input))
        };
        let stub = self.config.stubs.iter().find(applies);
        if let Some((given, is_error)) = stub.and_then(|stub| {
            stub.result.as_ref().map(|r| (r, false)).or(stub.error.as_ref().map(|e| (e, true)))
        }) {
            let is_result = json::items(&given["content"]).iter().any(|block| block["type"].is_string());
            let parts = if is_result {
                content::of_tool(given)
            } else {
                vec![Part::Text(json::as_text(given).into())]
            };
            return Ok((Outcome::Stubbed, is_error || (is_result && given["isError"] == true), parts));
        }
        if self.config.read_only && !tool.is_read_only() {
            return Ok(failed(
                Outcome::Blocked,
                "The call was blocked and not run: only read-only tools may run here.",
            ));
        }
        if tool.server.is_none() {
            return Err(not_run(
                Failure::config(format!(
                    "the model called `{}`, which is in `tools` but on no server",
                    tool.name()
                ))
                .hint("Answer it with a stub, or set `execute: false`."),
            ));
        }
        let mut reply = self.send_tool(tool, call, self.user).await?;
        reply.2.extend(stub.and_then(|stub| stub.append.clone()).map(Part::Text));
        Ok(reply)
    }

    async fn send_tool(
        &mut self,
        tool: &Tool,
        call: &Call,
        user: Option<&Simulator>,
    ) -> Result<Reply, Breakdown> {
        let params = json::object([("name", tool.name().into()), ("arguments", call.input.clone())]);
        Ok(match self.send("tools/call", params, call, tool.requires_task(), user).await? {
            Answer::Refused(why) => failed(Outcome::ToolError, why),
            Answer::Result(result) if result["isError"] == true => {
                (Outcome::ToolError, true, content::of_tool(&result))
            }
            Answer::Result(result) => (Outcome::Ok, false, content::of_tool(&result)),
        })
    }

    async fn reply_of_read(&mut self, primitive: Primitive, call: &Call) -> Result<Reply, Breakdown> {
        let (method, params, read): (_, _, fn(&Value) -> Vec<Part>) = match primitive {
            Primitive::Resource => ("resources/read", json!({"uri": call.name}), content::of_resource),
            _ => {
                // A prompt's arguments are always text, as in the form that a real client shows.
                let arguments: Value = json::entries(&call.input)
                    .map(|(name, value)| (name.clone(), json::as_text(value)))
                    .collect();
                ("prompts/get", json!({"name": call.name, "arguments": arguments}), content::of_prompt)
            }
        };
        Ok(match self.send(method, params, call, false, self.user).await? {
            Answer::Refused(why) => failed(Outcome::ToolError, why),
            Answer::Result(result) => (Outcome::Ok, false, read(&result)),
        })
    }

    async fn send(
        &mut self,
        method: &str,
        params: Value,
        call: &Call,
        as_task: bool,
        user: Option<&Simulator>,
    ) -> Result<Answer, Breakdown> {
        let server = call.server.as_deref().unwrap_or_default();
        let desk = Desk { user, events: &self.trace.events, tape: self.tape, log: Mutex::default() };
        let errand = Errand {
            server,
            method,
            params,
            what: format!("the call to `{}`", call.name),
            as_task,
            respondent: &desk,
        };
        let answer = self.servers.send(errand, self.tape).await;
        for (question, mut reply) in desk.log.into_inner() {
            self.trace.elicitations.push(Elicitation {
                call_id: call.id.clone(),
                server: server.to_owned(),
                message: str_of(&question["message"]).to_owned(),
                requested_schema: question["requestedSchema"].clone(),
                action: str_of(&reply["action"]).to_owned(),
                content: reply["content"].take(),
                turn: call.turn,
            });
        }
        answer
    }

    fn cut(&mut self, parts: &mut Vec<Part>, name: &str) {
        if let Some(length) = content::cut(parts, self.secrets) {
            let message = format!(
                "a result of `{name}` had {length} characters, and was cut to {}",
                crate::limits::RESULT_CHARS
            );
            self.trace.warn(Warning::new("result_truncated", message));
        }
    }

    /// Runs a step of `setup` or `verify`, unseen by the model and past any stub.
    pub(super) async fn run_step(&mut self, key: &str, number: usize, step: &Step) -> Result<Call> {
        let tool = super::toolbox::tool_of_step(self.servers.offers(), key, step)?;
        let (started, input) = (Instant::now(), step.args.clone().into());
        let mut call = Call {
            id: format!("{key}_{number}"),
            name: step.tool.clone(),
            server: tool.server.clone(),
            input,
            start_ms: self.now(),
            ..Call::default()
        };
        call.schema_errors = catalog::validate(tool.schema(), &call.input).unwrap_or_default();
        let (outcome, is_error, mut parts) = self
            .send_tool(&tool, &call, None)
            .await
            .map_err(|broken| broken.failure.within(format!("`{key}`")))?;
        self.cut(&mut parts, &call.name);
        call.settle(outcome, is_error, text_of(&parts));
        Ok(Call { latency_ms: started.elapsed().as_millis() as u64, ..call })
    }
}

/// Takes a server's questions to the simulated user, or declines them, and keeps a log.
struct Desk<'a> {
    user: Option<&'a Simulator>,
    events: &'a [Event],
    tape: &'a Tape,
    log: Mutex<Vec<(Value, Value)>>,
}

impl Respondent for Desk<'_> {
    fn is_person(&self) -> bool {
        self.user.is_some()
    }

    fn answer(&self, question: Value) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move {
            let answer = match self.user {
                Some(user) => user.fill_in(&question, self.events, self.tape).await,
                None => Ok(mcp::declined()),
            };
            self.log.lock().push((question, answer.clone().unwrap_or(json!({"action": "cancel"}))));
            answer
        })
    }
}
