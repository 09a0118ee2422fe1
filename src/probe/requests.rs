//! Reads the tools out of a request to Anthropic's, OpenAI's or Google's API.

use serde_json::Value;

use crate::json::{self, str_of};

/// A tool as the model gets it.
pub struct ShownTool<'a> {
    /// With its namespace, where it has one.
    pub name: String,
    /// What a call to it has: the namespace as the request spells it, and the name within.
    pub called_as: (Option<&'a str>, &'a str),
    pub description: &'a str,
    pub schema: &'a Value,
}

/// Those that the request declares, and those that a search in its history has found.
pub fn tools_in(request: &Value) -> Vec<ShownTool<'_>> {
    let found = json::items(&request["input"]).iter();
    let lists = std::iter::once(request).chain(found);
    let mut tools = Vec::new();
    for tool in lists.flat_map(|holder| json::items(&holder["tools"])) {
        add(tool, None, &mut tools);
    }
    tools
}

fn add<'a>(tool: &'a Value, namespace: Option<&'a str>, tools: &mut Vec<ShownTool<'a>>) {
    let own = str_of(&tool["name"]);
    if let Some(inner) = tool.get("functionDeclarations") {
        for one in json::items(inner) {
            add(one, None, tools);
        }
    } else if tool["type"] == "namespace" {
        for one in json::items(&tool["tools"]) {
            add(one, Some(own), tools);
        }
    } else {
        let keys = ["input_schema", "parametersJsonSchema", "parameters"];
        let schema = keys.iter().find_map(|key| tool.get(key));
        tools.push(ShownTool {
            name: namespace.map_or(own.into(), |outer| {
                format!("{}__{own}", outer.trim_end_matches("__"))
            }),
            called_as: (namespace, own),
            description: str_of(&tool["description"]),
            schema: schema.unwrap_or(&Value::Null),
        });
    }
}
