//! What the config in a results file says should have run. A filter, a shard or Ctrl-C leaves the
//! rows of the rest out without a trace.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::run::Column;
use crate::json::{self, Object};
use crate::record::TestInfo;
use crate::text;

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

/// The files of several suites can be read as one run, so each suite is kept apart, by its tests.
#[derive(Default)]
pub struct Listed(BTreeMap<String, Suite>);

#[derive(Default)]
struct Suite {
    labels: BTreeSet<String>,
    providers: usize,
    /// A digest of each provider's `mcp`.
    servers: BTreeSet<String>,
    prompts: usize,
    tests: Vec<ListedTest>,
    /// The indices of the columns that its files have.
    columns: BTreeSet<usize>,
}

struct ListedTest {
    info: TestInfo,
    /// The providers and the prompts that it is for, if it names any.
    only: [Value; 2],
}

impl Listed {
    pub fn add(&mut self, config: &SuiteConfig, columns: BTreeSet<usize>) {
        let suite = self
            .0
            .entry(json::digest((&config.tests, &config.scenarios)));
        let suite = suite.or_insert_with(|| Suite {
            tests: config.tests(),
            ..Suite::default()
        });
        suite.columns.extend(columns);
        let providers = json::items(&config.providers);
        for provider in providers {
            // A provider may also be written `ID: {label, config}`.
            let inner = json::entries(provider)
                .next()
                .filter(|_| provider.get("id").is_none());
            let label = provider
                .get("label")
                .or(inner.and_then(|(_, inner)| inner.get("label")));
            let label = label
                .and_then(Value::as_str)
                .filter(|label| is_as_written(label));
            let config = provider
                .get("config")
                .or(inner.and_then(|(_, inner)| inner.get("config")));
            suite
                .servers
                .extend(config.and_then(|own| own.get("mcp")).map(json::digest));
            suite.labels.extend(label.map(str::to_owned));
        }
        suite.providers = suite.providers.max(providers.len());
        if providers
            .iter()
            .all(|provider| provider.get("prompts").is_none())
        {
            let prompts: HashSet<_> = json::items(&config.prompts).iter().collect();
            suite.prompts = suite.prompts.max(prompts.len());
        }
    }

    /// Whether the config shows that all providers share their servers.
    pub fn has_one_server(&self) -> bool {
        BTreeSet::from_iter(self.0.values().flat_map(|suite| &suite.servers)).len() == 1
    }

    pub fn has_tests(&self) -> bool {
        self.0.values().all(|suite| !suite.tests.is_empty())
    }

    pub fn missing_columns(&self, all: &[Column]) -> Vec<String> {
        let mut missing = Vec::new();
        for suite in self.0.values() {
            let columns = || suite.columns.iter().map(|index| &all[*index]);
            let providers: BTreeSet<_> = columns().map(|column| &column.provider).collect();
            let prompts: BTreeSet<_> = columns().map(|column| &column.prompt).collect();
            let lacking = |ran: usize, listed: usize, noun| {
                (ran < listed).then(|| format!("{} of {}", listed - ran, text::count(listed, noun)))
            };
            let labels: Vec<_> = suite
                .labels
                .iter()
                .filter(|label| !providers.contains(label))
                .collect();
            // Without a label, a column's name is known only to its provider.
            missing.extend(
                lacking(providers.len(), suite.providers, "provider").filter(|_| labels.is_empty()),
            );
            missing.extend(labels.into_iter().cloned());
            missing.extend(lacking(prompts.len(), suite.prompts, "prompt"));
        }
        missing
    }

    /// The names of the tests that the column at `index` has no run of.
    pub fn missing_tests(&self, index: usize, all: &[Column]) -> BTreeSet<String> {
        let column = &all[index];
        let mut missing = BTreeSet::new();
        for suite in self
            .0
            .values()
            .filter(|suite| suite.columns.contains(&index))
        {
            let is_for_it = |test: &&ListedTest| {
                (test.only.iter().zip([&column.provider, &column.prompt])).all(|(only, name)| {
                    only.is_null()
                        || json::strings(only)
                            .iter()
                            .any(|glob| text::glob_matches(glob, name))
                })
            };
            missing.extend(without_a_run(
                suite.tests.iter().filter(is_for_it),
                std::slice::from_ref(column),
            ));
            // A test may name its columns in a way that we cannot follow, and must then be in some.
            let for_some = suite
                .tests
                .iter()
                .filter(|test| test.only != [Value::Null, Value::Null]);
            missing.extend(without_a_run(for_some, all));
        }
        missing
    }
}

