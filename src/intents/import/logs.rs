//! Message logs of OpenAI's and Anthropic's APIs: a list of messages, a request's body with or
//! without its response, or a list of either.

use serde_json::{Value, json};

use super::conversation::{Conversations, case_of_items};
use crate::failure::{Failure, Result};
use crate::json;
use crate::model;
use crate::trace::messages;

pub fn are_in(data: &Value) -> bool {
    !logs_in(data).is_empty()
}

pub fn read(data: &Value) -> Conversations {
    let read = |(number, log): (usize, Result<Vec<Value>>)| {
        let items = log.and_then(|log| messages::items_of(&log));
        (
            format!("conversation {number}"),
            items.and_then(case_of_items),
        )
    };
    (1..).zip(logs_in(data)).map(read).collect()
}

fn logs_in(data: &Value) -> Vec<Result<Vec<Value>>> {
    match messages_of(data) {
        Some(one) => vec![one],
        None => json::items(data).iter().filter_map(messages_of).collect(),
    }
}

/// The messages of one conversation.
fn messages_of(log: &Value) -> Option<Result<Vec<Value>>> {
    // A case may have messages of its own, beside its rules.
    if log.get("expected").is_some() {
        return None;
    }
    // A log of HTTP, as our own `dump` is, has each under `body`.
    let [request, response] = ["request", "response"].map(|side| {
        let side = log.get(side).unwrap_or(log);
        side.get("body").unwrap_or(side)
    });
    let events = response.get("events").map(json::items);
    let assembled = events.and_then(model::assemble);
    let response = assembled.as_ref().unwrap_or(response);
    let sent = match request
        .get("messages")
        .or(request.get("input"))
        .unwrap_or(request)
    {
        Value::String(text) if response["output"].is_array() => {
            vec![json!({"role": "user", "content": text})]
        }
        Value::Array(list) if list.iter().any(|item| item["role"].is_string()) => list.clone(),
        _ => return None,
    };
    if events.is_some() && assembled.is_none() {
        return Some(Err(Failure::config(
            "its stream ends before its reply does",
        )
        .hint("Import another file of the dump.")));
    }
    let system = [&request["system"], &request["instructions"]]
        .into_iter()
        .filter(|text| !text.is_null());
    let mut all: Vec<_> = system
        .map(|text| json!({"role": "system", "content": text}))
        .collect();
    all.extend(sent);
    // What came back, from Chat Completions, Ollama, Anthropic or the Responses API.
    let replies = [
        &response["choices"][0]["message"],
        &response["message"],
        response,
    ];
    all.extend(
        replies
            .into_iter()
            .filter(|reply| reply["role"].is_string())
            .cloned(),
    );
    all.extend_from_slice(json::items(&response["output"]));
    Some(Ok(all))
}
