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
    /// The files that it says it read. A call for a skill has that skill's SKILL.md.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    pub turn: u32,
    pub step: u32,
}

impl BuiltinCall {
    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        for text in self.read.iter_mut().chain([&mut self.name]) {
            secrets.hide_text(text);
        }
        secrets.hide_in(&mut self.input);
        secrets.hide_text(&mut self.output);
    }
}
