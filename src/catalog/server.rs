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

impl ServerCatalog {
    /// Which tools there are stays as it is, since a server may list fewer during an outage.
    pub fn in_words_of(&self, old: Self) -> Self {
        let as_it_was = |tool: &Tool| {
            let mut all = old.tools.iter();
            all.find(|own| own.name() == tool.name())
                .unwrap_or(tool)
                .clone()
        };
        Self {
            tools: self.tools.iter().map(as_it_was).collect(),
            instructions: old.instructions,
            ..self.clone()
        }
    }
}
