//! The driver for a real client, which has a tool loop of its own. It enters the client's moves in
//! the trace and runs its calls on the host, whether they come live or from a recording.

use std::path::Path;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::opening::Opening;
use super::{Driver, limits, reply};
use crate::client::{EndReason, Launch, Move, Relayed, Session, TurnEnd, skills};
use crate::content::{Arguments, Part, text_of};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::host::{CallResult, FormFiller, NamedCall, ToolHost};
use crate::model::message::Message;
use crate::model::prompts;
use crate::model::spend::Ledger;
use crate::recording::{Convention, ModelInput, Recorder, Speaker};
use crate::redact::names_a_secret;
use crate::trace::{BuiltinCall, Event, Primitive, Search, Warning, WarningCode};
use crate::{config, json, text};

const BUILTIN_OUTPUT_CHARS: usize = 2_000;

pub struct ClientLoop<'a> {
    /// `None` in a replay.
    session: Option<Session<'a>>,
    recorder: &'a Recorder,
    ledger: &'a Ledger,
    /// What a recording compares. Its `messages` are those since the client's last move.
    input: ModelInput,
    /// The suite's system prompt and the date, until the first turn has taken them.
    preamble: Option<String>,
    first_message: Vec<Part>,
}

impl<'a> ClientLoop<'a> {
    pub async fn start(
        launch: &'a Launch,
        recorder: &'a Recorder,
        ledger: &'a Ledger,
        opening: &Opening,
        host: &mut ToolHost<'_>,
    ) -> Result<Self> {
        let config = host.config;
        let mut preamble = Vec::from_iter(config.system_with(opening.system.as_deref()));
        preamble.extend(host.trace.today.as_deref().map(prompts::today));
        let preamble = Some(preamble.join("\n\n")).filter(|text| !text.trim().is_empty());
        let instructions = host.catalog().instructions.clone();
        let events = &mut host.trace.events;
        events.extend(preamble.clone().map(|text| Event::System { text }));
        if !instructions.is_empty() {
            let text = instructions.clone();
            events.push(Event::Instructions { text });
        }
        // Where a program is installed differs from one machine to the next.
        let name = Path::new(launch.name()).file_stem().unwrap_or_default();
        let has_builtin_tools = config.client.as_ref().map(|keys| keys.builtin_tools);
        let mut input = ModelInput {
            settings: json!({
                "client": name.to_string_lossy(),
                "model": config.model.model,
                "builtinTools": has_builtin_tools,
            }),
            system: [preamble.clone().unwrap_or_default(), instructions].join("\n\n"),
            tools: tools_of(host),
            messages: Vec::new(),
        };
        if let Some(keys) = config
            .client
            .as_ref()
            .filter(|_| recorder.version(Convention::ClientSettings) > 1)
        {
            json::merge(
                &mut input.settings,
                launch_settings(keys, &config.base_path, recorder),
            );
        }
        if let Some(hash) = &host.trace.catalog.skills_hash {
            input.settings["skills"] = hash.as_str().into();
        }
        if config
            .client
            .as_ref()
            .is_some_and(|keys| keys.cwd.is_some())
        {
            input.settings["cwd"] = true.into();
        }
        host.trace.warn(warning_of_missing_type(&input.tools));
        let first_message = Self::first_message(opening)?;
        let mut session = None;
        if !recorder.is_replaying() {
            session = Some(Session::start(launch, host).await?);
        }
        Ok(Self {
            session,
            recorder,
            ledger,
            input,
            preamble,
            first_message,
        })
    }

    pub fn first_message(opening: &Opening) -> Result<Vec<Part>> {
        match &opening.history[..] {
            [] => Ok(Vec::new()),
            [Message::User(parts)] => Ok(parts.clone()),
            _ => Err(
                Failure::config("the prompt has a history, and a client cannot be given one").hint(
                    "Make the prompt one user message, and put the later ones in `user.turns`.",
                ),
            ),
        }
    }

    pub async fn close(self) {
        if let Some(session) = self.session {
            session.close().await;
        }
    }

    fn prompt(&mut self, message: Option<&str>, host: &ToolHost) -> Result<()> {
        let mut parts = match message {
            Some(text) => vec![Part::Text(text.into())],
            None => std::mem::take(&mut self.first_message),
        };
        self.input.messages.push(json!({"user": text_of(&parts)}));
        // A client has its own system prompt, so the suite's opens the first message.
        if let Some(preamble) = self.preamble.take() {
            parts.insert(0, Part::Text(format!("{preamble}\n\n")));
        }
        if let Some(session) = &mut self.session {
            self.ledger.check(host.config.budget.unwrap_or_default())?;
            session.prompt(parts.iter().map(block_of).collect())?;
        }
        Ok(())
    }

    async fn next_move(&mut self, runs_calls: bool) -> Result<Move> {
        let next = match &mut self.session {
            Some(session) => session.next_move(runs_calls).await?,
            None => self.replay()?,
        };
        self.record(json::to_value(&next));
        Ok(next)
    }

