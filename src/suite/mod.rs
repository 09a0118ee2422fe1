//! Reads a promptfoo config file, for the commands that look at a suite without running it.

mod copy;
mod csv;
pub mod edit;
pub mod promptfoo;
pub mod reach;
pub mod whole_run;
mod wording;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::config::{Env, SOLUTION};
use crate::failure::{Failure, Result};
use crate::json::{self, Object, str_of};
use crate::syntax::template::{Scope, Unknown};
use crate::{files, text};

pub struct Suite {
    pub folder: PathBuf,
    /// The file as it is, with its `$ref`s followed.
    pub raw: Value,
    /// The providers that are ours.
    pub columns: Vec<Column>,
    pub default_test: Value,
    /// With `defaultTest` laid under each.
    pub tests: Vec<Value>,
    /// What only promptfoo can read, such as a script that writes tests.
    pub unread: Vec<String>,
    /// The files of tests that it names.
    sources: Vec<PathBuf>,
    /// One that it may name before it is there.
    to_come: Option<PathBuf>,
}

pub struct Column {
    pub label: String,
    pub config: Object,
    pub env: Env,
    /// The entry as it was written, with its `{{env.X}}` unfilled.
    pub entry: Value,
}

impl Column {
    /// A test may name the only providers that it is for.
    pub fn runs(&self, test: &Value) -> bool {
        let only = json::strings(&test["providers"]);
        let names = [self.label.as_str(), str_of(&self.entry["id"])];
        only.is_empty()
            || only
                .iter()
                .any(|glob| names.iter().any(|name| text::glob_matches(glob, name)))
    }

    pub fn plays_solution(&self) -> bool {
        self.config
            .get("model")
            .is_some_and(|model| model == SOLUTION)
    }
}

/// How a suite names one of our exports.
pub fn reference(export: &str) -> String {
    format!("package:promptfoo-mcp-eval:{export}")
}

pub fn is_ours(given: &Value, export: &str) -> bool {
    *given == reference(export)
}

impl Suite {
    pub fn read(path: &Path) -> Result<Self> {
        Self::open(path, None)?.with_our_provider(path)
    }

    /// For a command that writes a file of tests, which the suite may name already.
    pub fn read_before_writing(path: &Path, tests: &Path) -> Result<Self> {
        Self::open(path, std::path::absolute(tests).ok())?.with_our_provider(path)
    }

    /// A suite may use our assertions on other providers alone, and then has no columns.
    pub fn read_with_any_providers(path: &Path) -> Result<Self> {
        Self::open(path, None)
    }

    /// With no link or `..` in it.
    pub fn real_folder(&self) -> PathBuf {
        dunce::canonicalize(&self.folder).unwrap_or_else(|_| self.folder.clone())
    }

    /// Whether it takes tests from this file.
    pub fn reads(&self, file: &Path) -> bool {
        let real = |path: &Path| path.canonicalize().ok();
        let mut all = self
            .sources
            .iter()
            .flat_map(|own| files::expand(own).unwrap_or_default());
        all.any(|own| real(&own) == real(file))
    }

    fn with_our_provider(self, path: &Path) -> Result<Self> {
        if self.columns.is_empty() {
            return Err(
                Failure::config(format!("{} has no provider of ours", path.display()))
                    .hint("Add one with `id: package:promptfoo-mcp-eval:Provider`."),
            );
        }
        Ok(self)
    }

