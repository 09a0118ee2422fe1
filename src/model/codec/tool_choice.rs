//! The `tool_choice` setting, in no API's form.

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::str_of;
use crate::model::wire::WireCatalog;
use crate::text;

#[derive(Debug, Clone, PartialEq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    /// By its name on the wire.
    Tool(String),
}

impl ToolChoice {
    /// Reads any vendor's form.
    pub fn read(value: &Value, catalog: &WireCatalog) -> Result<Self> {
        let name = value["function"]["name"]
            .as_str()
            .or(value["name"].as_str());
        match (
            name,
            value
                .as_str()
                .or(value["mode"].as_str())
                .unwrap_or(str_of(&value["type"])),
        ) {
            (None, "auto") => Ok(Self::Auto),
            (None, "none") => Ok(Self::None),
            (None, "required" | "any") => Ok(Self::Required),
            (None, _) => Err(Failure::config(format!("`tool_choice` cannot be {value}"))
                .hint("Write auto, none, required, or {type: function, function: {name: TOOL}}.")),
            (Some(name), _) => catalog
                .find(name)
                .map(|index| Self::Tool(catalog.tools[index].name.clone()))
                .ok_or_else(|| {
                    Failure::config(format!(
                        "`tool_choice` names `{name}`, which is not in the catalog"
                    ))
                    .hint(text::suggest(
                        name,
                        catalog.tools.iter().map(|tool| tool.name.as_str()),
                    ))
                }),
        }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }
}
