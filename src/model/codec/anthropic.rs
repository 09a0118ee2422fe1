//! Anthropic Messages.

use serde_json::{Value, json};

use super::reader::{CallShape, Reader, text_of_blocks, usage};
use super::request::{Encoded, Prompt, Request};
use super::tool_choice::ToolChoice;
use super::{Codec, Framing, stream};
use crate::content::Part;
use crate::failure::{Failure, Result};
use crate::http;
use crate::json::{self, str_of};
use crate::model::message::{Finish, Message, NO_CONTENT, Reply, Turn};
use crate::model::wire::WireTool;

pub const CODEC: Codec = Codec {
    encode,
    decode,
    keys: &["content", "stop_reason", "usage", GUARDRAIL],
    framing: Framing::ServerSentEvents,
    assemble: stream::anthropic,
};

const GUARDRAIL: &str = "amazon-bedrock-guardrailAction";

/// Anthropic's SDK takes a longer reply to need over ten minutes, and insists on a stream for it.
const MOST_TOKENS_UNSTREAMED: u64 = 21_333;

const CALL: CallShape = CallShape {
    id: "id",
    inner: None,
    arguments: "input",
    arguments_are_text: false,
};

fn encode(request: &Request) -> Result<Encoded> {
    let mut encoded = request.start()?;
    let body = &mut encoded.body;
    body["messages"] = messages(request.prompt).into();
    if !request.prompt.system.is_empty() {
        body["system"] = request.prompt.system.into();
    }
    if let Some(mut tools) = request.tools(tool) {
        if request.config.prompt_caching != Some(false) && !request.workarounds.no_cache_markers {
            // A marker on the last tool serves every test with this catalog, and one on the body
            // serves this test's next step.
            let marker = request
                .settings
                .get("cache_control")
                .cloned()
                .unwrap_or(json!({"type": "ephemeral"}));
            let last = tools.len() - 1;
            tools[last]["cache_control"] = marker.clone();
            if !request.workarounds.no_cache_marker_on_the_body {
                body["cache_control"] = marker;
            }
        }
        body["tools"] = tools.into();
        if let Some(choice) = tool_choice(request)? {
            body["tool_choice"] = choice;
        }
    }
    body["max_tokens"] = default_max_tokens(request).into();
    request.add_settings(&mut encoded, place_of);
    request.config.apply_passthrough(&mut encoded.body);
    set_stream(&mut encoded, request);

    let mut betas = betas(&encoded, request);
    if request.context.catalog_changed && release_stale_thinking(&mut encoded.body) {
        betas.push("thinking-binding-controls-2026-08-01".into());
    }
    add_version(&mut encoded, request, betas)?;
    Ok(encoded)
}

fn set_stream(encoded: &mut Encoded, request: &Request) {
    let is_long = encoded.body["max_tokens"]
        .as_u64()
        .is_some_and(|limit| limit > MOST_TOKENS_UNSTREAMED);
    if request.endpoint.stream_url.is_some() && (request.wants_stream() || is_long) {
        encoded.body["stream"] = true.into();
    } else if request.wants_stream() {
        encoded.ignore(format!("`stream` was not sent, since replies from {} are read whole. Use `bedrock:messages:MODEL` to stream", request.endpoint.id));
    }
}

/// Those of `beta`, of the user's own header, and of the features that the request uses.
fn betas(encoded: &Encoded, request: &Request) -> Vec<String> {
    let in_header = http::header(&encoded.headers, "anthropic-beta")
        .unwrap_or_default()
        .split(',');
    let is_structured = request.settings.contains_key("output_format")
        || request
            .prompt
            .catalog
            .tools
            .iter()
            .any(|tool| tool.strict == Some(true));
    let needed = is_structured.then_some("structured-outputs-2025-11-13");
    let mut betas = Vec::new();
    for beta in request
        .config
        .beta
        .iter()
        .map(String::as_str)
        .chain(in_header)
        .chain(needed)
    {
        let beta = beta.trim().to_owned();
        if !beta.is_empty() && !betas.contains(&beta) {
            betas.push(beta);
        }
    }
    betas
}

/// The clouds take the version in the body and the model in the URL. Bedrock takes betas in the
/// body too.
fn add_version(
    Encoded { body, headers, .. }: &mut Encoded,
    request: &Request,
    betas: Vec<String>,
) -> Result<()> {
    let endpoint = request.endpoint;
    match &endpoint.anthropic_version {
        None => http::set_default_header(headers, "anthropic-version", "2023-06-01")?,
        Some(version) => {
            *body = json::pick(body, |key| key != "model");
            body["anthropic_version"] = version.as_str().into();
        }
    }
    if betas.is_empty() {
        return Ok(());
    }
    if endpoint.anthropic_version.is_some() && endpoint.vendor == "bedrock" {
        body["anthropic_beta"] = betas.clone().into();
    }
    http::set_header(headers, "anthropic-beta", &betas.join(","))
}

