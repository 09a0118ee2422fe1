//! The trace: what happened in one test. The loop writes it; everything else only reads it.

mod views;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::{Fault, StopReason};
use crate::json;
use crate::secrets::Secrets;

pub use views::ChatLine;

pub const VERSION: u32 = 1;

/// Serialised, this is a response's `metadata`.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trace {
    pub trace_version: u32,
    /// The same for a test's repeats and runs. promptfoo redacts the vars in its export, so they cannot serve.
    pub test_key: String,
    pub tool_calls: Vec<Call>,
    pub resource_reads: Vec<Call>,
    pub prompt_gets: Vec<Call>,
    pub verify: Vec<Call>,
    pub elicitations: Vec<Elicitation>,
    pub stop_reason: StopReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// How many user turns the model was given.
    pub turns: u32,
    pub transcript: String,
    /// A JSON string of [`ChatLine`]s: promptfoo draws no other form.
    pub messages: String,
    pub catalog: CatalogSeen,
    pub usage: Usages,
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The name of this test's file in the recording folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    /// The simulated user's brief, when one played.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_instructions: Option<String>,
    #[serde(skip)]
    pub events: Vec<Event>,
    /// The requests to the model under test: start and end in milliseconds, and usage.
    #[serde(skip)]
    pub requests: Vec<(u64, u64, Usage)>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Call {
    pub id: String,
    /// The server's name for a tool or prompt, or a resource's URI.
    pub name: String,
    pub server: Option<String>,
    /// The arguments, or the model's raw text when that was no JSON object.
    pub input: Value,
    pub output: String,
    #[serde(rename = "is_error")]
    pub is_error: bool,
    pub outcome: Outcome,
    pub schema_errors: Vec<String>,
    pub turn: u32,
    pub step: u32,
    /// Its place among the test's calls of every primitive, from 1.
    pub seq: u32,
    /// Milliseconds from the start of the test.
    pub start_ms: u64,
    pub latency_ms: u64,
}

impl Call {
    pub fn settle(&mut self, outcome: Outcome, is_error: bool, output: impl Into<String>) {
        (self.outcome, self.is_error, self.output) = (outcome, is_error, output.into());
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    ToolError,
    UnknownTool,
    InvalidJson,
    Timeout,
    ServerFailed,
    Blocked,
    Stubbed,
    #[default]
    NotExecuted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Primitive {
    Tool,
    Resource,
    Prompt,
}

/// A question that a server put to the user during a call.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Elicitation {
    pub call_id: String,
    pub server: String,
    pub message: String,
    pub requested_schema: Value,
    pub action: String,
    pub content: Value,
    pub turn: u32,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct CatalogSeen {
    pub hash: String,
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// The URIs and URI templates on offer, when `resources` is on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Usages {
    pub model: Usage,
    pub user: Usage,
}

/// `prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub prompt: u64,
    pub completion: u64,
    pub total: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub reasoning: u64,
    pub num_requests: u64,
    /// How many of the requests a recording answered.
    pub replayed: u64,
    /// US dollars; absent when any request had no known price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self {
            prompt: self.prompt.saturating_add(other.prompt),
            completion: self.completion.saturating_add(other.completion),
            total: self.total.saturating_add(other.total),
            cached: self.cached.saturating_add(other.cached),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            reasoning: self.reasoning.saturating_add(other.reasoning),
            num_requests: self.num_requests + other.num_requests,
            replayed: self.replayed + other.replayed,
            cost: match (self.num_requests, other.num_requests) {
                (0, _) => other.cost,
                (_, 0) => self.cost,
                _ => self.cost.zip(other.cost).map(|(a, b)| a + b),
            },
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

/// The conversation in order, from which the transcript and the chat are drawn.
#[derive(Debug, Clone)]
pub enum Event {
    System(String),
    /// The servers' part of the system prompt.
    Instructions(String),
    /// `turn` is 0 for a given history.
    User {
        text: String,
        turn: u32,
    },
    Assistant {
        text: String,
        turn: u32,
    },
    /// An index into the list of that primitive.
    Call(Primitive, usize),
    /// A call that rules do not count: one in a given history, or a listing of resources or prompts.
    Aside {
        name: String,
        input: Value,
        output: String,
    },
}

impl Trace {
    pub fn new() -> Self {
        Self { trace_version: VERSION, ..Self::default() }
    }

    pub fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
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
        let mut calls: Vec<_> = [Primitive::Tool, Primitive::Resource, Primitive::Prompt]
            .into_iter()
            .flat_map(|primitive| self.calls_of(primitive).iter().map(move |call| (primitive, call)))
            .collect();
        calls.sort_by_key(|(_, call)| (call.turn, call.step, call.seq));
        calls
    }

    /// Adds a call, and returns its index in the list of its primitive.
    pub fn add_call(&mut self, primitive: Primitive, call: Call) -> usize {
        let seq = (self.tool_calls.len() + self.resource_reads.len() + self.prompt_gets.len() + 1) as u32;
        let index = self.calls_of(primitive).len();
        self.calls_mut(primitive).push(Call { seq, ..call });
        self.events.push(Event::Call(primitive, index));
        index
    }

    /// Hides secrets in everything that came from outside, then draws the transcript and the chat.
    pub fn finish(&mut self, secrets: &Secrets) {
        let hide = |text: &mut String| {
            if let Some(hidden) = secrets.hidden(text) {
                *text = hidden;
            }
        };
        let lists = [&mut self.tool_calls, &mut self.resource_reads, &mut self.prompt_gets, &mut self.verify];
        for call in lists.into_iter().flatten() {
            [&mut call.id, &mut call.name, &mut call.output]
                .into_iter()
                .chain(&mut call.schema_errors)
                .for_each(hide);
            secrets.hide_in(&mut call.input);
        }
        for asked in &mut self.elicitations {
            hide(&mut asked.message);
            secrets.hide_in(&mut asked.requested_schema);
            secrets.hide_in(&mut asked.content);
        }
        for event in &mut self.events {
            match event {
                Event::System(text)
                | Event::Instructions(text)
                | Event::User { text, .. }
                | Event::Assistant { text, .. } => hide(text),
                Event::Aside { input, output, .. } => {
                    secrets.hide_in(input);
                    hide(output);
                }
                Event::Call(..) => {}
            }
        }
        self.warnings.iter_mut().map(|warning| &mut warning.message).for_each(hide);
        self.catalog.resources.iter_mut().chain(&mut self.user_instructions).for_each(hide);
        self.transcript = views::transcript(self);
        self.messages = json::to_text(views::chat(self));
    }

    /// The lines of `messages`.
    pub fn chat(&self) -> Vec<ChatLine> {
        serde_json::from_str(&self.messages).unwrap_or_default()
    }

    /// The servers' instructions, which `messages` has only the start of.
    pub fn instructions(&self) -> Option<&str> {
        self.events
            .iter()
            .find_map(|event| if let Event::Instructions(text) = event { Some(text.as_str()) } else { None })
    }

    /// What the model last said, in the turn that ended the test.
    pub fn last_reply(&self) -> &str {
        match self.events.last() {
            Some(Event::Assistant { text, turn: 1.. }) => text,
            _ => "",
        }
    }
}
