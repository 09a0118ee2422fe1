//! The loop: the user speaks, the model calls tools until it answers, and the user speaks again.

mod calls;
mod content;
pub mod opening;
pub mod overlay;
mod primitives;
pub mod toolbox;
pub mod user;

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::config::Config;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::mcp::{Servers, Wanted};
use crate::model::message::{Finish, Ids, Message, text_of};
use crate::model::{Model, Moment, Prompt};
use crate::recording::Tape;
use crate::secrets::Secrets;
use crate::trace::{CatalogSeen, Event, Trace, Warning};
use crate::{json, prompts, text};
use opening::Opening;
use toolbox::{Recipe, Shelf, Toolbox};
use user::Simulator;

/// All that a conversation works with. The caller keeps it, so an abort loses nothing.
pub struct Stage<'a> {
    pub config: &'a Config,
    pub model: &'a Model,
    pub user: Option<&'a Simulator>,
    pub servers: &'a mut Servers,
    pub tape: &'a Tape,
    pub secrets: &'a Secrets,
    pub shelf: &'a Shelf,
    pub trace: &'a mut Trace,
    /// Gains the words of each tool that the model is shown.
    pub definitions: &'a mut Arc<Vec<Value>>,
    pub started: Instant,
}

struct Conversation<'a> {
    config: &'a Config,
    model: &'a Model,
    user: Option<&'a Simulator>,
    servers: &'a mut Servers,
    tape: &'a Tape,
    secrets: &'a Secrets,
    shelf: &'a Shelf,
    trace: &'a mut Trace,
    definitions: &'a mut Arc<Vec<Value>>,
    started: Instant,
    toolbox: Arc<Toolbox>,
    system: String,
    history: Vec<Message>,
    ids: Ids,
    catalog_changed: bool,
}

pub async fn run(stage: Stage<'_>, opening: Opening) -> Result<StopReason> {
    let Stage { config, model, user, servers, tape, secrets, shelf, trace, definitions, started } = stage;
    let (toolbox, system) = (Arc::default(), String::new());
    let Opening { system: own_system, history, ids, .. } = opening;
    let mut talk = Conversation {
        config,
        model,
        user,
        servers,
        tape,
        secrets,
        shelf,
        trace,
        definitions,
        started,
        toolbox,
        system,
        history,
        ids,
        catalog_changed: false,
    };
    talk.prepare().await?;
    talk.begin(own_system.or_else(|| config.system.clone()));
    let stop = talk.converse().await?;
    for (index, step) in config.verify.iter().enumerate() {
        let call = talk.run_step("verify", index + 1, step).await?;
        talk.trace.verify.push(call);
    }
    talk.servers.check_alive()?;
    Ok(stop)
}

