//! One running client: its ACP session on one side, and its calls to the proxy on the other.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::agent::Agent;
use super::launch::Launch;
use super::moves::{EndReason, Move, TurnEnd};
use super::permission;
use super::turn::Turn;
use super::usage::Meter;
use crate::failure::{Failure, Fault, Result};
use crate::host::{FormFiller, NamedCall, ToolHost};
use crate::http::dump::DumpFile;
use crate::json::{self, str_of};
use crate::mcp::declined;
use crate::mcp::sandbox::Sandbox;
use crate::proxy::{self, Proxy, Request};
use crate::runtime::deadline;
use crate::trace::{ClientInfo, Event, Primitive, Warning, WarningCode};

/// A call and the client's report of it travel apart, so either may come first.
const REPORT_WAIT: Duration = Duration::from_millis(250);
/// A client that is prompted before it has the tools goes ahead without them.
const LISTING_WAIT: Duration = Duration::from_secs(10);

pub struct Session<'a> {
    launch: &'a Launch,
    agent: Agent,
    proxy: Proxy,
    id: Value,
    /// What the agent said of itself.
    agent_info: Value,
    /// Its answer to our last request.
    answer: Option<Value>,
    turn: Turn,
    /// The requests behind the calls among the turn's moves.
    waiting: VecDeque<Request>,
    reports_calls: bool,
    /// An error that it showed its user in place of a reply.
    trouble: Option<String>,
    /// Its last words are an error, though they come as a reply.
    has_failed: bool,
    meter: Meter,
    /// Of the client's own time: the server's and the simulated user's do not count.
    time_left: Duration,
    serving: Option<AbortOnDropHandle<()>>,
    /// Last, so that it is removed after the client has been killed.
    folder: Sandbox,
}

/// How a server's question was answered.
#[derive(Serialize, Deserialize)]
pub struct Relayed {
    /// What the client put to the user, if it did.
    pub shown: Option<Value>,
    pub answer: Value,
}

impl<'a> Session<'a> {
    pub async fn start(launch: &'a Launch, host: &mut ToolHost<'_>) -> Result<Self> {
        let proxy = Proxy::new(host);
        let servers: Vec<_> = proxy.served.iter().map(|one| one.name.clone()).collect();
        let folder = Sandbox::new(None).await?;
        let (program, meta) = launch.prepare(Path::new(&folder.path()), &servers)?;
        let dump = launch.dump.as_ref();
        let dump = dump.map(|folder| DumpFile::create(folder, "client.jsonl", &launch.secrets));
        let agent = Agent::start(&program, dump.transpose()?, &launch.secrets);
        let agent = agent.map_err(|failure| Failure {
            fault: Fault::Client,
            ..failure.within(format!("the client {}", launch.name()))
        })?;
        let mut session = Self {
            launch,
            agent,
            proxy,
            id: Value::Null,
            agent_info: Value::Null,
            answer: None,
            turn: Turn::default(),
            waiting: VecDeque::new(),
            reports_calls: true,
            trouble: None,
            has_failed: false,
            meter: Meter::default(),
            time_left: Duration::ZERO,
            serving: None,
            folder,
        };
        host.trace.client = Some(session.info());
        let opened = deadline::within(launch.time_limit(), session.open(&program.cwd, meta)).await;
        host.trace.client = Some(session.info());
        opened.unwrap_or_else(|| Err(session.hung("start")))?;
        Ok(session)
    }

