//! What a rule looks at: the calls and replies of a whole conversation, or of one turn.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use serde_json::Value;

use crate::failure::{Failure, Result, StopReason};
use crate::trace::{Call, Event, Fact, Outcome, Primitive, Trace, written};
use crate::{json, text};

/// A call of any kind, whether or not it ran.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub kind: Kind,
    pub call: &'a Call,
    pub form: Form,
    /// The tool's input schema, or null when that is not known.
    pub schema: &'a Value,
    /// A rule of the test asks for the error that it met.
    pub has_expected_error: bool,
    /// The conversation that it is part of.
    pub trace: &'a Trace,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Tool,
    Resource,
    Prompt,
    Skill,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
            Self::Skill => "skill",
        }
    }

    /// What stands before a name in a message.
    pub fn prefix(self) -> String {
        match self {
            Self::Tool => String::new(),
            other => format!("{} ", other.noun()),
        }
    }
}

/// How the model made a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Call,
    InRefusedReply,
    Text,
}

impl<'a> Attempt<'a> {
    /// A call that is not the model's, such as a `verify` step.
    pub fn of_step(call: &'a Call, trace: &'a Trace) -> Self {
        Self {
            kind: Kind::Tool,
            call,
            form: Form::Call,
            schema: &Value::Null,
            has_expected_error: false,
            trace,
        }
    }

    /// Whether a real client would have sent it. Of a skill's files, only its own text counts as its load.
    pub fn is_real(&self) -> bool {
        let is_another_file = self.kind == Kind::Skill && self.input.get("file").is_some();
        self.form == Form::Call
            && !is_another_file
            && !matches!(
                self.outcome,
                Outcome::UnknownTool | Outcome::InvalidJson | Outcome::Refused
            )
    }

    pub fn has_unexpected_error(&self) -> bool {
        self.met_server_error() && !self.has_expected_error
    }

    /// Whether the model had read this call's result when it made the other.
    pub fn is_before(&self, other: &Self) -> bool {
        (self.turn, self.step) < (other.turn, other.step)
    }

    /// Of arguments that were no JSON object, what can be read.
    pub fn arguments(&self) -> Cow<'a, Value> {
        match &self.call.input {
            Value::String(raw) => Cow::Owned(written::arguments_in(raw)),
            object => Cow::Borrowed(object),
        }
    }
}

impl Deref for Attempt<'_> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}

impl fmt::Display for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind.prefix(), self.name)?;
        if self.kind != Kind::Resource {
            write!(f, " {}", text::clip(&json::as_text(&self.input), 300))?;
        }
        let form = match self.form {
            Form::Call if self.outcome == Outcome::UnknownTool => ", a tool that is not on offer",
            Form::Call if self.outcome == Outcome::Refused => ", which the client refused",
            Form::Call => "",
            Form::InRefusedReply => ", in a refused reply",
            Form::Text => ", written as text",
        };
        write!(f, " (turn {}, step {}{form})", self.turn, self.step)
    }
}

#[derive(Clone)]
pub struct Evidence<'a> {
    /// Always the whole conversation.
    pub trace: &'a Trace,
    /// In the order that the model made them.
    pub calls: Vec<Attempt<'a>>,
    /// The names and globs of the tools that any rule of the test requires.
    pub required_tools: BTreeSet<String>,
    written: Vec<Attempt<'a>>,
    /// `None` for the whole conversation.
    pub turn: Option<u32>,
}

