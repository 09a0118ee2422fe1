//! Vars that promptfoo does not have, since they get their values as a test runs: `sandbox`,
//! `today`, and the named results of `setup`.
//!
//! A server may have written such a value. So it is never read as a template, a matcher or a
//! regular expression, as a test's own var may be.

use std::collections::BTreeMap;

use serde_json::Value;

pub const SANDBOX: &str = "sandbox";
pub const TODAY: &str = "today";

/// A var without a value is pending. Its placeholders stay in place until it has one.
#[derive(Debug, Default, Clone)]
pub struct LateVars(BTreeMap<String, Option<Value>>);

pub static NO_LATE_VARS: LateVars = LateVars(BTreeMap::new());

impl LateVars {
    pub fn add_pending(&mut self, name: &str) {
        self.0.insert(name.to_owned(), None);
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.to_owned(), Some(value));
    }

    pub fn all_pending(&self) -> Self {
        Self(self.0.keys().map(|name| (name.clone(), None)).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)?.as_ref()
    }

    pub fn is_pending(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(Option::is_none)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(String::as_str)
    }
}
