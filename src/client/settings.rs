//! Fills in the placeholders of a preset's settings.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::json::Object;
use crate::model::Access;
use crate::text;

pub struct Placeholders<'a> {
    pub access: Option<&'a Access>,
    pub servers: &'a [String],
}

impl Placeholders<'_> {
    /// `{servers}` is the list of their names, and a key with `{server}` stands once for each.
    pub fn fill(&self, value: &Value) -> Value {
        match value {
            Value::String(text) if text == "{servers}" => self.servers.into(),
            Value::String(text) => self.fill_text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            Value::Object(entries) => {
                let mut filled = Object::new();
                for (key, item) in entries {
                    if !key.contains("{server}") {
                        filled.insert(self.fill_text(key), self.fill(item));
                        continue;
                    }
                    for server in self.servers {
                        filled.insert(key.replace("{server}", server), self.fill(item));
                    }
                }
                filled.into()
            }
            other => other.clone(),
        }
    }

    pub fn fill_text(&self, text: &str) -> String {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| text::regex(r"\{(\w+)\}"));
        let Some(access) = self.access else {
            return text.to_owned();
        };
        let value = |found: &Captures| match &found[1] {
            "model" => access.model.clone(),
            "vendor" => access.vendor.to_owned(),
            "baseUrl" => access.base_url.clone(),
            "rootUrl" => access.root_url.clone(),
            "key" => access.key.clone().unwrap_or_default(),
            _ => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(text, value).into_owned()
    }
}
