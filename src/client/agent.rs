//! A client's process, and JSON-RPC with it as the Agent Client Protocol has it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::failure::Result;
use crate::http::dump::{self, DumpFile};
use crate::mcp::stdio::{self, Breakage, Duplex, Listener, Process};
use crate::process::Program;
use crate::redact::Secrets;
use crate::{json, mcp};

/// Dropping this kills the client and all that it started.
pub struct Agent {
    pub process: Process,
    pipe: Duplex,
    incoming: mpsc::UnboundedReceiver<Result<Value, Breakage>>,
    last_id: u64,
}

struct Output {
    messages: mpsc::UnboundedSender<Result<Value, Breakage>>,
    dump: Option<DumpFile>,
}

impl Listener for Output {
    fn before_sending(&self, message: &mut Value) {
        if let Some(dump) = &self.dump {
            dump.add_line(json!({"sent": message}));
        }
    }

    /// A line that is no message is the client's log.
    fn accept(&self, line: &str) -> Vec<Value> {
        if let Some(dump) = &self.dump {
            dump.add_line(json!({"received": dump::body(line)}));
        }
        if let Ok(message @ Value::Object(_)) = json::parse(line) {
            let _ = self.messages.send(Ok(message));
        }
        Vec::new()
    }

    fn mark_broken(&self, how: Breakage) {
        let _ = self.messages.send(Err(how));
    }
}

impl Agent {
    pub fn start(program: &Program, dump: Option<DumpFile>, secrets: &Secrets) -> Result<Self> {
        let (messages, incoming) = mpsc::unbounded_channel();
        let (process, pipe) = stdio::spawn(program, Arc::new(Output { messages, dump }), secrets)?;
        Ok(Self {
            process,
            pipe,
            incoming,
            last_id: 0,
        })
    }

    /// We have one request out at a time.
    pub fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.pipe.post(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
    }

    pub fn is_answer(&self, message: &Value) -> bool {
        message.get("method").is_none() && message["id"] == self.last_id
    }

    pub fn answer(&self, request: &Value, answer: Result<Value, Value>) {
        self.pipe.post(mcp::response(&request["id"], answer));
    }

    /// The error says how the process ended.
    pub async fn receive(&mut self) -> Result<Value, Breakage> {
        let gone = || Err(Breakage::Ended("has ended".into()));
        self.incoming.recv().await.unwrap_or_else(gone)
    }
}
