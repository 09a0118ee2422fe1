//! Makes the messages of one error read alike, so that they can be counted together.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::redact::PathMask;
use crate::trace::Trace;
use crate::{json, text};

pub const MASK: &str = "…";

/// The message's start without its ids and times, the test's sandbox, and the arguments that it
/// repeats.
pub fn without_particulars(message: &str, arguments: &Value, trace: &Trace) -> String {
    // Status and error codes are shorter than this, and tell one error from another.
    const SHORTEST_ID: usize = 7;
    static WORD: LazyLock<Regex> = LazyLock::new(|| text::regex(r"\w+([-:.]\w+)*"));

    let mut values: Vec<_> = json::leaves(arguments)
        .into_iter()
        .map(|(_, value)| json::as_text(value))
        .filter(|value| !value.trim().is_empty())
        .collect();
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let mut message = text::clip(&text::one_line(message), 1_000).into_owned();
    for value in values {
        message = without_whole_words(&message, &value);
    }
    if let Some(path) = &trace.sandbox {
        let sandbox = PathMask::new(path, |_| "{{sandbox}}".into());
        message = sandbox.hidden(&message).unwrap_or(message);
    }
    let masked = WORD.replace_all(&message, |found: &regex::Captures| {
        let word = &found[0];
        let digits = word.chars().filter(char::is_ascii_digit).count();
        // A name such as list_users_v2 is no id.
        let is_id = word.len() >= SHORTEST_ID && digits >= 3;
        if is_id { MASK } else { word }.to_owned()
    });
    text::clip(&masked, 300).into_owned()
}

fn without_whole_words(message: &str, words: &str) -> String {
    let mut masked = String::new();
    let mut copied = 0;
    for (start, _) in message.match_indices(words) {
        let end = start + words.len();
        if !message[..start].ends_with(char::is_alphanumeric)
            && !message[end..].starts_with(char::is_alphanumeric)
        {
            masked += &message[copied..start];
            masked += MASK;
            copied = end;
        }
    }
    masked + &message[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ids_and_repeated_arguments_go_and_codes_stay() {
        let arguments = json!({"id": 4, "filter": {"title": "The Hobbit"}, "empty": ""});
        for (message, pattern) in [
            ("No ticket 4 (HTTP 404)", "No ticket … (HTTP 404)"),
            ("'The Hobbit' is not here", "'…' is not here"),
            ("req_01A2b3 at 2027-01-04T10:00:00Z.", "… at …."),
            (
                "MCP error -32602: list_v2_users",
                "MCP error -32602: list_v2_users",
            ),
        ] {
            assert_eq!(
                without_particulars(message, &arguments, &Trace::new()),
                pattern
            );
        }
    }
}
