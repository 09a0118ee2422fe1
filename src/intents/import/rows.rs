//! Our own results: what `promptfoo eval -o` wrote, or some of its rows.

use serde_json::{Value, json};

use super::conversation::{Conversations, case_of};
use crate::config::Role;
use crate::failure::Result;
use crate::intents::tests_file::Case;
use crate::json;
use crate::record;
use crate::syntax::template;
use crate::trace::{Event, Fact, Trace};

const UNSEEN_REQUEST: &str = "TODO: what the user asked";

pub fn are_in(data: &Value) -> bool {
    rows_in(data).iter().any(|row| {
        row.get("success").is_some() && row.get("provider").is_some() || Trace::is_in(trace_in(row))
    })
}

pub fn read(data: &Value, only: Option<&str>, notes: &mut Vec<String>) -> Result<Conversations> {
    let rows = rows_in(data);
    let names: Vec<_> = rows.iter().copied().flat_map(names_of).collect();
    let only = only.map(|wanted| record::test_called(wanted, names.iter().map(String::as_str)));
    let (only, mut conversations) = (only.transpose()?, Vec::new());
    for (number, row) in (1..).zip(&rows) {
        if only
            .as_ref()
            .is_some_and(|only| !names_of(row).any(|name| name == *only))
        {
            continue;
        }
        let metadata = trace_in(row);
        if Trace::is_in(row) {
            notes.push(format!(
                "A proxy does not see the user's words. Write them in place of \"{UNSEEN_REQUEST}\""
            ));
        }
        if metadata.get("fixtures").is_some() {
            notes.push(format!(
                "Row {number} has values from `setup` as they were in that run. Write them as {{{{name.id}}}} again."
            ));
        }
        conversations.push((
            format!("row {number}"),
            Trace::read(metadata).and_then(|trace| case_of_row(row, trace)),
        ));
    }
    Ok(conversations)
}

/// The file that `proxy` writes is a trace by itself.
fn trace_in(row: &Value) -> &Value {
    row.pointer("/response/metadata").unwrap_or(row)
}

fn rows_in(data: &Value) -> Vec<&Value> {
    json::past_lists(data.pointer("/results/results").unwrap_or(data))
}

fn names_of(row: &Value) -> impl Iterator<Item = String> {
    [&row["metadata"]["id"], &row["testCase"]["description"]]
        .into_iter()
        .filter(|name| !name.is_null())
        .map(|name| json::as_text(name).into_owned())
}

fn case_of_row(row: &Value, mut trace: Trace) -> Result<Case> {
    if trace.lacks(Fact::Request) {
        let text = UNSEEN_REQUEST.into();
        trace.events.insert(0, Event::User { text, turn: 1 });
    }
    let mut case = case_of(&trace)?;
    case.history = history_of(&trace);
    let scene = json::pick(&row["testCase"]["options"], |key| Role::Scene.is_of(key));
    let is_used = |name: &str| {
        json::strings(&scene)
            .iter()
            .any(|text| template::uses(text, name))
    };
    case.vars = json::entries(&row["testCase"]["vars"])
        .filter(|(name, _)| is_used(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    case.options
        .extend(json::entries(&scene).map(|(key, value)| (key.clone(), value.clone())));
    // The dates in the rules were reckoned from this one.
    if let Some(date) = &trace.today {
        case.options.insert("today".into(), date.as_str().into());
    }
    Ok(case)
}

/// The messages that the test's prompt gave before its first turn.
fn history_of(trace: &Trace) -> Vec<Value> {
    let mut history = Vec::new();
    for event in &trace.events {
        match event {
            Event::User { text, turn: 0 } => history.push(json!({"role": "user", "content": text})),
            Event::Assistant { text, turn: 0, .. } => {
                history.push(json!({"role": "assistant", "content": text}))
            }
            Event::UncountedCall {
                name,
                input,
                output,
            } => {
                let id = format!("call_{}", history.len());
                let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
                history.push(json!({"role": "assistant", "content": null, "tool_calls": [call]}));
                history.push(json!({"role": "tool", "tool_call_id": id, "content": output}));
            }
            Event::System { .. } | Event::Instructions { .. } => {}
            _ => break,
        }
    }
    history
}
