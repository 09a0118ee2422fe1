//! What a trace says of a real client.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::redact::Secrets;

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClientInfo {
    pub name: String,
    pub version: String,
}

/// A call to one of the client's own tools, such as its tool search.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BuiltinCall {
    pub name: String,
    pub input: Value,
    /// Its start.
    pub output: String,
    pub is_error: bool,
    pub turn: u32,
    pub step: u32,
}

impl BuiltinCall {
    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        secrets.hide_text(&mut self.name);
        secrets.hide_in(&mut self.input);
        secrets.hide_text(&mut self.output);
    }
}
