//! Posts one model request, waits out what is temporary, and explains what is not.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use regex::Regex;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, StatusCode};
use serde_json::Value;

use super::dialect::Api;
use super::endpoint::Endpoint;
use super::wire::WireCatalog;
use crate::failure::Failure;
use crate::http::retry::{self, SharedBackoff};
use crate::http::{self, BodyError};
use crate::{json, runtime::deadline, text};

pub struct Post<'a> {
    pub client: &'a Client,
    pub endpoint: &'a Endpoint,
    pub headers: HeaderMap,
    /// JSON text.
    pub body: Bytes,
    pub max_retries: u32,
    pub timeout: Duration,
}

/// The API's last word on a request that got no reply.
pub enum ApiError {
    Status {
        status: StatusCode,
        headers: HeaderMap,
        complaint: String,
        code: String,
    },
    Network(reqwest::Error),
    Silence,
    Unreadable(String),
}

impl Post<'_> {
    /// The reply, or the last setback and the number of attempts.
    pub async fn send(&self) -> Result<Value, (ApiError, u32)> {
        let backoff = SharedBackoff::of(self.endpoint.url.as_str());
        let mut retries = 0;
        loop {
            backoff.wait().await;
            let error = match deadline::within(self.timeout, self.once()).await {
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(error)) => error,
                None => ApiError::Silence,
            };
            let Some(wait) = error.wait(retries).filter(|_| retries < self.max_retries) else {
                return Err((error, retries + 1));
            };
            match &error {
                ApiError::Status { status, .. } if matches!(status.as_u16(), 429 | 503 | 529) => {
                    backoff.pause_for(wait)
                }
                _ => tokio::time::sleep(wait).await,
            }
            retries += 1;
        }
    }

    async fn once(&self) -> Result<Value, ApiError> {
        let request = self
            .client
            .post(self.endpoint.url.clone())
            .header(CONTENT_TYPE, "application/json");
        let request = request
            .headers(self.headers.clone())
            .body(self.body.clone());
        let mut response = request.send().await.map_err(ApiError::Network)?;
        let mut status = response.status();
        let headers = std::mem::take(response.headers_mut());
        let text = http::body(response).await.map_err(|error| match error {
            BodyError::Broken(error) => ApiError::Network(error),
            too_large => ApiError::Unreadable(too_large.to_string()),
        })?;
        let body = json::parse(&text);
        // Gemini wraps its error in a list; gateways send theirs with a 200.
        let error = body
            .as_ref()
            .map_or(&Value::Null, |body| &body.get(0).unwrap_or(body)["error"]);
        if status.is_success() && error.is_null() {
            return body
                .map_err(|why| ApiError::Unreadable(format!("it is not JSON ({why}): {text}")));
        }
        if status.is_success() {
            let stated = error["code"]
                .as_u64()
                .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
            status = stated
                .filter(|stated| stated.as_u16() >= 400)
                .unwrap_or(StatusCode::BAD_GATEWAY);
        }
        let mut complaint = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or(&text)
            .trim()
            .to_owned();
        if let Some(param) = error["param"]
            .as_str()
            .filter(|param| !complaint.contains(param))
        {
            complaint = format!("{complaint} ({param})");
        }
        Err(ApiError::Status {
            status,
            headers,
            complaint,
            code: format!("{} {}", error["code"], error["type"]),
        })
    }
}

