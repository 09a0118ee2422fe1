//! HTTP requests to a server, with its credentials.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::{BoxStream, StreamExt};
use reqwest::header::{HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Client, Method, Response, StatusCode};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use url::Url;

use super::{Breakage, Inbox, Problem};
use crate::failure::Result;
use crate::http::{self, BodyError};
use crate::mcp::auth::Credentials;
use crate::mcp::spec::Address;
use crate::{json, limits};

#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub inbox: Arc<Inbox>,
    client: Client,
    headers: HeaderMap,
    credentials: Arc<Credentials>,
}

impl Remote {
    pub fn new(
        address: &Address,
        credentials: Arc<Credentials>,
        inbox: Arc<Inbox>,
    ) -> Result<Self> {
        let headers = http::headers(address.headers.clone())?;
        Ok(Self {
            url: address.url.clone(),
            client: address.client.clone(),
            headers,
            credentials,
            inbox,
        })
    }

    /// A successful response. A request refused with 401 never ran, so it is sent again with a new
    /// token.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        own: HeaderMap,
        body: Option<&Value>,
    ) -> Result<Response, Problem> {
        let mut refused = None;
        loop {
            let mut url = url.clone();
            let mut headers = self.headers.clone();
            let token = self
                .credentials
                .apply(&mut url, &mut headers, refused.as_deref())
                .await
                .map_err(Problem::Login)?;
            headers.extend(own.clone());
            self.inbox.cookies.add_to(&url, &mut headers);
            let mut request = self.client.request(method.clone(), url);
            if let Some(body) = body {
                self.inbox.note_sent(body);
                request = request.json(body);
            }
            let response = request.headers(headers).send().await.map_err(|error| {
                let cause = http::cause(&error);
                if error.is_connect() {
                    Problem::Unreachable(cause)
                } else {
                    Problem::Garbled(format!("the connection broke: {cause}"))
                }
            })?;
            self.inbox.cookies.keep(&response);
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let is_challenge = response.headers().contains_key(WWW_AUTHENTICATE);
            let headers = Box::new(response.headers().clone());
            let said = http::body(response).await.unwrap_or_default();
            self.inbox.cookies.hide_those_in(&said);
            let problem = Problem::Status {
                status,
                headers,
                body: said,
            };
            let may_have_run =
                !is_challenge && body.is_some_and(|message| answers_call(&problem, message));
            if status != StatusCode::UNAUTHORIZED
                || refused.is_some()
                || token.is_none()
                || may_have_run
            {
                return Err(problem);
            }
            refused = token;
        }
    }

    /// The events of a response, none larger than a message may be.
    pub fn events(&self, response: Response) -> BoxStream<'static, Result<Sse, sse_stream::Error>> {
        let pending = Arc::new(AtomicUsize::new(0));
        let inbox = self.inbox.clone();
        let counter = pending.clone();
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| Problem::Garbled(http::cause(&error)))?;
            if counter.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len()
                > limits::MESSAGE_BYTES
            {
                inbox.mark_broken(Breakage::TooLarge);
                return Err(Problem::Garbled(BodyError::TooLarge.to_string()));
            }
            Ok(chunk)
        });
        SseStream::from_bytes_stream(bytes)
            .inspect(move |_| pending.store(0, Ordering::Relaxed))
            .boxed()
    }
}

/// Whether an HTTP error carries a tool call's own JSON-RPC answer. The tool may then have run, and
/// passed on the status of an API behind it.
pub fn answers_call(problem: &Problem, message: &Value) -> bool {
    let Problem::Status { body, .. } = problem else {
        return false;
    };
    let is_its_answer =
        |answer: &Value| json::as_text(&answer["id"]) == json::as_text(&message["id"]);
    message["method"] == "tools/call" && json::objects_in(body).iter().any(is_its_answer)
}

pub fn accepting(types: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(reqwest::header::ACCEPT, HeaderValue::from_static(types))])
}

pub fn is_event_stream(response: &Response) -> bool {
    http::header(response.headers(), "content-type")
        .is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

/// The id of a request of ours; null for a notification or a response.
pub fn request_id(message: &Value) -> &Value {
    if message["method"].is_string() {
        &message["id"]
    } else {
        &Value::Null
    }
}
