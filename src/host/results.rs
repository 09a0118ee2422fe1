//! Turns what a server returned into what a model can read.

use base64::Engine;
use serde_json::{Value, json};

use crate::config::Stub;
use crate::content::{Part, UNSHOWN, text_of};
use crate::json::{self, str_of};
use crate::limits;
use crate::redact::Secrets;
use crate::trace::{Outcome, Primitive};

/// The image types that every API takes.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub struct CallResult {
    pub outcome: Outcome,
    pub is_error: bool,
    pub parts: Vec<Part>,
    /// The result's `structuredContent`.
    pub structured: Option<Value>,
    /// The server's own result, or its JSON-RPC error, for a real client.
    pub(super) raw: Option<Result<Value, Value>>,
}

impl CallResult {
    pub fn ok(parts: Vec<Part>) -> Self {
        Self {
            outcome: Outcome::Ok,
            is_error: false,
            parts,
            structured: None,
            raw: None,
        }
    }

    pub fn error(outcome: Outcome, message: impl Into<String>) -> Self {
        Self {
            outcome,
            is_error: true,
            parts: vec![Part::Text(message.into())],
            structured: None,
            raw: None,
        }
    }

    /// A JSON-RPC error, whose text has its code, or an HTTP denial.
    pub(super) fn refused(why: String) -> Self {
        let parts = why
            .strip_prefix("MCP error ")
            .and_then(|rest| rest.split_once(": "));
        let error = parts.and_then(|(code, message)| {
            Some(json!({"code": code.parse::<i64>().ok()?, "message": message}))
        });
        Self {
            raw: error.map(Err),
            ..Self::error(Outcome::ToolError, why)
        }
    }

    pub(super) fn with_raw(self, result: Value) -> Self {
        Self {
            raw: Some(Ok(result)),
            ..self
        }
    }

    /// A real client then gets only the parts, since some show the data in place of any text.
    pub(super) fn append(&mut self, text: String) {
        self.parts.push(Part::Text(text));
        self.raw = None;
    }

    /// In place of its text. An error stays as it is.
    pub(super) fn show_only_data(&mut self) {
        if let Some(data) = self.structured.as_ref().filter(|_| !self.is_error) {
            self.parts.retain(|part| !matches!(part, Part::Text(_)));
            self.parts.insert(0, Part::Text(data.to_string()));
        }
    }

    /// As the result or the error of a JSON-RPC response.
    pub fn into_answer(self, primitive: Primitive) -> Result<Value, Value> {
        if let Some(raw) = self.raw {
            return raw;
        }
        if primitive != Primitive::Tool {
            return Err(json!({"code": -32603, "message": text_of(&self.parts)}));
        }
        let block = |part: &Part| match part {
            Part::Text(text) | Part::ImageUrl(text) => json!({"type": "text", "text": text}),
            Part::Image { mime, data } => json!({"type": "image", "mimeType": mime, "data": data}),
        };
        let content: Vec<_> = self.parts.iter().map(block).collect();
        Ok(json!({"content": content, "isError": self.is_error}))
    }

    /// `None` for a stub that only adds to the server's answer.
    pub fn of_stub(stub: &Stub) -> Option<Self> {
        let given = stub.result.as_ref().or(stub.error.as_ref())?;
        let is_mcp_result = json::items(&given["content"])
            .iter()
            .any(|block| block["type"].is_string());
        Some(Self {
            outcome: Outcome::Stubbed,
            raw: (is_mcp_result && stub.error.is_none()).then(|| Ok(given.clone())),
            structured: structured(given).filter(|_| is_mcp_result),
            is_error: stub.error.is_some() || (is_mcp_result && given["isError"] == true),
            parts: if is_mcp_result {
                of_tool(given)
            } else {
                vec![Part::Text(json::as_text(given).into())]
            },
        })
    }
}

pub fn structured(result: &Value) -> Option<Value> {
    result
        .get("structuredContent")
        .filter(|data| !data.is_null())
        .cloned()
}

