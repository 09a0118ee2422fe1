//! A model on loopback that keeps what it is sent. If the client offers a tool search, it searches
//! for every tool, and else it only answers.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::Original;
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
}

impl StandIn {
    pub async fn start(originals: &[Original]) -> Result<Self> {
        let mut names = Vec::new();
        for server in originals {
            names.push(server.name.as_str());
            names.extend(server.tools.iter().map(|tool| tool.name()));
        }
        let log = Arc::new(Log {
            requests: Mutex::default(),
            query: names.join(" "),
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
    let may_search = !body.contains(SEARCH_ID);
    let offers = |key: &str, name: &str| {
        may_search
            && json::items(&request["tools"])
                .iter()
                .any(|tool| tool[key] == name)
    };
    let events = match uri.path().rsplit(['/', ':']).next() {
        Some("messages") => of_anthropic(offers("name", "ToolSearch").then_some(&request)),
        Some("responses") => of_responses(offers("type", "tool_search").then_some(&log.query)),
        Some("streamGenerateContent") => vec![of_gemini()],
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

/// Claude Code's search takes the names that it has listed, one a line, in the `request`.
fn of_anthropic(request: Option<&Value>) -> Vec<Value> {
    let texts = request.map_or(Vec::new(), |request| json::strings(&request["messages"]));
    let lines = texts.into_iter().flat_map(str::lines);
    let names: Vec<_> = lines.filter(|line| line.starts_with("mcp__")).collect();
    let (block, delta, stop) = if names.is_empty() {
        let delta = json!({"type": "text_delta", "text": REPLY});
        (json!({"type": "text", "text": ""}), delta, "end_turn")
    } else {
        let input =
            json!({"query": format!("select:{}", names.join(",")), "max_results": names.len()});
        (
            json!({"type": "tool_use", "id": SEARCH_ID, "name": "ToolSearch", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        )
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = format!("msg_{stop}");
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

fn of_responses(query: Option<&String>) -> Vec<Value> {
    let item = match query {
        Some(query) => json!({
            "type": "tool_search_call",
            "call_id": SEARCH_ID,
            "execution": "client",
            "status": "completed",
            "arguments": {"query": query, "limit": limits::TOOLS},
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

fn of_gemini() -> Value {
    let content = json!({"role": "model", "parts": [{"text": REPLY}]});
    json!({
        "candidates": [{"index": 0, "finishReason": "STOP", "content": content}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
    })
}
