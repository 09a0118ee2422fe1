//! HTTP+SSE, the transport of 2024-11-05, which rmcp no longer has.

use futures::StreamExt;
use reqwest::Method;
use reqwest::header::HeaderMap;
use tokio::sync::mpsc;

use super::remote::{accepting, is_event_stream, request_id};
use super::{Breakage, Duplex, Problem, Remote};

pub async fn open(remote: Remote) -> Result<Duplex, Problem> {
    let response = remote
        .send(
            Method::GET,
            &remote.url,
            accepting("text/event-stream"),
            None,
        )
        .await?;
    if !is_event_stream(&response) {
        return Err(Problem::Garbled("it has no event stream".into()));
    }
    let mut events = remote.events(response);
    let endpoint = loop {
        match events.next().await {
            Some(Ok(event)) if event.event.as_deref() == Some("endpoint") => {
                break event.data.unwrap_or_default();
            }
            Some(Ok(_)) => {}
            _ => {
                return Err(Problem::Garbled(
                    "its event stream named no endpoint".into(),
                ));
            }
        }
    };
    let endpoint = remote
        .url
        .join(endpoint.trim())
        .ok()
        .filter(|endpoint| endpoint.origin() == remote.url.origin());
    let endpoint = endpoint.ok_or_else(|| {
        Problem::Garbled("its event stream named an endpoint at another origin".into())
    })?;

    let (to_client, incoming) = mpsc::unbounded_channel();
    let inbox = remote.inbox.clone();
    tokio::spawn(async move {
        let forward = async {
            while let Some(Ok(event)) = events.next().await {
                let messages = inbox.accept(event.data.as_deref().unwrap_or_default());
                for message in messages {
                    let _ = to_client.send(message);
                }
            }
            inbox.mark_broken(Breakage::Ended("closed its event stream".into()));
        };
        tokio::select! { () = forward => {}, () = to_client.closed() => {} }
    });
    let send = move |mut message| {
        let (remote, endpoint) = (remote.clone(), endpoint.clone());
        let id = request_id(&message).clone();
        remote.inbox.address(&mut message);
        Box::pin(async move {
            let sent = remote.send(Method::POST, &endpoint, HeaderMap::new(), Some(&message));
            (sent.await.map(drop))
                .inspect_err(|problem| remote.inbox.note_problem(&id, problem.clone()))
        }) as _
    };
    Ok(Duplex::new(incoming, send))
}
