//! Puts the events of each API's stream together as the reply that it would have sent whole.
//!
//! Each function gives `None` when the stream ended before the reply did.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::json::{self, str_of};

/// Adds a piece of text or of a list to what came before. Anything else is whole.
fn append(whole: &mut Value, piece: &Value) {
    match (&mut *whole, piece) {
        (_, Value::Null) => {}
        (Value::String(text), Value::String(more)) => text.push_str(more),
        (Value::Array(items), Value::Array(more)) => items.extend_from_slice(more),
        // Mistral's `content` is a list while the model thinks, and text after that.
        (Value::Array(items), Value::String(more)) => {
            items.push(json!({"type": "text", "text": more}))
        }
        _ => *whole = piece.clone(),
    }
}

fn set_unless_null(whole: &mut Value, key: &str, value: &Value) {
    if !value.is_null() {
        whole[key] = value.clone();
    }
}

pub fn chat(events: &[Value]) -> Option<Value> {
    let mut reply = json!({});
    let mut choices = BTreeMap::new();
    for event in events {
        for key in ["usage", "service_tier"] {
            set_unless_null(&mut reply, key, &event[key]);
        }
        set_unless_null(&mut reply, "usage", &event["x_groq"]["usage"]);
        for piece in json::items(&event["choices"]) {
            let index = piece["index"].as_u64().unwrap_or(0);
            let choice = choices.entry(index).or_insert_with(
                || json!({"index": index, "message": {"role": "assistant", "content": null}}),
            );
            for key in ["finish_reason", "native_finish_reason"] {
                set_unless_null(choice, key, &piece[key]);
            }
            add_chat_delta(&mut choice["message"], &piece["delta"]);
        }
    }
    // Snowflake gives no reason, and counts the tokens last.
    let is_counted = events
        .last()
        .is_some_and(|last| last["usage"]["completion_tokens"].as_u64() > Some(0));
    let is_first_count = events
        .iter()
        .filter(|event| event["usage"]["completion_tokens"].as_u64() > Some(0))
        .count()
        == 1;
    let has_no_reason = |choice: &Value| str_of(&choice["finish_reason"]).is_empty();
    if choices.is_empty()
        || (choices.values().all(has_no_reason) && !(is_counted && is_first_count))
    {
        return None;
    }
    for choice in choices.values_mut() {
        let calls = choice["message"]
            .get_mut("tool_calls")
            .and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten().filter_map(Value::as_object_mut) {
            call.shift_remove("index");
        }
    }
    reply["choices"] = choices.into_values().collect();
    Some(reply)
}

fn add_chat_delta(message: &mut Value, delta: &Value) {
    for (key, piece) in json::entries(delta).filter(|(_, piece)| !piece.is_null()) {
        match key.as_str() {
            "role" => {}
            "tool_calls" => add_to_list(&mut message[key], piece, call_of, add_to_call),
            "reasoning_details" => add_to_list(&mut message[key], piece, detail_of, add_to_detail),
            "function_call" => add_to_function(&mut message[key], piece),
            _ => append(&mut message[key], piece),
        }
    }
}

/// `place_of` says which item a piece belongs to, or `None` when it starts a new one.
fn add_to_list(
    list: &mut Value,
    pieces: &Value,
    place_of: fn(&[Value], &Value) -> Option<usize>,
    add: fn(&mut Value, &Value),
) {
    let mut items = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    for piece in json::items(pieces).iter().filter(|piece| piece.is_object()) {
        match place_of(&items, piece) {
            Some(place) => add(&mut items[place], piece),
            None => items.push(piece.clone()),
        }
    }
    *list = items.into();
}

/// Endpoints leave indexes out, reuse them, or count pieces with them, and the same goes for ids.
/// Only a name is a sure sign that a call starts.
fn call_of(calls: &[Value], piece: &Value) -> Option<usize> {
    let id = str_of(&piece["id"]);
    let by_index = calls
        .iter()
        .rposition(|call| piece["index"].is_null() || call["index"] == piece["index"]);
    if str_of(&piece["function"]["name"]).is_empty() {
        return by_index.or(calls.len().checked_sub(1).filter(|_| id.is_empty()));
    }
    by_index.filter(|place| {
        let call = &calls[*place];
        let is_open = json::parse(str_of(&call["function"]["arguments"])).is_err();
        let is_repeat = !id.is_empty() && call["function"] == piece["function"];
        (id.is_empty() || call["id"] == id) && (is_open || is_repeat)
    })
}

