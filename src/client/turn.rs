//! Joins the two views of a client's turn into one list of moves: what it reports over ACP, and the
//! calls that come to the proxy.

use std::collections::VecDeque;
use std::time::Instant;

use serde_json::Value;

use super::moves::Move;
use super::presets::OneByOne;
use super::reported::ReportedCall;
use crate::failure::{Failure, Fault};
use crate::host::{NamedCall, Served};
use crate::json::{self, str_of};
use crate::text;
use crate::trace::{BuiltinCall, Primitive};

#[derive(Default)]
pub struct Turn {
    pub moves: VecDeque<Move>,
    /// How many of the model's replies have had calls. No client says, so it is inferred.
    pub steps: u32,
    /// What the client did, or what we did to it, that leaves the turn with no verdict.
    pub failure: Option<Failure>,
    calls: Vec<ReportedCall>,
    /// Calls that came to the proxy before any report of them.
    unreported: Vec<NamedCall>,
    arrivals: u32,
    last_answer: Option<Instant>,
    /// The chunks of the message that is being written, and its id.
    words: String,
    message_id: Value,
    one_by_one: Option<OneByOne>,
    reply_is_over: bool,
}

impl Turn {
    pub fn new(one_by_one: Option<OneByOne>) -> Self {
        Self {
            one_by_one,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, chunk: &Value) {
        if chunk["messageId"] != self.message_id && !self.words.is_empty() {
            self.words += "\n\n";
        }
        self.message_id = chunk["messageId"].clone();
        self.words += str_of(&chunk["content"]["text"]);
        self.reply_is_over = true;
    }

    pub fn words(&self) -> &str {
        &self.words
    }

    pub fn note_usage(&mut self) {
        self.reply_is_over = true;
    }

    pub fn call(&self, id: &str) -> Option<&ReportedCall> {
        self.calls.iter().rfind(|call| call.id == id)
    }

    /// A `tool_call`, a `tool_call_update`, or the call in a request for permission.
    pub fn report(&mut self, update: &Value, served: &[Served]) {
        let id = str_of(&update["toolCallId"]);
        // Some models give every call the same id.
        let is_new = update["sessionUpdate"] == "tool_call";
        let is_it = |call: &ReportedCall| call.id == id && !(is_new && call.has_ended);
        let index = self.calls.iter().rposition(is_it).unwrap_or_else(|| {
            let step = self.step_of_reported_call(id);
            self.calls.push(ReportedCall::new(id.to_owned(), step));
            self.calls.len() - 1
        });
        self.calls[index].update(update);
        if self.calls[index].is_over() {
            self.end_call(index, served);
        }
    }

    /// A call is of a new reply once the model can have read a result of the last one.
    fn step_of_reported_call(&mut self, id: &str) -> u32 {
        let mut of_step = self.calls.iter().filter(|call| call.step == self.steps);
        let is_first = of_step.clone().next().is_none();
        let has_result = of_step.any(|call| call.has_ended);
        let only_waited = self.one_by_one.as_ref().is_some_and(|client| {
            let is_of_script = client
                .script_ids
                .as_ref()
                .is_some_and(|start| id.starts_with(start));
            !self.reply_is_over && !is_of_script
        });
        if is_first || (has_result && !only_waited) {
            self.steps += 1;
        }
        self.reply_is_over = false;
        self.end_message();
        self.steps
    }

    /// The report of this call, if one has come.
    pub fn find_report(&self, call: &NamedCall, served: &[Served]) -> Option<usize> {
        let mut best = None;
        for (index, reported) in self.calls.iter().enumerate() {
            let same_arguments = reported.arguments().map(|own| *own == call.arguments);
            let fit = match reported.tool(served).filter(|tool| tool.is_listed) {
                _ if reported.has_arrived || reported.has_ended => continue,
                Some(tool) if (&tool.server, &tool.name) == (&call.server, &call.name) => 2,
                // Two names may be one to the client, and an agent may give no name at all.
                _ if same_arguments == Some(true) => 0,
                None if same_arguments.is_none() && !reported.has_a_kind() => 0,
                _ => continue,
            };
            let fit = fit + u8::from(same_arguments == Some(true));
            if best.is_none_or(|(_, best)| fit > best) {
                best = Some((index, fit));
            }
        }
        best.map(|(index, _)| index)
    }

    pub fn arrive(&mut self, call: NamedCall, arrived: Instant, served: &[Served]) {
        self.arrivals += 1;
        let is_tool = call.primitive == Primitive::Tool;
        let report = self.find_report(&call, served).filter(|_| is_tool);
        let (id, step) = if let Some(index) = report {
            let reported = &mut self.calls[index];
            reported.has_arrived = true;
            (reported.id.clone(), reported.step)
        } else {
            // A resource is read through a tool of the client's, whose call has the step already.
            let is_within_a_call = !is_tool && self.calls.iter().any(|call| !call.has_ended);
            let could_read = self.last_answer.is_some_and(|answered| answered < arrived);
            if self.steps == 0 || (could_read && !is_within_a_call) {
                self.steps += 1;
            }
            self.end_message();
            self.unreported.extend(is_tool.then(|| call.clone()));
            (format!("call_{}", self.arrivals), self.steps)
        };
        self.moves.push_back(Move::Call { id, step, call });
    }

    pub fn note_answer(&mut self) {
        self.last_answer = Some(Instant::now());
    }

    /// A call that came to the proxy is a move already. Any other becomes one now.
    fn end_call(&mut self, index: usize, served: &[Served]) {
        let call = &mut self.calls[index];
        if std::mem::replace(&mut call.has_ended, true) || call.has_arrived {
            return;
        }
        let tool = call.tool(served);
        let is_it = |early: &NamedCall| match &tool {
            Some(tool) => tool.name == early.name,
            None => call.arguments() == Some(&early.arguments),
        };
        if let Some(early) = self.unreported.iter().position(is_it) {
            self.unreported.remove(early);
            return;
        }
        let (server, name) = match tool {
            Some(tool)
                if tool.is_listed && (call.has_completed() || call.met_a_broken_connection()) =>
            {
                let message = format!(
                    "the client's call to {} never came to the server. It said: {}",
                    tool.name,
                    text::clip(&call.output(), 300)
                );
                let failure = Failure::new(Fault::Client, message);
                self.failure = Some(failure.hint("`dump` saves all that the client said."));
                return;
            }
            Some(tool) if tool.is_listed || call.has_failed() => (tool.server, tool.name),
            _ if call.is_to_no_tool() => (String::new(), call.label().to_owned()),
            _ => {
                return self.moves.push_back(Move::Builtin(BuiltinCall {
                    name: call.label().to_owned(),
                    input: call.arguments().cloned().unwrap_or_default(),
                    output: call.output(),
                    is_error: call.has_failed(),
                    read: call.files_read(),
                    turn: 0,
                    step: call.step,
                }));
            }
        };
        self.moves.push_back(Move::Refuse {
            id: call.id.clone(),
            step: call.step,
            server,
            name,
            arguments: call.arguments().cloned(),
            text: call.output(),
        });
    }

    /// The calls that are reported and have not come to the proxy, for a test that runs none.
    pub fn take_waiting_calls(&mut self, served: &[Served]) {
        for call in self.calls.iter_mut() {
            let tool = call.tool(served).filter(|tool| tool.is_listed);
            let Some(tool) = tool.filter(|_| !call.has_arrived && !call.has_ended) else {
                continue;
            };
            call.has_arrived = true;
            self.moves.push_back(Move::Call {
                id: call.id.clone(),
                step: call.step,
                call: NamedCall {
                    primitive: Primitive::Tool,
                    server: tool.server,
                    name: tool.name,
                    arguments: json::to_value(call.arguments()),
                },
            });
        }
    }

    pub fn end(&mut self, served: &[Served]) {
        for index in 0..self.calls.len() {
            self.end_call(index, served);
        }
        self.end_message();
    }

    fn end_message(&mut self) {
        let text = std::mem::take(&mut self.words);
        if !text.trim().is_empty() {
            self.moves.push_back(Move::Say { text });
        }
    }
}
