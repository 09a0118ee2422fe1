//! What a trace keeps of the catalog that the model was offered.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Outcome;

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CatalogNames {
    /// Of the words that the model read.
    pub hash: String,
    /// Of the servers' instructions, when there are any.
    #[serde(rename = "instructionsHash", skip_serializing_if = "Option::is_none")]
    pub instructions_hash: Option<String>,
    pub tools: Vec<String>,
    /// Those that have `readOnlyHint`.
    #[serde(rename = "readOnly", skip_serializing_if = "Vec::is_empty")]
    pub read_only: Vec<String>,
    /// An overlay stood in for some of the servers' words.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub overlay: bool,
    /// Each server's tools, when there are several servers.
    #[serde(rename = "byServer", skip_serializing_if = "BTreeMap::is_empty")]
    pub by_server: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// The URIs and URI templates on offer, when `resources` is on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<String>,
    /// Those of `tools` that stand for the user's other servers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// Of the skills' files.
    #[serde(rename = "skillsHash", skip_serializing_if = "Option::is_none")]
    pub skills_hash: Option<String>,
    /// The model had to search for the tools.
    #[serde(rename = "toolSearch", skip_serializing_if = "std::ops::Not::not")]
    pub tool_search: bool,
    #[serde(rename = "resultView", skip_serializing_if = "ResultView::is_text")]
    pub result_view: ResultView,
    #[serde(skip_serializing_if = "ToolOrder::is_listed")]
    pub order: ToolOrder,
    /// The tools in the order that the model read them, when `order` is `shuffled`. `tools` is always
    /// as the servers list them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shuffled: Vec<String>,
}

/// The order in which a model reads the tools.
#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum ToolOrder {
    #[default]
    Listed,
    Reversed,
    Shuffled,
}

impl ToolOrder {
    fn is_listed(&self) -> bool {
        *self == Self::Listed
    }
}

/// What a model reads of a result that has both text and `structuredContent`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultView {
    #[default]
    Text,
    Structured,
}

impl ResultView {
    pub fn is_text(&self) -> bool {
        *self == Self::Text
    }
}

/// How a call can end, for each tool that `execute: false`, `readOnly` or a stub has a say in. `*`
/// stands for every tool.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PossibleOutcomes(pub BTreeMap<String, Vec<Outcome>>);

impl PossibleOutcomes {
    /// The outcomes of a call that is sent to its server.
    pub const SENT: [Outcome; 4] = [
        Outcome::Ok,
        Outcome::ToolError,
        Outcome::Timeout,
        Outcome::ServerFailed,
    ];

    pub fn allows(&self, tool: &str, outcome: Outcome) -> bool {
        let possible = self
            .0
            .get(tool)
            .or(self.0.get("*"))
            .map_or(&Self::SENT[..], Vec::as_slice);
        // The model's own mistakes, and an early end, can come whatever the config.
        possible.contains(&outcome)
            || matches!(
                outcome,
                Outcome::UnknownTool
                    | Outcome::InvalidJson
                    | Outcome::Refused
                    | Outcome::NotExecuted
            )
    }
}

/// The words that the model read for a tool, under the server's name for it.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    /// The name that an overlay gave it. It counts in the catalog's hash, and is not stored.
    #[serde(skip)]
    pub new_name: Option<String>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolSchema {
    pub name: String,
    pub input_schema: Value,
}

impl From<&ToolDefinition> for ToolSchema {
    fn from(definition: &ToolDefinition) -> Self {
        Self {
            name: definition.name.clone(),
            input_schema: definition.input_schema.clone(),
        }
    }
}
