//! What a test is known by, and what its metadata says of it.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::text;

#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestId {
    /// Of its `id`, or else of its description and vars. It outlasts an edit to its options or rules.
    pub family: String,
    /// Tells the tests of one family apart.
    pub variant: String,
}

#[derive(Debug, Default, Clone)]
pub struct TestInfo {
    pub id: TestId,
    pub name: String,
    pub category: Option<String>,
    pub critical: bool,
    pub known_failure: Option<String>,
    /// Those that its solution calls.
    pub solution_tools: Vec<String>,
    /// These three are as the suite has them.
    pub given_id: Option<String>,
    pub description: Option<String>,
    pub vars: Object,
}

impl TestInfo {
    /// `test` is in promptfoo's form: `{description, vars, options, assert, metadata}`.
    pub fn of(test: &Value) -> Self {
        let marked = |key: &str| {
            let mut metadata = json::entries(&test["metadata"]);
            metadata.find_map(|(own, value)| as_words(value).filter(|_| text::folded(own) == key))
        };
        let is_no = |word: String| text::is_among("false no n off 0", &word.to_lowercase());
        let critical = marked("critical").is_some_and(|word| !is_no(word));
        let (given_id, category) = (marked("id"), marked("category"));
        let known_failure = marked("knownfailure");
        let description = as_words(&test["description"]);
        // Those that promptfoo adds differ on every run.
        let vars = json::pick(&test["vars"], |name| !name.starts_with("__"));
        // A test in another order of the tools is the same test, and `report` holds the orders
        // against each other. So is one that has gained a solution.
        let options = json::pick(&test["options"], |key| {
            key != "toolOrder" && key != "solution"
        });
        let id = TestId {
            family: match &given_id {
                Some(id) => json::digest(id),
                None => json::digest((&test["description"], &vars)),
            },
            variant: json::digest((
                (&description, &vars, critical, &category, &known_failure),
                [&options, &test["assert"]].map(without_graders),
                &test["metadata"]["expected"],
            )),
        };
        let vars = vars.as_object().cloned().unwrap_or_default();
        let by_vars = || text::clip(&text::list(vars.values().map(json::as_text), 3), 80).into();
        Self {
            name: (given_id.clone().or(description.clone())).unwrap_or_else(by_vars),
            id,
            category,
            critical,
            known_failure,
            solution_tools: (json::items(&test["options"]["solution"]).iter())
                .filter_map(|step| Some(step["tool"].as_str()?.to_owned()))
                .collect(),
            given_id,
            description,
            vars,
        }
    }
}

/// `false` and blank text are no value.
fn as_words(value: &Value) -> Option<String> {
    let words = json::as_text(value).trim().to_owned();
    (*value != false && !value.is_null() && !words.is_empty()).then_some(words)
}

/// promptfoo stores a grader as the live object, which may differ from one repeat to the next.
fn without_graders(value: &Value) -> Value {
    if let Value::Array(assertions) = value {
        return assertions.iter().map(without_graders).collect();
    }
    let mut own = json::pick(value, |key| key != "provider");
    if let Some(inner) = own.get_mut("assert") {
        *inner = without_graders(inner);
    }
    own
}

/// The name that `--test` means: that one, or the only one that it is a part of.
pub fn test_called<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<String> {
    let names: BTreeSet<_> = names.collect();
    let alike: Vec<_> = names.iter().filter(|name| name.contains(wanted)).collect();
    match alike[..] {
        _ if names.contains(wanted) => Ok(wanted.to_owned()),
        [only] => Ok((*only).to_owned()),
        [] => Err(Failure::config(format!("no test is called `{wanted}`"))
            .hint(text::suggest(wanted, names.iter().copied()))),
        _ => Err(
            Failure::config(format!("`{wanted}` is a part of several tests' names"))
                .hint(format!("Name one of: {}.", text::list(alike, 10))),
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn critical_has_one_reading() {
        for (metadata, is_critical) in [
            (json!({"Critical": true}), true),
            (json!({"critical": "yes"}), true),
            (json!({"critical": 1}), true),
            (json!({"critical": "No"}), false),
            (json!({"critical": " "}), false),
            (json!({"critical": 0}), false),
        ] {
            let test = TestInfo::of(&json!({"metadata": metadata}));
            assert_eq!(test.critical, is_critical, "{metadata}");
        }
    }
}
