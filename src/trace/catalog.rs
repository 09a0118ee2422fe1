//! What a trace keeps of the catalog that the model was offered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CatalogNames {
    /// Of the words that the model read.
    pub hash: String,
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<String>,
    /// The URIs and URI templates on offer, when `resources` is on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<String>,
}

/// The words that the model read for a tool, under the server's name for it.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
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
