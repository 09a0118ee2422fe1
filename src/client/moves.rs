//! What a client does, one thing at a time. A recording stores these as the model's replies.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::host::NamedCall;
use crate::trace::{BuiltinCall, ClientInfo, Usage, Warning};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "move", rename_all = "snake_case")]
pub enum Move {
    Say {
        text: String,
    },
    /// It reached the proxy, and waits for its result.
    Call {
        id: String,
        step: u32,
        #[serde(flatten)]
        call: NamedCall,
    },
    /// The model made a call that the client kept from the server.
    Refuse {
        id: String,
        step: u32,
        server: String,
        name: String,
        /// `None` when the client does not tell.
        arguments: Option<Value>,
        text: String,
    },
    Builtin(BuiltinCall),
    Warn(Warning),
    EndTurn(TurnEnd),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnEnd {
    pub client: ClientInfo,
    pub reason: EndReason,
    pub usage: Usage,
    pub usage_is_partial: bool,
}

/// ACP's stop reasons, but for `cancelled`, which breaks the run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    EndTurn,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
}
