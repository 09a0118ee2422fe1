//! OpenAI Chat Completions, and the many endpoints that imitate it.

use serde_json::{Value, json};

use super::reader::{CallShape, Reader, text_of_blocks, usage};
use super::request::{Encoded, Prompt, Request};
use super::tool_choice::{self, ToolChoice};
use super::{Codec, Framing, stream};
use crate::catalog::openai_form;
use crate::config::sampling::CHAT_KEYS;
use crate::content::{Part, text_of};
use crate::failure::Result;
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, Reply, ToolCall, ToolResult, Turn};
use crate::model::wire::WireTool;
use crate::text::{self, is_among};
use crate::trace::Usage;

pub const CODEC: Codec = Codec {
    encode,
    decode,
    keys: &["choices", "usage", "service_tier"],
    framing: Framing::ServerSentEvents,
    assemble: stream::chat,
};

const CALL: CallShape = CallShape {
    id: "id",
    inner: Some("function"),
    arguments: "arguments",
    arguments_are_text: true,
};
const CALLS_PER_MESSAGE: usize = 128;

fn encode(request: &Request) -> Result<Encoded> {
    let mut encoded = request.start()?;
    let body = &mut encoded.body;
    body["messages"] = messages(request.prompt).into();
    if let Some(tools) = request.tools(tool) {
        body["tools"] = tools.into();
    }
    if let Some(choice) = request.tool_choice()? {
        body["tool_choice"] = match choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
            ToolChoice::Among { tools, is_required } => {
                let tools: Value = tools
                    .iter()
                    .map(|name| json!({"type": "function", "function": {"name": name}}))
                    .collect();
                json!({"type": "allowed_tools", "allowed_tools": {"mode": tool_choice::mode(is_required), "tools": tools}})
            }
        };
    }
    if request.wants_stream() {
        body["stream"] = true.into();
        // Mistral counts the tokens unasked, and refuses what it does not know.
        if !request.workarounds.no_stream_usage && request.endpoint.vendor != "mistral" {
            body["stream_options"] = json!({"include_usage": true});
        }
    }
    if request.takes_default_temperature() {
        body["temperature"] = 0.into();
    }
    request.add_settings(&mut encoded, |setting| place_of(setting, request));
    // Google's own API has its keys in camel case, and this one in snake case.
    if let Some(of_google) = encoded.body.pointer_mut("/extra_body/google") {
        json::rewrite_keys(of_google, &|key| Some(text::words(key).join("_")));
    }
    request.config.apply_passthrough(&mut encoded.body);
    Ok(encoded)
}

fn place_of(setting: &str, request: &Request) -> Option<String> {
    let endpoint = request.endpoint;
    let prefers_new_name = endpoint.dialect.openai || endpoint.is_reasoning_model;
    match setting {
        "seed" if endpoint.vendor == "mistral" => Some("random_seed".into()),
        "thinking" if endpoint.vendor == "deepseek" => Some(setting.into()),
        "thinkingConfig" if endpoint.dialect.gemini => {
            Some("extra_body.google.thinking_config".into())
        }
        "safetySettings" if endpoint.vendor == "vertex" => {
            Some("extra_body.google.safety_settings".into())
        }
        _ if setting == "user" || is_among(CHAT_KEYS, setting) => Some(setting.into()),
        "max_tokens" if prefers_new_name != request.workarounds.other_limit_name => {
            Some("max_completion_tokens".into())
        }
        "temperature"
        | "top_p"
        | "seed"
        | "max_tokens"
        | "stop"
        | "presence_penalty"
        | "frequency_penalty"
        | "reasoning"
        | "reasoning_effort"
        | "verbosity"
        | "response_format"
        | "parallel_tool_calls"
        | "prompt_cache_key"
        | "store"
        | "service_tier"
        | "metadata" => Some(setting.into()),
        _ => None,
    }
}

