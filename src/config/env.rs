//! The environment of one test: the process's, with the suite's `env:` blocks laid over it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Text;
use crate::failure::{Failure, Result};
use crate::json;
use crate::redact::Secrets;

#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, Option<Text>>")]
pub struct Env(Arc<BTreeMap<String, Option<Text>>>);

impl Env {
    /// Whether these name one variable. To Windows, `Path` is `PATH`.
    pub fn is_same(a: &str, b: &str) -> bool {
        if cfg!(windows) {
            a.eq_ignore_ascii_case(b)
        } else {
            a == b
        }
    }

    fn find(&self, name: &str) -> Option<&Option<Text>> {
        if cfg!(windows) {
            self.0
                .iter()
                .find(|(known, _)| Self::is_same(known, name))
                .map(|(_, value)| value)
        } else {
            self.0.get(name)
        }
    }

    fn set(mut self, (name, value): (String, Option<Text>)) -> Self {
        let variables = Arc::make_mut(&mut self.0);
        if cfg!(windows) {
            variables.retain(|known, _| !Self::is_same(known, &name));
        }
        variables.insert(name, value);
        self
    }

    pub fn of_process() -> Self {
        let text = |raw: OsString| {
            raw.into_string()
                .unwrap_or_else(|raw| raw.to_string_lossy().into())
        };
        std::env::vars_os()
            .map(|(name, value)| (text(name), text(value)))
            .collect()
    }

    /// With the variables of a `.env` file under it, as promptfoo has them.
    pub fn with_file(mut self, path: &std::path::Path) -> Self {
        for (name, value) in crate::files::read_env_file(path).unwrap_or_default() {
            if self.find(&name).is_none() {
                self = self.set((name, Some(Text(value))));
            }
        }
        self
    }

    /// With an `env:` block laid over it. `null` unsets a variable.
    pub fn with(self, block: &Value) -> Self {
        let text =
            |value: &Value| (!value.is_null()).then(|| Text(json::as_text(value).into_owned()));
        json::entries(block)
            .map(|(name, value)| (name.clone(), text(value)))
            .fold(self, Self::set)
    }

    pub fn under(self, over: Self) -> Self {
        Arc::unwrap_or_clone(over.0)
            .into_iter()
            .fold(self, Self::set)
    }

    /// An empty variable counts as unset: CI systems pass missing secrets that way.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.find(name)?
            .as_deref()
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)))
    }

    /// The variables for a process, which must not get those of these names.
    pub fn without(&self, names: &[String]) -> BTreeMap<String, String> {
        let kept =
            (self.iter()).filter(|(name, _)| !names.iter().any(|other| Self::is_same(other, name)));
        kept.map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Has `secrets` learn the credentials in these variables.
    pub fn tell(&self, secrets: &Secrets) {
        for (name, value) in self.iter() {
            secrets.add_named(name, value);
        }
    }

    /// The variable that the config key `key` names.
    pub fn required(&self, key: &str, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| {
            if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && (name.len() < 24 || name == name.to_uppercase())
            {
                Failure::config(format!(
                    "`{key}` names the environment variable {name}, which is not set"
                ))
                .hint(format!(
                    "Set {name}, or pass it with promptfoo's --env-file."
                ))
            } else {
                Failure::config(format!(
                    "`{key}` does not hold the name of an environment variable that is set"
                ))
                .hint("Write the variable's name there, not its value.")
            }
        })
    }

    /// A setting given in place or through its `...Envar` twin.
    pub fn either(
        &self,
        key: &str,
        value: &Option<Text>,
        variable: &Option<String>,
    ) -> Result<Option<String>> {
        match (value, variable) {
            (Some(value), _) => Ok(Some(value.to_string())),
            (None, Some(name)) => Ok(Some(
                self.required(&format!("{key}Envar"), name)?.to_owned(),
            )),
            (None, None) => Ok(None),
        }
    }

    /// A map given in place, with the entries of its `...Envar` twin. `secrets` learns each value
    /// that came from a variable, or whose name says that it is a credential.
    pub fn credentials(
        &self,
        key: &str,
        values: &BTreeMap<String, Text>,
        variables: &BTreeMap<String, String>,
        secrets: &Secrets,
    ) -> Result<BTreeMap<String, String>> {
        let mut all: BTreeMap<_, _> = values
            .iter()
            .map(|(name, value)| (name.clone(), value.to_string()))
            .collect();
        for (name, variable) in variables {
            let value = self.required(&format!("{key}Envar.{name}"), variable)?;
            all.insert(name.clone(), value.to_owned());
        }
        for (name, value) in &all {
            secrets.add_named(name, value);
        }
        for (name, variable) in variables {
            secrets.add(variable, &all[name]);
        }
        Ok(all)
    }
}

impl FromIterator<(String, String)> for Env {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(Arc::new(
            pairs
                .into_iter()
                .map(|(name, value)| (name, Some(Text(value))))
                .collect(),
        ))
    }
}

impl From<BTreeMap<String, Option<Text>>> for Env {
    fn from(block: BTreeMap<String, Option<Text>>) -> Self {
        block.into_iter().fold(Self::default(), Self::set)
    }
}
