//! What a client demands of a server's list of tools.

use std::sync::LazyLock;

use serde_json::json;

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