fn add_to_call(call: &mut Value, piece: &Value) {
    if call["function"] == piece["function"] && piece["function"]["name"].is_string() {
        return;
    }
    for (key, value) in json::entries(piece).filter(|(_, value)| *value != "") {
        if key == "function" {
            add_to_function(&mut call[key], value);
        } else {
            set_unless_null(call, key, value);
        }
    }
}

fn add_to_function(function: &mut Value, piece: &Value) {
    if !function.is_object() {
        *function = json!({});
    }
    // Some endpoints repeat the name in every piece.
    if function["name"] != piece["name"] {
        append(&mut function["name"], &piece["name"]);
    }
    // Gemini may open a call with empty arguments, and then send the real ones.
    if function["arguments"] == "{}" && str_of(&piece["arguments"]).starts_with('{') {
        function["arguments"] = Value::Null;
    }
    append(&mut function["arguments"], &piece["arguments"]);
}

/// OpenRouter's reasoning, whose signature holds only for a block that is put together again.
fn detail_of(details: &[Value], piece: &Value) -> Option<usize> {
    let is_same =
        |detail: &Value| detail["type"] == piece["type"] && detail["index"] == piece["index"];
    details
        .iter()
        .rposition(is_same)
        .filter(|_| piece["data"].is_null())
}

fn add_to_detail(detail: &mut Value, piece: &Value) {
    for (key, value) in json::entries(piece) {
        if ["text", "summary", "signature"].contains(&key.as_str()) {
            append(&mut detail[key], value);
        } else {
            set_unless_null(detail, key, value);
        }
    }
}

pub fn responses(events: &[Value]) -> Option<Value> {
    let is_last = |event: &&Value| {
        [
            "response.completed",
            "response.incomplete",
            "response.failed",
        ]
        .contains(&str_of(&event["type"]))
    };
    let mut reply =
        Some(events.iter().rfind(is_last)?["response"].clone()).filter(Value::is_object)?;
    let done = events
        .iter()
        .filter(|event| event["type"] == "response.output_item.done");
    let done = done.map(|event| &event["item"]);
    // Some endpoints do not repeat the items at the end.
    if json::items(&reply["output"]).is_empty() {
        reply["output"] = done.clone().cloned().collect();
    }
    // OpenAI encrypts the reasoning twice, and asks for the finished item's to be sent back.
    for finished in done.filter(|item| item["encrypted_content"].is_string()) {
        let mut items = reply["output"].as_array_mut()?.iter_mut();
        if let Some(item) =
            items.find(|item| item["id"] == finished["id"] && item["type"] == finished["type"])
        {
            item["encrypted_content"] = finished["encrypted_content"].clone();
        }
    }
    Some(reply)
}

pub fn anthropic(events: &[Value]) -> Option<Value> {
    let mut reply = json!({"role": "assistant", "usage": {}});
    // Each block, with the JSON text of its input so far.
    let mut blocks: BTreeMap<Option<u64>, (Value, String)> = BTreeMap::new();
    for event in events {
        let delta = &event["delta"];
        let index = event["index"].as_u64();
        match str_of(&event["type"]) {
            // A reply that is one call from code comes whole in this event.
            "message_start" => {
                let message = &event["message"];
                set_unless_null(&mut reply, "stop_reason", &message["stop_reason"]);
                let whole = (0..).zip(json::items(&message["content"]));
                blocks.extend(
                    whole.map(|(index, block)| (Some(index), (block.clone(), String::new()))),
                );
            }
            "content_block_start" if event["content_block"].is_object() => {
                blocks.insert(index, (event["content_block"].clone(), String::new()));
            }
            "content_block_delta" => {
                let (block, input) = blocks.get_mut(&index)?;
                input.push_str(str_of(&delta["partial_json"]));
                for key in ["text", "thinking", "signature"]
                    .into_iter()
                    .filter(|key| delta[key].is_string())
                {
                    append(&mut block[key], &delta[key]);
                }
            }
            "message_delta" => set_unless_null(&mut reply, "stop_reason", &delta["stop_reason"]),
            _ => {}
        }
        for (key, count) in
            json::entries(&event["message"]["usage"]).chain(json::entries(&event["usage"]))
        {
            set_unless_null(&mut reply["usage"], key, count);
        }
    }
    reply.get("stop_reason")?;

    let with_input = |(mut block, input): (Value, String)| {
        if !input.is_empty() {
            // What is no JSON stays text, and is then read as the model's mistake.
            block["input"] = json::parse(&input).unwrap_or_else(|_| input.into());
        }
        block
    };
    reply["content"] = blocks.into_values().map(with_input).collect();
    Some(reply)
}

