//! Something that the suite's author should know, though the run went on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    // Any text to TypeScript, since a later release may add codes.
    #[schemars(with = "String")]
    pub code: WarningCode,
    #[serde(default)]
    pub message: String,
}

/// docs/reference/trace.md lists these for users.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    // About the suite
    PromptNamesTool,
    FilterUnmatched,
    SettingIgnored,
    SettingAdapted,
    OutputDiffers,
    TurnsUnplayed,
    VarUnset,
    StubUnused,
    // About the catalog
    NameAdapted,
    SchemaAdapted,
    SchemaInvalid,
    ItemSkipped,
    CursorRepeated,
    // About the model
    CallAsText,
    EmptyReply,
    ArgumentsUnwrapped,
    PromptTruncated,
    ImageDropped,
    // About the server
    ResultTruncated,
    StdoutNoise,
    SessionLost,
    ServerRestarted,
    InsufficientScope,
    // About the client
    BuiltinRefused,
    MayBeDropped,
    QuestionDropped,
    /// From a later release.
    #[serde(other)]
    Unknown,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }
}
