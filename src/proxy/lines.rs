//! The proxy over stdio: one message a line.

use std::path::Path;
use std::sync::Arc;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

use super::peer::{Outbox, Peer};
use super::{listen, new_secret};
use crate::failure::Result;
use crate::{json, limits, mcp};

/// A client starts a stdio server itself, and the host is in our process. This joins the two.
const RELAY: &str = "const socket = require('node:net').connect(process.env.MCP_EVAL_PORT, '127.0.0.1');\
    socket.setNoDelay().on('close', () => process.exit()).write(process.env.MCP_EVAL_SECRET);\
    process.stdin.pipe(socket).pipe(process.stdout);";

/// Hands the client's messages to `peer` until they end.
pub async fn read(input: impl AsyncRead + Unpin, peer: &Arc<Peer>, outbox: Outbox) {
    peer.open_stream(outbox.clone());
    let codec = LinesCodec::new_with_max_length(limits::MESSAGE_BYTES);
    let mut lines = FramedRead::new(input, codec);
    while let Some(Ok(line)) = lines.next().await {
        match json::parse(line.trim_start_matches('\u{feff}')) {
            Ok(message) => peer.receive(message, &outbox),
            Err(_) if line.trim().is_empty() => {}
            Err(why) => {
                let error = json!({"code": -32700, "message": format!("Parse error: {why}")});
                let _ = outbox.send(mcp::response(&Value::Null, Err(error)));
            }
        }
    }
}

/// As [`super::http::serve`], for an agent that takes only stdio servers.
pub async fn serve(
    peers: &[Arc<Peer>],
    node: &Path,
) -> Result<(Vec<Value>, AbortOnDropHandle<()>)> {
    let (listener, address) = listen().await?;
    let mut entries = Vec::new();
    let mut by_secret = Vec::new();
    for peer in peers {
        let secret = new_secret()?;
        entries.push(json!({
            "name": peer.server,
            "command": node.to_string_lossy(),
            "args": ["-e", RELAY],
            "env": [
                {"name": "MCP_EVAL_PORT", "value": address.port().to_string()},
                {"name": "MCP_EVAL_SECRET", "value": secret},
            ],
        }));
        by_secret.push((secret, peer.clone()));
    }
    let serving = tokio::spawn(async move {
        let mut relays = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            relays.spawn(serve_relay(socket, by_secret.clone()));
        }
    });
    Ok((entries, AbortOnDropHandle::new(serving)))
}

async fn serve_relay(
    mut socket: TcpStream,
    by_secret: Vec<(String, Arc<Peer>)>,
) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut given = [0; 32];
    socket.read_exact(&mut given).await?;
    let known = by_secret
        .iter()
        .find(|(secret, _)| secret.as_bytes() == given);
    let Some((_, peer)) = known else {
        return Ok(());
    };
    let (input, mut output) = socket.split();
    let (outbox, mut outgoing) = mpsc::unbounded_channel::<Value>();
    let write = async {
        while let Some(message) = outgoing.recv().await {
            output.write_all(format!("{message}\n").as_bytes()).await?;
        }
        Ok(())
    };
    tokio::select! {
        () = read(input, peer, outbox) => Ok(()),
        written = write => written,
    }
}
