//! The catalog as a result carries it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::catalog::{self, schema};
use crate::json::{self, str_of};
use crate::redact::{PathMask, Secrets};
use crate::runtime::cache::Cache;
use crate::text::is_among;
use crate::trace::{ToolDefinition, ToolSchema, Trace};

/// Keywords that only a reader needs. They are most of a schema's size.
const PROSE: [&str; 5] = ["description", "title", "examples", "$comment", "$schema"];

/// The words that the model read, without secrets or the sandbox's path.
#[derive(Clone)]
pub(super) struct MaskedCatalog {
    pub hash: String,
    pub definitions: Arc<Vec<ToolDefinition>>,
    pub schemas: Arc<Vec<ToolSchema>>,
}

#[derive(PartialEq)]
pub(super) struct MaskInputs {
    definitions: Arc<Vec<ToolDefinition>>,
    secrets_known: usize,
    sandbox: Option<String>,
}

pub(super) type MaskedCatalogCache = Cache<MaskInputs, MaskedCatalog>;

impl MaskedCatalog {
    pub fn of(trace: &Trace, secrets: &Secrets, cache: &MaskedCatalogCache) -> Self {
        let inputs = MaskInputs {
            definitions: trace.tool_definitions.clone().unwrap_or_default(),
            secrets_known: secrets.count(),
            sandbox: trace.sandbox.clone(),
        };
        cache.get(inputs, |inputs| Self::new(inputs, secrets))
    }

    fn new(inputs: &MaskInputs, secrets: &Secrets) -> Self {
        let sandbox = inputs
            .sandbox
            .as_ref()
            .map(|path| PathMask::new(path, |_| "{{sandbox}}".into()));
        let mut mask = |text: &str| {
            let text = secrets.hide(text);
            Some(
                sandbox
                    .as_ref()
                    .and_then(|sandbox| sandbox.hidden(&text))
                    .unwrap_or(text),
            )
        };
        let mut definitions = inputs.definitions.to_vec();
        for tool in &mut definitions {
            for text in [&mut tool.name, &mut tool.description] {
                *text = mask(text).unwrap_or_default();
            }
            json::rewrite_strings(&mut tool.input_schema, &mut mask);
        }
        let new_names = Vec::from_iter(definitions.iter().map(|tool| &tool.new_name));
        Self {
            hash: if new_names.iter().all(|name| name.is_none()) {
                json::digest(&definitions)
            } else {
                json::digest((&definitions, new_names))
            },
            schemas: Arc::new(definitions.iter().map(without_prose).collect()),
            definitions: Arc::new(definitions),
        }
    }
}

fn without_prose(definition: &ToolDefinition) -> ToolSchema {
    let mut tool = ToolSchema::from(definition);
    schema::rewrite(&mut tool.input_schema, &mut |node| {
        if let Some(node) = node.as_object_mut() {
            node.retain(|keyword, _| !PROSE.contains(&keyword.as_str()));
        }
    });
    tool
}

/// For promptfoo's `is-valid-openai-tools-call`. Its validator knows draft-07 only, and throws on
/// any other keyword or format.
pub(super) fn for_promptfoo(definitions: &[ToolDefinition]) -> Value {
    let tool = |tool: &ToolDefinition| {
        let mut parameters = if tool.input_schema.is_object() {
            tool.input_schema.clone()
        } else {
            json!({})
        };
        schema::rewrite(&mut parameters, &mut keep_draft_7);
        catalog::openai_form(&tool.name, "", &parameters)
    };
    definitions.iter().map(tool).collect()
}

fn keep_draft_7(node: &mut Value) {
    const KEYWORDS: &str = "$ref $defs definitions type enum const properties patternProperties \
        additionalProperties propertyNames required minProperties maxProperties items \
        additionalItems contains minItems maxItems uniqueItems allOf anyOf oneOf not if then else \
        minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern";
    const FORMATS: &str =
        "date time date-time duration uri uri-reference email hostname ipv4 ipv6 regex uuid";
    let Some(node) = node.as_object_mut() else {
        return;
    };
    let is_tuple = node.contains_key("prefixItems");
    node.retain(|keyword, value| match keyword.as_str() {
        "format" => is_among(FORMATS, str_of(value)),
        "items" => !is_tuple,
        other => is_among(KEYWORDS, other),
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(definition: ToolDefinition, sandbox: Option<&str>) -> MaskedCatalog {
        let inputs = MaskInputs {
            definitions: Arc::new(vec![definition]),
            secrets_known: 0,
            sandbox: sandbox.map(str::to_owned),
        };
        MaskedCatalog::new(&inputs, &Secrets::default())
    }

    #[test]
    fn a_catalog_is_the_same_in_every_sandbox_whatever_its_slashes() {
        for (sandbox, written) in [("C:/tmp/1", "C:/tmp/1"), ("C:/tmp/2", r"C:\tmp\2")] {
            let description = format!("Reads in {written}.");
            let catalog = masked(
                ToolDefinition {
                    description,
                    ..ToolDefinition::default()
                },
                Some(sandbox),
            );
            assert_eq!(catalog.definitions[0].description, "Reads in {{sandbox}}.");
        }
    }

    #[test]
    fn a_schema_loses_its_prose_but_not_a_parameter_named_like_it() {
        let input_schema = json!({"title": "Arguments", "properties": {"title": {"type": "string", "description": "Its name"}}});
        let catalog = masked(
            ToolDefinition {
                input_schema,
                ..ToolDefinition::default()
            },
            None,
        );
        assert_eq!(
            catalog.schemas[0].input_schema,
            json!({"properties": {"title": {"type": "string"}}})
        );
    }
}
