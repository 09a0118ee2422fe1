//! Why a request got no reply, and whether asking again can help.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::failure::Failure;
use crate::http::retry;
use crate::json::{self, str_of};

pub enum ApiError {
    Status(Box<Complaint>),
    Network(reqwest::Error),
    StreamBroke(String),
    Silence,
    Unreadable(String),
    /// No token could be had, or the dump could not be written.
    Ours(Failure),
}

/// An error that the API stated.
pub struct Complaint {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub message: String,
    /// The error object, whole.
    pub error: Value,
    pub asked_wait: Option<Duration>,
}

/// The error in a body or in one event of a stream. Gemini wraps its own in a list, and OpenRouter
/// may put it in a choice.
pub fn error_in(body: &Value) -> Option<&Value> {
    let places = [
        &body["error"],
        &body[0]["error"],
        &body["choices"][0]["error"],
        &body["response"]["error"],
    ];
    let is_one_itself = body["type"] == "error" || body["object"] == "error";
    places
        .into_iter()
        .find(|error| !error.is_null())
        .or(is_one_itself.then_some(body))
}

/// Some endpoints report their own failure only as a reply's finish reason.
pub fn outage_in(reply: &Value) -> Option<Value> {
    let choice = &reply["choices"][0];
    let reason = str_of(&choice["finish_reason"]);
    let is_outage = ["error", "network_error", "insufficient_system_resource"].contains(&reason);
    // With a reason of the vendor's own beside it, the codec knows better.
    let native = choice["native_finish_reason"].as_str().unwrap_or(reason);
    (is_outage && native.eq_ignore_ascii_case(reason))
        .then(|| format!("its `finish_reason` is `{reason}`").into())
}

impl Complaint {
    /// `text` is the body, for when `error` has no message.
    pub fn new(sent_status: StatusCode, headers: HeaderMap, error: &Value, text: &str) -> Self {
        let mut message = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or(text)
            .trim()
            .to_owned();
        // OpenRouter's own message is only "Provider returned error".
        if let Some(cause) = error["metadata"]
            .get("raw")
            .filter(|cause| !cause.is_null())
        {
            message = format!("{message}: {}", json::as_text(cause).trim());
        }
        if let Some(param) = error["param"]
            .as_str()
            .filter(|param| !message.contains(param))
        {
            message = format!("{message} ({param})");
        }
        Self {
            status: if sent_status.is_success() {
                stated_status(error)
            } else {
                sent_status
            },
            asked_wait: retry::asked_wait(&headers).or_else(|| wait_in(error)),
            error: error.clone(),
            headers,
            message,
        }
    }

    pub fn says(&self, phrases: &[&str]) -> bool {
        has_any(&self.message, phrases)
    }

    pub fn has_code(&self, codes: &[&str]) -> bool {
        let error = &self.error;
        let places = [
            &error["code"],
            &error["type"],
            &error["error_type"],
            &error["metadata"]["error_type"],
            &error["innererror"]["code"],
        ];
        places.iter().any(|code| has_any(str_of(code), codes))
    }

    pub fn is_out_of_quota(&self) -> bool {
        // Gemini words a per-minute limit as a quota too, and names a wait for a daily one too.
        let is_daily = json::strings(&self.error["details"])
            .iter()
            .any(|text| text.contains("PerDay"));
        let passes = !is_daily && (self.says(&["retry in"]) || self.asked_wait.is_some());
        self.status == StatusCode::PAYMENT_REQUIRED
            || self.has_code(&["insufficient_quota", "billing"])
            || self.says(&[
                "credit balance",
                "insufficient credits",
                "spend limit",
                "budget has been exceeded",
            ])
            || (self.says(&["exceeded your current quota"]) && !passes)
    }

    pub fn is_too_long(&self) -> bool {
        let phrases = [
            "context length",
            "context_length",
            "context window",
            "context size",
            "prompt is too long",
            "prompt too long",
            "input is too long",
            "maximum prompt length",
            "exceeds the maximum number of tokens",
        ];
        self.status == StatusCode::PAYLOAD_TOO_LARGE
            || self.says(&phrases)
            || self.has_code(&phrases)
    }

    pub fn is_about_credentials(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 403)
            || self.says(&[
                "api key not valid",
                "valid api key",
                "incorrect api key",
                "api key expired",
            ])
    }

    /// Local servers answer 500 to some requests that can never work.
    fn is_final(&self) -> bool {
        let never_works = [
            "missing data required for image",
            "image input is not supported",
            "pattern must start with",
        ];
        self.is_out_of_quota() || self.is_too_long() || self.says(&never_works)
    }
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Gateways send their errors with a 200, and so does any stream that has begun.
fn stated_status(error: &Value) -> StatusCode {
    let number = ["code", "status_code"]
        .iter()
        .find_map(|key| json::as_text(&error[key]).parse().ok());
    let stated = number.and_then(|number| StatusCode::from_u16(number).ok());
    match stated.filter(|status| status.as_u16() >= 400) {
        Some(status) => status,
        None if error["type"] == "invalid_request_error" => StatusCode::BAD_REQUEST,
        None => StatusCode::BAD_GATEWAY,
    }
}

/// Google's `RetryInfo`, such as `"retryDelay": "17s"`.
fn wait_in(error: &Value) -> Option<Duration> {
    let delay = json::items(&error["details"])
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

impl ApiError {
    /// How long to wait before asking again, if that can help.
    pub fn wait(&self, retries: u32) -> Option<Duration> {
        let backoff = retry::backoff(retries);
        match self {
            Self::Status(complaint)
                if !complaint.is_final()
                    && retry::is_transient(complaint.status, &complaint.headers) =>
            {
                Some(complaint.asked_wait.unwrap_or(backoff))
                    .filter(|wait| *wait <= retry::LONGEST_WAIT)
            }
            // Nobody listening is rarely cured by more patience.
            Self::Network(error) if error.is_connect() => (retries < 2).then_some(backoff),
            Self::Network(_) | Self::StreamBroke(_) => Some(backoff),
            // After silence the model may still be writing, and each new try would be paid for too.
            _ => None,
        }
    }
}
