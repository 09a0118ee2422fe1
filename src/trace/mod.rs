//! The trace: what happened in one test. The host and the driver write it. Rules, judges, `report`
//! and `optimize` read it back as this same type.

mod call;
mod catalog;
mod client;
mod event;
mod fact;
mod foreign;
mod help;
pub mod messages;
mod stored;
mod unread;
mod upgrade;
mod usage;
mod views;
mod warning;
pub mod written;

use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use call::{Call, Elicitation, ElicitationAction, Outcome, Primitive};
pub use catalog::{
    CatalogNames, PossibleOutcomes, ResultView, ToolDefinition, ToolOrder, ToolSchema,
};
pub use client::{BuiltinCall, ClientInfo};
pub use event::Event;
pub use fact::{Fact, no_model};
pub use foreign::ForeignResponse;
pub use help::{Search, SkillLoad};
pub use usage::{Usage, Usages};
pub use warning::{Warning, WarningCode};

use crate::failure::{Fault, StopReason};
use crate::json::Object;
use crate::redact::Secrets;
use crate::{json, text};

/// It rises with any change of shape, and upgrade.rs reads the shapes before it.
const VERSION: u32 = 2;
/// The servers' instructions are the same in every test, so an event has only their start.
const INSTRUCTIONS_CHARS: usize = 200;

/// A response's `metadata`.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Trace {
    #[schemars(extend("const" = VERSION))]
    pub trace_version: u32,
    /// The same for a test's repeats and runs. promptfoo redacts the vars in its export, so they
    /// cannot serve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_key: Option<String>,
    /// The conversation in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    pub tool_calls: Vec<Call>,
    pub resource_reads: Vec<Call>,
    pub prompt_gets: Vec<Call>,
    /// Calls that the model wrote as text. None ran, but rules that forbid count them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub written_calls: Vec<Call>,
    /// The real client that played the assistant, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<ClientInfo>,
    /// The test's solution played the assistant.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub solution: bool,
    /// A client's calls to its own tools. Rules do not count them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub builtin_calls: Vec<BuiltinCall>,
    /// The model's searches for tools. Rules do not count them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<Search>,
    /// What the model read of its skills. Only a pattern with `skill` matches one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skill_loads: Vec<SkillLoad>,
    pub verify: Vec<Call>,
    pub elicitations: Vec<Elicitation>,
    pub stop_reason: StopReason,
    /// Only with `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// How many user turns the model was given.
    pub turns: u32,
    /// A view of `events` as text, for people and judges.
    pub transcript: String,
    /// A view of `events` for promptfoo's Messages tab: the JSON text of `[{role, content}]`.
    pub messages: String,
    pub catalog: CatalogNames,
    /// The tools' schemas without their prose, which rules are checked against. Where no assertion
    /// can read them, only those of the tools that were called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_schemas: Option<Arc<Vec<ToolSchema>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub possible_outcomes: Option<PossibleOutcomes>,
    /// On a provider's first result for each catalog, and on any result that a judge may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_definitions: Option<Arc<Vec<ToolDefinition>>>,
    /// On a provider's first result for each text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_instructions: Option<String>,
    /// Of the model's settings, such as its temperature, when it was given any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings_hash: Option<String>,
    pub usage: Usages,
    /// A reply of the model came without a count of tokens, so `usage` is too low.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub usage_is_partial: bool,
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The date that the model was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<String>,
    /// The results of the `setup` steps that have `as`, by that name.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub fixtures: Object,
    /// The name of this test's file in the recording folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    /// The recording answered for the servers too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
    /// The recording's patterns for values that differ on every run. A recorded judge needs them too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volatile: Vec<String>,
    /// The simulated user's brief, when one played.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_instructions: Option<String>,
    /// The requests to the model under test, for OpenTelemetry spans.
    #[serde(skip)]
    pub requests: Vec<ModelRequest>,
    /// What could not be seen, in a trace from `proxy` or from another provider.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreported: Vec<Fact>,
    /// `None` in a trace that was read back.
    #[serde(skip)]
    started: Option<Instant>,
}

#[derive(Debug, Clone)]
pub struct ModelRequest {
    pub start_ms: u64,
    pub end_ms: u64,
    pub usage: Usage,
}

impl Trace {
    /// The trace of a test that starts now.
    pub fn new() -> Self {
        Self {
            trace_version: VERSION,
            started: Some(Instant::now()),
            ..Self::default()
        }
    }

    /// Milliseconds from the start of the test.
    pub fn elapsed_ms(&self) -> u64 {
        self.started
            .map_or(0, |started| started.elapsed().as_millis() as u64)
    }

    /// Adds each warning that is not there yet.
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub fn warning(&self, code: WarningCode) -> Option<&Warning> {
        self.warnings.iter().find(|warning| warning.code == code)
    }

    /// While a test runs, its trace has only the whole definitions.
    pub fn schema_of(&self, tool: &str) -> Option<&serde_json::Value> {
        let schemas = self.tool_schemas.iter().flat_map(|all| all.iter());
        let definitions = self.tool_definitions.iter().flat_map(|all| all.iter());
        let mut all = (schemas.map(|own| (&own.name, &own.input_schema)))
            .chain(definitions.map(|own| (&own.name, &own.input_schema)));
        all.find(|(name, _)| *name == tool)
            .map(|(_, schema)| schema)
    }

    pub fn calls_of(&self, primitive: Primitive) -> &[Call] {
        match primitive {
            Primitive::Tool => &self.tool_calls,
            Primitive::Resource => &self.resource_reads,
            Primitive::Prompt => &self.prompt_gets,
        }
    }

