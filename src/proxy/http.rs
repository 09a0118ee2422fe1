//! The proxy over Streamable HTTP, on loopback.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::serve::ListenerExt;
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Peer, listen, new_secret};
use crate::failure::Result;
use crate::{json, limits};

struct Routes {
    peers: Vec<Arc<Peer>>,
    authorization: String,
}

/// Returns each peer as an entry of ACP's `mcpServers`. They are served until the handle is dropped.
pub async fn serve(peers: &[Arc<Peer>]) -> Result<(Vec<Value>, AbortOnDropHandle<()>)> {
    let (listener, address) = listen().await?;
    let authorization = format!("Bearer {}", new_secret()?);
    let entry = |(index, peer): (usize, &Arc<Peer>)| {
        json!({
            "type": "http",
            "name": peer.server,
            "url": format!("http://{address}/{index}/mcp"),
            "headers": [{"name": "Authorization", "value": authorization}],
        })
    };
    let entries = peers.iter().enumerate().map(entry).collect();
    let routes = Router::new()
        .route("/{index}/mcp", any(handle))
        .layer(DefaultBodyLimit::max(limits::MESSAGE_BYTES))
        .with_state(Arc::new(Routes {
            peers: peers.to_vec(),
            authorization,
        }));
    // Else a stream's second event waits 40 ms for the first to be acknowledged.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let serving = tokio::spawn(async { drop(axum::serve(listener, routes).await) });
    Ok((entries, AbortOnDropHandle::new(serving)))
}

async fn handle(
    State(routes): State<Arc<Routes>>,
    Path(index): Path<usize>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> Response {
    // Only a browser names an origin, and a page has no business here unless it is this machine's.
    let is_local = |origin: &HeaderValue| {
        let url = origin
            .to_str()
            .ok()
            .and_then(|text| url::Url::parse(text).ok());
        url.is_some_and(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_local) {
        return StatusCode::FORBIDDEN.into_response();
    }
    let given = headers.get(header::AUTHORIZATION);
    if given.is_none_or(|given| *given != routes.authorization) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let Some(peer) = routes.peers.get(index) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (outbox, mut outgoing) = mpsc::unbounded_channel();
    if method == Method::GET {
        peer.open_stream(outbox);
        return events(stream::poll_fn(move |context| outgoing.poll_recv(context)));
    }
    if method != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let Ok(message) = json::parse(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let is_batch = message.is_array();
    peer.receive(message, &outbox);
    drop(outbox);
    match outgoing.recv().await {
        None => StatusCode::ACCEPTED.into_response(),
        Some(answer) if !is_batch && answer.get("method").is_none() => {
            let kind = [(header::CONTENT_TYPE, "application/json")];
            (kind, answer.to_string()).into_response()
        }
        // A question or a notification comes before the answer.
        Some(first) => {
            let rest = stream::poll_fn(move |context| outgoing.poll_recv(context));
            events(stream::iter([first]).chain(rest))
        }
    }
}

fn events(messages: impl Stream<Item = Value> + Send + 'static) -> Response {
    let event = |message| Ok::<_, Infallible>(format!("event: message\ndata: {message}\n\n"));
    let kind = [(header::CONTENT_TYPE, "text/event-stream")];
    (kind, Body::from_stream(messages.map(event))).into_response()
}
