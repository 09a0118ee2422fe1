//! What the config in a results file says should have run. A filter, a shard or Ctrl-C leaves the
//! rows of the rest out without a trace.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::run::Column;
use super::signature::{TestSignature, as_words, is_as_written, is_critical};
use crate::{json, text};

/// promptfoo's copy of the suite. The tests are read out of their files there.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SuiteConfig {
    providers: Value,
    prompts: Value,
    metadata: Value,
    default_test: Value,
    tests: Value,
    scenarios: Value,
}

#[derive(Default)]
pub struct Listed {
    labels: BTreeSet<String>,
    providers: usize,
    prompts: usize,
    critical_tests: Vec<ListedTest>,
}

#[derive(PartialEq)]
struct ListedTest {
    signature: TestSignature,
    /// Of its options and rules.
    variant: String,
    /// It names the providers or prompts that it is for.
    is_for_some_columns: bool,
}

impl Listed {
    pub fn add(&mut self, config: &SuiteConfig) {
        let providers = json::items(&config.providers);
        for provider in providers {
            // A provider may also be written `ID: {label, config}`.
            let label = provider.get("label").or_else(|| {
                json::entries(provider)
                    .next()?
                    .1
                    .get("label")
                    .filter(|_| provider.get("id").is_none())
            });
            self.labels.extend(
                label
                    .and_then(Value::as_str)
                    .filter(|label| is_as_written(label))
                    .map(str::to_owned),
            );
        }
        self.providers = self.providers.max(providers.len());
        if providers
            .iter()
            .all(|provider| provider.get("prompts").is_none())
        {
            let prompts: BTreeSet<_> = json::items(&config.prompts)
                .iter()
                .map(Value::to_string)
                .collect();
            self.prompts = self.prompts.max(prompts.len());
        }

        let base = serde_json::json!({"metadata": config.metadata});
        for test in json::items(&config.tests) {
            self.add_test(&[&base, &config.default_test, test]);
        }
        for scenario in json::items(&config.scenarios) {
            for setting in json::items(&scenario["config"]) {
                for test in json::items(&scenario["tests"]) {
                    self.add_test(&[&base, &config.default_test, setting, test]);
                }
            }
        }
    }

    /// Each of `layers` is laid over those before it.
    fn add_test(&mut self, layers: &[&Value]) {
        let last = |pointer: &str| {
            layers
                .iter()
                .rev()
                .find_map(|layer| layer.pointer(pointer))
                .cloned()
        };
        if !is_critical(last("/metadata/critical")) {
            return;
        }
        let vars = layers
            .iter()
            .flat_map(|layer| json::entries(&layer["vars"]));
        let test = ListedTest {
            signature: TestSignature {
                id: as_words(last("/metadata/id")),
                description: as_words(last("/description")),
                vars: vars
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
            },
            variant: json::digest([
                last("/options"),
                last("/assert"),
                last("/metadata/expected"),
            ]),
            is_for_some_columns: last("/providers").or(last("/prompts")).is_some(),
        };
        if !self.critical_tests.contains(&test) {
            self.critical_tests.push(test);
        }
    }

    pub fn missing_columns(&self, columns: &[Column]) -> Vec<String> {
        let providers: BTreeSet<_> = columns.iter().map(|column| &column.provider).collect();
        let prompts: BTreeSet<_> = columns.iter().map(|column| &column.prompt).collect();
        let mut missing: Vec<_> = self
            .labels
            .iter()
            .filter(|label| !providers.contains(label))
            .cloned()
            .collect();
        // Without a label, a column's name is known only to its provider.
        if missing.is_empty() && providers.len() < self.providers {
            missing.push(format!(
                "{} of {}",
                self.providers - providers.len(),
                text::count(self.providers, "provider")
            ));
        }
        if prompts.len() < self.prompts {
            missing.push(format!(
                "{} of {}",
                self.prompts - prompts.len(),
                text::count(self.prompts, "prompt")
            ));
        }
        missing
    }

    pub fn missing_critical_tests(&self, column: &Column, all: &[Column]) -> BTreeSet<String> {
        let has_run = |test: &&ListedTest| {
            let columns = if test.is_for_some_columns {
                all
            } else {
                std::slice::from_ref(column)
            };
            let runs = columns.iter().flat_map(|column| &column.runs);
            let own = runs.filter(|run| {
                run.signature
                    .as_deref()
                    .is_some_and(|ran| test.signature.describes(ran))
            });
            let twins = self
                .critical_tests
                .iter()
                .filter(|other| other.signature == test.signature && other.signature.id.is_none());
            let variants: BTreeSet<_> = twins.map(|twin| &twin.variant).collect();
            own.map(|run| &run.key).collect::<BTreeSet<_>>().len() >= variants.len().max(1)
        };
        self.critical_tests
            .iter()
            .filter(|test| !has_run(test))
            .map(|test| test.signature.name())
            .collect()
    }
}
