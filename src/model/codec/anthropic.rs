//! Anthropic Messages.

use serde_json::{Value, json};

use super::{CallShape, Codec, Prompt, Reader, text_of_blocks, usage};
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, NO_CONTENT, Part, Reply, Turn};
use crate::model::wire::WireTool;

pub const CODEC: Codec = Codec { encode, tool, decode, keys: &["content", "stop_reason", "usage"] };

const CALL: CallShape = CallShape { id: "id", inner: None, arguments: "input", arguments_are_text: false };

fn encode(prompt: Prompt) -> Value {
    let mut messages = Vec::new();
    if !matches!(prompt.messages.first(), Some(Message::User(_))) {
        messages.push(json!({"role": "user", "content": blocks([])}));
    }
    for message in prompt.messages {
        let (role, content) = match message {
            Message::User(parts) => ("user", blocks(parts.iter().map(block))),
            Message::Assistant(Turn { raw: Some(raw), .. }) => {
                ("assistant", blocks(json::items(raw).iter().cloned()))
            }
            Message::Assistant(turn) => {
                let calls = turn.calls.iter().map(|call| {
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments.replayed()})
                });
                (
                    "assistant",
                    blocks(std::iter::once(json!({"type": "text", "text": turn.text})).chain(calls)),
                )
            }
            Message::Results(results) => {
                let results = results.iter().map(|result| {
                    let content = match &result.parts[..] {
                        [Part::Text(only)] if !only.trim().is_empty() => only.as_str().into(),
                        parts => blocks(parts.iter().map(block)),
                    };
                    json::object([
                        ("type", "tool_result".into()),
                        ("tool_use_id", result.id.as_str().into()),
                        ("content", content),
                        ("is_error", result.is_error.into()),
                    ])
                });
                ("user", results.collect())
            }
        };
        messages.push(json::object([("role", role.into()), ("content", content)]));
    }
    let mut body = json::object([("messages", messages.into())]);
    if !prompt.system.is_empty() {
        body["system"] = prompt.system.into();
    }
    body
}

fn tool(tool: &WireTool) -> Value {
    match tool.description.as_str() {
        "" => json!({"name": tool.name, "input_schema": tool.schema}),
        description => json!({"name": tool.name, "description": description, "input_schema": tool.schema}),
    }
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image { mime, data } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime, "data": data}})
        }
        Part::ImageUrl(url) => json!({"type": "image", "source": {"type": "url", "url": url}}),
    }
}

/// The API refuses a blank text block, and a message with no block.
fn blocks(all: impl IntoIterator<Item = Value>) -> Value {
    let kept: Vec<_> = all
        .into_iter()
        .filter(|block| block["type"] != "text" || !str_of(&block["text"]).trim().is_empty())
        .collect();
    if kept.is_empty() { json!([{"type": "text", "text": NO_CONTENT}]) } else { kept.into() }
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut content = match &reply["content"] {
        Value::Array(blocks) => blocks.clone(),
        // Ollama sends null for an empty reply.
        Value::Null if reply["stop_reason"].is_string() => Vec::new(),
        _ => return Err("it has no `content`".into()),
    };
    let stop = str_of(&reply["stop_reason"]);
    let finish = match stop {
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "refusal" => Finish::Refused,
        "pause_turn" => Finish::Paused,
        "tool_use" | "schema_enforcement_failed"
            if !content.iter().any(|block| block["type"] == "tool_use") =>
        {
            return Err(format!("its `stop_reason` is `{stop}`, with no call"));
        }
        _ => Finish::Done,
    };
    let cut_in_a_call =
        finish == Finish::Length && content.last().is_some_and(|block| block["type"] == "tool_use");
    let uses = content.iter_mut().filter(|block| block["type"] == "tool_use");
    let calls = match stop {
        "schema_enforcement_failed" => uses
            .map(|call| reader.call(call, &CALL, Some("the API could not hold them to the schema")))
            .collect(),
        _ => reader.calls(uses, &CALL, cut_in_a_call),
    };
    let pointers = [
        "/usage/input_tokens",
        "/usage/output_tokens",
        "/usage/cache_read_input_tokens",
        "/usage/cache_creation_input_tokens",
        "/usage/output_tokens_details/thinking_tokens",
    ];
    let mut usage = usage(reply, pointers);
    usage.prompt = usage.prompt.saturating_add(usage.cached).saturating_add(usage.cache_write);
    let turn = Turn { text: text_of_blocks(&reply["content"], "text"), calls, raw: Some(content.into()) };
    Ok(Reply { turn, finish, usage, ..Reply::default() })
}
