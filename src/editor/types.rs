//! The npm package's types as a JSON Schema. `npm run generate` turns it into index.d.ts.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{Inputs, reference};
use crate::catalog::schema;
use crate::json;
use crate::provider::Response;

/// Where TypeScript's name for a type is not Rust's.
const NAMES: [[&str; 2]; 3] = [
    ["Config", "ProviderConfig"],
    ["User", "UserConfig"],
    ["RulesSpec", "Rules"],
];

/// Its root is the response, and every other type is among its definitions.
pub fn schema() -> Value {
    let generator = SchemaSettings::draft07().for_serialize().into_generator();
    let mut root = generator.into_root_schema_for::<Response>().to_value();
    root["title"] = "ProviderResponse".into();
    // When the addon cannot be loaded, npm/provider.js answers with these alone.
    root["required"] = json!(["output", "metadata"]);
    for (name, definition) in json::entries(&inputs()) {
        root["definitions"][name] = definition.clone();
    }
    for [rust, typescript] in NAMES {
        root["definitions"][rust]["title"] = typescript.into();
    }
    schema::rewrite(&mut root, &mut simplify_properties);
    root
}

fn inputs() -> Value {
    let Inputs {
        definitions: mut all,
        model_keys,
    } = Inputs::new(SchemaSettings::draft07().into_generator());
    all["ModelConfig"] = json!({
        "description": "The keys that choose a model and how it is asked.",
        "type": "object",
        "properties": model_keys,
        "additionalProperties": true,
    });
    for name in ["Config", "User"] {
        all[name]["extends"] = json!([reference("ModelConfig")]);
    }
    // These also take a `file://` path.
    for key in ["stubs", "overlay"] {
        let property = &mut all["Config"]["properties"][key];
        let description = property["description"].take();
        *property = json!({"description": description, "anyOf": [{"type": "string"}, property]});
    }
    // `Text` takes numbers for the sake of YAML. In a program, only arguments are written so.
    all["Text"] = json!({"type": "string"});
    all["Server"]["properties"]["args"]["items"] = json!({"type": ["string", "number"]});
    all
}

/// schemars lets every `Option` be null too, which would put `| null` on nearly every key. And a
/// default means nothing to TypeScript.
fn simplify_properties(node: &mut Value) {
    let required = json::items(&node["required"]).to_vec();
    let Some(Value::Object(properties)) = node.get_mut("properties") else {
        return;
    };
    for (key, property) in properties {
        if let Some(property) = property.as_object_mut() {
            property.shift_remove("default");
            // The generator would take a schema that has only a description for an object.
            if property.keys().all(|keyword| keyword == "description") {
                property.insert("tsType".into(), "unknown".into());
            }
        }
        if !required.iter().any(|name| name == key) {
            remove_null(property);
        }
    }
}

fn remove_null(schema: &mut Value) {
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        for branch in branches {
            remove_null(branch);
        }
    }
}
