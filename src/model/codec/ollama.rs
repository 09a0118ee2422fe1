//! Ollama's native chat API, the only one of its APIs that takes `num_ctx`.

use serde_json::{Value, json};

use super::{CallShape, Codec, Prompt, Reader, chat, usage};
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, Part, Reply, Turn, text_of};

pub const CODEC: Codec = Codec {
    encode,
    tool: chat::tool,
    decode,
    keys: &["message", "done", "done_reason", "prompt_eval_count", "eval_count"],
};

const CALL: CallShape =
    CallShape { id: "id", inner: Some("function"), arguments: "arguments", arguments_are_text: false };

fn encode(prompt: Prompt) -> Value {
    let mut messages = Vec::from_iter(
        (!prompt.system.is_empty()).then(|| json!({"role": "system", "content": prompt.system})),
    );
    for message in prompt.messages {
        match message {
            Message::User(parts) => messages.push(user(parts)),
            Message::Assistant(turn) => messages.push(turn.raw.clone().unwrap_or_else(|| {
                let calls = turn.calls.iter().map(|c| json!({"id": c.id, "function": {"name": c.name, "arguments": c.arguments.replayed()}}));
                json!({"role": "assistant", "content": turn.text, "tool_calls": calls.collect::<Value>()})
            })),
            Message::Results(results) => {
                messages.extend(results.iter().map(|result| {
                    json!({"role": "tool", "tool_call_id": result.id, "tool_name": result.name, "content": result.flagged_text()})
                }));
                messages.extend(chat::images_of(results).map(|parts| user(&parts)));
            }
        }
    }
    // Left alone, Ollama drops old messages from a prompt that is too long, and says nothing.
    let off = |key| (key, false.into());
    json::object([("messages", messages.into()), off("stream"), off("truncate"), off("shift")])
}

fn user(parts: &[Part]) -> Value {
    let mut message = json!({"role": "user", "content": text_of(parts)});
    let images: Vec<_> = parts
        .iter()
        .filter_map(|part| if let Part::Image { data, .. } = part { Some(data) } else { None })
        .collect();
    if !images.is_empty() {
        message["images"] = json!(images);
    }
    message
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut message = Some(reply["message"].clone()).filter(Value::is_object).ok_or("it has no `message`")?;
    if reply["done"] == false {
        return Err("the model stopped before it was done".into());
    }
    message["role"] = "assistant".into();
    // Ollama delivers only the calls that it parsed whole, so none is cut off.
    let raw_calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    let calls = reader.calls(raw_calls, &CALL, false);
    Ok(Reply {
        turn: Turn { text: str_of(&message["content"]).to_owned(), calls, raw: Some(message) },
        finish: if reply["done_reason"] == "length" { Finish::Length } else { Finish::Done },
        usage: usage(reply, ["/prompt_eval_count", "/eval_count", "", "", ""]),
        ..Reply::default()
    })
}
