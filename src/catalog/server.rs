//! Everything that one server lists. A recording stores it as it is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tool;
use crate::trace::Warning;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerCatalog {
    pub server: String,
    pub instructions: String,
    pub tools: Vec<Tool>,
    /// Resources and their templates. `None` until someone wants them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}
