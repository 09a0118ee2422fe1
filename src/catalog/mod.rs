//! Tools as their server describes them.

pub mod change;
pub mod check;
pub mod meaning;
pub mod protocol;
pub mod schema;
mod server;
mod shape;
mod validate;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use server::ServerCatalog;
pub use shape::Shape;
pub use validate::{Validator, validate};

use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::{limits, text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tool {
    /// `None` for a tool from the `tools` key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The entry of `tools/list`, whole.
    #[serde(flatten)]
    pub listed: Value,
}

impl Tool {
    pub fn name(&self) -> &str {
        str_of(&self.listed["name"])
    }

    pub fn description(&self) -> &str {
        str_of(&self.listed["description"])
    }

    pub fn schema(&self) -> &Value {
        &self.listed["inputSchema"]
    }

    /// What a model reads, and nothing else.
    pub fn words(&self) -> Value {
        json!({"name": self.name(), "description": self.description(), "inputSchema": self.schema()})
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&String, &Value)> + Clone {
        json::entries(&self.schema()["properties"])
    }

    pub fn requires(&self, parameter: &str) -> bool {
        json::items(&self.schema()["required"])
            .iter()
            .any(|name| name == parameter)
    }

    pub fn hint(&self, name: &str) -> Option<bool> {
        self.listed["annotations"][name].as_bool()
    }

    pub fn is_read_only(&self) -> bool {
        self.hint("readOnlyHint") == Some(true)
    }

    /// Whether only an MCP app's own page may call it. Clients keep such a tool from the model.
    pub fn is_app_only(&self) -> bool {
        let meta = &self.listed["_meta"];
        let audiences = meta["ui"]["visibility"].as_array();
        audiences.is_some_and(|all| !all.iter().any(|audience| audience == "model"))
            || meta["openai/visibility"] == "private"
    }

    pub fn requires_task(&self) -> bool {
        self.listed["execution"]["taskSupport"] == "required"
    }
}

/// Reads tools in MCP's form or a model API's: one, a list, or `{tools: [...]}`.
pub fn read_tools(value: &Value) -> Result<Vec<Tool>> {
    match value {
        Value::Array(items) => {
            let read = |(index, item)| {
                read_tools(item).map_err(|failure| failure.within(format!("item {}", index + 1)))
            };
            Ok(items
                .iter()
                .enumerate()
                .map(read)
                .collect::<Result<Vec<_>>>()?
                .concat())
        }
        _ if value["tools"].is_array() => read_tools(&value["tools"]),
        _ if value["functionDeclarations"].is_array() => read_tools(&value["functionDeclarations"]),
        _ if value["function_declarations"].is_array() => {
            read_tools(&value["function_declarations"])
        }
        _ if value["result"]["tools"].is_array() => read_tools(&value["result"]),
        _ => Ok(vec![read_tool(value)?]),
    }
}

fn read_tool(value: &Value) -> Result<Tool> {
    match value["type"].as_str() {
        None | Some("function" | "custom") => {}
        Some("mcp") => {
            return Err(Failure::config(
                "a `type: mcp` tool runs at the vendor, where its calls cannot be seen",
            )
            .hint("Write `mcp: {server: {url: ...}}` in the provider's config instead."));
        }
        Some(other) => {
            return Err(Failure::config(format!(
                "a tool has `type: {other}`, and only `type: function` can be tested here"
            ))
            .hint("Correct the type, or remove a tool that runs at the vendor."));
        }
    }
    let body = value
        .get("function")
        .or(value.get("toolSpec"))
        .unwrap_or(value);
    let mut listed = body
        .as_object()
        .filter(|_| !str_of(&body["name"]).is_empty())
        .cloned()
        .ok_or_else(|| {
            Failure::config(format!(
                "this is not a tool, since it has no `name`: {}",
                text::clip(&value.to_string(), 80)
            ))
            .hint(
                "A tool is {name, description, inputSchema}, or the OpenAI or \
                 Anthropic form of that.",
            )
        })?;
    listed.shift_remove("type");
    let of_bedrock = value["toolSpec"]["inputSchema"].get("json").cloned();
    let keys = ["parameters", "input_schema", "parametersJsonSchema"];
    if let Some(mut schema) = keys
        .iter()
        .find_map(|key| listed.shift_remove(*key))
        .or(of_bedrock)
    {
        // Gemini writes its types in capitals.
        schema::rewrite(&mut schema, &mut |node| {
            if let Some(Value::String(kind)) = node.get_mut("type") {
                kind.make_ascii_lowercase();
            }
        });
        listed.insert("inputSchema".into(), schema);
    }
    Ok(Tool {
        server: None,
        listed: listed.into(),
    })
}

/// Refuses a catalog that is past the stated limits.
pub fn check_limits(tools: &[Tool]) -> Result<(), String> {
    if tools.len() > limits::TOOLS {
        return Err(format!(
            "there are more than {} tools, which is the limit",
            limits::TOOLS
        ));
    }
    if let Some(tool) = tools
        .iter()
        .find(|tool| schema::fan_out(tool.schema()) > limits::REF_EXPANSION)
    {
        return Err(format!(
            "the schema of `{}` grows past the `$ref` expansion limit of {} values",
            tool.name(),
            limits::REF_EXPANSION
        ));
    }
    match tools
        .iter()
        .find(|tool| schema::depth(tool.schema()) > limits::SCHEMA_DEPTH)
    {
        Some(tool) => Err(format!(
            "the schema of `{}` is nested past the depth limit of {}",
            tool.name(),
            limits::SCHEMA_DEPTH
        )),
        None => Ok(()),
    }
}

/// A tool as Chat Completions and promptfoo's `tools` key take it.
pub fn openai_form(name: &str, description: &str, schema: &Value) -> Value {
    let mut function = json!({"name": name});
    if !description.is_empty() {
        function["description"] = description.into();
    }
    function["parameters"] = schema.clone();
    json!({"type": "function", "function": function})
}

pub fn words<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> Value {
    tools.into_iter().map(Tool::words).collect()
}

/// Tokens in OpenAI's o200k encoding. Other models count a little differently.
pub fn estimate_tokens(text: &str) -> usize {
    // The tokenizer is quadratic in an unbroken run of characters, so long text is counted in
    // pieces.
    let characters: Vec<_> = text.chars().collect();
    characters
        .chunks(2_000)
        .map(|piece| {
            tiktoken_rs::o200k_base_singleton()
                .encode_ordinary(&String::from_iter(piece))
                .len()
        })
        .sum()
}

/// `books://{isbn}/cover` as `books://*/cover`.
pub fn template_as_glob(template: &str) -> String {
    let mut pieces = template.split('{');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |glob, piece| {
        format!(
            "{glob}*{}",
            piece.split_once('}').map_or("", |(_, rest)| rest)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_reads_as_the_same_tool() {
        let schema = json!({"type": "object"});
        let mcp = json!({"name": "a", "description": "d", "inputSchema": schema});
        for form in [
            json!({"tools": [mcp]}),
            json!([{"type": "function", "function": {"name": "a", "description": "d", "parameters": schema}}]),
            json!({"type": "function", "name": "a", "description": "d", "parameters": schema}),
            json!({"name": "a", "description": "d", "input_schema": schema}),
            json!([{"functionDeclarations": [{"name": "a", "description": "d", "parameters": {"type": "OBJECT"}}]}]),
            json!({"toolSpec": {"name": "a", "description": "d", "inputSchema": {"json": schema}}}),
        ] {
            assert_eq!(
                read_tools(&form).unwrap(),
                [Tool {
                    server: None,
                    listed: mcp.clone()
                }]
            );
        }
    }
}
