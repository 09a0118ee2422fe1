//! Errors that are really the outcome of a request: the API refused the conversation, or could not
//! read its own model's call. They become replies, so they are recorded and never retried.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api_error::Complaint;
use super::message::{Finish, Reply, Turn};
use crate::json;

/// Its place in a recorded reply. No real reply gets that far with this key.
pub const KEY: &str = "error";

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Rejection {
    Refusal { message: String },
    BadCall { message: String, generation: String },
}

/// The complaint as the body of a reply, if it is a rejection.
pub fn as_body(complaint: &Complaint, has_tools: bool) -> Option<Value> {
    let message = complaint.message.clone();
    let rejection = if is_bad_call(complaint, has_tools) {
        Rejection::BadCall {
            message,
            generation: generation(complaint),
        }
    } else if is_refusal(complaint) {
        Rejection::Refusal { message }
    } else {
        return None;
    };
    Some(json!({KEY: rejection}))
}

pub fn read(body: &Value) -> Option<Reply> {
    let (text, finish) = match Rejection::deserialize(body.get(KEY)?).ok()? {
        Rejection::Refusal { message } => (message, Finish::Refused),
        Rejection::BadCall {
            message,
            generation,
        } => (generation, Finish::BadCall(message)),
    };
    Some(Reply {
        turn: Turn {
            text,
            ..Turn::default()
        },
        finish,
        ..Reply::default()
    })
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?is){pattern}")).expect("a valid pattern")
}

fn is_bad_call(complaint: &Complaint, has_tools: bool) -> bool {
    // Groq, Gemini and Bedrock. A gateway quotes these in its own message.
    static OF_VENDORS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            "tool_use_failed|output_parse_failed|failed_generation|tool call validation failed|malformed_function_call|json_validate_failed|generated a tool call which|invalid sequence as part of tooluse",
        )
    });
    // The call parsers of Ollama and llama.cpp, which answer 500. With a 400, such words are about
    // the history that we sent.
    static OF_PARSERS: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"error parsing tool call|^xml syntax error|expected element type <|invalid tool call:|empty function name|mismatched arg_key|failed to parse (xml|json:|input at pos|function call|arguments|value for|(\w+ )*tool call)|^tool '[^']*' not found",
        )
    });
    OF_VENDORS.is_match(&complaint.message)
        || OF_VENDORS.is_match(json::str_of(&complaint.error["code"]))
        || (has_tools
            && complaint.status.is_server_error()
            && OF_PARSERS.is_match(&complaint.message))
}

/// What the model wrote, as far as the error has it.
fn generation(complaint: &Complaint) -> String {
    static RAW: LazyLock<Regex> =
        LazyLock::new(|| regex(r"raw='(.*)', err=|input at pos \d+: (.*)"));
    let quoted = json::objects_in(&complaint.message);
    let mut errors =
        std::iter::once(&complaint.error).chain(quoted.iter().map(|body| &body["error"]));
    if let Some(text) = errors.find_map(|error| {
        error
            .get("failed_generation")
            .filter(|text| !text.is_null())
    }) {
        return json::as_text(text).into_owned();
    }
    let found = RAW.captures(&complaint.message);
    let raw = found
        .as_ref()
        .and_then(|found| found.get(1).or(found.get(2)));
    raw.map_or("", |raw| raw.as_str()).to_owned()
}

fn is_refusal(complaint: &Complaint) -> bool {
    let codes = [
        "content_filter",
        "content_policy",
        "responsibleaipolicyviolation",
        "refusal",
        "bio_policy",
        "cyber_policy",
    ];
    let phrases = [
        "content management policy",
        "content filtering policy",
        "contentpolicyviolation",
        "requires moderation",
        "violates usage guidelines",
        "content exists risk",
    ];
    // Gateways use this code for a request that they cannot read too, and for their own failures.
    let is_other_trouble = complaint.says(&[
        "api request",
        "invalid input",
        "invalid request",
        "expected",
        "required",
        "schema",
        "pars",
        "server error",
    ]);
    let is_flagged_prompt = complaint.has_code(&["invalid_prompt"])
        && (complaint.says(&["flagged", "policy", "safety"]) || !is_other_trouble);
    // Azure's `content_filter_error` means that its filter is down, and a revoked account refuses all.
    let is_outage = complaint.has_code(&["content_filter_error"])
        || complaint.says(&["revoked", "suspended", "deactivated"]);
    !is_outage && (is_flagged_prompt || complaint.has_code(&codes) || complaint.says(&phrases))
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;

    use super::*;

    fn reply(status: u16, error: Value) -> Option<(Finish, String)> {
        let complaint = Complaint::new(
            StatusCode::from_u16(status).unwrap(),
            Default::default(),
            &error,
            "",
        );
        let reply = read(&as_body(&complaint, true)?)?;
        Some((reply.finish, reply.turn.text))
    }

    #[test]
    fn a_bad_call_keeps_what_the_model_wrote() {
        let of_groq = json!({"message": "Failed", "code": "tool_use_failed", "failed_generation": "<function=a>{"});
        let quoted = json!({"error": of_groq}).to_string();
        for (status, error, text) in [
            (400, of_groq, "<function=a>{"),
            (
                400,
                json!({"message": "Provider returned error", "metadata": {"raw": quoted}}),
                "<function=a>{",
            ),
            (
                200,
                json!({"message": "No", "code": "tool_use_failed", "status_code": 400}),
                "",
            ),
            (
                500,
                json!("error parsing tool call: raw='{\"a\": 'b'}]', err=invalid character"),
                "{\"a\": 'b'}]",
            ),
            (200, json!("XML syntax error on line 7: unexpected EOF"), ""),
            (
                500,
                json!({"message": "Failed to parse input at pos 9: <tool_call>{"}),
                "<tool_call>{",
            ),
        ] {
            let found = reply(status, error.clone());
            assert!(
                matches!(&found, Some((Finish::BadCall(_), raw)) if raw == text),
                "{error}: {found:?}"
            );
        }
    }

    #[test]
    fn an_outage_or_a_fault_of_ours_is_no_rejection() {
        for (status, error) in [
            (500, json!("llama runner process has terminated")),
            (400, json!("invalid tool call arguments")),
            (500, json!("upstream: XML syntax error on line 1")),
            (
                400,
                json!({"message": "Invalid Responses API request", "code": "invalid_prompt"}),
            ),
            (
                200,
                json!({"message": "Internal server error", "code": "invalid_prompt"}),
            ),
            (400, json!({"message": "Failed to parse JSON: bad body"})),
            (
                500,
                json!({"message": "Not filtered", "code": "content_filter_error"}),
            ),
            (
                403,
                json!({"message": "Access was revoked", "code": "cyber_policy"}),
            ),
        ] {
            assert_eq!(reply(status, error.clone()), None, "{error}");
        }
    }
}
