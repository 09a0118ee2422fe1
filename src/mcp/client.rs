//! Our side of the protocol: what we declare, and how a server's questions reach the right test.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, ErrorCode, ServerNotification, ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleClient, Service};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::failure::Result;
use crate::json;

/// Answers a server's `elicitation/create`.
pub trait ElicitationHandler: Sync {
    /// Whether a simulated user answers. A question must then reach its own test and no other.
    fn has_user(&self) -> bool;

    fn answer(&self, question: Value) -> BoxFuture<'_, Result<Value>>;
}

pub fn declined() -> Value {
    json!({"action": "decline"})
}

pub type Question = (Value, oneshot::Sender<Value>);

#[derive(Default)]
pub struct Client {
    /// The requests in flight, oldest first.
    listeners: Mutex<Vec<mpsc::UnboundedSender<Question>>>,
}

impl Client {
    /// The questions that arrive while the receiver lives.
    pub fn listen(&self) -> mpsc::UnboundedReceiver<Question> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| !listener.is_closed());
        listeners.push(sender);
        receiver
    }

    async fn ask(&self, question: Value) -> Option<Value> {
        let (reply, answer) = oneshot::channel();
        self.listeners
            .lock()
            .iter()
            .rfind(|listener| !listener.is_closed())?
            .send((question, reply))
            .ok()?;
        answer.await.ok()
    }
}

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let result = match request.method() {
            "ping" => json!({}),
            "elicitation/create" => self
                .ask(json::to_value(&request)["params"].take())
                .await
                .unwrap_or_else(declined),
            other => {
                return Err(ErrorData::new(
                    ErrorCode::METHOD_NOT_FOUND,
                    format!("this client has no {other}"),
                    None,
                ));
            }
        };
        Ok(ClientResult::CustomResult(CustomResult(result)))
    }

    async fn handle_notification(
        &self,
        _: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {"form": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}},
            "clientInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(info).expect("valid client info")
    }
}
