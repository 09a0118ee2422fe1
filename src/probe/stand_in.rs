//! A model on loopback that keeps what it is sent. If the client offers a tool search, it searches
//! for every tool. It then makes the calls that it was given, one at a time, and answers.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Original, requests, results};
use crate::failure::Result;
use crate::{json, limits, proxy};

const REPLY: &str = "These.";
const SEARCH_ID: &str = "call_stand_in_search";

pub struct StandIn {
    address: std::net::SocketAddr,
    log: Arc<Log>,
    _serving: AbortOnDropHandle<()>,
}

struct Log {
    requests: Mutex<Vec<Value>>,
    /// Words that a search by keywords finds every tool by.
    query: String,
    /// The arguments of each call to the sample tool.
    calls: Vec<Value>,
}

struct Call<'a> {
    id: String,
    namespace: Option<&'a str>,
    name: &'a str,
    arguments: Value,
}

impl StandIn {
    pub async fn start(originals: &[Original], calls: Vec<Value>) -> Result<Self> {
        let mut names = Vec::new();
        for server in originals {
            names.push(server.name.as_str());
            names.extend(server.tools.iter().map(|tool| tool.name()));
        }
        let log = Arc::new(Log {
            requests: Mutex::default(),
            query: names.join(" "),
            calls,
        });
        let (listener, address) = proxy::listen().await?;
        let routes = Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::max(limits::STREAM_BYTES))
            .with_state(log.clone());
        let serving = tokio::spawn(async { drop(axum::serve(listener, routes).await) });
        Ok(Self {
            address,
            log,
            _serving: AbortOnDropHandle::new(serving),
        })
    }

    /// The `apiBaseUrl` for this model id.
    pub fn url_for(&self, model: &str) -> String {
        let version = if model.starts_with("google:") {
            "v1beta/openai"
        } else {
            "v1"
        };
        format!("http://{}/{version}", self.address)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.log.requests.lock().clone()
    }
}

async fn answer(State(log): State<Arc<Log>>, uri: Uri, body: String) -> Response {
    let request = json::parse(&body).unwrap_or_default();
    let call = next_call(&log, &request, &body);
    let events = match uri.path().rsplit(['/', ':']).next() {
        Some("messages") => of_anthropic(call),
        Some("responses") => of_responses(call),
        Some("streamGenerateContent") => vec![of_gemini(call)],
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    log.requests.lock().push(request);
    let line = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    let stream: String = events.iter().map(line).collect();
    ([(header::CONTENT_TYPE, "text/event-stream")], stream).into_response()
}

/// A call has been made if the request has its id.
fn next_call<'a>(log: &Log, request: &'a Value, body: &str) -> Option<Call<'a>> {
    let offers = |key: &str, name: &str| {
        !body.contains(SEARCH_ID)
            && json::items(&request["tools"])
                .iter()
                .any(|tool| tool[key] == name)
    };
    let search = |name, arguments| {
        Some(Call {
            id: SEARCH_ID.into(),
            namespace: None,
            name,
            arguments,
        })
    };
    // Claude Code's search takes the names that it has listed, one a line.
    let lines = json::strings(&request["messages"])
        .into_iter()
        .flat_map(str::lines);
    let names: Vec<_> = lines.filter(|line| line.starts_with("mcp__")).collect();
    if offers("name", "ToolSearch") && !names.is_empty() {
        return search(
            "ToolSearch",
            json!({"query": format!("select:{}", names.join(",")), "max_results": names.len()}),
        );
    }
    if offers("type", "tool_search") {
        return search(
            "tool_search",
            json!({"query": log.query, "limit": limits::TOOLS}),
        );
    }
    let tool = requests::tools_in(request)
        .into_iter()
        .find(|tool| tool.name.ends_with(results::TOOL))?;
    let numbered = log
        .calls
        .iter()
        .enumerate()
        .map(|(number, arguments)| (format!("call_stand_in_{number}"), arguments));
    let (id, arguments) = numbered.into_iter().find(|(id, _)| !body.contains(id))?;
    let (namespace, name) = tool.called_as;
    Some(Call {
        id,
        namespace,
        name,
        arguments: arguments.clone(),
    })
}

fn of_anthropic(call: Option<Call>) -> Vec<Value> {
    let id = format!("msg_{}", call.as_ref().map_or("reply", |call| &call.id));
    let (block, delta, stop) = match call {
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": REPLY}),
            "end_turn",
        ),
        Some(call) => (
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "stand-in", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn of_responses(call: Option<Call>) -> Vec<Value> {
    let item = match call {
        Some(call) if call.id == SEARCH_ID => json!({
            "type": "tool_search_call",
            "call_id": SEARCH_ID,
            "execution": "client",
            "status": "completed",
            "arguments": call.arguments,
        }),
        Some(call) => json!({
            "type": "function_call",
            "call_id": call.id,
            "namespace": call.namespace,
            "name": call.name,
            "arguments": call.arguments.to_string(),
        }),
        None => json!({
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "content": [{"type": "output_text", "text": REPLY}],
        }),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    vec![
        json!({"type": "response.created", "response": {"id": "resp_1"}}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}),
    ]
}

fn of_gemini(call: Option<Call>) -> Value {
    let part = call.map_or(
        json!({"text": REPLY}),
        |call| json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}),
    );
    let content = json!({"role": "model", "parts": [part]});
    json!({
        "candidates": [{"index": 0, "finishReason": "STOP", "content": content}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    })
}
