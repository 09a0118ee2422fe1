//! What a rule looks at: the calls and replies of a whole conversation, or of one turn.

use std::fmt;
use std::ops::Deref;

use crate::failure::{Failure, Result};
use crate::trace::{Call, Event, Primitive, Trace};
use crate::{json, text};

/// A call to a tool, a read of a resource or a get of a prompt, whether or not it ran.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub primitive: Primitive,
    pub call: &'a Call,
}

impl Deref for Attempt<'_> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}

impl fmt::Display for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", prefix(self.primitive), self.name)?;
        if self.primitive != Primitive::Resource {
            write!(f, " {}", text::clip(&json::as_text(&self.input), 300))?;
        }
        write!(f, " (turn {}, step {})", self.turn, self.step)
    }
}

/// What stands before a name in a message.
pub fn prefix(primitive: Primitive) -> &'static str {
    match primitive {
        Primitive::Tool => "",
        Primitive::Resource => "resource ",
        Primitive::Prompt => "prompt ",
    }
}

pub struct Evidence<'a> {
    /// Always the whole conversation.
    pub trace: &'a Trace,
    /// In the order that the model made them.
    pub calls: Vec<Attempt<'a>>,
    turn: Option<u32>,
}

impl<'a> Evidence<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let calls = trace
            .all_calls()
            .into_iter()
            .map(|(primitive, call)| Attempt { primitive, call });
        Self {
            trace,
            calls: calls.collect(),
            turn: None,
        }
    }

    pub fn of_turn(&self, turn: u32) -> Self {
        let calls = self
            .calls
            .iter()
            .filter(|call| call.turn == turn)
            .copied()
            .collect();
        Self {
            trace: self.trace,
            calls,
            turn: Some(turn),
        }
    }

    /// What the model said. Replies in a history that the prompt gave are not its own.
    pub fn replies(&self) -> Vec<&'a str> {
        let mut replies = Vec::new();
        for event in &self.trace.events {
            if let Event::Assistant {
                text,
                turn: turn @ 1..,
            } = event
                && self.turn.is_none_or(|only| only == *turn)
            {
                replies.push(text.as_str());
            }
        }
        replies
    }

    /// The calls, for a message.
    pub fn called(&self) -> String {
        if self.calls.is_empty() {
            return "nothing".into();
        }
        text::list(self.calls.iter().map(Attempt::to_string), 8)
    }

    /// For a rule that a model with nothing to call could not break.
    pub fn require_something_on_offer(&self, rule: &str) -> Result<()> {
        let catalog = &self.trace.catalog;
        let is_empty =
            catalog.tools.is_empty() && catalog.resources.is_empty() && catalog.prompts.is_empty();
        if is_empty && self.trace.tool_calls.is_empty() {
            return Err(Failure::config(format!(
                "`{rule}` cannot fail, since nothing was on offer"
            ))
            .hint("Give the provider `mcp` or `tools`."));
        }
        Ok(())
    }
}