fn messages(prompt: Prompt) -> Vec<Value> {
    let mut messages = Vec::new();
    if !prompt.system.is_empty() {
        messages.push(json!({"role": "system", "content": prompt.system}));
    }
    let mut later_calls = Vec::new();
    for message in prompt.messages {
        match message {
            Message::User(parts) => messages.push(user(parts)),
            Message::Assistant(turn) => {
                let mut message = turn.raw.clone().unwrap_or_else(|| given(turn));
                if let Some(Value::Array(calls)) = message.get_mut("tool_calls") {
                    later_calls = calls.split_off(calls.len().min(CALLS_PER_MESSAGE));
                }
                messages.push(message);
            }
            Message::Results(results) => {
                // A model can make more calls in one reply than the API takes back in one message.
                let mut later = later_calls.chunks(CALLS_PER_MESSAGE);
                for batch in results.chunks(CALLS_PER_MESSAGE) {
                    messages.extend(batch.iter().map(result));
                    if let Some(calls) = later.next() {
                        messages.push(
                            json!({"role": "assistant", "content": null, "tool_calls": calls}),
                        );
                    }
                }
                messages.extend(images_of(results).map(|parts| user(&parts)));
            }
        }
    }
    messages
}

fn result(result: &ToolResult) -> Value {
    json!({"role": "tool", "tool_call_id": result.id, "content": result.flagged_text()})
}

pub(super) fn tool(tool: &WireTool) -> Value {
    let mut form = openai_form(&tool.name, &tool.description, &tool.schema);
    if let Some(strict) = tool.strict {
        form["function"]["strict"] = strict.into();
    }
    form
}

/// A tool message is text only, so images follow in a user message, after all the results.
pub(super) fn images_of(results: &[ToolResult]) -> Option<Vec<Part>> {
    let labelled = |result: &ToolResult| {
        let label = Part::Text(format!("The image that {} returned:", result.name));
        result
            .images()
            .flat_map(|image| [label.clone(), image.clone()])
            .collect::<Vec<_>>()
    };
    Some(results.iter().flat_map(labelled).collect::<Vec<_>>()).filter(|parts| !parts.is_empty())
}

fn user(parts: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        image => json!({"type": "image_url", "image_url": {"url": image.image_url()}}),
    };
    let only_text = parts.iter().all(|part| matches!(part, Part::Text(_)));
    let content: Value = if only_text {
        text_of(parts).into()
    } else {
        parts.iter().map(part).collect()
    };
    json!({"role": "user", "content": content})
}

fn given(turn: &Turn) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.text});
    if !turn.calls.is_empty() {
        let call = |call: &ToolCall| {
            let arguments = call.arguments.replayed().to_string();
            let function = json!({"name": call.name, "arguments": arguments});
            json!({"id": call.id, "type": "function", "function": function})
        };
        message["tool_calls"] = turn.calls.iter().map(call).collect();
    }
    turn.extras.add_to(&mut message);
    message
}

/// Some gateways put the text of one reply in one choice, and each of its calls in another.
pub fn join_choices(reply: &mut Value) {
    let Some(Value::Array(choices)) = reply.get_mut("choices") else {
        return;
    };
    let has_calls = |choice: &Value| !json::items(&choice["message"]["tool_calls"]).is_empty();
    let Some(last_with_calls) = choices
        .iter()
        .rposition(has_calls)
        .filter(|_| choices.len() > 1)
    else {
        return;
    };
    let mut joined = choices[last_with_calls].clone();
    let messages = || choices.iter().map(|choice| &choice["message"]);
    for (key, value) in messages().flat_map(json::entries) {
        if joined["message"][key].is_null() {
            joined["message"][key] = value.clone();
        }
    }
    let text: String = messages()
        .map(|message| str_of(&message["content"]))
        .collect();
    joined["message"]["content"] = text.into();
    joined["message"]["tool_calls"] = messages()
        .flat_map(|message| json::items(&message["tool_calls"]))
        .cloned()
        .collect();
    *choices = vec![joined];
}

/// Gemini's reasons come in capitals, some after a prefix, and OpenRouter has them in a key of its own.
fn unusual_finish(choice: &Value) -> Option<Finish> {
    let stated = format!(
        "{} {}",
        str_of(&choice["finish_reason"]),
        str_of(&choice["native_finish_reason"])
    );
    let lower = stated.to_lowercase();
    let has_any = |words: &str| words.split(' ').any(|word| lower.contains(word));
    if has_any("malformed_function_call unexpected_tool_call malformed_tool_use") {
        return Some(Finish::BadCall(stated.trim().into()));
    }
    has_any("content_filter safety refusal prohibited_content blocklist spii recitation guardrail")
        .then_some(Finish::Refused)
}

