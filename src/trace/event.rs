//! One thing that happened in a conversation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Primitive;
use crate::redact::Secrets;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The suite's system prompt, or our default one.
    System {
        text: String,
    },
    /// The start of the servers' instructions. `serverInstructions` has them whole.
    Instructions {
        text: String,
    },
    /// `turn` counts from 1, and is 0 in a history that the prompt gave.
    User {
        text: String,
        turn: u32,
    },
    Assistant {
        text: String,
        turn: u32,
    },
    /// `index` is the call's place in `toolCalls`, `resourceReads` or `promptGets`.
    Call {
        primitive: Primitive,
        index: usize,
    },
    /// A call that rules do not count: one in a given history, or a listing of resources or
    /// prompts.
    UncountedCall {
        name: String,
        input: Value,
        output: String,
    },
}

impl Event {
    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        match self {
            Self::System { text }
            | Self::Instructions { text }
            | Self::User { text, .. }
            | Self::Assistant { text, .. } => secrets.hide_text(text),
            Self::UncountedCall { input, output, .. } => {
                secrets.hide_in(input);
                secrets.hide_text(output);
            }
            Self::Call { .. } => {}
        }
    }
}
