//! What a folder's search was run on. Resuming on anything else would hold new results against an
//! old "before".

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::split::Split;
use crate::catalog::Tool;
use crate::config::{Overlay, Role};
use crate::files;
use crate::json;
use crate::suite::Suite;
use crate::trace::ToolOrder;

/// Of the folder. Version 1 has no `method`, runs in the suite's own order of tools, and leaves the
/// instructions alone. A folder keeps its version, so that its stored steps can be retraced.
pub const VERSION: u32 = 2;

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Rewrite every tool that has failures, all at once
    Once,
    /// Rewrite a tool or a pair at a time, and keep only what helps
    #[default]
    Search,
}

/// The content of search.json.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    pub seed: u64,
    /// A digest of the tools, the tests, the models' names and the prompts.
    pub inputs: String,
    /// A digest for each setting, with the content of the files that it names.
    pub settings: Option<BTreeMap<String, String>>,
}

pub fn inputs(
    suite: &Suite,
    tools: &[Tool],
    start: &Overlay,
    split: &Split,
    allow_writes: bool,
) -> String {
    let columns: Vec<_> = suite
        .columns
        .iter()
        .map(|column| (&column.label, column.config.get("model")))
        .collect();
    json::digest((
        tools,
        start,
        &split.training,
        &split.held_out,
        columns,
        &suite.raw["prompts"],
        allow_writes,
    ))
}

pub fn settings(suite: &Suite, server_instructions: &str) -> BTreeMap<String, String> {
    let mut all = by_key(
        suite
            .columns
            .iter()
            .map(|column| Value::from(column.config.clone())),
    );
    all.insert("prompts".into(), suite.raw["prompts"].clone());
    all.insert("tests".into(), suite.tests.clone().into());
    all.insert(
        "evaluateOptions.repeat".into(),
        suite.raw["evaluateOptions"]["repeat"].clone(),
    );
    all.insert(
        "the server's instructions".into(),
        server_instructions.into(),
    );
    let digest = |(key, mut value): (String, Value)| {
        json::rewrite_strings(&mut value, &mut |text| {
            files::read_text(&suite.folder.join(text.strip_prefix("file://")?)).ok()
        });
        (key, json::digest(value))
    };
    all.into_iter().map(digest).collect()
}

/// Each setting with its values, in the order of the providers.
fn by_key(configs: impl Iterator<Item = Value>) -> BTreeMap<String, Value> {
    let mut all: BTreeMap<String, Value> = BTreeMap::new();
    for (index, config) in configs.enumerate() {
        for (key, value) in json::entries(&without_plumbing(&config)) {
            let value = if key == "mcp" || key == "user" {
                without_plumbing(value)
            } else {
                value.clone()
            };
            all.entry(key.clone()).or_default()[index.to_string()] = value;
        }
    }
    all
}

fn without_plumbing(config: &Value) -> Value {
    if !config.is_object() {
        return config.clone();
    }
    json::pick(config, |key| !Role::Plumbing.is_of(key))
}

impl Claim {
    pub fn new(
        method: Option<Method>,
        seed: u64,
        inputs: String,
        settings: BTreeMap<String, String>,
    ) -> Self {
        Self {
            version: VERSION,
            method,
            seed,
            inputs,
            settings: Some(settings),
        }
    }

    pub fn is_version_1(&self) -> bool {
        self.version == 1
    }

    pub fn method(&self) -> Method {
        self.method.unwrap_or(Method::Search)
    }

    /// Those that the tests are run in, in place of the suite's own.
    pub fn orders(&self) -> &'static [ToolOrder] {
        if self.is_version_1() {
            &[]
        } else {
            &[ToolOrder::Listed, ToolOrder::Reversed]
        }
    }

    /// The first setting that is not what it was. `first_results` stands in for a claim that has no
    /// `settings`, since promptfoo stores the providers in it.
    pub fn changed_setting(
        &self,
        now: &Self,
        suite: &Suite,
        first_results: &Path,
    ) -> Option<String> {
        if let (Some(old), Some(new)) = (&self.settings, &now.settings) {
            return old
                .keys()
                .chain(new.keys())
                .find(|key| old.get(*key) != new.get(*key))
                .cloned();
        }
        let results = files::read_data(first_results).ok()?;
        let providers = results["config"]["providers"].as_array()?;
        let old = by_key(providers.iter().map(|provider| provider["config"].clone()));
        let new = by_key(
            suite
                .columns
                .iter()
                .map(|column| column.entry["config"].clone()),
        );
        // promptfoo stores these in another form than the suite has them.
        let is_rewritten = |value: &Value| {
            json::strings(value).iter().any(|text| {
                ["[REDACTED]", "file://", "{{"]
                    .iter()
                    .any(|sign| text.contains(sign))
            })
        };
        let differs = |key: &&String| {
            old.get(*key) != new.get(*key)
                && ![&old, &new]
                    .iter()
                    .any(|side| side.get(*key).is_some_and(is_rewritten))
        };
        old.keys().chain(new.keys()).find(differs).cloned()
    }
}
