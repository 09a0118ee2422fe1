//! The words of each catalog that a model has seen, by hash. They are too large for every result
//! to carry, so judges fetch them from here.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::Value;

use crate::catalog::{self, schema};
use crate::json::{self, str_of};
use crate::secrets::Secrets;
use crate::text::PathMask;

static KEPT: LazyLock<Mutex<HashMap<String, Arc<Value>>>> = LazyLock::new(Mutex::default);

/// A catalog's words as they may be shown, and their hash.
#[derive(Clone)]
pub struct Kept {
    pub hash: String,
    pub definitions: Arc<Value>,
}

/// All that a [`Kept`] is made from.
#[derive(PartialEq)]
pub struct Source {
    words: Arc<Vec<Value>>,
    secrets_known: usize,
    sandbox: Option<String>,
}

impl Source {
    pub fn new(words: Arc<Vec<Value>>, secrets: &Secrets, sandbox: Option<String>) -> Self {
        Self { words, secrets_known: secrets.count(), sandbox }
    }

    pub fn keep(&self, secrets: &Secrets) -> Kept {
        let mut definitions = Value::from(self.words.to_vec());
        secrets.hide_in(&mut definitions);
        if let Some(path) = &self.sandbox {
            let mask = PathMask::new(path, |_| "{{sandbox}}".into());
            json::rewrite_strings(&mut definitions, &mut |text| mask.hidden(text));
        }
        let hash = json::digest(&definitions);
        let definitions = KEPT.lock().entry(hash.clone()).or_insert_with(|| definitions.into()).clone();
        Kept { hash, definitions }
    }
}

pub fn find(hash: &str) -> Option<Arc<Value>> {
    KEPT.lock().get(hash).cloned()
}

/// For promptfoo's `is-valid-openai-tools-call`. Its validator knows draft-07 only, and throws on
/// any other keyword or format.
pub fn for_promptfoo(definitions: &Value) -> Value {
    const KEYWORDS: &str = "$ref $defs definitions type enum const properties patternProperties additionalProperties propertyNames \
        required minProperties maxProperties items additionalItems contains minItems maxItems uniqueItems allOf anyOf oneOf not if \
        then else minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format";
    const FORMATS: &str =
        "date time date-time duration uri uri-reference email hostname ipv4 ipv6 regex uuid";
    let among = |words: &str, word: &str| words.split_whitespace().any(|known| known == word);
    let tool = |tool: &Value| {
        let mut parameters = Some(tool["inputSchema"].clone())
            .filter(Value::is_object)
            .unwrap_or_else(|| json::Object::new().into());
        schema::rewrite(&mut parameters, &mut |node| {
            let Some(node) = node.as_object_mut() else { return };
            let is_tuple = node.contains_key("prefixItems");
            node.retain(|key, value| {
                among(KEYWORDS, key)
                    && (key != "format" || among(FORMATS, str_of(value)))
                    && !(is_tuple && key == "items")
            });
        });
        catalog::openai_form(str_of(&tool["name"]), "", &parameters)
    };
    json::items(definitions).iter().map(tool).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_catalog_is_the_same_in_every_sandbox_whatever_its_slashes() {
        let secrets = Secrets::default();
        for (sandbox, written) in [("C:/tmp/1", "C:/tmp/1"), ("C:/tmp/2", r"C:\tmp\2")] {
            let words = vec![json!({"description": format!("Reads in {written}.")})];
            let kept = Source::new(words.into(), &secrets, Some(sandbox.into())).keep(&secrets);
            assert_eq!(*kept.definitions, json!([{"description": "Reads in {{sandbox}}."}]));
        }
    }
}
