//! JSON as servers and models really write it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::limits;

/// Parses JSON nested up to [`limits::JSON_DEPTH`]. Half a surrogate pair, which JavaScript writes
/// when a string is cut inside an emoji, reads as U+FFFD.
pub fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).or_else(|_| {
        if nesting(text) > limits::JSON_DEPTH {
            return Err(format!(
                "it is nested more than {} levels deep",
                limits::JSON_DEPTH
            ));
        }
        let text = without_lone_surrogates(text);
        let mut reader = serde_json::Deserializer::from_str(&text);
        reader.disable_recursion_limit();
        Value::deserialize(&mut reader)
            .and_then(|value| reader.end().map(|()| value))
            .map_err(|e| e.to_string())
    })
}

/// The deepest run of open brackets outside strings.
pub fn nesting(text: &str) -> usize {
    let mut depth = 0usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut escaped = false;
    for byte in text.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\.")
            .expect("a valid pattern")
    });
    ESCAPE.replace_all(text, |found: &Captures| {
        if found.get(1).is_some() {
            r"\ufffd"
        } else {
            &found[0]
        }
        .to_owned()
    })
}

/// The outermost JSON objects in a model's prose, in order.
pub fn objects_in(text: &str) -> Vec<Value> {
    split_objects(text).0
}

/// The prose around those objects.
pub fn without_objects(text: &str) -> String {
    split_objects(text).1
}

fn split_objects(mut text: &str) -> (Vec<Value>, String) {
    let mut objects = Vec::new();
    let mut prose = String::new();
    while let Some(start) = text.find('{') {
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        if let Some(Ok(object)) = stream.next() {
            objects.push(object);
            prose += &text[..start];
            text = &text[start + stream.byte_offset()..];
        } else {
            prose += &text[..=start];
            text = &text[start + 1..];
        }
    }
    (objects, prose + text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn half_an_emoji_is_readable_and_a_whole_one_is_kept() {
        assert_eq!(
            parse(r#"["\ud83d", "\ud83d\ude00", "\\ud83d"]"#),
            Ok(json!(["\u{fffd}", "😀", "\\ud83d"]))
        );
    }

    #[test]
    fn nesting_has_a_stated_limit() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(parse(&nested(256)).is_ok());
        assert_eq!(
            parse(&nested(257)),
            Err("it is nested more than 256 levels deep".into())
        );
    }
}