    fn replay<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        let reply = self.recorder.replay(Speaker::Model, &self.input)?;
        config::decode("", reply.unwrap_or_default()).map_err(|failure| {
            let message = format!("the recording is damaged: {}", failure.message);
            Failure::new(Fault::Recording, message).hint("Renew it with MCP_EVAL_RECORDING=record.")
        })
    }

    fn record(&mut self, reply: Value) {
        if self.recorder.is_on() {
            let is_replay = self.session.is_none();
            let input = self.input.clone();
            self.recorder
                .record(Speaker::Model, input, reply, is_replay);
        }
        self.input.messages.clear();
    }

    async fn follow_changes(&mut self, host: &mut ToolHost<'_>) -> Result<()> {
        if host.list().await?.is_some() {
            self.input.tools = tools_of(host);
            if let Some(session) = &mut self.session {
                session.announce_changes(host);
            }
        }
        Ok(())
    }

    async fn answer_call(
        &mut self,
        call: &NamedCall,
        result: CallResult,
        host: &mut ToolHost<'_>,
    ) -> Result<()> {
        self.input.messages.push(as_read(&call.name, &result));
        self.follow_changes(host).await?;
        if let Some(session) = &mut self.session {
            session.answer_call(result.into_answer(call.primitive));
        }
        Ok(())
    }

    fn enter_builtin(&self, call: BuiltinCall, host: &mut ToolHost) -> Result<()> {
        let (config, catalog) = (host.config, host.catalog());
        let loads = skills::loads_in(&call, &config.skills)?;
        let search = skills::search_in(&call, &host.served()).map(|(query, shown)| {
            let found = catalog
                .all()
                .filter(|(_, tool)| shown.iter().any(|name| name == tool.name()));
            Search {
                query,
                found: found.map(|(own, _)| own.to_owned()).collect(),
                turn: call.turn,
                step: call.step,
            }
        });
        let may_write = config
            .client
            .as_ref()
            .is_some_and(|keys| keys.builtin_tools && keys.cwd.is_some());
        let is_left_undone = self.session.is_none()
            && !self.recorder.is_offline()
            && loads.is_empty()
            && search.is_none();
        if may_write && is_left_undone && !config.verify.is_empty() {
            let message = format!(
                "a replay cannot repeat the client's own call to `{}`, so `verify` would not see what that did",
                text::clip(&call.name, 80)
            );
            let failure = Failure::new(Fault::Recording, message);
            return Err(self
                .recorder
                .give_up(failure.hint("Run this test live, with MCP_EVAL_RECORDING=auto.")));
        }
        host.trace.skill_loads.extend(loads);
        host.trace.searches.extend(search);
        let output = text::clip(&call.output, BUILTIN_OUTPUT_CHARS).into();
        host.trace
            .builtin_calls
            .push(BuiltinCall { output, ..call });
        Ok(())
    }

    fn end_turn(&self, end: TurnEnd, start_ms: u64, host: &mut ToolHost) -> Result<StopReason> {
        let mut usage = end.usage;
        match self.session {
            Some(_) => self.ledger.add(usage),
            None => usage.replayed = usage.num_requests,
        }
        let trace = &mut *host.trace;
        trace.client = Some(end.client);
        trace.add_request(start_ms, usage);
        trace.usage_is_partial |= end.usage_is_partial;
        let turn = trace.turns;
        let has_calls = trace.all_calls().iter().any(|(_, call)| call.turn == turn);
        if has_calls && !host.config.executes() {
            return Ok(StopReason::Selected);
        }
        let budget = host.config.budget.unwrap_or_default();
        if (budget.cost.is_some() && usage.cost.is_none())
            || (budget.tokens.is_some() && trace.usage_is_partial)
        {
            return Err(Failure::config(
                "`budget` cannot be kept, since this client does not report all that it uses",
            )
            .hint("Remove `budget`, and limit the key's spending with its vendor."));
        }
        match end.reason {
            EndReason::EndTurn => {
                if !matches!(
                    trace.events.last(),
                    Some(Event::Assistant { turn: 1.., .. })
                ) {
                    reply::enter_silence(trace);
                }
                Ok(StopReason::Answered)
            }
            EndReason::Refusal => {
                let step = usage.num_requests as u32;
                trace.events.push(Event::Refusal { turn, step });
                Ok(StopReason::Refused)
            }
            EndReason::MaxTokens => Err(limits::cut_off()),
            EndReason::MaxTurnRequests => Err(limits::endless(
                "as many steps as its client allows".into(),
                "that limit",
            )),
        }
    }
}

