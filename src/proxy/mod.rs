//! The MCP server that stands between a real client and the tool host.
//!
//! It speaks raw JSON-RPC, since what is under test includes the fields and the flaws that an SDK's
//! types would drop or refuse.

pub mod http;
pub mod lines;
mod peer;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;

pub use peer::{Peer, Request};

use crate::failure::{Failure, Result};
use crate::host::{NamedCall, Served, ToolHost};
use crate::json::{self, str_of};
use crate::trace::Primitive;

/// The versions in which a client opens with `initialize`, the newest first. Any other falls back to that.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub struct Proxy {
    /// One for each of `served`.
    pub peers: Vec<Arc<Peer>>,
    pub served: Vec<Served>,
    requests: mpsc::UnboundedReceiver<Request>,
    /// The servers whose tools the client has asked for.
    listed: HashSet<String>,
    /// What the client said of itself, in its `initialize`.
    pub hello: Value,
}

impl Proxy {
    pub fn new(host: &ToolHost) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let served = host.served();
        let peer = |served: &Served| Peer::new(served.name.clone(), sender.clone());
        Self {
            peers: served.iter().map(peer).collect(),
            served,
            requests,
            listed: HashSet::new(),
            hello: Value::Null,
        }
    }

    pub async fn next_request(&mut self) -> Request {
        match self.requests.recv().await {
            Some(request) => request,
            // A test with no server.
            None => std::future::pending().await,
        }
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// The call that a request makes, for the host to run. Any other request is answered here.
    pub fn call_in(&mut self, request: &Request) -> Option<NamedCall> {
        let params = &request.params;
        let (primitive, name, arguments) = match request.method.as_str() {
            "tools/call" => (Primitive::Tool, "name", &params["arguments"]),
            "prompts/get" => (Primitive::Prompt, "name", &params["arguments"]),
            "resources/read" => (Primitive::Resource, "uri", &json!({"uri": params["uri"]})),
            _ => {
                request.answer(self.answer_to(request));
                return None;
            }
        };
        Some(NamedCall {
            primitive,
            server: request.server().to_owned(),
            name: str_of(&params[name]).to_owned(),
            arguments: arguments.clone(),
        })
    }

    fn answer_to(&mut self, request: &Request) -> Result<Value, Value> {
        let mut all = self.served.iter();
        let served = all.find(|served| served.name == request.server());
        let served = served.expect("each peer has its server");
        let resources_with = |key: &str| -> Vec<_> {
            let all = served.resources.iter();
            all.filter(|item| item.get(key).is_some()).collect()
        };
        Ok(match request.method.as_str() {
            "initialize" => {
                self.hello = request.params.clone();
                greeting(served, str_of(&request.params["protocolVersion"]))
            }
            "tools/list" => {
                self.listed.insert(served.name.clone());
                json!({"tools": served.tools})
            }
            "resources/list" => json!({"resources": resources_with("uri")}),
            "resources/templates/list" => {
                json!({"resourceTemplates": resources_with("uriTemplate")})
            }
            "prompts/list" => json!({"prompts": served.prompts}),
            _ => return Err(json!({"code": -32601, "message": "Method not found"})),
        })
    }

    /// Tells the client which lists have changed. Sent `along` with the answer to the call that
    /// changed them, the news cannot come after that answer.
    pub fn announce_changes(&mut self, host: &ToolHost, along: Option<&Request>) {
        let now = host.served();
        for ((old, new), peer) in self.served.iter().zip(&now).zip(&self.peers) {
            for (kind, has_changed) in [
                ("tools", old.tools != new.tools),
                ("resources", old.resources != new.resources),
                ("prompts", old.prompts != new.prompts),
            ] {
                let method = format!("notifications/{kind}/list_changed");
                match along.filter(|request| request.server() == new.name) {
                    _ if !has_changed => {}
                    Some(request) => request.notify(&method),
                    None => peer.notify(&method),
                }
            }
        }
        self.served = now;
    }

    /// A server that has tools, which the client has not asked for.
    pub fn unlisted(&self) -> Option<&str> {
        let is_unlisted =
            |served: &&Served| !served.tools.is_empty() && !self.listed.contains(&served.name);
        Some(&self.served.iter().find(is_unlisted)?.name)
    }

    /// Whether the client can put a server's questions to its user.
    pub fn takes_questions(&self) -> bool {
        self.hello["capabilities"]["elicitation"].is_object()
    }
}

fn greeting(served: &Served, asked_version: &str) -> Value {
    let declared = &served.info["capabilities"];
    let mut capabilities = json!({});
    for (kind, items) in [
        ("tools", &served.tools),
        ("resources", &served.resources),
        ("prompts", &served.prompts),
    ] {
        if declared[kind].is_object() || !items.is_empty() {
            capabilities[kind] = json::pick(&declared[kind], |key| key == "listChanged");
        }
    }
    let mut server_info = json!({"name": served.name, "version": "0"});
    json::merge(
        &mut server_info,
        json::pick(&served.info["serverInfo"], |_| true),
    );
    let mut greeting = json!({
        "protocolVersion": VERSIONS.into_iter().find(|own| *own == asked_version).unwrap_or(VERSIONS[0]),
        "capabilities": capabilities,
        "serverInfo": server_info,
    });
    if !served.instructions.is_empty() {
        greeting["instructions"] = served.instructions.as_str().into();
    }
    greeting
}

/// A port on loopback that the system chose.
pub async fn listen() -> Result<(tokio::net::TcpListener, std::net::SocketAddr)> {
    let failed = |error| Failure::bug(&format!("cannot listen on 127.0.0.1: {error}"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await;
    let listener = listener.map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    Ok((listener, address))
}

/// Any program on this machine can reach the port, and with it the server and its credentials.
fn new_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Failure::bug(&error.to_string()))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}
