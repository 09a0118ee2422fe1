//! Posts one model request, and waits out what is temporary.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::api_error::{ApiError, Complaint, error_in, outage_in};
use super::codec::{self, Encoded};
use super::credentials::set_key;
use super::endpoint::Endpoint;
use super::receive::Received;
use super::rejection;
use super::token::Login;
use crate::http::dump::{self, DumpFile};
use crate::http::retry::SharedBackoff;
use crate::json;
use crate::redact::Secrets;

pub struct Post<'a> {
    pub client: &'a Client,
    pub endpoint: &'a Endpoint,
    pub request: &'a Encoded,
    pub login: Option<Login<'a>>,
    pub dump: Option<Dump<'a>>,
    pub max_retries: u32,
    pub timeout: Duration,
}

pub struct Dump<'a> {
    pub folder: &'a Path,
    pub secrets: &'a Secrets,
    /// `model`, or `user` for the simulated one.
    pub speaker: String,
    pub test: &'a str,
}

impl Post<'_> {
    /// The reply's body, or the last error and the number of attempts.
    pub async fn send(&self) -> Result<Value, (ApiError, u32)> {
        let backoff = SharedBackoff::of(self.endpoint.url.as_str());
        let body = Bytes::from(json::to_text(&self.request.body));
        let mut retries = 0;
        loop {
            backoff.wait().await;
            let error = match self.with_credentials(&body).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let Some(wait) = error.wait(retries).filter(|_| retries < self.max_retries) else {
                return Err((error, retries + 1));
            };
            match &error {
                ApiError::Status(complaint)
                    if matches!(complaint.status.as_u16(), 429 | 503 | 529) =>
                {
                    backoff.pause_for(wait)
                }
                _ => tokio::time::sleep(wait).await,
            }
            retries += 1;
        }
    }

    /// A token that is refused may only have expired, so a new one gets one try.
    async fn with_credentials(&self, body: &Bytes) -> Result<Value, ApiError> {
        let mut headers = self.request.headers.clone();
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
        let Some(login) = &self.login else {
            return self.once(headers, body).await;
        };
        let mut refused = None;
        loop {
            let token = login
                .token(refused.as_deref())
                .await
                .map_err(ApiError::Ours)?;
            set_key(&mut headers, self.endpoint.token_header, &token).map_err(ApiError::Ours)?;
            match self.once(headers.clone(), body).await {
                Err(ApiError::Status(complaint))
                    if complaint.is_about_credentials() && refused.is_none() =>
                {
                    refused = Some(token)
                }
                outcome => return outcome,
            }
        }
    }

    async fn once(&self, headers: HeaderMap, body: &Bytes) -> Result<Value, ApiError> {
        let endpoint = self.endpoint;
        let is_streamed = self.request.body["stream"] == true;
        let url = endpoint
            .stream_url
            .as_ref()
            .filter(|_| is_streamed)
            .unwrap_or(&endpoint.url);
        let dumped = self.dump_request(url, &headers).map_err(ApiError::Ours)?;

        let request = self
            .client
            .post(url.clone())
            .headers(headers)
            .body(body.clone());
        let framing = is_streamed.then_some(codec::of(endpoint.api).framing);
        let mut received = Received::default();
        let reading = received.read(request, framing, self.timeout).await;
        if let Some((file, mut entry)) = dumped {
            entry["response"] = for_dump(&received);
            file.replace(entry).map_err(ApiError::Ours)?;
        }
        self.reply_in(received, reading)
    }

    /// Written before it is sent, so that a request which hangs can be looked at.
    fn dump_request(
        &self,
        url: &Url,
        headers: &HeaderMap,
    ) -> crate::failure::Result<Option<(DumpFile, Value)>> {
        let Some(to) = &self.dump else {
            return Ok(None);
        };
        let file = DumpFile::create(to.folder, &format!("{}.json", to.speaker), to.secrets)?;
        let request = json!({"method": "POST", "url": url, "headers": dump::headers(headers), "body": self.request.body});
        let entry = json!({"test": to.test, "request": request});
        file.replace(entry.clone())?;
        Ok(Some((file, entry)))
    }

    fn reply_in(
        &self,
        received: Received,
        reading: Result<(), ApiError>,
    ) -> Result<Value, ApiError> {
        let Received {
            status,
            headers,
            body: text,
            events,
        } = received;
        let status = status.unwrap_or(StatusCode::OK);
        let complain = |error: &Value| {
            let complaint = Complaint::new(status, headers.clone(), error, &text);
            let has_tools = self.request.body["tools"].is_array();
            rejection::as_body(&complaint, has_tools).ok_or(ApiError::Status(complaint.into()))
        };
        let unless_given_up =
            |reply: Value| outage_in(&reply).map_or(Ok(reply), |error| complain(&error));

        if let Some(events) = events {
            let data = events.iter().filter(|data| data.trim() != "[DONE]");
            let parsed: Vec<_> = data.map(|data| json::parse(data)).collect();
            // An API says what went wrong, and then hangs up.
            if let Some(error) = parsed.iter().flatten().find_map(error_in) {
                return complain(error);
            }
            reading?;
            let events: Vec<_> = parsed
                .into_iter()
                .collect::<Result<_, _>>()
                .map_err(|why| ApiError::StreamBroke(format!("an event is not JSON: {why}")))?;
            return (codec::of(self.endpoint.api).assemble)(&events)
                .ok_or_else(|| ApiError::StreamBroke("it ended before the reply did".into()))
                .and_then(unless_given_up);
        }

        reading?;
        let body = json::parse(&text);
        match body.as_ref().ok().and_then(error_in) {
            Some(error) => complain(error),
            None if !status.is_success() => complain(&body.unwrap_or_default()),
            None => {
                unless_given_up(body.map_err(|why| {
                    ApiError::Unreadable(format!("it is not JSON ({why}): {text}"))
                })?)
            }
        }
    }
}

fn for_dump(received: &Received) -> Value {
    let Some(status) = received.status else {
        return Value::Null;
    };
    let mut response =
        json!({"status": status.as_u16(), "headers": dump::headers(&received.headers)});
    match &received.events {
        Some(events) => response["events"] = events.iter().map(|data| dump::body(data)).collect(),
        None => response["body"] = dump::body(&received.body),
    }
    response
}
