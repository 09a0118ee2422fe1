//! What a server really sent.
//!
//! rmcp's types drop what they do not know, and it reports some of its own troubles as if the
//! server had answered with an error. So rmcp only says *when* a request is over; the inbox says
//! *how*.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::cookies::Cookies;
use crate::failure::Failure;
use crate::http::BodyError;
use crate::http::dump::{self, DumpFile};
use crate::json;
use crate::redact::Secrets;

#[derive(Debug)]
pub enum Delivery {
    Result(Value),
    /// A JSON-RPC error object.
    Error(Value),
    Problem(Problem),
}

/// Why a request got no JSON-RPC answer.
#[derive(Debug, Clone)]
pub enum Problem {
    Status {
        status: StatusCode,
        headers: Box<HeaderMap>,
        body: String,
    },
    /// The server has forgotten our session, so it did not run the request.
    SessionExpired,
    Unreachable(String),
    Garbled(String),
    /// No token could be had.
    Login(Failure),
}

impl Problem {
    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self {
            Some(status.as_u16())
        } else {
            None
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { status, body, .. } if body.trim().is_empty() => {
                write!(f, "HTTP {status}")
            }
            Self::Status { status, body, .. } => write!(f, "HTTP {status}: {}", body.trim()),
            Self::SessionExpired => f.write_str("HTTP 404 for its own session"),
            Self::Unreachable(why) | Self::Garbled(why) => f.write_str(why),
            Self::Login(failure) => failure.fmt(f),
        }
    }
}

impl std::error::Error for Problem {}

/// Why a connection is of no more use. As text, it completes the sentence "the server ...".
#[derive(Debug)]
pub enum Breakage {
    TooLarge,
    Ended(String),
}

impl fmt::Display for Breakage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge => write!(f, "sent too much: {}", BodyError::TooLarge),
            Self::Ended(how) => f.write_str(how),
        }
    }
}

#[derive(Default)]
pub struct Inbox {
    /// rmcp's id for each request that waits for its answer, by the id that the server was sent.
    waiting: Mutex<HashMap<String, Value>>,
    /// The versions that the server named, whenever it answered the probe.
    versions: OnceLock<Value>,
    deliveries: Mutex<HashMap<String, Delivery>>,
    progress: Mutex<HashMap<String, Instant>>,
    last_problem: Mutex<Option<Problem>>,
    tools_changed: AtomicBool,
    has_session: AtomicBool,
    noise: OnceLock<String>,
    advice: Mutex<Option<String>>,
    breakage: OnceLock<Breakage>,
    broken: CancellationToken,
    /// The last error that named no request. A server sends one when it cannot read a message.
    stray_error: watch::Sender<Option<String>>,
    dump: Option<DumpFile>,
    pub(super) cookies: Cookies,
}

impl Inbox {
    pub fn new(dump: Option<DumpFile>, secrets: &Secrets) -> Self {
        Self {
            dump,
            cookies: Cookies::new(secrets.clone()),
            ..Self::default()
        }
    }