impl Driver for ClientLoop<'_> {
    async fn play_turn(
        &mut self,
        message: Option<&str>,
        host: &mut ToolHost<'_>,
        user: Option<&dyn FormFiller>,
    ) -> Result<StopReason> {
        let config = host.config;
        let start_ms = host.trace.elapsed_ms();
        self.follow_changes(host).await?;
        self.prompt(message, host)?;
        let mut calls_made = 0;
        let mut last_step = 0;
        loop {
            match self.next_move(config.executes()).await? {
                Move::Say { text } => reply::enter_clients_words(&text, last_step + 1, host),
                Move::Warn(warning) => host.trace.warn([warning]),
                Move::Builtin(call) => {
                    last_step = call.step.max(last_step);
                    self.enter_builtin(
                        BuiltinCall {
                            turn: host.trace.turns,
                            ..call
                        },
                        host,
                    )?;
                    limits::check(config, last_step, calls_made)?;
                }
                Move::Refuse {
                    id,
                    step,
                    server,
                    name,
                    arguments,
                    text,
                } => {
                    let is_told = arguments.is_some();
                    let call = NamedCall {
                        primitive: Primitive::Tool,
                        server,
                        name,
                        arguments: arguments.unwrap_or_default(),
                    };
                    let mut request = host.request_for(&call, id, step);
                    if !is_told {
                        request.arguments = Arguments::untold();
                    }
                    host.enter_refused(request, &text);
                    (last_step, calls_made) = (step.max(last_step), calls_made + 1);
                    limits::check(config, last_step, calls_made)?;
                }
                Move::Call { id, step, call } => {
                    let pending = host.accept(host.request_for(&call, id, step));
                    if !config.executes() {
                        continue;
                    }
                    (last_step, calls_made) = (step.max(last_step), calls_made + 1);
                    limits::check(config, last_step, calls_made)?;
                    let driver = tokio::sync::Mutex::new(&mut *self);
                    let result = host
                        .call(pending, Some(&Questions { driver, user }))
                        .await?;
                    self.answer_call(&call, result, host).await?;
                }
                Move::EndTurn(end) => return self.end_turn(end, start_ms, host),
            }
        }
    }
}

/// A server's questions go through the client, which puts them to the user or does not.
struct Questions<'a, 'b> {
    driver: tokio::sync::Mutex<&'a mut ClientLoop<'b>>,
    user: Option<&'a dyn FormFiller>,
}

impl FormFiller for Questions<'_, '_> {
    fn fill_in<'a>(
        &'a self,
        question: &'a Value,
        events: &'a [Event],
    ) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            let mut driver = self.driver.lock().await;
            driver.input.messages.push(json!({"question": question}));
            let relayed: Relayed = match &mut driver.session {
                Some(session) => session.relay(question, self.user, events).await?,
                None => driver.replay()?,
            };
            // The simulated user's recording has this form too, before its next turn.
            if let (None, Some(user), Some(form)) = (&driver.session, self.user, &relayed.shown) {
                user.fill_in(form, events).await?;
            }
            driver.record(json::to_value(&relayed));
            Ok(relayed.answer)
        })
    }
}

/// As digests, since they may hold a secret that we do not know. The suite's folder differs from one
/// machine to the next.
fn launch_settings(keys: &config::Client, base: &Path, recorder: &Recorder) -> Value {
    let base = base.to_string_lossy();
    let digest = |text: &config::Text| {
        recorder.digest(if base.len() > 1 {
            text.replace(&*base, "")
        } else {
            text.to_string()
        })
    };
    // A replay needs no key, so a credential counts only by its name.
    let env = keys.env.iter().map(|(name, value)| {
        (
            name.clone(),
            Value::from((!names_a_secret(name)).then(|| digest(value))),
        )
    });
    json!({"args": Value::from_iter(keys.args.iter().map(digest)), "env": Value::from_iter(env), "envEnvar": keys.env_envar})
}

/// Whole, since a client also acts on annotations and `_meta`.
fn tools_of(host: &ToolHost) -> Vec<Value> {
    let served = host.served().into_iter();
    served.flat_map(|served| served.tools).collect()
}

/// The client lists such a tool like any other, so only `clients` can tell what its model got.
fn warning_of_missing_type(tools: &[Value]) -> Option<Warning> {
    let tool = tools
        .iter()
        .find(|tool| tool["inputSchema"]["type"] != "object")?;
    let message = format!(
        "the schema of `{}` has no root `type`. Some clients drop such a tool, and some the whole \
         server: run `clients` to see what their models get",
        json::str_of(&tool["name"])
    );
    Some(Warning::new(WarningCode::MayBeDropped, message))
}

fn block_of(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image { mime, data } => json!({"type": "image", "mimeType": mime, "data": data}),
        Part::ImageUrl(url) => json!({"type": "resource_link", "uri": url, "name": "image"}),
    }
}

/// Some clients show the model a result's text, and some its data.
fn as_read(name: &str, result: &CallResult) -> Value {
    let mut text = text_of(&result.parts);
    let data = result.structured.as_ref();
    if let Some(data) = data.filter(|data| json::parse(&text).ok().as_ref() != Some(data)) {
        text = format!("{text}\n{data}");
    }
    let key = if result.is_error { "error" } else { "result" };
    json!({"results": [{"tool": name, key: text}]})
}
