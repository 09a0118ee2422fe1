//! OpenAI Responses, stateless: every output item is sent back.

use serde_json::{Value, json};

use super::{CallShape, Codec, Prompt, Reader, chat, text_of_blocks, usage};
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, Part, Reply, ToolResult, Turn, text_of};
use crate::model::wire::WireTool;

pub const CODEC: Codec =
    Codec { encode, tool, decode, keys: &["output", "status", "incomplete_details", "usage"] };

const CALL: CallShape =
    CallShape { id: "call_id", inner: None, arguments: "arguments", arguments_are_text: true };

fn encode(prompt: Prompt) -> Value {
    let mut input = Vec::new();
    for message in prompt.messages {
        match message {
            Message::User(parts) => {
                input.push(json!({"role": "user", "content": content(text_of(parts), parts)}))
            }
            Message::Assistant(Turn { raw: Some(items), .. }) => input.extend_from_slice(json::items(items)),
            Message::Assistant(turn) => {
                input.extend(
                    (!turn.text.is_empty()).then(|| json!({"role": "assistant", "content": turn.text})),
                );
                input.extend(turn.calls.iter().map(|call| {
                    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.replayed().to_string()})
                }));
            }
            Message::Results(results) => input.extend(results.iter().map(result)),
        }
    }
    let mut body = json::object([("input", input.into()), ("store", false.into())]);
    if !prompt.system.is_empty() {
        body["instructions"] = prompt.system.into();
    }
    body
}

fn tool(tool: &WireTool) -> Value {
    // Without `strict: false` the API may go strict, and then fills in every optional parameter.
    let mut flat = json!({"type": "function", "strict": false});
    json::merge(&mut flat, chat::tool(tool)["function"].take());
    flat
}

fn result(result: &ToolResult) -> Value {
    json!({"type": "function_call_output", "call_id": result.id, "output": content(result.flagged_text(), &result.parts)})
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
        std::iter::once(json!({"type": "input_text", "text": text})).chain(images).collect()
    }
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut items = reply["output"].as_array().cloned().ok_or("it has no `output`")?;
    let messages: Vec<_> =
        items.iter().filter(|item| item["type"] == "message").map(|item| &item["content"]).collect();
    let refusal =
        messages.iter().flat_map(|content| json::items(content)).find_map(|part| part["refusal"].as_str());
    let finish = match (str_of(&reply["status"]), str_of(&reply["incomplete_details"]["reason"])) {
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
    let text = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n");
    let calls = reader.calls(
        items.iter_mut().filter(|item| item["type"] == "function_call"),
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
    let turn = Turn { text, calls, raw: Some(items.into()) };
    Ok(Reply { turn, finish, usage: usage(reply, pointers), ..Reply::default() })
}