fn place_of(setting: &str) -> Option<String> {
    match setting {
        "cache_control" => Some(setting.into()),
        "output_format" => Some("output_config.format".into()),
        "temperature" | "top_p" | "top_k" | "max_tokens" | "thinking" | "service_tier"
        | "metadata" => Some(setting.into()),
        "stop" => Some("stop_sequences".into()),
        "reasoning_effort" => Some("output_config.effort".into()),
        _ => None,
    }
}

/// The API requires a limit, and thinking counts against it. Ours is high enough to cut no reply
/// short.
fn default_max_tokens(request: &Request) -> u64 {
    let for_thinking = request.setting("thinking")["budget_tokens"].as_u64();
    let for_reply = if request.workarounds.small_limit {
        4_096
    } else {
        16_384
    };
    for_thinking.unwrap_or(0).saturating_add(for_reply)
}

fn tool_choice(request: &Request) -> Result<Option<Value>> {
    let mut encoded = match request.tool_choice()? {
        None => None,
        Some(ToolChoice::Auto) => Some(json!({"type": "auto"})),
        Some(ToolChoice::None) => Some(json!({"type": "none"})),
        Some(ToolChoice::Required) => Some(json!({"type": "any"})),
        Some(ToolChoice::Tool(name)) => Some(json!({"type": "tool", "name": name})),
        Some(ToolChoice::Among { .. }) => {
            return Err(Failure::config(
                "Anthropic's `tool_choice` cannot list the tools that are allowed",
            )
            .hint("Offer only those, with `mcp.tools`."));
        }
    };
    // This part of the choice holds for the whole turn.
    if let Some(serial) = request
        .setting("tool_choice")
        .get("disable_parallel_tool_use")
    {
        encoded.get_or_insert(json!({"type": "auto"}))["disable_parallel_tool_use"] =
            serial.clone();
    }
    Ok(encoded)
}

/// Anthropic ties a thinking block to the tools that came before it, and refuses it once they
/// change. Says whether there was such a block.
fn release_stale_thinking(body: &mut Value) -> bool {
    let mut blocks = json::items(&body["messages"])
        .iter()
        .flat_map(|message| json::items(&message["content"]));
    if !blocks.any(|block| str_of(&block["type"]).ends_with("thinking")) {
        return false;
    }
    let mut thinking =
        json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    if let Some(own) = body.get("thinking") {
        json::merge(&mut thinking, own.clone());
    }
    body["thinking"] = thinking;
    true
}

fn messages(prompt: Prompt) -> Vec<Value> {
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
                    let input = call.arguments.replayed();
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
                });
                let thinking = turn.extras.blocks_of(&["thinking", "redacted_thinking"]);
                let text = json!({"type": "text", "text": turn.text});
                ("assistant", blocks(thinking.chain([text]).chain(calls)))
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
    messages
}

fn tool(tool: &WireTool) -> Value {
    let mut form = json!({"name": tool.name});
    if !tool.description.is_empty() {
        form["description"] = tool.description.as_str().into();
    }
    form["input_schema"] = tool.schema.clone();
    if let Some(strict) = tool.strict {
        form["strict"] = strict.into();
    }
    form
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
    if kept.is_empty() {
        json!([{"type": "text", "text": NO_CONTENT}])
    } else {
        kept.into()
    }
}

fn decode(reply: &Value, reader: &mut Reader) -> Result<Reply, String> {
    let mut content = match &reply["content"] {
        Value::Array(blocks) => blocks.clone(),
        // Ollama sends null for an empty reply.
        Value::Null if reply["stop_reason"].is_string() => Vec::new(),
        _ => return Err("it has no `content`".into()),
    };
    let stop = str_of(&reply["stop_reason"]);
    let has_calls = content.iter().any(|block| block["type"] == "tool_use");
    let finish = match stop {
        _ if reply[GUARDRAIL] == "INTERVENED" => Finish::Refused,
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "refusal" => Finish::Refused,
        "pause_turn" => Finish::Paused,
        "schema_enforcement_failed" if !has_calls => Finish::BadCall(stop.into()),
        "tool_use" if !has_calls => {
            return Err(format!("its `stop_reason` is `{stop}`, with no call"));
        }
        _ => Finish::Done,
    };
    let cut_in_a_call = finish == Finish::Length
        && content
            .last()
            .is_some_and(|block| block["type"] == "tool_use");
    let uses = content
        .iter_mut()
        .filter(|block| block["type"] == "tool_use");
    let calls = match stop {
        "schema_enforcement_failed" => uses
            .map(|call| {
                reader.call(
                    call,
                    &CALL,
                    Some("the API could not hold them to the schema"),
                )
            })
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
    usage.prompt = usage
        .prompt
        .saturating_add(usage.cached)
        .saturating_add(usage.cache_write);
    let turn = Turn {
        text: text_of_blocks(&reply["content"], "text"),
        calls,
        raw: Some(content.into()),
        ..Turn::default()
    };
    Ok(Reply {
        turn,
        finish,
        usage,
        ..Reply::default()
    })
}
