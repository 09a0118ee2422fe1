//! Our own driver: asks a model, runs its calls on the host, and asks again until it answers.

use std::sync::Arc;

use super::opening::Opening;
use super::{Driver, limits, reply};
use crate::content::Part;
use crate::failure::{Result, StopReason};
use crate::host::{CallRequest, CallTarget, FormFiller, PendingCall, ToolCatalog, ToolHost};
use crate::model::dialect::Dialect;
use crate::model::message::{Finish, Ids, Message, Reply, ToolCall, ToolResult};
use crate::model::wire::WireCatalog;
use crate::model::{Model, Prompt, RequestContext, prompts};
use crate::recording::{Convention, Recorder};
use crate::runtime::cache::Cache;
use crate::trace::{Event, Trace, Warning, WarningCode};
use crate::{json, text};

/// The last catalog that was adapted for an API, under the JSON text of its tools.
pub type WireCache = Cache<(String, Dialect), Arc<WireCatalog>>;

pub struct ModelLoop<'a> {
    model: &'a Model,
    recorder: &'a Recorder,
    cache: &'a WireCache,
    /// The host's catalog in the form that the model's API takes.
    wire: Arc<WireCatalog>,
    catalog_changed: bool,
    system: String,
    history: Vec<Message>,
    ids: Ids,
}

impl<'a> ModelLoop<'a> {
    pub fn new(
        model: &'a Model,
        recorder: &'a Recorder,
        cache: &'a WireCache,
        opening: &Opening,
        host: &mut ToolHost,
    ) -> Result<Self> {
        let catalog = host.catalog();
        let wire = adapted(&catalog, model, cache, host.trace)?;
        let given = host.config.system_with(opening.system.as_deref());
        recorder.ignore_tools(&catalog.app_only);
        Ok(Self {
            system: system_prompt(given.as_ref(), &catalog, recorder, host.trace),
            history: with_legal_names(opening.history.clone(), &wire, model.endpoint.dialect),
            ids: opening.ids.clone(),
            catalog_changed: false,
            model,
            recorder,
            cache,
            wire,
        })
    }

    /// One request, with the tools as they are now.
    async fn ask(&mut self, step: u32, host: &mut ToolHost<'_>) -> Result<Reply> {
        if let Some(catalog) = host.list().await? {
            let wire = adapted(&catalog, self.model, self.cache, host.trace)?;
            self.catalog_changed |= wire.words != self.wire.words;
            self.wire = wire;
        }
        let prompt = Prompt {
            system: &self.system,
            messages: &self.history,
            catalog: &self.wire,
        };
        let context = RequestContext {
            mid_turn: step > 1,
            catalog_changed: self.catalog_changed,
        };
        let start_ms = host.trace.elapsed_ms();
        let reply = self
            .model
            .ask(prompt, context, &mut self.ids, self.recorder)
            .await?;

        let catalog = host.catalog();
        let trace = &mut *host.trace;
        trace.add_request(start_ms, reply.usage);
        trace.warn(reply.warnings.clone());
        if let Finish::BadCall(why) = &reply.finish {
            return Err(reply::enter_bad_call(
                &reply.turn,
                why,
                step,
                &self.wire,
                &catalog,
                trace,
            ));
        }
        reply::enter(&reply, step, &self.wire, &catalog, trace);
        Ok(reply)
    }

    /// The model's call in the host's terms.
    fn request_for(&self, call: &ToolCall, step: u32) -> CallRequest {
        let mut arguments = call.arguments.clone();
        let target = match self.wire.find(&call.name) {
            Some(index) => {
                self.wire.tools[index].restore_names(&mut arguments);
                CallTarget::Listed(index)
            }
            None => CallTarget::Unknown {
                name: call.name.clone(),
                known: self
                    .wire
                    .tools
                    .iter()
                    .map(|tool| tool.name.clone())
                    .collect(),
            },
        };
        CallRequest {
            id: call.id.clone(),
            target,
            arguments,
            step,
        }
    }

    /// An API takes the next message only once every call has a result.
    fn leave_unrun(&mut self, calls: Vec<(ToolCall, PendingCall)>) {
        let unrun = |(call, _): (ToolCall, _)| ToolResult {
            name: self
                .wire
                .legal_name(&call.name, self.model.endpoint.dialect),
            id: call.id,
            parts: vec![Part::Text("The call was not run.".into())],
            is_error: true,
        };
        let results: Vec<_> = calls.into_iter().map(unrun).collect();
        if !results.is_empty() {
            self.history.push(Message::Results(results));
        }
    }

