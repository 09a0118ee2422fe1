//! One schema that a vendor refuses fails every request, for all of the server's tools.

use serde_json::Value;

use crate::catalog::schema;
use crate::json;
use crate::lint::{Aspect, Finding, Rule, Subject};
use crate::model::dialect::{Api, Dialect};

pub const RULE: Rule = Rule::new("schema-refused", Aspect::Schema, check);

fn check(Subject { tool, schemas, .. }: &Subject) -> Vec<Finding> {
    let root = tool.schema();
    let mut found = Vec::new();
    let mut refuse = |path: &str, why: &str, fix: &str| {
        found.push(Finding::error(format!("inputSchema{path} {why}"), fix))
    };
    if root["type"] != "object" {
        refuse(
            "",
            "is not of `type: object`, which every API requires",
            "Make it {\"type\": \"object\", \"properties\": {...}}.",
        );
    } else if root.get("properties").is_none() {
        refuse(
            "",
            "has no `properties`, which OpenAI refuses",
            "Add \"properties\": {}.",
        );
    }
    for keyword in schema::UNIONS
        .iter()
        .chain(&["enum", "not"])
        .filter(|keyword| root.get(keyword).is_some())
    {
        let why = format!("has `{keyword}` at the root, which OpenAI and Anthropic refuse");
        refuse(
            "",
            &why,
            "List all properties in one object and state the choice in the \
             description, or split the tool.",
        );
    }
    for (path, node) in schemas {
        if schema::has_type(node, "array") && node["items"].is_null() {
            refuse(
                path,
                "is an array without `items`, which OpenAI refuses",
                "Say what the items are.",
            );
        }
        if node["items"].is_array() {
            refuse(
                path,
                "has a list for `items`, which Anthropic refuses",
                "Use `prefixItems`, as JSON Schema 2020-12 does.",
            );
        }
        if let Some(to) = node["$ref"]
            .as_str()
            .filter(|to| schema::resolve(root, to).is_none())
        {
            refuse(
                path,
                &format!("refers to {to}, which is not in the schema and which no client fetches"),
                "Put the definition in `$defs`.",
            );
        }
        for (key, property) in json::entries(&node["properties"]) {
            if !Dialect::of(Api::Anthropic).accepts_key(key) {
                refuse(
                    path,
                    &format!("has the property `{key}`, whose name Anthropic refuses"),
                    "Use 1 to 64 letters, digits and `_`.",
                );
            }
            if let Value::Bool(all) = property {
                refuse(
                    path,
                    &format!(
                        "has `{all}` as the schema of `{key}`, which Ollama and llama.cpp refuse"
                    ),
                    "Write an object, even {}.",
                );
            }
        }
    }
    if let (true, Err(error)) = (found.is_empty(), validity(root)) {
        found.push(Finding::error(
            format!("inputSchema{error}"),
            "Correct it: the APIs check a schema before they use it.",
        ));
    }
    found
}

fn validity(root: &Value) -> Result<(), String> {
    // A dialect that is not one of the drafts could only be checked by fetching it.
    let is_known = root["$schema"]
        .as_str()
        .is_none_or(|dialect| dialect.contains("//json-schema.org/draft"));
    let checked = if is_known {
        jsonschema::meta::validate(root)
    } else {
        Ok(())
    };
    checked.map_err(|error| {
        format!(
            "{} is not valid JSON Schema: {}",
            error.instance_path(),
            crate::text::clip(&error.to_string(), 200)
        )
    })
}

#[cfg(test)]
super::cases!(
    ["/properties/grid/items is an array without", "`anyOf` at the root", "`ids[]`", "`true` as the schema", "#/$defs/none", "/properties/a/type is not valid"],
    [
        {"inputSchema": {"anyOf": [{}], "properties": {"grid": {"type": "array", "items": {"type": "array"}}, "ids[]": {}, "any": true, "r": {"$ref": "#/$defs/none"}}}},
        {"inputSchema": {"properties": {"a": {"type": "text"}}}}
    ],
    [{"inputSchema": {"additionalProperties": false, "properties": {"items": {"enum": [{"type": "array"}]}, "a": {"anyOf": [{}]}}}}]
);
