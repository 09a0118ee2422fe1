//! One thing that happened in a conversation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Primitive;
use crate::content::without_thinking;
use crate::redact::Secrets;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The suite's system prompt, or our default one.
    System { text: String },
    /// The start of the servers' instructions. `serverInstructions` has them whole.
    Instructions { text: String },
    /// `turn` counts from 1, and is 0 in a history that the prompt gave.
    User { text: String, turn: u32 },
    Assistant {
        text: String,
        turn: u32,
        /// The reply as it came, when `<think>` tags were taken out of `text`.
        #[serde(
            rename = "withThinking",
            default,
            skip_serializing_if = "Option::is_none"
        )]
        with_thinking: Option<String>,
    },
    /// The API marked this reply as refused. Its calls were not run.
    Refusal { turn: u32, step: u32 },
    /// `index` is the call's place in `toolCalls`, `resourceReads` or `promptGets`.
    Call { primitive: Primitive, index: usize },
    /// A call that rules do not count: one in a given history, a listing of resources or prompts,
    /// a search for tools, or the load of a skill.
    UncountedCall {
        name: String,
        input: Value,
        output: String,
    },
}

impl Event {
    pub fn assistant(reply: &str, turn: u32) -> Self {
        // What a suite wrote in its own history is left as it is.
        let text = if turn == 0 {
            reply.into()
        } else {
            without_thinking(reply)
        };
        Self::Assistant {
            with_thinking: (text != reply).then(|| reply.to_owned()),
            text: text.into_owned(),
            turn,
        }
    }

    /// What the model was given by the suite or the user, as against what it said or called.
    pub fn given_text(&self) -> Option<&str> {
        match self {
            Self::System { text }
            | Self::Instructions { text }
            | Self::User { text, .. }
            | Self::Assistant { text, turn: 0, .. }
            | Self::UncountedCall { output: text, .. } => Some(text),
            _ => None,
        }
    }

    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        match self {
            Self::System { text } | Self::Instructions { text } | Self::User { text, .. } => {
                secrets.hide_text(text)
            }
            Self::Assistant {
                text,
                with_thinking,
                ..
            } => {
                for text in std::iter::once(text).chain(with_thinking) {
                    secrets.hide_text(text);
                }
            }
            Self::UncountedCall { input, output, .. } => {
                secrets.hide_in(input);
                secrets.hide_text(output);
            }
            Self::Call { .. } | Self::Refusal { .. } => {}
        }
    }
}