    async fn run_calls(
        &mut self,
        calls: Vec<(ToolCall, PendingCall)>,
        host: &mut ToolHost<'_>,
        user: Option<&dyn FormFiller>,
    ) -> Result<()> {
        let mut results = Vec::new();
        for (call, pending) in calls {
            let result = host.call(pending, user).await?;
            results.push(ToolResult {
                name: self
                    .wire
                    .legal_name(&call.name, self.model.endpoint.dialect),
                id: call.id,
                parts: result.parts,
                is_error: result.is_error,
            });
        }
        self.history.push(Message::Results(results));
        Ok(())
    }
}

impl Driver for ModelLoop<'_> {
    async fn play_turn(
        &mut self,
        message: Option<&str>,
        host: &mut ToolHost<'_>,
        user: Option<&dyn FormFiller>,
    ) -> Result<StopReason> {
        self.history.extend(message.map(Message::user));
        let config = host.config;
        let max_steps = config.max_steps();
        let mut calls_made = 0;
        for step in 1..=max_steps {
            let Reply { turn, finish, .. } = self.ask(step, host).await?;
            let mut calls = Vec::new();
            for call in &turn.calls {
                calls.push((call.clone(), host.accept(self.request_for(call, step))));
            }
            self.history.push(Message::Assistant(turn));
            let counted = calls.iter().filter(|(_, call)| !call.is_for_help()).count();
            match finish {
                Finish::Refused => {
                    self.leave_unrun(calls);
                    return Ok(StopReason::Refused);
                }
                Finish::Length if calls.is_empty() || !config.executes() => {
                    return Err(limits::cut_off());
                }
                Finish::Paused if calls.is_empty() => continue,
                _ if calls.is_empty() => return Ok(StopReason::Answered),
                _ if counted > 0 && !config.executes() => return Ok(StopReason::Selected),
                _ => {}
            }
            calls_made += counted;
            limits::check(config, step, calls_made)?;
            self.run_calls(calls, host, user).await?;
        }
        Err(limits::out_of_steps(config))
    }

    fn is_out_of_replies(&self) -> bool {
        self.recorder.is_used_up()
    }
}

fn adapted(
    catalog: &ToolCatalog,
    model: &Model,
    cache: &WireCache,
    trace: &mut Trace,
) -> Result<Arc<WireCatalog>> {
    let dialect = model.endpoint.dialect;
    let key = (json::to_text(&catalog.shown), dialect);
    let wire = cache.try_get(key, |_| {
        WireCatalog::new(&catalog.shown, dialect).map(Arc::new)
    })?;
    trace.warn(wire.warnings.clone());
    Ok(wire)
}

/// The suite's system prompt or ours with the date, and then the servers' instructions. Both go into
/// the trace.
fn system_prompt(
    given: Option<&String>,
    catalog: &ToolCatalog,
    recorder: &Recorder,
    trace: &mut Trace,
) -> String {
    let mut own = match given {
        Some(given) => {
            trace.warn(warning_if_it_names_tools(given, catalog));
            given.clone()
        }
        None if catalog.shown.is_empty() => String::new(),
        None => prompts::fill(
            prompts::SYSTEM[recorder.version(Convention::SystemPrompt) - 1],
            &[],
        ),
    };
    if let Some(date) = &trace.today {
        own = format!("{own}\n\n{}", prompts::today(date))
            .trim_start()
            .to_owned();
    }
    let mut parts = Vec::new();
    if !own.trim().is_empty() {
        trace.events.push(Event::System { text: own.clone() });
        parts.push(own);
    }
    if !catalog.instructions.trim().is_empty() {
        trace.events.push(Event::Instructions {
            text: catalog.instructions.clone(),
        });
        parts.push(catalog.instructions.clone());
    }
    parts.join("\n\n")
}

fn warning_if_it_names_tools(system: &str, catalog: &ToolCatalog) -> Option<Warning> {
    let named: Vec<_> = catalog
        .names
        .tools
        .iter()
        .filter(|name| text::mentions(system, name))
        .collect();
    if named.is_empty() {
        return None;
    }
    let message = format!(
        "the suite's system prompt names {}. That raises pass rates, but real clients do not have \
         this prompt: put the advice in the tool's description",
        text::list(named, 5)
    );
    Some(Warning::new(WarningCode::PromptNamesTool, message))
}

/// A given history has the server's names for its tools, which the API may refuse.
fn with_legal_names(
    mut history: Vec<Message>,
    wire: &WireCatalog,
    dialect: Dialect,
) -> Vec<Message> {
    for message in &mut history {
        let names: Vec<_> = match message {
            Message::User(_) => continue,
            Message::Assistant(turn) => turn.calls.iter_mut().map(|call| &mut call.name).collect(),
            Message::Results(results) => {
                results.iter_mut().map(|result| &mut result.name).collect()
            }
        };
        for name in names {
            *name = wire.legal_name(name, dialect);
        }
    }
    history
}