fn says(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl ApiError {
    fn is_out_of_quota(&self) -> bool {
        let Self::Status {
            status,
            complaint,
            code,
            headers,
        } = self
        else {
            return false;
        };
        // Gemini words a per-minute limit as a quota too, but then says when to retry.
        let passes = says(complaint, &["retry in"]) || retry::asked_wait(headers).is_some();
        *status == StatusCode::PAYMENT_REQUIRED
            || says(code, &["insufficient_quota", "billing"])
            || says(
                complaint,
                &[
                    "credit balance",
                    "insufficient credits",
                    "spend limit",
                    "budget has been exceeded",
                ],
            )
            || (says(complaint, &["exceeded your current quota"]) && !passes)
    }

    fn is_too_long(&self) -> bool {
        let phrases = [
            "context length",
            "context_length",
            "context window",
            "context size",
            "prompt is too long",
            "prompt too long",
        ];
        matches!(self, Self::Status { complaint, code, .. } if says(complaint, &phrases) || says(code, &phrases))
    }

    /// How long to wait before asking again, if that can help.
    fn wait(&self, retries: u32) -> Option<Duration> {
        match self {
            _ if self.is_out_of_quota() || self.is_too_long() => None,
            Self::Status { complaint, .. }
                if says(
                    complaint,
                    &[
                        "missing data required for image",
                        "image input is not supported",
                    ],
                ) =>
            {
                None
            }
            Self::Status {
                status, headers, ..
            } if retry::is_transient(*status, headers) => {
                Some(retry::asked_wait(headers).unwrap_or_else(|| retry::backoff(retries)))
                    .filter(|wait| *wait <= retry::LONGEST_WAIT)
            }
            Self::Network(error) if !error.is_connect() => Some(retry::backoff(retries)),
            // Nobody listening, or minutes of silence, is rarely cured by more patience.
            Self::Network(_) | Self::Silence => (retries < 2).then(|| retry::backoff(retries)),
            _ => None,
        }
    }

    pub fn explain(
        &self,
        endpoint: &Endpoint,
        catalog: &WireCatalog,
        attempts: u32,
        timeout: Duration,
    ) -> Failure {
        let id = &endpoint.id;
        let address = http::public(&endpoint.url);
        let tries = if attempts > 1 {
            format!(" after {attempts} attempts")
        } else {
            String::new()
        };
        let (status, headers, complaint) = match self {
            Self::Status {
                status,
                headers,
                complaint,
                ..
            } => (*status, headers, complaint),
            Self::Unreadable(why) => {
                return Failure::api(format!("{address} sent no reply that can be read: {why}"))
                    .hint(format!(
                        "Check that this address serves the API that `{id}` names."
                    ));
            }
            Self::Silence => {
                return Failure::api(format!(
                    "{id} did not answer within {} ms{tries}",
                    timeout.as_millis()
                ))
                .hint("Set `max_tokens`, or raise REQUEST_TIMEOUT_MS for a slow model.");
            }
            Self::Network(error) => {
                let hint = if endpoint.dialect.ollama {
                    "Start Ollama with `ollama serve`, or correct its address."
                } else {
                    "Check `apiBaseUrl` and the network."
                };
                return Failure::api(format!(
                    "cannot reach {id} at {address}{tries}: {}",
                    http::cause(error)
                ))
                .hint(hint);
            }
        };
        let message = format!(
            "{id} answered HTTP {}{tries}: {}",
            status.as_u16(),
            name_tools(complaint, catalog)
        );
        let bad_key = says(complaint, &["api key not valid", "valid api key"]);
        match status.as_u16() {
            _ if self.is_out_of_quota() => Failure::api(message)
                .hint("The account's quota is used up. Add credit, or use another key."),
            _ if self.is_too_long() && endpoint.api == Api::Ollama => Failure::config(message)
                .hint("Raise `num_ctx`, or offer fewer tools with `mcp.tools`."),
            _ if self.is_too_long() => Failure::config(message)
                .hint("Offer fewer tools with `mcp.tools`, or use a model with a longer context."),
            code if matches!(code, 401 | 403) || bad_key => Failure::config(message)
                .hint(format!("Check the API key in {}.", endpoint.key_source)),
            404 if endpoint.dialect.ollama => Failure::config(message).hint(format!(
                "Run `ollama pull {}`, or correct `model`.",
                endpoint.model
            )),
            404 => Failure::config(message).hint(format!(
                "Check the model's name, and that {address} is the right address."
            )),
            300..=399 => Failure::config(message).hint(http::redirect_hint(headers)),
            400 if endpoint.api == Api::Chat && says(complaint, &["reasoning_effort"]) => {
                Failure::config(message).hint(format!(
                    "Use `openai:responses:{}`, which takes tools at any reasoning effort.",
                    endpoint.model
                ))
            }
            429 => Failure::api(message).hint(
                match retry::asked_wait(headers).filter(|wait| *wait > retry::LONGEST_WAIT) {
                    Some(wait) => {
                        format!(
                            "It asks for a wait of {} s. Run the suite again after that.",
                            wait.as_secs()
                        )
                    }
                    None => "Lower promptfoo's --max-concurrency, or raise `maxRetries`.".into(),
                },
            ),
            408 | 409 | 500.. => Failure::api(message)
                .hint("The API is failing. Run the suite again later, or raise `maxRetries`."),
            _ => Failure::api(message)
                .hint("The API refused the request. Change the setting or the tool that it names."),
        }
    }
}

/// Vendors cite a tool by its index, which tells a server's author nothing.
fn name_tools(complaint: &str, catalog: &WireCatalog) -> String {
    static INDEX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:tools|function_declarations)[\[.](\d+)").expect("a valid pattern")
    });
    match INDEX
        .captures_iter(complaint)
        .last()
        .and_then(|found| catalog.tools.get(found[1].parse::<usize>().ok()?))
    {
        Some(tool) => format!(
            "about the tool `{}`: {complaint}",
            text::clip(&tool.name, 200)
        ),
        None => complaint.to_owned(),
    }
}
