//! One running client: its ACP session on one side, and its calls to the proxy on the other.

mod incoming;
mod questions;

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use incoming::REPORT_WAIT;
pub use questions::Relayed;

use super::agent::Agent;
use super::launch::Launch;
use super::moves::{EndReason, Move, TurnEnd};
use super::names;
use super::turn::Turn;
use super::usage::Meter;
use crate::failure::{Failure, Fault, Result};
use crate::host::ToolHost;
use crate::http::dump::DumpFile;
use crate::json::{self, str_of};
use crate::mcp::sandbox::Sandbox;
use crate::proxy::{self, Proxy, Request};
use crate::runtime::deadline;
use crate::trace::ClientInfo;

/// A client that is prompted before it has the tools goes ahead without them.
const LISTING_WAIT: Duration = Duration::from_secs(10);

pub struct Session<'a> {
    launch: &'a Launch,
    agent: Agent,
    proxy: Proxy,
    id: Value,
    /// What the agent said of itself.
    agent_info: Value,
    takes_images: bool,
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

impl<'a> Session<'a> {
    pub async fn start(launch: &'a Launch, host: &mut ToolHost<'_>) -> Result<Self> {
        let proxy = Proxy::new(host);
        let servers: Vec<_> = proxy
            .served
            .iter()
            .map(|one| names::for_client(&one.name))
            .collect();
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
            takes_images: false,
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
        self.takes_images = greeting["agentCapabilities"]["promptCapabilities"]["image"] == true;
        let (mut servers, serving) = if greeting["agentCapabilities"]["mcpCapabilities"]["http"]
            == true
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
        for server in &mut servers {
            server["name"] = names::for_client(str_of(&server["name"])).into();
        }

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
    pub fn prompt(&mut self, blocks: Vec<Value>) -> Result<()> {
        if !self.takes_images && blocks.iter().any(|block| block["type"] == "image") {
            return Err(Failure::config(format!(
                "the prompt has an image, and the client {} does not declare that it takes one",
                self.launch.name()
            ))
            .hint("Run this test through another client, or take the image out."));
        }
        self.turn = Turn::new(self.launch.preset.calls_one_by_one.clone());
        self.time_left = self.launch.time_limit();
        self.trouble = None;
        let params = json!({"sessionId": self.id, "prompt": blocks});
        self.agent.request("session/prompt", params);
        Ok(())
    }

    pub async fn next_move(&mut self, runs_calls: bool) -> Result<Move> {
        let start = Instant::now();
        let next = deadline::within(self.time_left, self.wait_for_move(runs_calls)).await;
        self.time_left = self.time_left.saturating_sub(start.elapsed());
        next.unwrap_or_else(|| Err(self.hung("end its turn")))
    }

    async fn wait_for_move(&mut self, runs_calls: bool) -> Result<Move> {
        loop {
            if let Some(failure) = self.turn.failure.take() {
                return Err(failure);
            }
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
            self.failure(&format!(
                "broke off its turn, with the stop reason {reason}"
            ))
            .hint(
                "Codex does so when one of its own tools is refused. The warnings say if one was.",
            )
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