    async fn open(&mut self, cwd: &Path, meta: Value) -> Result<()> {
        // With `notices`, its own warnings are kept apart from the model's words.
        let hello = json!({
            "protocolVersion": 1,
            "clientCapabilities": {"elicitation": {"form": {}}, "session": {"notices": {}}},
            "clientInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
        });
        let mut greeting = self.ask("initialize", hello).await?;
        self.agent_info = greeting["agentInfo"].take();
        let (servers, serving) = if greeting["agentCapabilities"]["mcpCapabilities"]["http"] == true
        {
            proxy::http::serve(&self.proxy.peers).await?
        } else {
            let node = self.launch.find("node").ok_or_else(|| {
                self.failure("takes only stdio servers, and there is no `node` to start ours with")
                    .hint("Put Node.js on PATH.")
            })?;
            proxy::lines::serve(&self.proxy.peers, &node).await?
        };
        self.serving = Some(serving);

        let mut session = json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers});
        if meta.is_object() {
            session["_meta"] = meta;
        }
        self.id = self.ask("session/new", session).await?["sessionId"].take();
        if let Some(mode) = &self.launch.preset.mode {
            let params = json!({"sessionId": self.id, "modeId": mode});
            self.ask("session/set_mode", params).await?;
        }
        // Another agent may well list them only once it is prompted.
        if self.launch.keys.preset.is_some() {
            self.listen_for(LISTING_WAIT, |session| session.proxy.unlisted().is_none())
                .await?;
        }
        Ok(())
    }

    /// A client with a home of the user's is given time to save its login.
    pub async fn close(self) {
        if self.launch.keys.home.is_some() {
            self.agent.process.stop().await;
        } else {
            self.agent.process.kill().await;
        }
        let folder = self.folder;
        let _ = tokio::task::spawn_blocking(|| drop(folder)).await;
    }

    /// Starts a turn with these ACP content blocks.
    pub fn prompt(&mut self, blocks: Vec<Value>) {
        self.turn = Turn::new(self.launch.preset.calls_one_by_one);
        self.time_left = self.launch.time_limit();
        self.trouble = None;
        let params = json!({"sessionId": self.id, "prompt": blocks});
        self.agent.request("session/prompt", params);
    }

    pub async fn next_move(&mut self, runs_calls: bool) -> Result<Move> {
        let start = Instant::now();
        let next = deadline::within(self.time_left, self.wait_for_move(runs_calls)).await;
        self.time_left = self.time_left.saturating_sub(start.elapsed());
        next.unwrap_or_else(|| Err(self.hung("end its turn")))
    }

    async fn wait_for_move(&mut self, runs_calls: bool) -> Result<Move> {
        loop {
            if let Some(next) = self.turn.moves.pop_front() {
                return Ok(next);
            }
            if !runs_calls && !self.waiting.is_empty() {
                // The other calls of the same reply are reported a moment later.
                self.listen_for(REPORT_WAIT, |_| false).await?;
                self.turn.take_waiting_calls(&self.proxy.served);
                self.end_turn(&json!({"stopReason": "end_turn"}))?;
            } else if self.answer.is_some() && !self.proxy.has_requests() {
                let answer = self.take_answer("session/prompt")?;
                self.end_turn(&answer)?;
            } else {
                self.listen().await?;
            }
        }
    }

    /// Gives the last [`Move::Call`] its result.
    pub fn answer_call(&mut self, answer: Result<Value, Value>) {
        if let Some(request) = self.waiting.pop_front() {
            request.answer(answer);
            self.turn.note_answer();
        }
    }

    pub fn announce_changes(&mut self, host: &ToolHost) {
        self.proxy.announce_changes(host, self.waiting.front());
    }

    /// Takes a server's question to the client, and the client's form to the user.
    pub async fn relay(
        &mut self,
        question: &Value,
        user: Option<&dyn FormFiller>,
        events: &[Event],
    ) -> Result<Relayed> {
        let mut shown = None;
        let request = self.waiting.pop_front().expect("a call is under way");
        let relayed = async {
            if !self.proxy.takes_questions() {
                let message = "a server asked the user a question, which this client cannot show, so it was declined";
                let warning = Warning::new(WarningCode::QuestionDropped, message);
                self.turn.moves.push_back(Move::Warn(warning));
                return Ok(declined());
            }
            let mut answer = std::pin::pin!(request.ask(question));
            loop {
                let message = tokio::select! {
                    answer = &mut answer => return Ok(answer),
                    message = deadline::within(self.time_left, self.agent.receive()) => message,
                };
                let message = message.ok_or_else(|| self.hung("answer the server's question"))?;
                let message = message.map_err(|how| self.ended(how))?;
                let params = &message["params"];
                let is_permission = message["method"] == "session/request_permission";
                let form = match str_of(&message["method"]) {
                    "elicitation/create" => params,
                    _ if is_permission && permission::stands_for(params, question) => question,
                    _ => {
                        self.take_message(message);
                        continue;
                    }
                };
                let mut given = match user {
                    Some(user) => user.fill_in(form, events).await?,
                    None => declined(),
                };
                shown = Some(json::pick(form, |key| key != "sessionId"));
                if is_permission {
                    given = permission::answer(params, given["action"] == "accept");
                }
                self.agent.answer(&message, Ok(given));
            }
        };
        let answer: Result<Value> = relayed.await;
        self.waiting.push_front(request);
        Ok(Relayed {
            shown,
            answer: answer?,
        })
    }

    async fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.agent.request(method, params);
        while self.answer.is_none() {
            self.listen().await?;
        }
        self.take_answer(method)
    }

    fn take_answer(&mut self, method: &str) -> Result<Value> {
        let mut answer = self.answer.take().unwrap_or_default();
        let Some(error) = answer.get("error") else {
            return Ok(answer["result"].take());
        };
        let details = error.get("data").map(json::as_text).unwrap_or_default();
        let message = format!("{} {details}", str_of(&error["message"]));
        Err(self.in_trouble(&format!("answered {method} with an error"), &message))
    }

    async fn listen_for(&mut self, most: Duration, is_done: fn(&Self) -> bool) -> Result<()> {
        let end = tokio::time::Instant::now() + most;
        while !is_done(self) {
            match tokio::time::timeout_at(end, self.receive()).await {
                Ok(received) => self.take_request(received?).await?,
                Err(_) => break,
            }
        }
        Ok(())
    }

    async fn listen(&mut self) -> Result<()> {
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

    fn take_message(&mut self, message: Value) {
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
        if self.launch.keys.builtin_tools || call.tool(served).is_some() {
            return true;
        }
        let message = format!(
            "the client was refused `{}`, which is no tool of the test's servers. \
             `client.builtinTools: true` allows its own",
            crate::text::clip(call.label(), 80)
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

    fn end_turn(&mut self, answer: &Value) -> Result<()> {
        let last_words = self.has_failed.then(|| self.turn.words());
        if let Some(trouble) = self.trouble.as_deref().or(last_words) {
            return Err(self.in_trouble("showed an error in place of a reply", trouble));
        }
        if let Some(server) = self.proxy.unlisted() {
            return Err(self
                .failure(&format!("never listed the tools of `{server}`"))
                .hint("Its model could not have called them. Check that the agent takes the `mcpServers` of `session/new`."));
        }
        let reason = EndReason::deserialize(&answer["stopReason"]).map_err(|_| {
            let reason = &answer["stopReason"];
            self.in_trouble("broke off its turn", &format!("stopReason is {reason}"))
        })?;
        self.turn.end(&self.proxy.served);
        let steps = self.turn.steps;
        let end = TurnEnd {
            client: self.info(),
            reason,
            usage: self.meter.end_turn(&answer["usage"], steps + 1),
            usage_is_partial: self.launch.preset.counts_last_reply_only && steps > 0,
        };
        self.turn.moves.push_back(Move::EndTurn(end));
        Ok(())
    }

    /// A preset's agent may be an adapter. The client behind it names itself to the server.
    fn info(&self) -> ClientInfo {
        let (agent, mcp) = (&self.agent_info, &self.proxy.hello["clientInfo"]);
        let preset = self.launch.keys.preset.as_deref();
        let (first, second) = if preset.is_some() {
            (mcp, agent)
        } else {
            (agent, mcp)
        };
        let said = |key: &str| first[key].as_str().or(second[key].as_str());
        ClientInfo {
            name: preset.or(said("name")).unwrap_or(self.launch.name()).into(),
            version: said("version").unwrap_or_default().into(),
        }
    }

    fn failure(&self, what: &str) -> Failure {
        let name = self.launch.name();
        Failure::new(Fault::Client, format!("the client {name} {what}"))
    }

    fn in_trouble(&self, what: &str, message: &str) -> Failure {
        self.failure(&format!("{what}: {}", message.trim()))
            .hint("If that is about its model, check `model`, the key and the URL. `dump` saves all that the client said.")
    }

    fn ended(&self, how: impl std::fmt::Display) -> Failure {
        self.failure(&how.to_string())
            .hint("Run it by hand, and check that it speaks the Agent Client Protocol.")
    }

    fn hung(&self, what: &str) -> Failure {
        let limit = self.launch.time_limit().as_millis();
        let stderr = self.agent.process.stderr_tail();
        self.failure(&format!("did not {what} within {limit} ms{stderr}"))
            .hint("It may be retrying its model. `dump` saves all that it said, and `client.timeout` gives it longer.")
    }
}
