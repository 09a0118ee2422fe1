//! What must stay as it was while a server changes. Otherwise new results would be held against an
//! old "before", and an easier test would count as a gain.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::config::Role;
use crate::suite::Suite;
use crate::{files, json};

/// A digest for each setting, with the content of the files that it names.
pub fn digests(suite: &Suite) -> BTreeMap<String, String> {
    let mut all: BTreeMap<String, Value> = BTreeMap::new();
    for (index, column) in suite.columns.iter().enumerate() {
        let config = without_plumbing(&column.config.clone().into());
        // With no server, `tools` stands for one.
        let is_fixed = |(key, _): &(&String, _)| *key != "tools" || config.get("mcp").is_some();
        for (key, value) in json::entries(&config).filter(is_fixed) {
            let is_nested = key == "mcp" || key == "user";
            all.entry(key.clone()).or_default()[index.to_string()] = if is_nested {
                without_plumbing(value)
            } else {
                value.clone()
            };
        }
    }
    let labels = suite.columns.iter().map(|column| column.label.as_str());
    all.extend([
        ("providers".into(), labels.collect()),
        ("prompts".into(), suite.raw["prompts"].clone()),
        ("tests".into(), suite.tests.clone().into()),
        (
            "evaluateOptions.repeat".into(),
            suite.raw["evaluateOptions"]["repeat"].clone(),
        ),
    ]);
    let digest = |(key, mut value): (String, Value)| {
        json::rewrite_strings(&mut value, &mut |text| {
            files::read_text(&suite.folder.join(text.strip_prefix("file://")?)).ok()
        });
        (key, json::digest(value))
    };
    all.into_iter().map(digest).collect()
}

fn without_plumbing(config: &Value) -> Value {
    if !config.is_object() {
        return config.clone();
    }
    json::pick(config, |key| !Role::Plumbing.is_of(key))
}
