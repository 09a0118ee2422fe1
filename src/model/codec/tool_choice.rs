//! The `tool_choice` setting, in no API's form.

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::model::wire::WireCatalog;
use crate::text;

/// Tools are given by their names on the wire.
#[derive(Debug, Clone, PartialEq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    Tool(String),
    /// The model sees every tool, and may call only these.
    Among {
        tools: Vec<String>,
        is_required: bool,
    },
}

impl ToolChoice {
    /// Reads any vendor's form.
    pub fn read(value: &Value, catalog: &WireCatalog) -> Result<Self> {
        let wrappers = [
            "allowed_tools",
            "functionCallingConfig",
            "function_calling_config",
        ];
        let choice = wrappers
            .iter()
            .find_map(|key| value.get(key))
            .unwrap_or(value);
        if let Some(name) = name_in(choice).filter(|_| choice.is_object()) {
            return Ok(Self::Tool(on_the_wire(name, catalog)?));
        }

        let mode = choice
            .as_str()
            .or(choice["mode"].as_str())
            .unwrap_or(str_of(&choice["type"]));
        let is_required = match mode.to_lowercase().as_str() {
            "none" => return Ok(Self::None),
            "auto" | "validated" | "allowed_tools" => false,
            "required" | "any" => true,
            _ => {
                return Err(
                    Failure::config(format!("`tool_choice` cannot be {value}")).hint(
                        "Write auto, none, required, or {type: function, function: {name: TOOL}}.",
                    ),
                );
            }
        };
        let lists = ["tools", "allowedFunctionNames", "allowed_function_names"];
        let listed = lists.iter().flat_map(|key| json::items(&choice[key]));
        let tools = listed.map(|tool| on_the_wire(name_in(tool).unwrap_or_default(), catalog));
        Ok(match (tools.collect::<Result<Vec<_>>>()?, is_required) {
            (tools, _) if !tools.is_empty() => Self::Among { tools, is_required },
            (_, true) => Self::Required,
            (_, false) => Self::Auto,
        })
    }

    /// What is left of it once results have come. A forced choice would never let the turn end.
    pub fn mid_turn(self) -> Option<Self> {
        match self {
            Self::Required | Self::Tool(_) => None,
            Self::Among { tools, .. } => Some(Self::Among {
                tools,
                is_required: false,
            }),
            free => Some(free),
        }
    }
}

pub fn mode(is_required: bool) -> &'static str {
    if is_required { "required" } else { "auto" }
}

fn name_in(tool: &Value) -> Option<&str> {
    [
        &tool["function"]["name"],
        &tool["tool"]["name"],
        &tool["name"],
        tool,
    ]
    .into_iter()
    .find_map(Value::as_str)
}

fn on_the_wire(name: &str, catalog: &WireCatalog) -> Result<String> {
    let index = catalog.find(name).ok_or_else(|| {
        Failure::config(format!(
            "`tool_choice` names `{name}`, which is not in the catalog"
        ))
        .hint(text::suggest(
            name,
            catalog.tools.iter().map(|tool| tool.name.as_str()),
        ))
    })?;
    Ok(catalog.tools[index].name.clone())
}