pub fn ollama(events: &[Value]) -> Option<Value> {
    let mut reply = events.last().filter(|last| last["done"] == true)?.clone();
    let mut message = json!({"role": "assistant"});
    for event in events {
        for (key, piece) in json::entries(&event["message"]).filter(|(key, _)| *key != "role") {
            append(&mut message[key], piece);
        }
    }
    reply["message"] = message;
    Some(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls_of(pieces: &[Value]) -> Value {
        let mut events: Vec<_> = pieces
            .iter()
            .map(|call| json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
            .collect();
        assert_eq!(chat(&events), None, "it has not finished yet");
        events.push(json!({"choices": [{"finish_reason": "stop"}]}));
        let reply = chat(&events).unwrap();
        let calls = json::items(&reply["choices"][0]["message"]["tool_calls"]);
        calls
            .iter()
            .map(|call| {
                format!(
                    "{}{}",
                    str_of(&call["function"]["name"]),
                    str_of(&call["function"]["arguments"])
                )
            })
            .collect()
    }

    #[test]
    fn calls_come_apart_however_an_endpoint_numbers_them() {
        let piece = |index: Value, id: &str, name: &str, arguments: &str| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        let (none, zero, one) = (Value::Null, json!(0), json!(1));
        let second = || piece(json!(7), "z", "b", "{}");
        for pieces in [
            vec![
                piece(zero.clone(), "x", "a", "{"),
                piece(zero.clone(), "y", "", "}"),
                second(),
            ],
            vec![
                piece(zero.clone(), "x", "a", "{"),
                piece(one.clone(), "", "", "}"),
                second(),
            ],
            vec![
                piece(zero.clone(), "x", "a", "{}"),
                piece(zero.clone(), "", "", "{}"),
                second(),
                second(),
            ],
            vec![
                piece(zero.clone(), "x", "a", "{"),
                piece(one.clone(), "y", "b", "{"),
                piece(zero.clone(), "", "", "}"),
                piece(one, "", "", "}"),
            ],
            vec![
                piece(zero.clone(), "x", "a", "{}"),
                piece(zero.clone(), "y", "b", "{}"),
            ],
            vec![
                piece(none.clone(), "", "a", "{}"),
                piece(none, "", "b", "{}"),
            ],
            vec![
                piece(zero.clone(), "x", "a", "{"),
                piece(zero.clone(), "x", "a", "}"),
                piece(zero, "x", "b", "{}"),
            ],
        ] {
            assert_eq!(calls_of(&pieces), json!(["a{}", "b{}"]), "{pieces:?}");
        }
    }

    #[test]
    fn signed_reasoning_is_one_block_again() {
        let event = |detail: Value| json!({"choices": [{"delta": {"reasoning_details": [detail]}, "finish_reason": "stop"}]});
        let events = [
            json!({"type": "t", "text": "a"}),
            json!({"type": "t", "text": "b", "signature": "s"}),
        ]
        .map(event);
        let details = &chat(&events).unwrap()["choices"][0]["message"]["reasoning_details"];
        assert_eq!(
            *details,
            json!([{"type": "t", "text": "ab", "signature": "s"}])
        );
    }
}