    fn open(path: &Path, to_come: Option<PathBuf>) -> Result<Self> {
        if !is_data(path) {
            return Err(
                Failure::config(format!("{} is not YAML or JSON", path.display()))
                    .hint("Only promptfoo can run a config that is a script."),
            );
        }
        let raw = read_with_refs(path)?;
        let folder = std::path::absolute(path)
            .ok()
            .and_then(|path| Some(path.parent()?.to_owned()))
            .unwrap_or_default();
        let mut suite = Self {
            folder,
            raw: raw.clone(),
            columns: Vec::new(),
            default_test: Value::Null,
            tests: Vec::new(),
            unread: Vec::new(),
            sources: Vec::new(),
            to_come,
        };
        let env = laid_over(&Env::of_process().with_file(Path::new(".env")), &raw["env"]);
        for entry in suite.items(raw.get("providers").unwrap_or(&raw["targets"]), &env)? {
            // A provider may also be written `ID: {config}`.
            let keyed = json::entries(&entry)
                .find(|(id, _)| is_ours(&id.as_str().into(), "Provider"))
                .map(|(id, rest)| with(rest, "id", id.as_str().into()));
            let entry = keyed.unwrap_or(entry);
            if is_ours(&entry["id"], "Provider") {
                let env = laid_over(&env, &entry["env"]);
                let filled = with_env(&entry, &env);
                let label = filled["label"].as_str().map_or_else(
                    || format!("mcp-eval:{}", str_of(&filled["config"]["model"])),
                    str::to_owned,
                );
                let config = with(&filled["config"], "basePath", json::to_value(&suite.folder))
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                suite.columns.push(Column {
                    label,
                    config,
                    env,
                    entry,
                });
            }
        }
        let default = suite
            .items(&raw["defaultTest"], &env)?
            .pop()
            .unwrap_or_default();
        let mut tests = suite.items(&raw["tests"], &env)?;
        for scenario in suite.items(&raw["scenarios"], &env)? {
            let settings = suite.items(&scenario["config"], &env)?;
            let own = suite.items(&scenario["tests"], &env)?;
            tests.extend(
                settings
                    .iter()
                    .flat_map(|setting| own.iter().map(|test| over(setting, test))),
            );
        }
        suite.tests = tests.iter().map(|test| over(&default, test)).collect();
        suite.default_test = default;
        Ok(suite)
    }

    /// A test with `defaultTest` laid under it.
    pub fn with_defaults(&self, test: &Value) -> Value {
        over(&self.default_test, test)
    }

    /// The first column that has a model, else the first.
    pub fn main_column(&self) -> &Column {
        let with_a_model = self.columns.iter().find(|column| !column.plays_solution());
        with_a_model.unwrap_or(&self.columns[0])
    }

    /// A list whose items may be in files.
    fn items(&mut self, value: &Value, env: &Env) -> Result<Vec<Value>> {
        let reference = value.as_str().or(value["path"].as_str());
        match (
            value,
            reference
                .map(|reference| json::as_text(&with_env(&reference.into(), env)).into_owned()),
        ) {
            (Value::Null, _) => Ok(Vec::new()),
            (Value::Array(list), _) => Ok(list
                .iter()
                .map(|item| self.items(item, env))
                .collect::<Result<Vec<_>>>()?
                .concat()),
            (_, None) => Ok(vec![value.clone()]),
            (_, Some(reference)) => {
                let path = self.folder.join(reference.trim_start_matches("file://"));
                let is_local = !reference.contains("**") && !reference.contains("s://");
                if is_local
                    && path
                        .extension()
                        .is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
                {
                    let files = files::expand(&path)?;
                    let lists = files.iter().map(|path| csv::read_tests(path, env));
                    return Ok(lists.collect::<Result<Vec<_>>>()?.concat());
                }
                self.sources.push(path.clone());
                // It may also hold nothing but comments so far.
                if self.to_come.as_ref() == Some(&path) {
                    return Ok(Vec::new());
                }
                if is_local && is_data(&path) {
                    let lists = files::expand(&path)?
                        .iter()
                        .map(|path| read_with_refs(path))
                        .collect::<Result<Vec<_>>>()?;
                    return Ok(lists
                        .into_iter()
                        .flat_map(|list| {
                            if let Value::Array(list) = list {
                                list
                            } else {
                                vec![list]
                            }
                        })
                        .collect());
                }
                // Anything else with a colon is a provider's id.
                self.unread.extend(
                    (reference.contains("://")
                        || !reference.contains(':') && reference.contains('.'))
                    .then_some(reference),
                );
                Ok(Vec::new())
            }
        }
    }

