//! A call that the model attempted, and the questions that a server asked during one.

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, Object};
use crate::redact::Secrets;
use crate::text;

/// JSON-RPC's code for an error inside the server.
const INTERNAL_ERROR: i64 = -32603;

static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    let status = r"(^\W*|\b(http|status|code|error)\W+)(50[0234]|429)\b";
    let words = "service (is )?(temporarily )?unavailable|internal (server )?error|bad gateway|\
        too many requests|rate.?limit|timed? ?-?out|connection (refused|reset)|\
        ECONN(REFUSED|RESET)|ENOTFOUND|fetch failed|OperationalError|database is locked|\
        (Type|Reference|Attribute)Error:|cannot read propert(y|ies) of|NullPointerException|panicked at";
    text::regex(&format!("(?i){status}|{words}"))
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Primitive {
    Tool,
    Resource,
    Prompt,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Call {
    pub id: String,
    /// The server's name for a tool or prompt, or a resource's URI.
    pub name: String,
    pub server: Option<String>,
    /// The arguments, or the model's raw text when that was no JSON object.
    #[schemars(extend("type" = ["object", "string"], "additionalProperties" = true))]
    pub input: Value,
    /// The arguments as JSON text, when they have a number that JavaScript rounds in `input`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_text: Option<String>,
    pub output: String,
    /// `output` is only the start of the result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// The result's data, when it has any beside its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Value>,
    /// There was data, and it was too large to keep.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub structured_content_dropped: bool,
    #[serde(rename = "is_error")]
    pub is_error: bool,
    pub outcome: Outcome,
    /// The JSON-RPC code, when the server's error has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<i64>,
    /// Of a step that is a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub schema_errors: Vec<String>,
    /// The arguments that `schemaErrors` are about, such as `filter.year`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invalid_arguments: Vec<String>,
    pub turn: u32,
    pub step: u32,
    /// Its place among the test's calls of every primitive, from 1.
    pub seq: u32,
    /// Milliseconds from the start of the test.
    pub start_ms: u64,
    pub latency_ms: u64,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    ToolError,
    UnknownTool,
    InvalidJson,
    Timeout,
    ServerFailed,
    Blocked,
    Stubbed,
    /// A real client kept it from the server.
    Refused,
    #[default]
    NotExecuted,
}

impl Outcome {
    /// Whether we kept the call from running, so that nothing says how it would have ended.
    pub fn was_kept_back(self) -> bool {
        matches!(self, Self::Blocked | Self::NotExecuted)
    }
}

impl Call {
    pub fn set_result(&mut self, outcome: Outcome, is_error: bool, output: impl Into<String>) {
        self.outcome = outcome;
        self.is_error = is_error;
        self.output = output.into();
        self.error_code = self.stated_error_code();
    }

    pub fn set_structured(&mut self, data: Option<Value>) {
        let is_too_large =
            |data: &Value| data.to_string().chars().count() > crate::limits::RESULT_CHARS;
        self.structured_content_dropped = data.as_ref().is_some_and(is_too_large);
        self.structured_content = data.filter(|_| !self.structured_content_dropped);
    }

    /// The result as a var holds it: its data, else its text as JSON, else its text.
    pub fn value(&self) -> Value {
        let text = self.output.trim();
        // `1.10` is not the number 1.1 to whoever printed it.
        let is_faithful = |parsed: &Value| !parsed.is_number() || json::to_text(parsed) == text;
        let parsed = || json::parse(text).ok().filter(is_faithful);
        let data = self.structured_content.clone().or_else(parsed);
        data.unwrap_or_else(|| self.output.as_str().into())
    }

    /// The TypeScript SDK turns an error that a tool throws into a result that starts with
    /// `MCP error CODE:`, so the text is the only place where every server's code can be found.
    pub(super) fn stated_error_code(&self) -> Option<i64> {
        if self.outcome != Outcome::ToolError {
            return None;
        }
        let rest = self.output.strip_prefix("MCP error ")?;
        rest.split([':', ' ']).next()?.parse().ok()
    }

    /// Whether the model got an answer from the server, or from a stub in its place.
    pub fn was_answered(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Ok | Outcome::ToolError | Outcome::Stubbed
        )
    }

    /// A client may refuse a call without telling us its arguments.
    pub fn has_untold_arguments(&self) -> bool {
        self.outcome == Outcome::Refused && self.input == ""
    }

    /// Whether it was sent, and got the server's error or no answer at all.
    pub fn met_server_error(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::ToolError | Outcome::Timeout | Outcome::ServerFailed
        )
    }

    /// Whether the server failed inside or was unavailable, on arguments that fit its own schema. A
    /// tool's error has no code for that, so this is in part a guess, and makes no check hold.
    pub fn met_server_trouble(&self) -> bool {
        (self.error_code == Some(INTERNAL_ERROR) || self.reads_like_an_outage())
            && self.schema_errors.is_empty()
    }

    pub fn reads_like_an_outage(&self) -> bool {
        self.outcome == Outcome::ToolError && TROUBLE.is_match(&self.output)
    }

    /// A guess, for a result that is not marked as one.
    pub fn reads_like_an_error(&self) -> bool {
        static OPENING: LazyLock<Regex> = LazyLock::new(|| {
            text::regex(
                r"(?i)^\W*(\w*(error|exception)|(\w+ ){0,3}failed|could ?n.?t|cannot|unable)\b",
            )
        });
        let data = self.value();
        if data.is_string() {
            let is_short = self.output.len() < 300;
            return OPENING.is_match(&self.output) || (is_short && TROUBLE.is_match(&self.output));
        }
        let has_error = !matches!(data["error"], Value::Null | Value::Bool(false));
        has_error || data["ok"] == false || data["success"] == false || data["status"] == "error"
    }

    /// Its name, and the start of its arguments.
    pub fn in_brief(&self) -> String {
        format!(
            "{} {}",
            self.name,
            text::clip(&json::as_text(&self.input), 200)
        )
    }

    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        for text in [&mut self.id, &mut self.output] {
            secrets.hide_text(text);
        }
        for text in self
            .schema_errors
            .iter_mut()
            .chain(&mut self.invalid_arguments)
        {
            secrets.hide_text(text);
        }
        secrets.hide_in(&mut self.input);
        if let Some(data) = &mut self.structured_content {
            secrets.hide_in(data);
        }
    }
}

/// A question that a server put to the user during a call.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Elicitation {
    pub call_id: String,
    pub server: String,
    pub message: String,
    pub requested_schema: Value,
    pub action: ElicitationAction,
    #[schemars(with = "Option<Object>")]
    pub content: Value,
    pub turn: u32,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ElicitationAction {
    Accept,
    Decline,
    #[default]
    Cancel,
}

impl Elicitation {
    pub(super) fn hide_secrets(&mut self, secrets: &Secrets) {
        secrets.hide_text(&mut self.message);
        secrets.hide_in(&mut self.requested_schema);
        secrets.hide_in(&mut self.content);
    }
}
