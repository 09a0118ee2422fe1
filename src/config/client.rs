//! The `client` key: a real program that plays the assistant in place of our own loop.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;

#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Client {
    /// `claude-code`, `codex`, `gemini-cli` or `opencode`.
    pub preset: Option<String>,
    /// A program that speaks the Agent Client Protocol. Beside `preset`, it replaces that one's.
    pub command: Option<String>,
    /// Its arguments. They come before a preset's own.
    pub args: Vec<Text>,
    /// Variables for the client, such as those for a cloud.
    pub env: BTreeMap<String, Text>,
    /// The same, each with the name of your variable that holds its value.
    pub env_envar: BTreeMap<String, String>,
    /// A home folder, with its login and its settings. By default each test has an empty one.
    pub home: Option<PathBuf>,
    /// The folder that it works in, such as '{{sandbox}}'. By default each test has an empty one.
    pub cwd: Option<PathBuf>,
    /// `true` lets the client use its shell, file and web tools.
    pub builtin_tools: bool,
    /// Milliseconds to start, and for each turn. The default is `REQUEST_TIMEOUT_MS` or else 300000.
    pub timeout: Option<NonZeroU64>,
}
