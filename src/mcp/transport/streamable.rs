//! Streamable HTTP. rmcp keeps the sessions, headers and resumption; this is the client under it.

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
    StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use serde_json::{Value, json};
use sse_stream::Sse;

use super::remote::{accepting, answers_call, is_event_stream, request_id};
use super::{Breakage, Problem, Remote};
use crate::{http, json};

type Error = StreamableHttpError<Problem>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

const SESSION: &str = "mcp-session-id";

pub fn transport(remote: Remote) -> StreamableHttpClientTransport<Remote> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(http::public(&remote.url));
    // A lost session means lost state, which the trace must show.
    config.reinit_on_expired_session = false;
    config.max_concurrent_requests = 1024;
    StreamableHttpClientTransport::with_client(remote, config)
}

fn headers(
    from_rmcp: HashMap<HeaderName, HeaderValue>,
    session: Option<&str>,
    last_event: Option<&str>,
) -> HeaderMap {
    let mut headers = accepting("application/json, text/event-stream");
    headers.extend(
        from_rmcp
            .into_iter()
            .map(|(name, value)| (Some(name), value)),
    );
    for (name, value) in [(SESSION, session), ("last-event-id", last_event)] {
        headers.extend(
            value
                .and_then(|value| HeaderValue::try_from(value).ok())
                .map(|value| (HeaderName::from_static(name), value)),
        );
    }
    headers
}

impl Remote {
    fn messages(&self, response: Response) -> Events {
        let inbox = self.inbox.clone();
        let through_inbox = move |event: Result<Sse, _>| match event {
            Ok(event)
                if event
                    .data
                    .as_deref()
                    .is_some_and(|data| !data.trim().is_empty()) =>
            {
                let messages = inbox.accept(event.data.as_deref().unwrap_or_default());
                stream::iter(
                    messages
                        .iter()
                        .map(|message| {
                            Ok(Sse {
                                data: Some(message.to_string()),
                                ..event.clone()
                            })
                        })
                        .collect::<Vec<_>>(),
                )
            }
            other => stream::iter(vec![other]),
        };
        self.events(response).flat_map(through_inbox).boxed()
    }

    fn typed(&self, body: &str, id: &Value) -> Option<ServerJsonRpcMessage> {
        let answer = self
            .inbox
            .accept(body)
            .into_iter()
            .rfind(|message| message["method"].is_null());
        serde_json::from_value(
            answer.filter(|answer| json::as_text(&answer["id"]) == json::as_text(id))?,
        )
        .ok()
    }

    async fn post(
        &self,
        message: &Value,
        session: Option<&str>,
        headers: HeaderMap,
    ) -> Result<Posted, Problem> {
        let id = request_id(message);
        let message = &mut message.clone();
        self.inbox.address(message);
        let response = match self
            .send(Method::POST, &self.url, headers, Some(message))
            .await
        {
            Err(problem)
                if problem.status() == Some(404)
                    && session.is_some()
                    && !answers_call(&problem, message) =>
            {
                return Err(Problem::SessionExpired);
            }
            other => other?,
        };
        let session = http::header(response.headers(), SESSION).map(str::to_owned);
        if session.is_some() {
            self.inbox.note_session();
        }
        if id.is_null() || response.status() == reqwest::StatusCode::ACCEPTED {
            Ok(Posted::Accepted)
        } else if is_event_stream(&response) {
            Ok(Posted::Sse(self.messages(response), session))
        } else {
            let body = http::body(response)
                .await
                .map_err(|error| Problem::Garbled(error.to_string()))?;
            let answer = self.typed(&body, id).ok_or_else(|| {
                Problem::Garbled(format!("its reply is not a JSON-RPC answer: {body}"))
            })?;
            Ok(Posted::Json(answer, session))
        }
    }
}

impl StreamableHttpClient for Remote {
    type Error = Problem;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        own: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Posted, Error> {
        let message = json::to_value(message);
        let headers = headers(own, session.as_deref(), None);
        let problem = match self.post(&message, session.as_deref(), headers).await {
            Ok(posted) => return Ok(posted),
            Err(problem) => problem,
        };
        let id = request_id(&message);
        self.inbox.note_problem(id, problem.clone());
        // Told of an error, rmcp ends that request alone, and after the probe falls back to
        // `initialize`. No fallback can help with credentials or an address.
        let is_final = matches!(problem, Problem::Login(_) | Problem::Unreachable(_))
            || matches!(problem.status(), Some(401 | 403));
        if id.is_null() || (is_final && message["method"] == "server/discover") {
            return Err(Error::Client(problem));
        }
        let stated = if let Problem::Status { body, .. } = &problem {
            json::parse(body).ok()
        } else {
            None
        };
        let errors = [
            stated.unwrap_or_default()["error"].clone(),
            json!({"code": -32603, "message": problem.to_string()}),
        ];
        let answer = errors.into_iter().find_map(|error| {
            serde_json::from_value(json!({"jsonrpc": "2.0", "id": id, "error": error})).ok()
        });
        answer
            .map(|answer| Posted::Json(answer, None))
            .ok_or(Error::Client(problem))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        own: HashMap<HeaderName, HeaderValue>,
    ) -> Result<(), Error> {
        let headers = headers(own, Some(&session), None);
        self.send(Method::DELETE, &self.url, headers, None)
            .await
            .map(drop)
            .map_err(Error::Client)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        own: HashMap<HeaderName, HeaderValue>,
    ) -> Result<Events, Error> {
        let headers = headers(own, session.as_deref(), last_event.as_deref());
        match self.send(Method::GET, &self.url, headers, None).await {
            Ok(response) if is_event_stream(&response) => Ok(self.messages(response)),
            Err(Problem::Unreachable(why)) => {
                self.inbox
                    .mark_broken(Breakage::Ended(format!("can no longer be reached: {why}")));
                Err(Error::ServerDoesNotSupportSse)
            }
            Err(problem) if problem.status() == Some(404) && session.is_some() => {
                Err(Error::SessionExpired)
            }
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}
