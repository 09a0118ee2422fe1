//! The three ways that messages travel. Each shows what arrives to the [`Inbox`] before rmcp sees it.

mod inbox;
mod remote;
pub mod sse;
pub mod stdio;
pub mod streamable;

use std::sync::Arc;

use futures::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::Value;
use tokio::sync::mpsc;

pub use inbox::{Delivery, Inbox, Problem};
pub use remote::Remote;

/// A transport with one stream in each direction: stdio, and legacy HTTP+SSE.
pub struct Duplex {
    incoming: mpsc::UnboundedReceiver<Value>,
    send: Arc<dyn Fn(Value) -> BoxFuture<'static, Result<(), Problem>> + Send + Sync>,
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
            if let Ok(message) = serde_json::from_value(self.incoming.recv().await?) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Problem> {
        self.incoming.close();
        Ok(())
    }
}
