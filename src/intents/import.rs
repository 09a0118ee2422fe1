//! Reads case files and intents files that were written for other tools.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::tests_file::Case;
use crate::expect::{self, Assertion};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::{files, text};

const SHAPES: &str = "A case is {id, category, prompt, expected: {must_call, must_not_call}, notes}. \
    An intents file is {server_name, intents: [{id, intent, expected_tool, type, target_tool, notes}]}.";

/// The promptfoo tests for these files, in order.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Value>> {
    let mut tests = Vec::new();
    let mut ids = HashSet::new();
    for path in paths {
        let cases =
            cases_in(&files::read_data(path)?).map_err(|failure| failure.within(path.display()))?;
        for (place, case) in cases {
            let within = |failure: Failure| failure.within(format!("{}: {place}", path.display()));
            if case.id.as_ref().is_some_and(|id| !ids.insert(id.clone())) {
                return Err(within(
                    Failure::config("an earlier case has the same id")
                        .hint("Give each its own: reports know a test by its id."),
                ));
            }
            let test = case.into_test();
            check_rules(&test["assert"][0]["config"]).map_err(within)?;
            tests.push(test);
        }
    }
    Ok(tests)
}

fn check_rules(rules: &Value) -> Result<()> {
    let is_off = |value: &Value| *value == json!([]) || *value == false;
    let assertion = Assertion {
        config: rules.clone(),
        ..Assertion::default()
    };
    match expect::rules_of(&assertion) {
        Ok(_) => Ok(()),
        Err(failure) if json::entries(rules).all(|(_, value)| is_off(value)) => Err(failure.hint(
            "Name a tool in `must_call` or `must_not_call`, or write `expected: {no_calls: true}`.",
        )),
        Err(failure) => Err(failure),
    }
}

/// Each case, with its place for errors.
fn cases_in(data: &Value) -> Result<Vec<(String, Case)>> {
    if let Some(version) = data
        .get("intents")
        .and(data["version"].as_u64())
        .filter(|version| *version > 1)
    {
        return Err(Failure::config(format!(
            "it has format version {version}, and this release reads 1"
        ))
        .hint("Upgrade promptfoo-mcp-eval."));
    }
    let list = data.get("intents").unwrap_or(data);
    let items = list
        .as_array()
        .map_or(std::slice::from_ref(list), Vec::as_slice);
    if items.is_empty() {
        return Err(Failure::config("it has no cases").hint(SHAPES));
    }
    let read = |(index, item): (usize, &Value)| {
        let is_intent = data.get("intents").is_some() || item.get("intent").is_some();
        let id = item.get("id").map_or(String::new(), |id| {
            format!(" ({})", text::clip(&json::as_text(id), 60))
        });
        let place = format!(
            "{} {}{id}",
            if is_intent { "intent" } else { "case" },
            index + 1
        );
        let case = if is_intent {
            intent(item, &data["server_name"])
        } else {
            case(item)
        };
        case.map(|case| (place.clone(), case))
            .map_err(|failure| failure.within(place))
    };
    items.iter().enumerate().map(read).collect()
}

fn case(item: &Value) -> Result<Case> {
    let case = common(item, "prompt", "expected")?;
    match &item["expected"] {
        rules @ Value::Object(_) => Ok(Case {
            rules: json::pick(rules, |key| !rules[key].is_null()),
            ..case
        }),
        _ => Err(Failure::config("`expected` must be a map of rules").hint(SHAPES)),
    }
}

pub(super) fn intent(item: &Value, server: &Value) -> Result<Case> {
    let mut case = common(item, "intent", "expected_tool")?;
    case.rules = match &item["expected_tool"] {
        Value::Null => json!({"no_calls": true}),
        Value::String(tool) if !tool.trim().is_empty() => json!({"first": tool}),
        _ => {
            return Err(Failure::config(
                "`expected_tool` must be a tool's name, or null for no call",
            ));
        }
    };
    if let Some(kind) = item.get("type").filter(|kind| kind.is_string()) {
        case.metadata.entry("category").or_insert(kind.clone());
    }
    case.metadata
        .extend((!server.is_null()).then(|| ("server_name".to_owned(), server.clone())));
    Ok(case)
}

/// Every other key of the item is kept, as metadata.
fn common(item: &Value, request: &str, expectation: &str) -> Result<Case> {
    let fields = item
        .as_object()
        .ok_or_else(|| Failure::config("it is not a map of keys").hint(SHAPES))?;
    if let Some(missing) = [request, expectation]
        .into_iter()
        .find(|key| !fields.contains_key(*key))
    {
        let hint = text::nearest(missing, fields.keys().map(String::as_str))
            .map_or(SHAPES.into(), |near| {
                format!("Is `{near}` meant to be that?")
            });
        return Err(Failure::config(format!("it has no `{missing}`")).hint(hint));
    }
    let text = item[request]
        .as_str()
        .filter(|text| !text.trim().is_empty());
    let others = fields.iter().filter(|(key, value)| {
        !["id", request, expectation].contains(&key.as_str()) && !value.is_null()
    });
    Ok(Case {
        id: fields
            .get("id")
            .filter(|id| !id.is_null())
            .map(|id| json::as_text(id).into()),
        request: text
            .ok_or_else(|| Failure::config(format!("`{request}` must be text that is not empty")))?
            .to_owned(),
        rules: Value::Null,
        metadata: others
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect::<Object>(),
    })
}
