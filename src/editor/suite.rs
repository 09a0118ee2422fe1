//! The JSON Schema that editors complete a suite from. It describes our parts of a suite or of a
//! file of tests, and lets all of promptfoo's pass.

use std::path::Path;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Inputs, reference as to};
use crate::json::{self, Object};
use crate::suite;

/// The line that points an editor to the schema, for a YAML file in `folder`, if the package is
/// installed there.
pub fn header(folder: &Path) -> Option<String> {
    const INSTALLED: &str = "node_modules/promptfoo-mcp-eval/schema.json";
    let levels = std::path::absolute(folder)
        .ok()?
        .ancestors()
        .position(|folder| folder.join(INSTALLED).is_file())?;
    Some(format!(
        "# yaml-language-server: $schema={}{INSTALLED}\n",
        "../".repeat(levels)
    ))
}

pub fn schema() -> Value {
    let mut definitions = of_our_types();
    json::merge(&mut definitions, of_promptfoo());
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A promptfoo suite that uses promptfoo-mcp-eval, or a file of its tests",
        "properties": {
            "providers": {"items": to("Provider")},
            "targets": {"items": to("Provider")},
            "defaultTest": to("Test"),
            "tests": {"items": to("Test")},
            "scenarios": {"items": {"properties": {"tests": {"items": to("Test")}}}},
        },
        "items": to("Test"),
        "definitions": definitions,
    })
}

/// Where in promptfoo's file our config and rules stand.
fn of_promptfoo() -> Value {
    let config_of = |key: &str, export: &str, config: Value| {
        let is_ours = json!({key: {"const": suite::reference(export)}});
        json!({
            "if": {"type": "object", "required": [key], "properties": is_ours},
            "then": {"properties": {"config": {"anyOf": [config, to("Deferred")]}}},
        })
    };
    let mut assertion = config_of("value", "expect", to("RulesSpec"));
    assertion["properties"] = json!({"assert": {"items": to("Assertion")}});
    json!({
        "Provider": config_of("id", "Provider", to("Config")),
        // With no model, it stands where `promptfoo:simulated-user` stood.
        "TestProvider": config_of("id", "Provider", json!({"anyOf": [to("Config"), to("User")]})),
        "Assertion": assertion,
        "Test": {"properties": {
            "provider": to("TestProvider"),
            "options": to("Options"),
            "assert": {"items": to("Assertion")},
            "metadata": {"properties": {
                "expected": {
                    "description": "The rules for an `expect` that has no `config`, or `false` for none.",
                    "anyOf": [to("RulesSpec"), {"const": false}, {"type": "string"}, to("Deferred")],
                },
                "id": {"description": "What the test is known by across repeats and runs."},
                "category": {"description": "Groups the test in reports."},
                "critical": {"description": "With `true`, any error or failed assertion here fails the gate."},
                "knownFailure": {"description": "Why a failure here is understood."},
            }},
        }},
        "Deferred": {
            "description": "A `{{var}}`, a `file://` path, promptfoo's `$ref`, or null to remove a key.",
            "anyOf": [{"type": ["string", "null"], "pattern": r"\{\{|^file://"}, {"type": "object", "required": ["$ref"]}],
        },
    })
}

fn of_our_types() -> Value {
    let Inputs {
        definitions: mut all,
        model_keys,
    } = Inputs::new(SchemaSettings::draft07().into_generator());
    json::merge(&mut all["Config"]["properties"], model_keys.clone());
    all["Config"]["properties"]["stubs"]["items"] =
        json!({"anyOf": [to("Stub"), {"type": "array", "items": to("Stub")}]});
    // A test's options may give a part of these.
    for owner in ["Auth", "Recording"] {
        all[owner] = json::pick(&all[owner], |keyword| keyword != "required");
    }
    for definition in all.as_object_mut().into_iter().flat_map(Object::values_mut) {
        if let Some(Value::Object(properties)) = definition.get_mut("properties") {
            for property in properties.values_mut() {
                defer(property);
            }
        }
    }
    json::merge(&mut all["User"]["properties"], as_in_config(&model_keys));
    let mut options = json::pick(&as_in_config(&all["Config"]["properties"]), |key| {
        key != "budget"
    });
    options["provider"] = to("Provider");
    all["Options"] = json!({"properties": options});
    all
}

fn as_in_config(properties: &Value) -> Value {
    json::entries(properties)
        .map(|(key, _)| (key.clone(), to(&format!("Config/properties/{key}"))))
        .collect()
}

/// Lets a key hold what is filled in later. Its Rust default would only mislead an editor.
fn defer(property: &mut Value) {
    if property.is_object() {
        defer_inside(property);
        let own = json::pick(property, |keyword| {
            !["description", "default", "format"].contains(&keyword)
        });
        *property = json::pick(property, |keyword| keyword == "description");
        property["anyOf"] = json!([own, to("Deferred")]);
    }
}

/// The same for the items of a list and the values of a map.
fn defer_inside(schema: &mut Value) {
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(keyword) {
            defer(inner);
        }
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        for branch in branches {
            defer_inside(branch);
        }
    }
}
