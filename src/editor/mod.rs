//! What editors complete and check from: JSON Schemas made from the types that read the config.

pub mod suite;
pub mod types;

use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::config::{AllowedCall, Config, ModelConfig, Sampling, User, roles, sampling};
use crate::expect::Rules;
use crate::{client, json};

/// The other spellings that serde takes, which schemars leaves out: the type, the alias and its
/// key.
const ALIASES: [[&str; 3]; 8] = [
    ["Server", "transport", "type"],
    ["Server", "alwaysAllow", "autoApprove"],
    ["Server", "serverUrl", "url"],
    ["Server", "httpUrl", "url"],
    ["Auth", "api_key", "value"],
    ["Auth", "api_keyEnvar", "valueEnvar"],
    ["Auth", "apiKeyEnvar", "valueEnvar"],
    ["Verification", "output", "result"],
];

/// The types that users write, before the model's keys are put beside `Config`'s and `User`'s.
struct Inputs {
    /// By their names.
    definitions: Value,
    model_keys: Value,
}

impl Inputs {
    fn new(mut generator: SchemaGenerator) -> Self {
        let mut model_keys =
            generator.root_schema_for::<ModelConfig>().to_value()["properties"].take();
        json::merge(
            &mut model_keys,
            generator.root_schema_for::<Sampling>().to_value()["properties"].take(),
        );
        for key in sampling::vendor_keys() {
            model_keys[key] = json!({"description": "A vendor's own setting, as in promptfoo."});
        }
        generator.subschema_for::<Config>();
        generator.subschema_for::<User>();
        generator.subschema_for::<AllowedCall>();
        generator.subschema_for::<Rules>();
        let mut all = Value::from(generator.take_definitions(true));

        // What `config::resolve` reads before the types do.
        all["Config"]["properties"]["user"] = json!({
            "description": "Later turns: scripted, or from a simulated user. `false` turns them off. Text is OpenAI's id for the end user.",
            "anyOf": [reference("User"), {"type": ["boolean", "string"]}],
        });
        let name_or_pattern = json!({"anyOf": [{"type": "string"}, reference("AllowedCall")]});
        let read_only = &mut all["Config"]["properties"]["readOnly"];
        *read_only = json!({
            "description": read_only["description"],
            "anyOf": [{"type": "boolean"}, {
                "type": "object",
                "properties": {"allow": {"type": "array", "items": name_or_pattern}},
                "required": ["allow"],
                "additionalProperties": false,
            }],
        });
        let presets: Vec<_> = client::PRESETS.iter().map(|preset| &preset.name).collect();
        let client = &mut all["Config"]["properties"]["client"];
        *client = json!({
            "description": client["description"],
            "anyOf": [{"type": "string", "enum": presets}, reference("Client")],
        });
        all["Client"]["properties"]["preset"]["enum"] = json!(presets);
        all["User"]["properties"]["turns"]["type"] = json!(["array", "string"]);
        for [owner, alias, key] in ALIASES {
            all[owner]["properties"][alias] = all[owner]["properties"][key].clone();
        }
        for keys in all
            .as_object_mut()
            .into_iter()
            .flat_map(|all| all.values_mut())
            .filter_map(|one| one.get_mut("properties"))
            .chain([&mut model_keys])
        {
            for field in keys
                .as_object_mut()
                .into_iter()
                .flat_map(|keys| keys.values_mut())
            {
                field
                    .as_object_mut()
                    .map(|field| field.shift_remove(roles::KEYWORD));
            }
        }
        Self {
            definitions: all,
            model_keys,
        }
    }
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}
