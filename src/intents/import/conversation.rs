//! A conversation that took place, as a test: the user's turns, and its calls as rules to edit.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;
use crate::json;
use crate::syntax::template::escape;
use crate::trace::messages::Item;
use crate::trace::{Call, Event, Trace};

/// Each conversation of a file, or why it cannot be a test, with its place there.
pub type Conversations = Vec<(String, Result<Case>)>;

/// One log that cannot be a test does not stop the others. Equal conversations are one test.
pub fn cases_of(
    conversations: Result<Conversations>,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Case)>> {
    let mut cases = Vec::new();
    let mut left_out = Vec::new();
    let mut seen = HashSet::new();
    for (place, read) in conversations? {
        match read {
            Ok(case)
                if seen.insert(json::digest((
                    &case.history,
                    &case.request,
                    &case.options,
                    &case.rules,
                ))) =>
            {
                cases.push((place, case));
            }
            Ok(_) => {}
            Err(failure) => left_out.push(failure.within(place)),
        }
    }
    if cases.is_empty() {
        let none = || {
            Failure::config("it has no conversation")
                .hint("Export one that has a user's message and a reply.")
        };
        return Err(left_out.into_iter().next().unwrap_or_else(none));
    }
    notes.extend(
        left_out
            .iter()
            .map(|failure| format!("Left out {}", failure.message)),
    );
    Ok(cases)
}

pub fn case_of(trace: &Trace) -> Result<Case> {
    let mut turns = user_turns(trace).into_iter();
    let request = turns.next().ok_or_else(|| {
        Failure::config("it has no text from the user").hint("A test needs what the user said.")
    })?;
    let has_reply = |event: &Event| {
        matches!(
            event,
            Event::Assistant { turn: 1.., .. } | Event::Call { .. }
        )
    };
    if !trace.events.iter().any(has_reply) {
        return Err(
            Failure::config("it has no reply, so it shows nothing to expect")
                .hint("Log the model's messages too."),
        );
    }
    let mut case = Case {
        request,
        logged_results: Some(trace.tool_calls.iter().map(Call::value).collect()),
        rules: rules_for(&trace.tool_calls),
        ..Case::default()
    };
    let later: Vec<_> = turns.map(|text| escape(&text)).collect();
    // The log does not show what a last, unanswered message should lead to.
    if trace.tool_calls.is_empty() && matches!(trace.events.last(), Some(Event::User { .. })) {
        let answered = (1..=later.len().max(1)).map(|turn| (turn.to_string(), case.rules.clone()));
        case.rules = json!({"turns": Value::from_iter(answered)});
    }
    if !later.is_empty() {
        case.options.insert("user".into(), json!({"turns": later}));
    }
    Ok(case)
}

/// The same for another host's conversation, whose system prompt is part of what happened.
pub fn case_of_items(items: Vec<Item>) -> Result<Case> {
    if let Some(Item::Attachment(kind)) = items
        .iter()
        .find(|item| matches!(item, Item::Attachment(_)))
    {
        return Err(Failure::config(format!("the user's message has an image or a file ({kind}), without which the test would ask something else"))
            .hint("Write this test by hand, with that part in its prompt."));
    }
    let trace = Trace::of_items(items, 0);
    let mut case = case_of(&trace)?;
    let mut parts = Vec::new();
    for event in &trace.events {
        if let Event::System { text } = event {
            parts.push(text.as_str());
        }
    }
    if !parts.is_empty() {
        case.options
            .insert("system".into(), escape(&parts.join("\n\n")).into());
    }
    Ok(case)
}

/// Messages with no reply between them are one turn.
fn user_turns(trace: &Trace) -> Vec<String> {
    let mut turns: Vec<String> = Vec::new();
    let mut was_answered = true;
    for event in &trace.events {
        match (event, turns.last_mut()) {
            (Event::User { text, .. }, _) if text.trim().is_empty() => {}
            (Event::User { text, turn: 1.. }, Some(last)) if !was_answered => {
                *last += &format!("\n\n{text}")
            }
            (Event::User { text, turn: 1.. }, _) => {
                turns.push(text.clone());
                was_answered = false;
            }
            (Event::Assistant { .. } | Event::Call { .. }, _) => was_answered = true,
            _ => {}
        }
    }
    turns
}

/// A call that failed is no model's duty to repeat, unless it is all that there was.
fn rules_for(calls: &[Call]) -> Value {
    if calls.is_empty() {
        return json!({"no_calls": true});
    }
    let has_success = calls.iter().any(|call| !call.is_error);
    let mut patterns = Vec::new();
    for call in calls.iter().filter(|call| !call.is_error || !has_success) {
        let mut pattern = json!({"tool": call.name});
        if json::entries(&call.input).next().is_some() {
            pattern["args"] = as_literal(&call.input);
        }
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    json!({"must_call": patterns})
}

/// A matcher for just this value, that also gets through promptfoo.
fn as_literal(value: &Value) -> Value {
    // promptfoo follows a `$ref` as it loads a suite, and a key in braces would be a template.
    let is_writable = |key: &str| key != "$ref" && !key.contains('{');
    let mut literal = match value {
        Value::Array(items) => items.iter().map(as_literal).collect(),
        Value::Object(_) if !json::entries(value).all(|(key, _)| is_writable(key)) => {
            json!({"$exists": true})
        }
        Value::Object(object) if object.keys().any(|key| key.starts_with('$')) => {
            json!({"$eq": value})
        }
        Value::Object(object) => object
            .iter()
            .map(|(key, item)| (key.clone(), as_literal(item)))
            .collect(),
        scalar => scalar.clone(),
    };
    json::quote_long_numbers(&mut literal);
    literal
}
