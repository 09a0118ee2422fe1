//! JSON-RPC between the client and one of its servers, on any transport.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::failure::Result;
use crate::host::FormFiller;
use crate::trace::Event;

/// A way back to the client. A send fails only once the client has gone, which is noticed elsewhere.
pub type Outbox = mpsc::UnboundedSender<Value>;

pub struct Peer {
    pub server: String,
    requests: mpsc::UnboundedSender<Request>,
    /// For messages that belong to no request.
    stream: Mutex<Option<Outbox>>,
    /// Our own requests that wait for an answer, by their ids.
    asked: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    last_id: AtomicU64,
}

pub struct Request {
    pub method: String,
    pub params: Value,
    pub arrived: Instant,
    id: Value,
    peer: Arc<Peer>,
    outbox: Outbox,
}

impl Peer {
    pub(super) fn new(server: String, requests: mpsc::UnboundedSender<Request>) -> Arc<Self> {
        Arc::new(Self {
            server,
            requests,
            stream: Mutex::default(),
            asked: Mutex::default(),
            last_id: AtomicU64::default(),
        })
    }

    pub(super) fn open_stream(&self, outbox: Outbox) {
        *self.stream.lock() = Some(outbox);
    }

    /// Takes a message from the client. All that belongs to it goes back through `outbox`.
    pub(super) fn receive(self: &Arc<Self>, mut message: Value, outbox: &Outbox) {
        if let Value::Array(batch) = message {
            for one in batch {
                self.receive(one, outbox);
            }
            return;
        }
        // No notification needs anything of us. A call that is cancelled runs to its end.
        let Some(id) = message.get("id").cloned() else {
            return;
        };
        let Some(method) = message["method"].as_str().map(str::to_owned) else {
            let waiting = id.as_u64().and_then(|id| self.asked.lock().remove(&id));
            let _ = waiting.map(|waiting| waiting.send(message["result"].take()));
            return;
        };
        let request = Request {
            method,
            params: message["params"].take(),
            arrived: Instant::now(),
            id,
            peer: self.clone(),
            outbox: outbox.clone(),
        };
        // It must not wait behind a slow call.
        if request.method == "ping" {
            return request.answer(Ok(json!({})));
        }
        let _ = self.requests.send(request);
    }

    pub(super) fn notify(&self, method: &str) {
        if let Some(stream) = &*self.stream.lock() {
            let _ = stream.send(json!({"jsonrpc": "2.0", "method": method}));
        }
    }
}

impl Request {
    pub fn server(&self) -> &str {
        &self.peer.server
    }

    pub fn answer(&self, answer: Result<Value, Value>) {
        let _ = self.outbox.send(crate::mcp::response(&self.id, answer));
    }

    pub(super) fn notify(&self, method: &str) {
        let _ = self
            .outbox
            .send(json!({"jsonrpc": "2.0", "method": method}));
    }

    /// Puts a server's question to the client. An error for an answer is the same as a closed form.
    pub async fn ask(&self, question: &Value) -> Value {
        let id = self.peer.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        self.peer.asked.lock().insert(id, sender);
        let _ = self.outbox.send(
            json!({"jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": question}),
        );
        let answer = answer.await.ok().filter(Value::is_object);
        answer.unwrap_or_else(|| json!({"action": "cancel"}))
    }
}

/// For a client with a person behind it.
impl FormFiller for Request {
    fn fill_in<'a>(&'a self, question: &'a Value, _: &'a [Event]) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async { Ok(self.ask(question).await) })
    }
}
