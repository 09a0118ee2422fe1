//! Ollama's native chat API, the only one of its APIs that takes `num_ctx`.

use serde_json::{Value, json};

use super::reader::{CallShape, Reader, usage};
use super::request::{Encoded, Prompt, Request};
use super::{Codec, Framing, chat, stream};
use crate::config::sampling::OLLAMA_OPTIONS;
use crate::content::{Part, text_of};
use crate::failure::Result;
use crate::json::str_of;
use crate::model::message::{Finish, Message, Reply, ToolCall, ToolResult, Turn};
use crate::text::is_among;

pub const CODEC: Codec = Codec {
    encode,
    decode,
    keys: &[
        "message",
        "done",
        "done_reason",
        "prompt_eval_count",
        "eval_count",
    ],
    framing: Framing::Lines,
    assemble: stream::ollama,
};

const CALL: CallShape = CallShape {
    id: "id",
    inner: Some("function"),
    arguments: "arguments",
    arguments_are_text: false,
};

fn encode(request: &Request) -> Result<Encoded> {
    let mut encoded = request.start()?;
    let body = &mut encoded.body;
    body["messages"] = messages(request.prompt).into();
    body["stream"] = request.wants_stream().into();
    // Left alone, Ollama drops old messages from a prompt that is too long, and says nothing.
    body["truncate"] = false.into();
    body["shift"] = false.into();
    if let Some(tools) = request.tools(chat::tool) {
        body["tools"] = tools.into();
    }
    if request.takes_default_temperature() {
        body["options"]["temperature"] = 0.into();
    }
    request.add_settings(&mut encoded, place_of);
    if request.tool_choice()?.is_some() {
        encoded.ignore("Ollama has no `tool_choice`, so it was not sent");
    }
    request.config.apply_passthrough(&mut encoded.body);
    Ok(encoded)
}

fn place_of(setting: &str) -> Option<String> {
    match setting {
        "think" | "format" | "keep_alive" | "truncate" => Some(setting.into()),
        _ if is_among(OLLAMA_OPTIONS, setting) => Some(format!("options.{setting}")),
        "temperature" | "top_p" | "top_k" | "min_p" | "seed" | "num_ctx" | "stop"
        | "presence_penalty" | "frequency_penalty" | "repeat_penalty" | "repeat_last_n" => {
            Some(format!("options.{setting}"))
        }
        "max_tokens" => Some("options.num_predict".into()),
        _ => None,
    }
}

fn messages(prompt: Prompt) -> Vec<Value> {
    let mut messages = Vec::new();
    if !prompt.system.is_empty() {
        messages.push(json!({"role": "system", "content": prompt.system}));
    }
    for message in prompt.messages {
        match message {
            Message::User(parts) => messages.push(user(parts)),
            Message::Assistant(turn) => {
                messages.push(turn.raw.clone().unwrap_or_else(|| given(turn)))
            }
            Message::Results(results) => {
                messages.extend(results.iter().map(result));
                messages.extend(chat::images_of(results).map(|parts| user(&parts)));
            }
        }
    }
    messages
}

fn given(turn: &Turn) -> Value {
    let call = |call: &ToolCall| {
        let function = json!({"name": call.name, "arguments": call.arguments.replayed()});
        json!({"id": call.id, "function": function})
    };
    let calls: Value = turn.calls.iter().map(call).collect();
    let mut message = json!({"role": "assistant", "content": turn.text, "tool_calls": calls});
    turn.extras.add_to(&mut message);
    message
}

fn result(result: &ToolResult) -> Value {
    json!({
        "role": "tool",
        "tool_call_id": result.id,
        "tool_name": result.name,
        "content": result.flagged_text(),
    })
}

fn user(parts: &[Part]) -> Value {
    let mut message = json!({"role": "user", "content": text_of(parts)});
    let images: Vec<_> = parts
        .iter()
        .filter_map(|part| {
            if let Part::Image { data, .. } = part {
                Some(data)
            } else {
                None
            }
        })
        .collect();
    if !images.is_empty() {
        message["images"] = json!(images);
    }
    message
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut message = Some(reply["message"].clone())
        .filter(Value::is_object)
        .ok_or("it has no `message`")?;
    if reply["done"] == false {
        return Err("the model stopped before it was done".into());
    }
    message["role"] = "assistant".into();
    // Ollama delivers only the calls that it parsed whole, so none is cut off.
    let raw_calls = message
        .get_mut("tool_calls")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let calls = reader.calls(raw_calls, &CALL, false);
    Ok(Reply {
        turn: Turn {
            text: str_of(&message["content"]).to_owned(),
            calls,
            raw: Some(message),
            ..Turn::default()
        },
        finish: if reply["done_reason"] == "length" {
            Finish::Length
        } else {
            Finish::Done
        },
        usage: usage(reply, ["/prompt_eval_count", "/eval_count", "", "", ""]),
        ..Reply::default()
    })
}
