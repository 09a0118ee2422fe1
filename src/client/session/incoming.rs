//! What comes from the client: its messages over ACP, and its requests to the proxy.

use std::time::Duration;

use serde_json::{Value, json};

use super::Session;
use crate::client::moves::Move;
use crate::client::permission;
use crate::failure::Result;
use crate::host::NamedCall;
use crate::json::str_of;
use crate::mcp::declined;
use crate::proxy::Request;
use crate::text;
use crate::trace::{Primitive, Warning, WarningCode};

/// A call and the client's report of it travel apart, so either may come first.
pub(super) const REPORT_WAIT: Duration = Duration::from_millis(250);

impl Session<'_> {
    pub(super) async fn listen_for(
        &mut self,
        most: Duration,
        is_done: fn(&Self) -> bool,
    ) -> Result<()> {
        let end = tokio::time::Instant::now() + most;
        while !is_done(self) {
            match tokio::time::timeout_at(end, self.receive()).await {
                Ok(received) => self.take_request(received?).await?,
                Err(_) => break,
            }
        }
        Ok(())
    }

    pub(super) async fn listen(&mut self) -> Result<()> {
        let request = self.receive().await?;
        self.take_request(request).await
    }

    /// Takes one message from the agent, or returns one request to the proxy.
    async fn receive(&mut self) -> Result<Option<Request>> {
        tokio::select! {
            biased;
            message = self.agent.receive() => self.take_message(message.map_err(|how| self.ended(how))?),
            request = self.proxy.next_request() => return Ok(Some(request)),
        }
        Ok(None)
    }

    async fn take_request(&mut self, request: Option<Request>) -> Result<()> {
        let Some(request) = request else {
            return Ok(());
        };
        if let Some(call) = self.proxy.call_in(&request) {
            self.wait_for_report(&call).await?;
            self.turn.arrive(call, request.arrived, &self.proxy.served);
            self.waiting.push_back(request);
        }
        Ok(())
    }

    async fn wait_for_report(&mut self, call: &NamedCall) -> Result<()> {
        let end = tokio::time::Instant::now() + REPORT_WAIT;
        while self.reports_calls
            && call.primitive == Primitive::Tool
            && self.turn.find_report(call, &self.proxy.served).is_none()
        {
            let Ok(message) = tokio::time::timeout_at(end, self.agent.receive()).await else {
                self.reports_calls = self.launch.keys.preset.is_some();
                break;
            };
            self.take_message(message.map_err(|how| self.ended(how))?);
        }
        Ok(())
    }

    pub(super) fn take_message(&mut self, message: Value) {
        let params = &message["params"];
        let answer = match str_of(&message["method"]) {
            _ if self.agent.is_answer(&message) => return self.answer = Some(message),
            "session/update" => return self.take_update(&params["update"]),
            method if method.is_empty() || message.get("id").is_none() => return,
            "session/request_permission" => Ok(permission::answer(params, self.allows(params))),
            // No server has asked, so it is the client's own question.
            "elicitation/create" => Ok(declined()),
            _ => Err(json!({"code": -32601, "message": "Method not found"})),
        };
        self.agent.answer(&message, answer);
    }

    /// Any call to the test's servers may go ahead, since the host decides what runs.
    fn allows(&mut self, request: &Value) -> bool {
        let served = &self.proxy.served;
        self.turn.report(&request["toolCall"], served);
        let call = self.turn.call(str_of(&request["toolCall"]["toolCallId"]));
        let call = call.expect("it was just reported");
        let is_for_a_skill = self
            .launch
            .skills
            .iter()
            .any(|skill| call.skill() == Some(&skill.name));
        if self.launch.keys.builtin_tools || is_for_a_skill || call.tool(served).is_some() {
            return true;
        }
        let is_known = self.launch.keys.preset.is_some();
        if let Some(tool) = call.possible_tool(served).filter(|_| !is_known) {
            let label = text::clip(call.label(), 80);
            let failure = self.failure(&format!(
                "asked to run `{label}`, which may be {tool} or a tool of its own"
            ));
            self.turn.failure = Some(failure.hint("`client.builtinTools: true` allows both."));
            return false;
        }
        let message = format!(
            "the client was refused `{}`, which is no tool of the test's servers. \
             `client.builtinTools: true` allows its own",
            text::clip(call.label(), 80)
        );
        let warning = Warning::new(WarningCode::BuiltinRefused, message);
        self.turn.moves.push_back(Move::Warn(warning));
        false
    }

    fn take_update(&mut self, update: &Value) {
        if let Some((pointer, mark)) = &self.launch.preset.error_mark {
            self.has_failed |= update.pointer(pointer).is_some_and(|value| value == mark);
        }
        match str_of(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                self.trouble = None;
                self.turn.hear(update);
            }
            "tool_call" | "tool_call_update" => self.turn.report(update, &self.proxy.served),
            "usage_update" => {
                self.meter.note(update);
                self.turn.note_usage();
            }
            "notice" if update["severity"] == "error" => {
                let (title, more) = (str_of(&update["title"]), str_of(&update["description"]));
                self.trouble = Some(format!("{title} {more}"));
            }
            _ => {}
        }
    }
}