    /// Gives a request an id that no other connection uses. rmcp numbers each connection's alike, and
    /// some gateways send every answer to every session.
    pub fn address(&self, message: &mut Value) {
        // From a random start, for other processes, and within the 32 bits that some servers have.
        static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(1 << 20..1 << 30).into());
        let mut waiting = self.waiting.lock();
        if message["method"] == "notifications/cancelled" {
            let id = &mut message["params"]["requestId"];
            let sent = waiting.iter().find(|(_, own)| *own == id);
            *id = sent
                .and_then(|(sent, _)| json::parse(sent).ok())
                .unwrap_or(id.take());
        } else if message["method"].is_string() && !message["id"].is_null() {
            let sent = NEXT.fetch_add(1, Ordering::Relaxed);
            waiting.insert(
                sent.to_string(),
                std::mem::replace(&mut message["id"], sent.into()),
            );
        }
    }

    /// For a second handshake on the same process.
    pub fn forget_requests(&self) {
        self.waiting.lock().clear();
    }

    /// For the dump, which has both sides.
    pub fn note_sent(&self, message: &Value) {
        if let Some(dump) = &self.dump {
            dump.add_line(json!({"sent": message}));
        }
    }

    pub fn stray_error(&self) -> Option<String> {
        self.stray_error.borrow().clone()
    }

    /// Those that come from now on.
    pub fn watch_stray_errors(&self) -> watch::Receiver<Option<String>> {
        self.stray_error.subscribe()
    }

    /// Reads one line or event, and returns the messages in it for rmcp.
    pub fn accept(&self, text: &str) -> Vec<Value> {
        let text = text.trim_start_matches('\u{feff}').trim();
        self.cookies.hide_those_in(text);
        if let Some(dump) = self.dump.as_ref().filter(|_| !text.is_empty()) {
            dump.add_line(json!({"received": dump::body(text)}));
        }
        let messages = match json::parse(text) {
            Ok(Value::Array(batch)) => batch,
            Ok(message) => vec![message],
            Err(why) if is_meant_as_json_rpc(text) => {
                self.mark_broken(Breakage::Ended(format!(
                    "sent a message that is not valid JSON: {why}"
                )));
                return Vec::new();
            }
            // Noise with no line break runs into the next message. A logged request of ours is not
            // one.
            Err(_) if text.is_empty() => Vec::new(),
            Err(_) => {
                self.noise.get_or_init(|| text.to_owned());
                let starts = text.match_indices("{\"").take(8);
                Vec::from_iter(
                    starts
                        .filter_map(|(at, _)| json::parse(&text[at..]).ok())
                        .next()
                        .filter(|message| message["method"].is_null()),
                )
            }
        };
        let (messages, noise): (Vec<_>, Vec<_>) = messages
            .into_iter()
            .partition(|message| message["jsonrpc"] == "2.0");
        if !noise.is_empty() {
            self.noise.get_or_init(|| text.to_owned());
        }
        (messages.into_iter())
            .filter_map(|message| self.accept_message(message))
            .collect()
    }

    fn accept_message(&self, mut message: Value) -> Option<Value> {
        if let Some(method) = message["method"].as_str() {
            if method == "notifications/tools/list_changed" {
                self.note_tools_changed();
            } else if method == "notifications/progress" {
                self.progress.lock().insert(
                    json::as_text(&message["params"]["progressToken"]).into(),
                    Instant::now(),
                );
            }
            return Some(message);
        }
        if let Some(versions) = message["result"].get("supportedVersions") {
            self.versions.get_or_init(|| versions.clone());
        }
        let id = match &message["id"] {
            Value::Null => Value::Null,
            // Any other is the answer to someone else.
            sent => self.waiting.lock().remove(&*json::as_text(sent))?,
        };
        let (delivery, mut for_rmcp) = if message["error"].is_null() {
            let result = message.get_mut("result")?.take();
            // rmcp needs the handshake, and a tool list for its `Mcp-Param-*` headers.
            let needed = ["protocolVersion", "supportedVersions", "tools"]
                .iter()
                .any(|key| result.get(key).is_some());
            let shown = if needed && json::nesting(&result.to_string()) < 100 {
                result.clone()
            } else {
                json!({})
            };
            (
                Delivery::Result(result),
                json::object([("jsonrpc", "2.0".into()), ("result", shown)]),
            )
        } else {
            let error = message["error"].take();
            if id.is_null() {
                self.stray_error.send_replace(Some(error.to_string()));
            }
            let shown = json!({
                "code": error["code"].as_i64().map_or(-32603, |code| code as i32),
                "message": json::as_text(&error["message"]),
                "data": error["data"],
            });
            (
                Delivery::Error(error),
                json!({"jsonrpc": "2.0", "error": shown}),
            )
        };
        if !id.is_null() {
            self.deliveries
                .lock()
                .insert(json::as_text(&id).into(), delivery);
            for_rmcp["id"] = id;
        }
        Some(for_rmcp)
    }

    /// Notes why the message with this id, or none, got no answer.
    pub fn note_problem(&self, id: &Value, problem: Problem) {
        if let Some(dump) = &self.dump {
            dump.add_line(json!({"problem": problem.to_string()}));
        }
        if !id.is_null() {
            self.deliveries
                .lock()
                .insert(json::as_text(id).into(), Delivery::Problem(problem.clone()));
        }
        *self.last_problem.lock() = Some(problem);
    }

    pub fn take_last_problem(&self) -> Option<Problem> {
        self.last_problem.lock().take()
    }

    pub fn take(&self, id: &str) -> Option<Delivery> {
        self.deliveries.lock().remove(id)
    }

    pub fn take_progress(&self, token: &str) -> Option<Instant> {
        self.progress.lock().remove(token)
    }

    pub fn note_tools_changed(&self) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }

    pub fn take_tools_changed(&self) -> bool {
        self.tools_changed.swap(false, Ordering::SeqCst)
    }

    pub fn note_session(&self) {
        self.has_session.store(true, Ordering::Relaxed);
    }

    pub fn has_session(&self) -> bool {
        self.has_session.load(Ordering::Relaxed)
    }

    /// Whether the answer to the probe named a version from before 2026-07-28 too.
    pub fn offers_older_version(&self) -> bool {
        let versions = self.versions.get().map(json::items).unwrap_or_default();
        versions
            .iter()
            .any(|version| json::str_of(version) < "2026-07-28")
    }

    pub fn has_answered_the_probe(&self) -> bool {
        self.versions.get().is_some()
    }

    /// The first thing that the server sent which was not JSON-RPC.
    pub fn noise(&self) -> Option<&str> {
        self.noise.get().map(String::as_str)
    }

    /// Keeps something that the user should hear and the model should not.
    pub fn note_advice(&self, advice: String) {
        *self.advice.lock() = Some(advice);
    }

    pub fn take_advice(&self) -> Option<String> {
        self.advice.lock().take()
    }

    /// The first reason stands.
    pub fn mark_broken(&self, how: Breakage) {
        self.breakage.get_or_init(|| how);
        self.broken.cancel();
    }

    pub fn breakage(&self) -> Option<&Breakage> {
        self.breakage.get()
    }

    pub async fn broken(&self) {
        self.broken.cancelled().await;
    }
}

/// Tells a mangled message from a log line that merely is not JSON.
fn is_meant_as_json_rpc(text: &str) -> bool {
    let start = text.trim_start_matches('{').trim_start();
    text.starts_with('{')
        && text.contains("\"jsonrpc\"")
        && ["\"jsonrpc\"", "\"id\"", "\"result\""]
            .iter()
            .any(|key| start.starts_with(key))
}
