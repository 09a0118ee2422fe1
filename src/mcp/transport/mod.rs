//! The three ways that messages travel. Each shows what arrives to the [`Inbox`] before rmcp sees
//! it.

mod cookies;
mod inbox;
mod remote;
pub mod sse;
pub mod stdio;
pub mod streamable;

use std::sync::Arc;

use futures::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage, ServerResult};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::sync::mpsc;

pub use inbox::{Breakage, Delivery, Inbox, Problem};
pub use remote::Remote;

/// A transport with one stream in each direction: stdio, and legacy HTTP+SSE.
/// A clone lets a second handshake use the same streams.
#[derive(Clone)]
pub struct Duplex {
    incoming: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Value>>>,
    send: Arc<dyn Fn(Value) -> Sending + Send + Sync>,
}

type Sending = BoxFuture<'static, Result<(), Problem>>;

/// The JSON-RPC message that answers a request.
pub fn response(id: &Value, answer: Result<Value, Value>) -> Value {
    let outcome = answer.map_or_else(|error| ("error", error), |result| ("result", result));
    crate::json::object([("jsonrpc", "2.0".into()), ("id", id.clone()), outcome])
}

impl Duplex {
    fn new(
        incoming: mpsc::UnboundedReceiver<Value>,
        send: impl Fn(Value) -> Sending + Send + Sync + 'static,
    ) -> Self {
        Self {
            incoming: Arc::new(incoming.into()),
            send: Arc::new(send),
        }
    }

    /// For stdio, where a message is on its way at once and cannot fail.
    pub fn post(&self, message: Value) {
        drop((self.send)(message));
    }
}

impl Transport<RoleClient> for Duplex {
    type Error = Problem;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Problem>> + Send + 'static {
        (self.send)(crate::json::to_value(message))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(message) = typed(self.incoming.lock().await.recv().await?) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Problem> {
        Ok(())
    }
}

fn typed(mut message: Value) -> Option<ServerJsonRpcMessage> {
    // The inbox empties nearly every result, and rmcp would try twenty other types for it first.
    if message["result"]
        .as_object()
        .is_some_and(|result| result.is_empty())
    {
        let id = serde_json::from_value(message["id"].take()).ok()?;
        return Some(ServerJsonRpcMessage::response(ServerResult::empty(()), id));
    }
    serde_json::from_value(message).ok()
}
