//! What a client demands of a server's list of tools, and of a tool's result.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{ServerCatalog, Validator};
use crate::failure::{Failure, Result};

/// The official TypeScript SDK's client rejects the whole list for one tool that breaks this.
static LISTED_TOOL: LazyLock<Validator> = LazyLock::new(|| {
    let of_type = |kind: &str| json!({"type": kind});
    let schema = json!({"type": "object", "properties": {
        "properties": {"type": "object", "additionalProperties": {"type": ["object", "array"]}},
        "required": {"type": "array", "items": of_type("string")},
    }});
    let mut input = schema.clone();
    input["required"] = json!(["type"]);
    input["properties"]["type"] = json!({"const": "object"});
    Validator::new(&json!({"required": ["inputSchema"], "properties": {
        "title": of_type("string"),
        "description": of_type("string"),
        "inputSchema": input,
        "outputSchema": schema,
        "annotations": {"type": "object", "patternProperties": {"^(readOnly|destructive|idempotent|openWorld)Hint$": of_type("boolean")}},
        "_meta": of_type("object"),
    }}))
});

static RESULT: LazyLock<Validator> = LazyLock::new(|| {
    let kinds = [
        ("text", "text"),
        ("image", "data mimeType"),
        ("audio", "data mimeType"),
        ("resource", "resource"),
        ("resource_link", "uri name"),
    ];
    let needs = kinds.map(|(kind, keys)| json!({"if": {"properties": {"type": {"const": kind}}}, "then": {"required": Vec::from_iter(keys.split(' '))}}));
    let properties =
        json!({"type": {"enum": kinds.map(|(kind, _)| kind)}, "text": {"type": "string"}});
    let block =
        json!({"type": "object", "required": ["type"], "properties": properties, "allOf": needs});
    Validator::new(
        &json!({"properties": {"isError": {"type": "boolean"}, "content": {"type": "array", "items": block}}}),
    )
});

pub fn check_result(tool: &str, result: &Value) -> Result<()> {
    match RESULT.check(result).unwrap_or_default().first() {
        Some(violation) => Err(Failure::server(format!(
            "the result of `{tool}` breaks the protocol: {}",
            violation.message
        ))
        .hint("Correct that in the server: a client on the TypeScript SDK rejects such a result.")),
        None => Ok(()),
    }
}

impl ServerCatalog {
    /// Our own loop could get by with such a tool, and would then pass a server that no user can reach.
    pub fn check_as_a_client_would(&self) -> Result<()> {
        for tool in &self.tools {
            if let Some(violation) = LISTED_TOOL.check(&tool.listed).unwrap_or_default().first() {
                let (server, name) = (&self.server, tool.name());
                return Err(Failure::server(format!("{server}: the tool `{name}` breaks the protocol: {}", violation.message))
                    .hint("Correct that in the server: a client on the TypeScript SDK rejects the whole list of tools for it."));
            }
        }
        Ok(())
    }
}
