//! Turns JSON into a type, with errors that name the key and suggest the right one.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::{json, text};

/// `place` is the path of `value` in the user's YAML, or empty at the top.
pub fn decode<T: DeserializeOwned>(place: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let inner = error.path().to_string();
        let joint = if place.is_empty() || inner.starts_with('[') {
            ""
        } else {
            "."
        };
        let path = if inner == "." {
            place.to_owned()
        } else {
            format!("{place}{joint}{inner}")
        };
        explain(&path, &error.into_inner().to_string())
    })
}

fn explain(path: &str, complaint: &str) -> Failure {
    static RUST_TYPE: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"\b(struct \w+|(a nonzero )?u(size|\d+)|f64|a sequence)$"));
    // serde writes: unknown field `x`, expected one of `a`, `b`
    let mut quoted = complaint.split('`').skip(1).step_by(2);
    match (complaint.split(" `").next(), quoted.next()) {
        (Some("unknown field"), Some(key)) => {
            Failure::config(format!("unknown key `{path}`")).hint(text::suggest(key, quoted))
        }
        (Some("unknown variant"), Some(word)) => {
            Failure::config(format!("`{path}` cannot be `{word}`"))
                .hint(text::suggest(word, quoted))
        }
        (Some("missing field"), Some(key)) if path.is_empty() => {
            Failure::config(format!("`{key}` is missing"))
        }
        (Some("missing field"), Some(key)) => Failure::config(format!("`{path}` needs `{key}`")),
        _ => {
            let complaint =
                RUST_TYPE.replace(complaint, |found: &regex::Captures| match &found[0] {
                    "f64" => "a number",
                    "a sequence" => "a list",
                    kind if kind.starts_with("struct") => "a map of keys",
                    kind if kind.starts_with("a nonzero") => "a whole number from 1",
                    _ => "a whole number",
                });
            let failure = Failure::config(complaint).hint("Correct that value.");
            if path.is_empty() {
                failure
            } else {
                failure.within(format!("`{path}`"))
            }
        }
    }
}

/// The keys that `T` takes.
pub fn keys_of<T: JsonSchema>() -> Vec<String> {
    json::entries(&schemars::schema_for!(T).as_value()["properties"])
        .map(|(key, _)| key.clone())
        .collect()
}

/// Text that YAML may have read as a number or a boolean, as in `args: [--port, 8080]`.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom(
                "expected text; quote it if it has braces or a colon",
            )),
        }
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
