//! Gives a recording of version 1 today's shape. No other code knows that shape existed.
//!
//! The first of them have markers such as `{{volatile:1}}` in place of their volatile values.
//! Such a marker stands wherever the value's text stood, even inside `5.00`. The server's recorded
//! answers still have the values, so they are put back. A marker that no answer explains stays, and
//! is then a volatile value like any other.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::{json, text};

static MARKER: LazyLock<Regex> = LazyLock::new(|| text::regex(r"\{\{volatile:\d+\}\}"));

pub fn upgrade(file: &mut Value) {
    put_values_back(&mut file["steps"]);
    file["volatile"] = [MARKER.as_str()].into();
    file["madeWith"] = json::object([]);
}

fn put_values_back(steps: &mut Value) {
    let mut values = HashMap::new();
    let mut answers = Vec::new();
    for step in json::items(steps) {
        answers.extend(step.get("answer").map(texts_of).unwrap_or_default());
        for read in json::strings(&step["reads"])
            .into_iter()
            .filter(|read| MARKER.is_match(read))
        {
            for (marker, value) in answers
                .iter()
                .rev()
                .find_map(|answer| values_in(read, answer))
                .unwrap_or_default()
            {
                values.entry(marker).or_insert(value);
            }
        }
    }
    if !values.is_empty() {
        let value_of = |marker: &Captures| {
            values
                .get(&marker[0])
                .map_or(&marker[0], String::as_str)
                .to_owned()
        };
        json::rewrite_strings(steps, &mut |text| {
            Some(MARKER.replace_all(text, value_of).into_owned())
        });
    }
}

/// What a model may have read of an answer.
fn texts_of(answer: &Value) -> Vec<String> {
    let result = &answer["result"];
    let blocks = json::items(&result["content"])
        .iter()
        .chain(json::items(&result["contents"]));
    let text: Vec<_> = blocks.map(|block| json::str_of(&block["text"])).collect();
    vec![
        text.join("\n"),
        result["structuredContent"].to_string(),
        json::str_of(&answer["refused"]).to_owned(),
    ]
}

/// Each marker with its value, if `masked` is `text` with markers in it.
fn values_in(masked: &str, text: &str) -> Option<Vec<(String, String)>> {
    let mut literals = MARKER.split(masked).peekable();
    let mut rest = text.strip_prefix(literals.next()?)?;
    let mut values = Vec::new();
    for marker in MARKER.find_iter(masked) {
        let literal = literals.next()?;
        let length = match literals.peek() {
            None => rest.strip_suffix(literal)?.len(),
            Some(_) => rest
                .match_indices(literal)
                .map(|(at, _)| at)
                .find(|at| *at > 0 && !literal.is_empty())?,
        };
        values.push((marker.as_str().to_owned(), rest[..length].to_owned()));
        rest = &rest[length + literal.len()..];
    }
    // A text that is only a marker would fit any answer, the empty one too.
    values
        .iter()
        .all(|(_, value)| !value.is_empty() && value != "null")
        .then_some(values)
}
