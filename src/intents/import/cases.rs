//! Case files and intents files that were written for other tools.

use serde_json::{Value, json};

use crate::driver::opening::Opening;
use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;
use crate::json::{self, Object};
use crate::text;

const SHAPES: &str = "A case is {id, category, history, prompt, expected: {must_call, must_not_call}, notes}. \
    An intents file is {server_name, intents: [{id, intent, expected_tool, type, target_tool, notes}]}.";

/// Whether the data has a key of a case or an intent, or one that is nearly that.
pub fn are_in(data: &Value) -> bool {
    let is_ours = |key: &String| {
        text::nearest(
            key,
            ["intents", "intent", "expected_tool", "expected", "prompt"],
        )
        .is_some()
    };
    *data == json!([])
        || json::past_lists(data)
            .into_iter()
            .flat_map(json::entries)
            .any(|(key, _)| is_ours(key))
}

/// Each case, with its place for errors.
pub fn read(data: &Value) -> Result<Vec<(String, Case)>> {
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

pub fn intent(item: &Value, server: &Value) -> Result<Case> {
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
        !["id", "history", request, expectation].contains(&key.as_str()) && !value.is_null()
    });
    Ok(Case {
        id: fields
            .get("id")
            .filter(|id| !id.is_null())
            .map(|id| json::as_text(id).into()),
        request: text
            .ok_or_else(|| Failure::config(format!("`{request}` must be text that is not empty")))?
            .to_owned(),
        history: history_of(item)?,
        metadata: others
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect::<Object>(),
        ..Case::default()
    })
}

fn history_of(item: &Value) -> Result<Vec<Value>> {
    let history = match &item["history"] {
        Value::Null => Vec::new(),
        Value::Array(messages) => messages.clone(),
        _ => {
            return Err(Failure::config(
                "`history` must be a list of messages, each {role, content}",
            ));
        }
    };
    Opening::read(&history).map_err(|failure| failure.within("`history`"))?;
    Ok(history)
}