    /// The prompt templates. One that is a script is `None`.
    pub fn prompts(&self) -> Vec<Option<String>> {
        let read = |prompt: &Value| {
            let text = prompt
                .as_str()
                .or(prompt["raw"].as_str())
                .or(prompt["id"].as_str())?;
            let Some(name) = text.strip_prefix("file://") else {
                return Some(text.to_owned());
            };
            [".txt", ".md", ".j2", ".json", ".yaml", ".yml"]
                .iter()
                .any(|ending| name.ends_with(ending))
                .then(|| files::read_text(&self.folder.join(name)).ok())?
        };
        match &self.raw["prompts"] {
            Value::Null => vec![Some("{{prompt}}".into())],
            Value::Array(list) => list.iter().map(read).collect(),
            one => vec![read(one)],
        }
    }
}

/// A test's options. A provider of ours with no model stands where `promptfoo:simulated-user` stood,
/// and npm/provider.js makes its config the test's `user` in the same way.
pub fn options(test: &Value) -> Object {
    let mut options = test["options"].as_object().cloned().unwrap_or_default();
    let provider = &test["provider"];
    let is_user = is_ours(provider, "Provider")
        || (is_ours(&provider["id"], "Provider") && provider["config"]["model"].is_null());
    if is_user {
        let user: Value = json::entries(&provider["config"])
            .chain(json::entries(&test["options"]["user"]))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        options.insert("user".into(), user);
        options.entry("promptRole").or_insert("system".into());
    }
    options
}

/// A test's assertions, with those inside sets.
pub fn assertions(test: &Value) -> Vec<&Value> {
    json::items(&test["assert"])
        .iter()
        .flat_map(|one| {
            if one["assert"].is_array() {
                assertions(one)
            } else {
                vec![one]
            }
        })
        .collect()
}

fn is_data(path: &Path) -> bool {
    path.extension().is_some_and(|ending| {
        ["yaml", "yml", "json", "jsonl"]
            .iter()
            .any(|known| ending.eq_ignore_ascii_case(known))
    })
}

fn read_with_refs(path: &Path) -> Result<Value> {
    fn follow(value: &Value, root: &Value, depth: usize) -> Value {
        match (
            value,
            value["$ref"]
                .as_str()
                .and_then(|to| root.pointer(to.strip_prefix('#')?)),
        ) {
            (_, Some(target)) if depth < 8 => follow(target, root, depth + 1),
            (Value::Array(items), _) => {
                items.iter().map(|item| follow(item, root, depth)).collect()
            }
            (Value::Object(object), _) => object
                .iter()
                .map(|(key, item)| (key.clone(), follow(item, root, depth)))
                .collect(),
            _ => value.clone(),
        }
    }
    files::read_data(path).map(|root| follow(&root, &root, 0))
}

fn with(object: &Value, key: &str, value: Value) -> Value {
    json::entries(object)
        .map(|(key, item)| (key.clone(), item.clone()))
        .chain([(key.to_owned(), value)])
        .collect()
}

/// Fills in `{{env.X}}` alone, as promptfoo does when it loads a config.
fn with_env(value: &Value, env: &Env) -> Value {
    let lookup = |name: &str| env.get(name).map(str::to_owned);
    let no_vars = Object::new();
    let scope = Scope::new(&no_vars, &lookup, Unknown::Keep);
    let mut value = value.clone();
    json::rewrite_strings(&mut value, &mut |text| {
        text.contains("env.")
            .then(|| scope.fill_text(text).ok())
            .flatten()
    });
    value
}

fn laid_over(env: &Env, block: &Value) -> Env {
    env.clone().with(&with_env(block, env))
}

/// A test over its defaults: assertions add up, and vars, options and metadata merge one level
/// deep.
fn over(default: &Value, test: &Value) -> Value {
    let mut merged = json::entries(default)
        .chain(json::entries(test))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect::<Value>();
    for key in ["vars", "options", "metadata"] {
        merged[key] = json::entries(&default[key])
            .chain(json::entries(&test[key]))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
    }
    let inherited = if test["options"]["disableDefaultAsserts"] == true {
        &[]
    } else {
        json::items(&default["assert"])
    };
    merged["assert"] = json!([inherited, json::items(&test["assert"])].concat());
    merged
}