impl SuiteConfig {
    /// Each distinct test, as promptfoo makes it of its layers.
    fn tests(&self) -> Vec<ListedTest> {
        let base = json!({"metadata": self.metadata});
        let own = json::items(&self.tests).iter().map(|test| vec![test]);
        let of_scenarios = json::items(&self.scenarios).iter().flat_map(|scenario| {
            let tests = json::items(&scenario["tests"]);
            let settings = json::items(&scenario["config"]).iter();
            settings.flat_map(move |setting| tests.iter().map(move |test| vec![setting, test]))
        });
        let mut seen = HashSet::new();
        let mut tests = Vec::new();
        for layers in own.chain(of_scenarios) {
            let mut test = json!({});
            for (key, value) in [&base, &self.default_test]
                .into_iter()
                .chain(layers)
                .flat_map(json::entries)
            {
                match (&mut test[key], value) {
                    (Value::Object(earlier), Value::Object(later)) => earlier.extend(later.clone()),
                    (place, _) => *place = value.clone(),
                }
            }
            let only = ["providers", "prompts"].map(|key| test[key].clone());
            let info = TestInfo::of(&test);
            if seen.insert((info.id.clone(), only.clone())) {
                tests.push(ListedTest { info, only });
            }
        }
        tests
    }
}

/// Each test that ran stands for one listed test. Those that say the most of themselves choose first.
fn without_a_run<'a>(
    listed: impl Iterator<Item = &'a ListedTest>,
    columns: &[Column],
) -> Vec<String> {
    let mut by_keys: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for test in listed {
        for mut marks in marks_of(&test.info) {
            marks.retain(|_, value| json::strings(value).into_iter().all(is_as_written));
            let keys: Vec<_> = marks.keys().cloned().collect();
            let values: Vec<_> = marks.into_values().collect();
            by_keys
                .entry((std::cmp::Reverse(keys.len()), keys))
                .or_default()
                .push((values, &test.info.name));
        }
    }
    let runs = columns
        .iter()
        .flat_map(|column| &column.runs)
        .filter(|_| !by_keys.is_empty());
    let ran: BTreeMap<_, _> = runs.map(|run| (&run.test.id, &run.test)).collect();
    let mut free: Vec<_> = ran.into_values().flat_map(|test| marks_of(test)).collect();
    let mut missing = Vec::new();
    for ((_, keys), wanted) in by_keys {
        let mut alike: HashMap<Vec<Value>, Vec<Object>> = HashMap::new();
        for marks in free {
            let values = keys
                .iter()
                .map(|key| marks.get(key).cloned().unwrap_or_default());
            alike.entry(values.collect()).or_default().push(marks);
        }
        for (values, name) in wanted {
            if alike.get_mut(&values).and_then(Vec::pop).is_none() {
                missing.push(name.clone());
            }
        }
        free = alike.into_values().flatten().collect();
    }
    missing
}

/// What a test is recognised by. promptfoo makes a test of each text in a var that is a list.
fn marks_of(test: &TestInfo) -> Vec<Object> {
    const MOST_COMBINATIONS: usize = 10_000;
    let names = [
        ("{id}", &test.given_id),
        ("{description}", &test.description),
    ];
    let mut all: Vec<Object> = vec![
        names
            .into_iter()
            .filter_map(|(key, name)| Some((key.into(), name.clone()?.into())))
            .collect(),
    ];
    for (name, value) in &test.vars {
        let listed = json::items(value);
        let is_expanded = value[0].is_string() && all.len() * listed.len() <= MOST_COMBINATIONS;
        let choices = if is_expanded {
            listed
        } else {
            std::slice::from_ref(value)
        };
        let with = |marks: &Object, choice: &Value| {
            marks
                .clone()
                .into_iter()
                .chain([(name.clone(), choice.clone())])
                .collect()
        };
        all = all
            .iter()
            .flat_map(|marks| choices.iter().map(|choice| with(marks, choice)))
            .collect();
    }
    all
}

/// Whether promptfoo is sure to leave a text of the config as it is.
fn is_as_written(text: &str) -> bool {
    let signs = ["{{", "{%", "file://", "package:", "[REDACTED]"];
    !text.is_empty() && !signs.iter().any(|sign| text.contains(sign)) && !text.ends_with('\n')
}
