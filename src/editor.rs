//! The JSON Schema that editors complete a suite from. It describes our parts of a suite or of a file
//! of tests, and lets all of promptfoo's pass.

use std::path::Path;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::config::{Config, ModelConfig, Sampling, User};
use crate::expect::rules::RulesSpec;
use crate::json::{self, Object};
use crate::suite;

/// The other spellings that serde takes, which schemars leaves out: the type, the alias and its key.
const ALIASES: [[&str; 3]; 4] = [
    ["Auth", "api_key", "value"],
    ["Auth", "api_keyEnvar", "valueEnvar"],
    ["Auth", "apiKeyEnvar", "valueEnvar"],
    ["Verification", "output", "result"],
];

/// The line that points an editor to the schema, for a YAML file in `folder`, if the package is installed there.
pub fn header(folder: &Path) -> Option<String> {
    const INSTALLED: &str = "node_modules/promptfoo-mcp-eval/schema.json";
    let levels =
        std::path::absolute(folder).ok()?.ancestors().position(|folder| folder.join(INSTALLED).is_file())?;
    Some(format!("# yaml-language-server: $schema={}{INSTALLED}\n", "../".repeat(levels)))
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

fn to(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// Where in promptfoo's file our config and rules stand.
fn of_promptfoo() -> Value {
    let config_of = |key: &str, export: &str, config: Value| {
        json!({
            "if": {"type": "object", "required": [key], "properties": {key: {"const": suite::reference(export)}}},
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
    let mut generator = SchemaSettings::draft07().into_generator();
    let model_keys = [generator.root_schema_for::<ModelConfig>(), generator.root_schema_for::<Sampling>()];
    let model_keys: Value = model_keys
        .iter()
        .flat_map(|keys| json::entries(&keys.as_value()["properties"]))
        .map(|(key, schema)| (key.clone(), schema.clone()))
        .collect();
    generator.subschema_for::<Config>();
    generator.subschema_for::<User>();
    generator.subschema_for::<RulesSpec>();
    let mut all = Value::from(generator.take_definitions(true));

    // What `config::resolve` reads before the types do.
    json::merge(&mut all["Config"]["properties"], model_keys.clone());
    all["Config"]["properties"]["user"] = json!({
        "description": "Later turns: scripted, or from a simulated user. `false` turns them off.",
        "anyOf": [to("User"), {"type": "boolean"}],
    });
    all["Config"]["properties"]["stubs"]["items"] =
        json!({"anyOf": [to("Stub"), {"type": "array", "items": to("Stub")}]});
    all["User"]["properties"]["turns"]["type"] = json!(["array", "string"]);
    for [owner, alias, key] in ALIASES {
        all[owner]["properties"][alias] = all[owner]["properties"][key].clone();
    }
    // A test's options may give a part of these.
    for owner in ["Auth", "Recording"] {
        all[owner] = json::pick(&all[owner], |keyword| keyword != "required");
    }
    for definition in all.as_object_mut().into_iter().flat_map(Object::values_mut) {
        definition
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(Object::values_mut)
            .for_each(defer);
    }
    json::merge(&mut all["User"]["properties"], as_in_config(&model_keys));
    let mut options = json::pick(&as_in_config(&all["Config"]["properties"]), |key| key != "budget");
    options["provider"] = to("Provider");
    all["Options"] = json!({"properties": options});
    all
}

fn as_in_config(properties: &Value) -> Value {
    json::entries(properties).map(|(key, _)| (key.clone(), to(&format!("Config/properties/{key}")))).collect()
}

/// Lets a key hold what is filled in later. Its Rust default would only mislead an editor.
fn defer(property: &mut Value) {
    if property.is_object() {
        for inner in ["items", "additionalProperties"] {
            property.get_mut(inner).into_iter().for_each(defer);
        }
        let own = json::pick(property, |keyword| !["description", "default", "format"].contains(&keyword));
        *property = json::pick(property, |keyword| keyword == "description");
        property["anyOf"] = json!([own, to("Deferred")]);
    }
}