impl Conversation<'_> {
    fn now(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    async fn refresh(&mut self) -> Result<bool> {
        self.servers
            .refresh(Wanted { resources: self.config.resources, prompts: self.config.prompts }, self.tape)
            .await
    }

    async fn prepare(&mut self) -> Result<()> {
        self.refresh().await?;
        for (index, step) in self.config.setup.iter().enumerate() {
            let call = self.run_step("setup", index + 1, step).await?;
            if call.is_error {
                return Err(Failure::config(format!(
                    "step {} of `setup`, `{}`, failed: {}",
                    index + 1,
                    call.name,
                    call.output
                ))
                .hint("Correct that step. The conversation was not started."));
            }
            self.refresh().await?;
        }
        self.stock_toolbox(true)
    }

    fn stock_toolbox(&mut self, is_first: bool) -> Result<()> {
        let offers = self.servers.offers();
        let recipe = Recipe::new(self.config, offers, self.model.endpoint.dialect, is_first);
        let toolbox = self.shelf.try_get(recipe, |recipe| Toolbox::new(recipe).map(Arc::new))?;
        self.catalog_changed |= !is_first && toolbox.wire.words != self.toolbox.wire.words;
        self.toolbox = toolbox;

        if is_first {
            *self.definitions = self.toolbox.definitions.clone();
        } else {
            for words in self.toolbox.definitions.iter() {
                if !self.definitions.iter().any(|seen| seen["name"] == words["name"]) {
                    Arc::make_mut(self.definitions).push(words.clone());
                }
            }
        }
        let tools = self.definitions.iter().map(|words| json::str_of(&words["name"]).to_owned()).collect();
        self.trace.catalog = CatalogSeen { tools, ..toolbox::others_on_offer(offers) };
        self.toolbox
            .warnings
            .iter()
            .chain(&self.toolbox.wire.warnings)
            .for_each(|warning| self.trace.warn(warning.clone()));
        Ok(())
    }

    /// Fixes the system prompt for the whole conversation, and enters the given history in the trace.
    fn begin(&mut self, own_system: Option<String>) {
        let named: Vec<_> = self
            .toolbox
            .names()
            .filter(|name| own_system.as_ref().is_some_and(|own| text::mentions(own, name)))
            .collect();
        if !named.is_empty() {
            let message = format!(
                "the suite's system prompt names {}. That raises pass rates, but real clients do not have this prompt: put the advice in the tool's description",
                text::list(named, 5)
            );
            self.trace.warn(Warning::new("prompt_names_tool", message));
        }
        let default = || {
            if self.toolbox.items.is_empty() { String::new() } else { prompts::fill(prompts::SYSTEM, &[]) }
        };
        let own = own_system.unwrap_or_else(default);
        let parts =
            [&own, &self.toolbox.instructions].map(|part| Some(part).filter(|part| !part.trim().is_empty()));
        self.system = parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("\n\n");
        self.trace.events.extend(parts[0].cloned().map(Event::System));
        self.trace.events.extend(parts[1].cloned().map(Event::Instructions));

        let (last, mut calls) = (self.history.len(), Vec::new());
        for (index, message) in self.history.iter_mut().enumerate() {
            let legal = |name: &str| self.toolbox.wire.legal_name(name, self.model.endpoint.dialect);
            match message {
                Message::User(parts) => self
                    .trace
                    .events
                    .push(Event::User { text: text_of(parts), turn: (index + 1 == last).into() }),
                Message::Assistant(turn) => {
                    self.trace.events.extend(
                        (!turn.text.is_empty())
                            .then(|| Event::Assistant { text: turn.text.clone(), turn: 0 }),
                    );
                    calls = turn.calls.clone();
                    turn.calls.iter_mut().for_each(|call| call.name = legal(&call.name));
                }
                Message::Results(results) => {
                    for result in results {
                        let input = calls
                            .iter()
                            .find(|call| call.id == result.id)
                            .map(|call| call.arguments.replayed())
                            .unwrap_or_default();
                        self.trace.events.push(Event::Aside {
                            name: result.name.clone(),
                            input,
                            output: text_of(&result.parts),
                        });
                        result.name = legal(&result.name);
                    }
                }
            }
        }
    }

    async fn converse(&mut self) -> Result<StopReason> {
        let settings = self.config.user.clone().unwrap_or_default();
        let mut script = settings.turns.iter();
        let mut awaits_reply = matches!(self.history.last(), Some(Message::User(_) | Message::Results(_)));
        // As in promptfoo's simulated user, answering the last of `initialMessages` is not a turn spent.
        let max_turns =
            settings.max_turns().saturating_add((awaits_reply && settings.initial_messages.is_some()).into());
        let mut leaves = false;
        loop {
            if !awaits_reply {
                let text = match (script.next(), self.user) {
                    (Some(text), _) => text.to_string(),
                    (None, None) if self.trace.turns == 0 => {
                        return Err(Failure::config("the test gives the model nothing to answer")
                            .hint("End the prompt with a user message (is its var set?), or add `user` with `turns` or `instructions`."));
                    }
                    (None, None) => return Ok(StopReason::Answered),
                    (None, Some(_)) if leaves => return Ok(StopReason::UserDone),
                    (None, Some(_)) if self.trace.turns >= max_turns => return Ok(StopReason::MaxTurns),
                    (None, Some(user)) => {
                        let said = user.speak(&self.trace.events, self.tape).await?;
                        leaves = said.leaves;
                        match said.text {
                            text if !text.is_empty() => text,
                            _ if self.trace.turns > 0 => return Ok(StopReason::UserDone),
                            _ => {
                                return Err(Failure::new(
                                    Fault::User,
                                    "the simulated user left before it said anything",
                                )
                                .hint(
                                    "Give the test an opening message, or give `user` a stronger `model`.",
                                ));
                            }
                        }
                    }
                };
                self.trace.events.push(Event::User { text: text.clone(), turn: self.trace.turns + 1 });
                self.history.push(Message::user(text));
            }
            awaits_reply = false;
            self.trace.turns += 1;
            match self.turn().await? {
                StopReason::Answered if self.config.execute != Some(false) => {}
                stop => return Ok(stop),
            }
        }
    }

    /// Asks the model, and runs its calls, until it answers.
    async fn turn(&mut self) -> Result<StopReason> {
        let (max_steps, mut calls_made) = (self.config.max_steps(), 0);
        for step in 1..=max_steps {
            if self.refresh().await? {
                self.stock_toolbox(false)?;
            }
            let prompt =
                Prompt { system: &self.system, messages: &self.history, catalog: &self.toolbox.wire };
            let moment = Moment { mid_turn: step > 1, catalog_changed: self.catalog_changed };
            let asked = self.now();
            let reply = self.model.ask(prompt, moment, &mut self.ids, self.tape).await?;
            self.trace.requests.push((asked, self.now(), reply.usage));
            self.trace.usage.model = self.trace.usage.model.plus(reply.usage);
            reply.warnings.into_iter().for_each(|warning| self.trace.warn(warning));

            let turn = reply.turn;
            if !turn.text.trim().is_empty() || turn.calls.is_empty() {
                self.trace.events.push(Event::Assistant { text: turn.text.clone(), turn: self.trace.turns });
            }
            let pending: Vec<_> = turn.calls.iter().map(|call| self.enter(call, step)).collect();
            if pending.is_empty() && reply.finish == Finish::Done {
                self.look_over(&turn.text);
            }
            self.history.push(Message::Assistant(turn));
            calls_made += pending.len();
            match reply.finish {
                Finish::Refused => return Ok(StopReason::Refused),
                Finish::Length if pending.is_empty() || !self.config.executes() => return Err(cut_off()),
                Finish::Paused if pending.is_empty() => continue,
                _ if pending.is_empty() => return Ok(StopReason::Answered),
                _ if !self.config.executes() => return Ok(StopReason::Selected),
                _ if step == max_steps => break,
                _ => {}
            }
            if let Some(max) = self.config.max_tool_calls.filter(|max| calls_made > *max) {
                return Err(endless(text::count(max, "call"), "max_tool_calls"));
            }
            let mut results = Vec::new();
            for call in pending {
                results.push(self.run_call(call).await?);
            }
            self.history.push(Message::Results(results));
        }
        Err(endless(text::count(max_steps as usize, "step"), "maxSteps"))
    }

    /// Points out an answer that was probably meant as something else.
    fn look_over(&mut self, answer: &str) {
        let objects = json::objects_in(answer);
        let in_json = |name: &str| {
            objects.iter().any(|o| {
                [&o["name"], &o["tool"], &o["function"], &o["function"]["name"]].iter().any(|v| *v == name)
            })
        };
        let is_call = |name: &&str| {
            in_json(name)
                || (text::mentions(answer, name)
                    && ["<tool_call>", "<function=", &format!("{name}(")]
                        .iter()
                        .any(|sign| answer.contains(sign)))
        };
        if let Some(name) = self.toolbox.wire.tools.iter().map(|tool| tool.name.as_str()).find(is_call) {
            let message = format!(
                "the model wrote what looks like a call to `{name}` as text, so no call was made. Its chat template may not support tools"
            );
            self.trace.warn(Warning::new("call_as_text", message));
        } else if answer.trim().is_empty() {
            self.trace.warn(Warning::new("empty_reply", "the model ended a turn with no text and no call"));
        }
    }
}

fn cut_off() -> Failure {
    Failure::new(Fault::Model, "the model's reply was cut off by its token limit")
        .stopping(StopReason::MaxTokens)
        .hint("Raise `max_tokens` (on Ollama, perhaps `num_ctx` too), unless the transcript shows the model rambling.")
}

fn endless(limit: String, key: &str) -> Failure {
    Failure::new(Fault::Model, format!("the model had not answered after {limit} in one turn"))
        .stopping(StopReason::MaxSteps)
        .hint(format!("Look in the transcript for a loop, or raise `{key}`."))
}