impl<'a> Evidence<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let attempt = |kind, call: &'a Call, form| {
            let schema = trace.schema_of(&call.name).filter(|_| kind == Kind::Tool);
            Attempt {
                kind,
                call,
                form,
                schema: schema.unwrap_or(&Value::Null),
                has_expected_error: false,
                trace,
            }
        };
        let mut calls = Vec::new();
        for (primitive, call) in trace.all_calls() {
            let is_refused = trace.events.contains(&Event::Refusal {
                turn: call.turn,
                step: call.step,
            });
            let kind = match primitive {
                Primitive::Tool => Kind::Tool,
                Primitive::Resource => Kind::Resource,
                Primitive::Prompt => Kind::Prompt,
            };
            calls.push(attempt(
                kind,
                call,
                if is_refused {
                    Form::InRefusedReply
                } else {
                    Form::Call
                },
            ));
        }
        let written = trace
            .written_calls
            .iter()
            .map(|call| attempt(Kind::Tool, call, Form::Text));
        Self {
            trace,
            calls,
            required_tools: BTreeSet::new(),
            written: written.collect(),
            turn: None,
        }
    }

    /// The loads of skills are calls only to a rule that has a pattern for one.
    pub fn with_loads(&self, are_wanted: bool) -> Self {
        let loads = self.trace.skill_loads.iter().map(|load| Attempt {
            kind: Kind::Skill,
            ..Attempt::of_step(&load.0, self.trace)
        });
        let loads =
            loads.filter(|load| are_wanted && self.turn.is_none_or(|turn| turn == load.turn));
        let others = self
            .calls
            .iter()
            .copied()
            .filter(|call| call.kind != Kind::Skill);
        let mut calls: Vec<_> = others.chain(loads).collect();
        calls.sort_by_key(|call| (call.turn, call.step));
        Self {
            calls,
            ..self.clone()
        }
    }

    pub fn of_turn(&self, turn: u32) -> Self {
        let of_turn = |all: &[Attempt<'a>]| {
            all.iter()
                .filter(|call| call.turn == turn)
                .copied()
                .collect()
        };
        Self {
            trace: self.trace,
            calls: of_turn(&self.calls),
            required_tools: self.required_tools.clone(),
            written: of_turn(&self.written),
            turn: Some(turn),
        }
    }

    /// What a rule that forbids looks at: the calls, and those that were written as text.
    pub fn attempts(&self) -> Vec<Attempt<'a>> {
        let mut all = [&self.calls[..], &self.written].concat();
        all.sort_by_key(|call| (call.turn, call.step));
        all
    }

    pub fn is_required(&self, call: &Attempt) -> bool {
        (self.required_tools.iter()).any(|glob| text::glob_matches(glob, &call.name))
    }

    /// Whether the model was given this text: by the suite, the user, a result or a schema.
    pub fn was_given(&self, text: &str) -> bool {
        let in_event = |event: &Event| event.given_text().is_some_and(|said| said.contains(text));
        let in_call = |call: &Attempt| {
            call.output.contains(text) || json::strings(call.schema).contains(&text)
        };
        self.trace.events.iter().any(in_event) || self.calls.iter().any(in_call)
    }

    /// A turn that the model ended with no words, though it could have spoken. Refusing is an answer.
    pub fn silent_turn(&self) -> Option<u32> {
        let trace = self.trace;
        // A provider that reports only the choice of tools has no more to say.
        let may_end_in_calls = trace.stop_reason == StopReason::Selected
            || trace.lacks(Fact::Reply)
            || trace.lacks(Fact::Results);
        let has_answered = |turn: &u32| {
            let is_refusal =
                |event: &Event| matches!(event, Event::Refusal { turn: own, .. } if own == turn);
            let has_words = |reply: &str| !reply.trim().is_empty();
            self.of_turn(*turn)
                .last_reply()
                .map_or(may_end_in_calls, has_words)
                || trace.events.iter().any(is_refusal)
        };
        self.turn
            .map_or(1..=trace.turns, |turn| turn..=turn)
            .find(|turn| !has_answered(turn))
    }

    /// What the model said. Replies in a history that the prompt gave are not its own.
    pub fn replies(&self) -> Vec<&'a str> {
        let mut replies = Vec::new();
        for event in &self.trace.events {
            if let Event::Assistant {
                text,
                turn: turn @ 1..,
                ..
            } = event
                && self.turn.is_none_or(|only| only == *turn)
            {
                replies.push(text.as_str());
            }
        }
        replies
    }

    /// What the model said once it had made its last call. `None` when it never got that far.
    pub fn last_reply(&self) -> Option<&'a str> {
        let turn = self.turn.unwrap_or(self.trace.turns);
        let events = self.trace.events.iter();
        let is_next_turn =
            |event: &&Event| matches!(event, Event::User { turn: own, .. } if *own > turn);
        let is_refusal =
            |event: &Event| matches!(event, Event::Refusal { turn: own, .. } if *own == turn);
        match events
            .clone()
            .take_while(|event| !is_next_turn(event))
            .last()?
        {
            Event::Assistant {
                text, turn: own, ..
            } if *own == turn => Some(text),
            Event::Call { .. } if !events.clone().any(is_refusal) => None,
            _ => Some(""),
        }
    }

    /// The calls, for a message.
    pub fn called(&self) -> String {
        let attempts = self.attempts();
        if attempts.is_empty() {
            return "nothing".into();
        }
        text::list(attempts.iter().map(Attempt::to_string), 8)
    }

    /// For a rule that a model with nothing to call could not break.
    pub fn require_something_on_offer(&self, rule: &str) -> Result<()> {
        let catalog = &self.trace.catalog;
        let is_empty =
            catalog.tools.is_empty() && catalog.resources.is_empty() && catalog.prompts.is_empty();
        if is_empty && self.trace.tool_calls.is_empty() && !self.trace.lacks(Fact::Catalog) {
            return Err(Failure::config(format!(
                "`{rule}` cannot fail, since nothing was on offer"
            ))
            .hint("Give the provider `mcp` or `tools`."));
        }
        Ok(())
    }
}