fn usage_of(reply: &Value) -> Usage {
    let pointers = [
        "/usage/prompt_tokens",
        "/usage/completion_tokens",
        "/usage/prompt_tokens_details/cached_tokens",
        "/usage/prompt_tokens_details/cache_write_tokens",
        "/usage/completion_tokens_details/reasoning_tokens",
    ];
    let mut usage = usage(reply, pointers);
    let count = |key: &str| reply["usage"][key].as_u64().unwrap_or(0);
    let elsewhere = [
        "prompt_cache_hit_tokens",
        "num_cached_tokens",
        "cached_tokens",
    ];
    usage.cached = elsewhere
        .into_iter()
        .map(count)
        .fold(usage.cached, u64::max);
    // Gemini and xAI charge for thinking, and count it only in the total.
    let thinking = count("total_tokens")
        .saturating_sub(usage.prompt)
        .saturating_sub(usage.completion);
    usage.completion += thinking;
    usage.reasoning = usage.reasoning.max(thinking);
    usage
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let choice = &reply["choices"][0];
    let unusual = unusual_finish(choice);
    let mut message = match choice["message"].clone() {
        message @ Value::Object(_) => message,
        _ if unusual.is_some() => json!({}),
        _ => return Err("it has no `choices[0].message`".into()),
    };
    let refusal = str_of(&message["refusal"]).to_owned();
    if let Some(legacy) = message
        .as_object_mut()
        .and_then(|message| message.shift_remove("function_call"))
        // Snowflake puts an empty one beside every answer.
        .filter(|call| !str_of(&call["name"]).is_empty())
    {
        message["tool_calls"] = json::items(&message["tool_calls"])
            .iter()
            .cloned()
            .chain([json!({"function": legacy})])
            .collect();
    }
    let has_calls = !json::items(&message["tool_calls"]).is_empty();
    let finish = match str_of(&choice["finish_reason"]).to_lowercase().as_str() {
        _ if let Some(finish) = unusual => finish,
        "length" | "model_length" | "max_tokens" => Finish::Length,
        _ if !refusal.is_empty() => Finish::Refused,
        "" | "stop" | "end_turn" | "eos" | "eos_token" | "stop_sequence" => Finish::Done,
        "tool_calls" | "tool_call" | "tool_use" | "function_call" if has_calls => Finish::Done,
        // Endpoints have many words for a reply that they gave up on.
        other => {
            return Err(format!(
                "its `finish_reason` is `{other}`{}",
                if has_calls { "" } else { ", with no call" }
            ));
        }
    };
    let text = message["content"].as_str().map_or_else(
        || text_of_blocks(&message["content"], "text"),
        str::to_owned,
    );

    message["role"] = "assistant".into();
    let mut calls = Vec::new();
    if !has_calls {
        if let Some(message) = message.as_object_mut() {
            message.shift_remove("tool_calls");
        }
        if message["content"].is_null() {
            message["content"] = "".into();
        }
    } else if let Value::Array(raw) = &mut message["tool_calls"] {
        calls = reader.calls(raw.iter_mut(), &CALL, finish == Finish::Length);
        for call in raw {
            call["type"] = "function".into();
        }
    }
    // The rest, such as annotations, logs and a channel's name, is for us to read. Many APIs refuse it.
    let is_carried_on = |key: &str| {
        let of_reasoning = ["reason", "think", "thought", "signature"]
            .iter()
            .any(|word| key.contains(word));
        (of_reasoning && !message[key].is_null())
            || is_among(
                "role content tool_calls extra_content provider_specific_fields",
                key,
            )
    };
    let message = json::pick(&message, is_carried_on);
    let turn = Turn {
        text: if text.is_empty() { refusal } else { text },
        calls,
        raw: Some(message),
        ..Turn::default()
    };
    Ok(Reply {
        turn,
        finish,
        usage: usage_of(reply),
        ..Reply::default()
    })
}
