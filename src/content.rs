//! What passes between a model and a server, in no API's form: text, images and arguments.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{self, Object};
use crate::text;

/// The end of the line that stands in for audio or other bytes.
pub const UNSHOWN: &str = "which the model cannot be shown]";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Text(String),
    /// Base64.
    Image {
        mime: String,
        data: String,
    },
    ImageUrl(String),
}

impl Part {
    pub fn image_url(&self) -> Option<String> {
        match self {
            Self::Text(_) => None,
            Self::Image { mime, data } => Some(format!("data:{mime};base64,{data}")),
            Self::ImageUrl(url) => Some(url.clone()),
        }
    }
}

/// The parts as text, with a placeholder for each image.
pub fn text_of(parts: &[Part]) -> String {
    let text = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::Image { mime, .. } => format!("[image: {mime}]"),
        Part::ImageUrl(url) => format!("[image: {url}]"),
    };
    parts.iter().map(text).collect::<Vec<_>>().join("\n")
}

/// A reply without the reasoning that some local models write into it. Their template may have
/// opened the tag for them, and a token limit may leave it open.
pub fn without_thinking(reply: &str) -> Cow<'_, str> {
    static THINKING: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(r"(?s)(?:^\s*)?<think(?:ing)?>.*?</think(?:ing)?>\s*|^\s*<think(?:ing)?>.*")
    });
    match reply.split_once("</think>") {
        Some((before, after)) if !before.contains("<think>") => {
            THINKING.replace_all(after.trim_start(), "")
        }
        _ => THINKING.replace_all(reply, ""),
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Arguments {
    Object(Object),
    Invalid { raw: String, why: String },
}

impl Arguments {
    /// Of a call that a client refused, and did not show us.
    pub fn untold() -> Self {
        Self::Invalid {
            raw: String::new(),
            why: "the client did not report them".into(),
        }
    }

    /// Reads what an API delivered. The flag says that the whole object came quoted twice.
    pub fn read(delivered: &Value) -> (Self, bool) {
        let invalid = |why: String| {
            (
                Self::Invalid {
                    raw: json::as_text(delivered).into_owned(),
                    why,
                },
                false,
            )
        };
        let parsed = match delivered {
            Value::String(text) if text.trim().is_empty() => Value::Null,
            Value::String(text) => match serde_json::from_str(&json::without_lone_surrogates(text))
            {
                Ok(parsed) => parsed,
                Err(error) => return invalid(format!("they are not valid JSON ({error})")),
            },
            other => other.clone(),
        };
        match parsed {
            Value::Null => (Self::Object(Object::new()), false),
            Value::Object(object) => (Self::Object(object), false),
            other => match other
                .as_str()
                .and_then(|inner| serde_json::from_str(inner).ok())
            {
                Some(object) => (Self::Object(object), true),
                None => invalid("they are not a JSON object".into()),
            },
        }
    }

    /// What the trace shows: the object, or the model's raw text.
    pub fn as_given(&self) -> Value {
        match self {
            Self::Object(object) => object.clone().into(),
            Self::Invalid { raw, .. } => raw.as_str().into(),
        }
    }

    /// What goes back in the history. Ollama and llama.cpp refuse anything but an object.
    pub fn replayed(&self) -> Value {
        match self {
            Self::Object(object) => object.clone().into(),
            Self::Invalid { .. } => json!({}),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_is_left_out_wherever_it_stands() {
        for (reply, shown) in [
            ("\n<think>a\nb</think>\n\nYes.", "Yes."),
            (
                "Yes, <thinking>a</thinking> and <think>b</think> no.",
                "Yes, and no.",
            ),
            ("a</think> Yes.", "Yes."),
            ("<think>a, and then the limit", ""),
            (" Use a <think> tag. ", " Use a <think> tag. "),
        ] {
            assert_eq!(without_thinking(reply), shown);
        }
    }
}
