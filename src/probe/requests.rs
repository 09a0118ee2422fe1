//! Reads the tools out of a request to Anthropic's, OpenAI's or Google's API.

use serde_json::Value;

use crate::json::{self, str_of};

/// A tool as the model gets it.
pub struct ShownTool<'a> {
    /// With its namespace, where it has one.
    pub name: String,
    pub description: &'a str,
    pub schema: &'a Value,
}

/// Those that the request declares, and those that a search in its history has found.
pub fn tools_in(request: &Value) -> Vec<ShownTool<'_>> {
    let found = json::items(&request["input"]).iter();
    let lists = std::iter::once(request).chain(found);
    let mut tools = Vec::new();
    for tool in lists.flat_map(|holder| json::items(&holder["tools"])) {
        add(tool, "", &mut tools);
    }
    tools
}

fn add<'a>(tool: &'a Value, namespace: &str, tools: &mut Vec<ShownTool<'a>>) {
    let name = format!("{namespace}{}", str_of(&tool["name"]));
    if let Some(inner) = tool.get("functionDeclarations") {
        for one in json::items(inner) {
            add(one, "", tools);
        }
    } else if tool["type"] == "namespace" {
        let namespace = format!("{}__", name.trim_end_matches("__"));
        for one in json::items(&tool["tools"]) {
            add(one, &namespace, tools);
        }
    } else {
        let keys = ["input_schema", "parametersJsonSchema", "parameters"];
        let schema = keys.iter().find_map(|key| tool.get(key));
        tools.push(ShownTool {
            name,
            description: str_of(&tool["description"]),
            schema: schema.unwrap_or(&Value::Null),
        });
    }
}