    pub fn calls_mut(&mut self, primitive: Primitive) -> &mut Vec<Call> {
        match primitive {
            Primitive::Tool => &mut self.tool_calls,
            Primitive::Resource => &mut self.resource_reads,
            Primitive::Prompt => &mut self.prompt_gets,
        }
    }

    /// The calls of every primitive, in the order that the model made them.
    pub fn all_calls(&self) -> Vec<(Primitive, &Call)> {
        let mut calls = Vec::new();
        for primitive in [Primitive::Tool, Primitive::Resource, Primitive::Prompt] {
            calls.extend(
                self.calls_of(primitive)
                    .iter()
                    .map(|call| (primitive, call)),
            );
        }
        calls.sort_by_key(|(_, call)| (call.turn, call.step, call.seq));
        calls
    }

    /// Whether the model chose a tool of the user's other servers, and was told that it did not run.
    pub fn went_elsewhere(&self, call: &Call) -> bool {
        call.outcome == Outcome::NotExecuted
            && call.is_error
            && self.catalog.neighbours.contains(&call.name)
    }

    /// Whether we kept a call from the server, so that nothing says how it would have ended.
    pub fn kept_back(&self, call: &Call) -> bool {
        call.outcome.was_kept_back() && !self.went_elsewhere(call)
    }

    pub fn call_count(&self) -> u32 {
        (self.tool_calls.len() + self.resource_reads.len() + self.prompt_gets.len()) as u32
    }

    /// Adds a call, and returns its index in the list of its primitive.
    pub fn add_call(&mut self, primitive: Primitive, call: Call) -> usize {
        let seq = self.call_count() + 1;
        let index = self.calls_of(primitive).len();
        self.calls_mut(primitive).push(Call { seq, ..call });
        self.events.push(Event::Call { primitive, index });
        index
    }

    /// Adds a request to the model under test that has just been answered.
    pub fn add_request(&mut self, start_ms: u64, usage: Usage) {
        self.requests.push(ModelRequest {
            start_ms,
            end_ms: self.elapsed_ms(),
            usage,
        });
        self.usage.model = self.usage.model.plus(usage);
        self.usage_is_partial |= usage.total == 0;
    }

    /// What the model last said, in the turn that ended the test.
    pub fn last_reply(&self) -> &str {
        match self.events.last() {
            Some(Event::Assistant {
                text, turn: 1.., ..
            }) => text,
            _ => "",
        }
    }

    /// The transcript with the replies as they came, which is what judges are recorded on.
    pub fn transcript_with_thinking(&self) -> String {
        let has_thinking = |event: &Event| {
            matches!(
                event,
                Event::Assistant {
                    with_thinking: Some(_),
                    ..
                }
            )
        };
        if !self.events.iter().any(has_thinking) {
            return self.transcript.clone();
        }
        let mut whole = self.clone();
        for event in &mut whole.events {
            if let Event::Assistant {
                text,
                with_thinking,
                ..
            } = event
                && let Some(reply) = with_thinking.take()
            {
                *text = reply;
            }
        }
        views::transcript(&whole)
    }

    /// The transcript without what the assistant said after its last call. Its earlier words stay,
    /// since the user's answers refer to them.
    pub fn transcript_without_closing_words(&self) -> String {
        let is_call = |event: &Event| matches!(event, Event::Call { .. });
        let last_call = self.events.iter().rposition(is_call);
        let mut shown = self.clone();
        let mut closing = shown.events.split_off(last_call.unwrap_or(0));
        closing.retain(|event| !matches!(event, Event::Assistant { .. }));
        shown.events.extend(closing);
        views::transcript(&shown)
    }

    /// Makes the trace fit to be stored and shown.
    pub fn finish(&mut self, secrets: &Secrets) {
        // Before anything is cut: half a secret would no longer be recognised.
        self.hide_secrets(secrets);
        for call in self.every_call_mut() {
            call.input_text = json::has_long_number(&call.input).then(|| call.input.to_string());
        }
        for value in self.fixtures.values_mut() {
            json::quote_long_numbers(value);
        }
        for event in &mut self.events {
            if let Event::Instructions { text } = event {
                let start = text::clip(text, INSTRUCTIONS_CHARS).into_owned();
                self.catalog.instructions_hash = Some(json::digest(&text));
                self.server_instructions = Some(std::mem::replace(text, start));
            }
        }
        self.transcript = views::transcript(self);
        self.messages = views::messages(self);
    }

    fn every_call_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        let lists = [
            &mut self.tool_calls,
            &mut self.resource_reads,
            &mut self.prompt_gets,
            &mut self.written_calls,
            &mut self.verify,
        ];
        lists.into_iter().flatten()
    }

    pub fn hide_secrets(&mut self, secrets: &Secrets) {
        let tools = self.catalog.tools.clone();
        for call in self.every_call_mut() {
            if !tools.contains(&call.name) {
                secrets.hide_text(&mut call.name);
            }
            call.hide_secrets(secrets);
        }
        for call in &mut self.builtin_calls {
            call.hide_secrets(secrets);
        }
        for search in &mut self.searches {
            secrets.hide_text(&mut search.query);
        }
        for elicitation in &mut self.elicitations {
            elicitation.hide_secrets(secrets);
        }
        for event in &mut self.events {
            event.hide_secrets(secrets);
        }
        for value in self.fixtures.values_mut() {
            secrets.hide_in(value);
        }
        for warning in &mut self.warnings {
            secrets.hide_text(&mut warning.message);
        }
        for text in self
            .catalog
            .resources
            .iter_mut()
            .chain(&mut self.user_instructions)
            .chain([&mut self.transcript])
        {
            secrets.hide_text(text);
        }
    }
}