/// The result of `tools/call`.
pub fn of_tool(result: &Value) -> Vec<Part> {
    let blocks = json::items(&result["content"]);
    let mut parts: Vec<_> = blocks.iter().flat_map(block).collect();
    let has_text = blocks
        .iter()
        .any(|block| block["type"] == "text" && !str_of(&block["text"]).trim().is_empty());
    if let Some(structured) = result
        .get("structuredContent")
        .filter(|structured| !has_text && !structured.is_null())
    {
        parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
        parts.push(Part::Text(structured.to_string()));
    }
    parts
}

/// The result of `resources/read`.
pub fn of_resource(result: &Value) -> Vec<Part> {
    match json::items(&result["contents"]) {
        [only] => vec![resource_body(only)],
        several => several.iter().flat_map(embedded).collect(),
    }
}

/// The result of `prompts/get`.
pub fn of_prompt(result: &Value) -> Vec<Part> {
    let message = |message: &Value| {
        [
            vec![Part::Text(format!("[{}]", str_of(&message["role"])))],
            block(&message["content"]),
        ]
        .concat()
    };
    json::items(&result["messages"])
        .iter()
        .flat_map(message)
        .collect()
}

fn block(block: &Value) -> Vec<Part> {
    match str_of(&block["type"]) {
        "text" => vec![Part::Text(json::as_text(&block["text"]).into())],
        "image" | "audio" => vec![binary(str_of(&block["mimeType"]), str_of(&block["data"]))],
        "resource" => embedded(&block["resource"]),
        "resource_link" => {
            let about = ["name", "title", "description", "mimeType"]
                .map(|key| str_of(&block[key]))
                .into_iter()
                .filter(|text| !text.is_empty());
            vec![Part::Text(format!(
                "[resource link: {}] {}",
                str_of(&block["uri"]),
                about.collect::<Vec<_>>().join(", ")
            ))]
        }
        _ => vec![Part::Text(json::as_text(block).into())],
    }
}

fn embedded(resource: &Value) -> Vec<Part> {
    vec![
        Part::Text(format!("[resource: {}]", str_of(&resource["uri"]))),
        resource_body(resource),
    ]
}

fn resource_body(resource: &Value) -> Part {
    match resource["text"].as_str() {
        Some(text) => Part::Text(text.into()),
        None => binary(str_of(&resource["mimeType"]), str_of(&resource["blob"])),
    }
}

/// An image, decoded text, or a placeholder. Base64 is never shown as text.
fn binary(mime: &str, data: &str) -> Part {
    let mime = mime
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase()
        .replace("image/jpg", "image/jpeg");
    if IMAGE_TYPES.contains(&mime.as_str()) && !data.is_empty() {
        return Part::Image {
            mime,
            data: data.into(),
        };
    }
    let is_text = mime.starts_with("text/") || mime.ends_with("json") || mime.ends_with("xml");
    let decoded = is_text
        .then(|| {
            String::from_utf8(
                base64::engine::general_purpose::STANDARD
                    .decode(data)
                    .ok()?,
            )
            .ok()
        })
        .flatten();
    let kind = if mime.is_empty() {
        "binary data"
    } else {
        &mime
    };
    Part::Text(
        decoded
            .unwrap_or_else(|| format!("[{kind}, about {} bytes, {UNSHOWN}", data.len() / 4 * 3)),
    )
}

/// Cuts text that is past the limit, and returns its length before the cut.
pub fn cut(parts: &mut Vec<Part>, secrets: &Secrets) -> Option<usize> {
    let whole = text_of(parts);
    let length = whole.chars().count();
    if length <= limits::RESULT_CHARS {
        return None;
    }
    // Hidden first: half a secret would no longer be recognised.
    let hidden = secrets.hide(&whole);
    let kept = &hidden[..hidden
        .char_indices()
        .nth(limits::RESULT_CHARS)
        .map_or(hidden.len(), |(at, _)| at)];
    let kept = secrets.revealed(kept).unwrap_or(kept.into());
    parts.retain(|part| !matches!(part, Part::Text(_)));
    parts.insert(
        0,
        Part::Text(format!(
            "{kept}\n[truncated: the first {} of {length} characters are shown]",
            limits::RESULT_CHARS
        )),
    );
    Some(length)
}
