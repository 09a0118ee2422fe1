//! OpenAI Responses, stateless: every output item is sent back.

use serde_json::{Value, json};

use super::reader::{CallShape, Reader, text_of_blocks, usage};
use super::request::{Encoded, Prompt, Request};
use super::tool_choice::{self, ToolChoice};
use super::{Codec, Framing, chat, stream};
use crate::config::sampling::RESPONSES_KEYS;
use crate::content::{Part, text_of};
use crate::failure::Result;
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, Reply, ToolResult, Turn};
use crate::model::wire::WireTool;
use crate::text::is_among;

pub const CODEC: Codec = Codec {
    encode,
    decode,
    keys: &[
        "output",
        "status",
        "incomplete_details",
        "usage",
        "service_tier",
    ],
    framing: Framing::ServerSentEvents,
    assemble: stream::responses,
};

const CALL: CallShape = CallShape {
    id: "call_id",
    inner: None,
    arguments: "arguments",
    arguments_are_text: true,
};

fn encode(request: &Request) -> Result<Encoded> {
    let mut encoded = request.start()?;
    let body = &mut encoded.body;
    body["input"] = input(request.prompt).into();
    body["store"] = false.into();
    if !request.prompt.system.is_empty() {
        body["instructions"] = request.prompt.system.into();
    }
    if let Some(tools) = request.tools(tool) {
        body["tools"] = tools.into();
    }
    if let Some(choice) = request.tool_choice()? {
        body["tool_choice"] = match choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
            ToolChoice::Among { tools, is_required } => {
                let tools: Value = tools
                    .iter()
                    .map(|name| json!({"type": "function", "name": name}))
                    .collect();
                json!({"type": "allowed_tools", "mode": tool_choice::mode(is_required), "tools": tools})
            }
        };
    }
    if request.wants_stream() {
        body["stream"] = true.into();
    }
    request.add_settings(&mut encoded, place_of);
    ask_for_reasoning(&mut encoded.body, request);
    // Chat Completions has the schema one level further down, and suites come in that form.
    if let Some(format) = encoded.body.pointer_mut("/text/format")
        && format["json_schema"].is_object()
    {
        *format = format["json_schema"].take();
        format["type"] = "json_schema".into();
    }
    if let Some(format) = encoded.body.pointer_mut("/text/format")
        && format["schema"].is_object()
        && format["name"].is_null()
    {
        format["name"] = "response_schema".into();
    }
    request.config.apply_passthrough(&mut encoded.body);
    Ok(encoded)
}

/// OpenAI sends a reply's reasoning unasked. Azure and xAI send only its id, which leads nowhere
/// once it is sent back, since nothing was stored.
fn ask_for_reasoning(body: &mut Value, request: &Request) {
    let needs_asking = ["azure", "xai"].contains(&request.endpoint.vendor)
        || request.endpoint.url.as_str().contains(".azure.com/");
    let mut included = json::items(&body["include"]).to_vec();
    let reasoning = Value::from("reasoning.encrypted_content");
    if needs_asking
        && body["store"] == false
        && !request.workarounds.no_encrypted_reasoning
        && !included.contains(&reasoning)
    {
        included.push(reasoning);
        body["include"] = included.into();
    }
}

fn place_of(setting: &str) -> Option<String> {
    match setting {
        _ if setting == "user" || is_among(RESPONSES_KEYS, setting) => Some(setting.into()),
        "temperature"
        | "top_p"
        | "reasoning"
        | "parallel_tool_calls"
        | "prompt_cache_key"
        | "store"
        | "service_tier"
        | "metadata" => Some(setting.into()),
        "max_tokens" => Some("max_output_tokens".into()),
        "reasoning_effort" => Some("reasoning.effort".into()),
        "verbosity" => Some("text.verbosity".into()),
        "response_format" => Some("text.format".into()),
        _ => None,
    }
}

fn input(prompt: Prompt) -> Vec<Value> {
    let mut input = Vec::new();
    for message in prompt.messages {
        match message {
            Message::User(parts) => {
                input.push(json!({"role": "user", "content": content(text_of(parts), parts)}))
            }
            Message::Assistant(Turn {
                raw: Some(items), ..
            }) => input.extend_from_slice(json::items(items)),
            Message::Assistant(turn) => {
                input.extend(turn.extras.blocks_of(&["reasoning"]));
                if !turn.text.is_empty() {
                    let mut message = json!({"role": "assistant", "content": turn.text});
                    if let Some(phase) = turn.extras.message.get("phase") {
                        message["phase"] = phase.clone();
                    }
                    input.push(message);
                }
                for call in &turn.calls {
                    input.push(json!({
                        "type": "function_call",
                        "call_id": call.id,
                        "name": call.name,
                        "arguments": call.arguments.replayed().to_string(),
                    }));
                }
            }
            Message::Results(results) => input.extend(results.iter().map(result)),
        }
    }
    input
}

fn tool(tool: &WireTool) -> Value {
    // Without `strict: false` the API may go strict, and then fills in every optional parameter.
    let mut flat = json!({"type": "function", "strict": false});
    json::merge(&mut flat, chat::tool(tool)["function"].take());
    flat
}

fn result(result: &ToolResult) -> Value {
    let output = content(result.flagged_text(), &result.parts);
    json!({"type": "function_call_output", "call_id": result.id, "output": output})
}

/// Plain text, or that text and then the images among `parts`.
fn content(text: String, parts: &[Part]) -> Value {
    let images: Vec<_> = parts
        .iter()
        .filter_map(Part::image_url)
        .map(|url| json!({"type": "input_image", "image_url": url}))
        .collect();
    if images.is_empty() {
        text.into()
    } else {
        std::iter::once(json!({"type": "input_text", "text": text}))
            .chain(images)
            .collect()
    }
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut items = reply["output"]
        .as_array()
        .cloned()
        .ok_or("it has no `output`")?;
    let messages: Vec<_> = items
        .iter()
        .filter(|item| item["type"] == "message")
        .map(|item| &item["content"])
        .collect();
    let refusal = messages
        .iter()
        .flat_map(|content| json::items(content))
        .find_map(|part| part["refusal"].as_str());
    let finish = match (
        str_of(&reply["status"]),
        str_of(&reply["incomplete_details"]["reason"]),
    ) {
        (status @ ("failed" | "cancelled" | "queued" | "in_progress"), _) => {
            return Err(format!("its status is `{status}`"));
        }
        ("incomplete", "content_filter") => Finish::Refused,
        ("incomplete", _) => Finish::Length,
        _ if refusal.is_some() => Finish::Refused,
        _ => Finish::Done,
    };
    let texts = messages
        .iter()
        .map(|content| text_of_blocks(content, "output_text"))
        .chain(refusal.map(str::to_owned));
    let text = texts
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n");
    let calls = reader.calls(
        items
            .iter_mut()
            .filter(|item| item["type"] == "function_call"),
        &CALL,
        finish == Finish::Length,
    );
    let pointers = [
        "/usage/input_tokens",
        "/usage/output_tokens",
        "/usage/input_tokens_details/cached_tokens",
        "/usage/input_tokens_details/cache_write_tokens",
        "/usage/output_tokens_details/reasoning_tokens",
    ];
    let turn = Turn {
        text,
        calls,
        raw: Some(items.into()),
        ..Turn::default()
    };
    Ok(Reply {
        turn,
        finish,
        usage: usage(reply, pointers),
        ..Reply::default()
    })
}
