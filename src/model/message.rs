//! A conversation in no API's form.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::content::{Arguments, Part, text_of};
use crate::json::{self, Object};
use crate::trace::{Usage, Warning};

#[derive(Debug, Clone)]
pub enum Message {
    User(Vec<Part>),
    Assistant(Turn),
    /// One for each call of the turn before, in its order.
    Results(Vec<ToolResult>),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(vec![Part::Text(text.into())])
    }

    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Turn {
            text: text.into(),
            ..Turn::default()
        })
    }

    pub fn result_images(&self) -> impl Iterator<Item = &Part> {
        let results = if let Self::Results(results) = self {
            &results[..]
        } else {
            &[]
        };
        results.iter().flat_map(ToolResult::images)
    }

    /// The keys of a reply, and of its calls, that it could go back without.
    pub fn optional_keys(&self) -> Vec<String> {
        const NEEDED: &str =
            "role content tool_calls type id function call_id name arguments input text";
        let mut keys = Vec::new();
        self.clone()
            .visit_reply(&mut |part| keys.extend(part.keys().cloned()));
        keys.retain(|key| !crate::text::is_among(NEEDED, key));
        keys
    }

    /// Visits a reply as its API sent it: the message and its calls, or each of its items.
    pub fn visit_reply(&mut self, visit: &mut impl FnMut(&mut Object)) {
        let Self::Assistant(Turn { raw: Some(raw), .. }) = self else {
            return;
        };
        raw.as_object_mut().map(&mut *visit);
        let items = if raw.is_array() {
            Some(raw)
        } else {
            raw.get_mut("tool_calls")
        };
        for item in items.and_then(Value::as_array_mut).into_iter().flatten() {
            item.as_object_mut().map(&mut *visit);
        }
    }

    /// Whether an API's complaint, in lower case, names one of this message's [`Extras`].
    pub fn has_extra_named_in(&self, complaint: &str) -> bool {
        let Self::Assistant(Turn { extras, .. }) = self else {
            return false;
        };
        let keys = extras
            .calls
            .iter()
            .chain([&extras.message])
            .flat_map(Object::keys)
            .map(String::as_str);
        let kinds = extras
            .blocks
            .iter()
            .map(|block| json::str_of(&block["type"]));
        keys.chain(kinds)
            .any(|name| crate::text::mentions(complaint, name))
    }

    /// What a recording compares. The model's own replies are in the recording already.
    pub fn as_read(&self) -> Option<Value> {
        let read = |parts: &[Part]| {
            let part = |part: &Part| match part {
                Part::Text(text) => text.clone(),
                image => format!("[image {}]", json::digest(image)),
            };
            parts.iter().map(part).collect::<Vec<_>>().join("\n")
        };
        Some(match self {
            Self::User(parts) => json!({"user": read(parts)}),
            Self::Assistant(Turn { raw: Some(_), .. }) => return None,
            Self::Assistant(turn) if turn.calls.is_empty() => json!({"assistant": turn.text}),
            Self::Assistant(turn) => {
                let calls: Vec<_> = turn
                    .calls
                    .iter()
                    .map(|call| json!({&call.name: call.arguments.replayed()}))
                    .collect();
                json!({"assistant": turn.text, "calls": calls})
            }
            Self::Results(results) => {
                let result = |result: &ToolResult| {
                    let key = if result.is_error { "error" } else { "result" };
                    json!({"tool": result.name, key: read(&result.parts)})
                };
                json!({"results": results.iter().map(result).collect::<Vec<_>>()})
            }
        })
    }
}

/// Stands for text where an API refuses none.
pub const NO_CONTENT: &str = "(no content)";

pub fn or_placeholder(text: &str) -> &str {
    if text.trim().is_empty() {
        NO_CONTENT
    } else {
        text
    }
}

#[derive(Debug, Default, Clone)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The turn as the API sent it, mended only where the API would refuse its own words back.
    /// `None` in a given history.
    pub raw: Option<Value>,
    pub extras: Box<Extras>,
}

/// What a turn of a given history has beside its text and calls: reasoning and signatures, which
/// some APIs require back.
#[derive(Debug, Default, Clone)]
pub struct Extras {
    pub message: Object,
    /// In the order of the calls.
    pub calls: Vec<Object>,
    pub blocks: Vec<Value>,
}

impl Extras {
    /// For a message in the form of Chat Completions.
    pub fn add_to(&self, message: &mut Value) {
        json::merge(message, self.message.clone().into());
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (call, extra) in calls.into_iter().flatten().zip(&self.calls) {
            json::merge(call, extra.clone().into());
        }
    }

    pub fn blocks_of(&self, kinds: &[&str]) -> impl Iterator<Item = Value> {
        self.blocks
            .iter()
            .filter(|block| kinds.contains(&json::str_of(&block["type"])))
            .cloned()
    }
}

#[derive(Debug, Clone)]
pub struct ToolCall {
    pub id: String,
    /// As the model wrote it.
    pub name: String,
    pub arguments: Arguments,
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub id: String,
    pub name: String,
    pub parts: Vec<Part>,
    pub is_error: bool,
}

impl ToolResult {
    /// For the APIs whose results are text with no error flag.
    pub fn flagged_text(&self) -> String {
        let text = text_of(&self.parts);
        let says_so = text
            .get(..5)
            .is_some_and(|start| start.eq_ignore_ascii_case("error"));
        format!(
            "{}{}",
            if self.is_error && !says_so {
                "Error: "
            } else {
                ""
            },
            or_placeholder(&text)
        )
    }

    pub fn images(&self) -> impl Iterator<Item = &Part> {
        self.parts
            .iter()
            .filter(|part| !matches!(part, Part::Text(_)))
    }
}

#[derive(Debug, Default, Clone, PartialEq)]
pub enum Finish {
    #[default]
    Done,
    /// Cut off by a token limit.
    Length,
    Refused,
    /// The API wants the reply sent back, to go on with it.
    Paused,
    /// The API could not read the model's call, and gave this reason. The turn's text is what the
    /// model wrote, if the API showed it.
    BadCall(String),
}

#[derive(Debug, Default)]
pub struct Reply {
    pub turn: Turn,
    pub finish: Finish,
    pub usage: Usage,
    pub warnings: Vec<Warning>,
}

/// Keeps call ids present and unique over a conversation.
#[derive(Debug, Default, Clone)]
pub struct Ids(HashSet<String>);

impl Ids {
    pub fn claim(&mut self, offered: &str) -> String {
        let mut id = offered.to_owned();
        let mut number = self.0.len();
        while id.trim().is_empty() || !self.0.insert(id.clone()) {
            number += 1;
            id = format!("call_{number}");
        }
        id
    }
}
