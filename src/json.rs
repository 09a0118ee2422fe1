//! JSON as other programs really write it, and stable digests of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::limits;

pub type Object = serde_json::Map<String, Value>;

/// Parses JSON nested up to [`limits::JSON_DEPTH`]. Half a surrogate pair, which JavaScript writes
/// when a string is cut inside an emoji, reads as U+FFFD.
pub fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).or_else(|_| {
        if nesting(text) > limits::JSON_DEPTH {
            return Err(format!("it is nested more than {} levels deep", limits::JSON_DEPTH));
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
    let (mut depth, mut deepest, mut in_string, mut escaped) = (0usize, 0, false, false);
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
        if found.get(1).is_some() { r"\ufffd" } else { &found[0] }.to_owned()
    })
}

/// The outermost JSON objects in a model's prose, in order.
pub fn objects_in(mut text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    while let Some(start) = text.find('{') {
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        let object = stream.next().and_then(Result::ok);
        text = &text[start + if object.is_some() { stream.byte_offset() } else { 1 }..];
        found.extend(object);
    }
    found
}

/// Our own types always serialise: their keys are strings.
pub fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("plain data serialises")
}

/// The same as text.
pub fn to_text(value: impl Serialize) -> String {
    serde_json::to_string(&value).expect("plain data serialises")
}

/// An object that takes its values over. `json!` would copy each of them, deeply.
pub fn object<const N: usize>(entries: [(&str, Value); N]) -> Value {
    entries.into_iter().collect()
}

/// Sixteen hex digits that do not depend on the order of keys.
pub fn digest(value: impl Serialize) -> String {
    let mut value = to_value(value);
    value.sort_all_objects();
    let hash = Sha256::digest(to_text(value));
    format!("{:016x}", u64::from_be_bytes(std::array::from_fn(|index| hash[index])))
}

/// A string as itself, anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// The string, or `""` for anything else.
pub fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items, or none for anything but an array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries, or none for anything but an object.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    value.as_object().into_iter().flatten()
}

/// An object of the entries whose keys pass.
pub fn pick(value: &Value, keep: impl Fn(&str) -> bool) -> Value {
    entries(value).filter(|(key, _)| keep(key)).map(|(key, item)| (key.clone(), item.clone())).collect()
}

/// Rewrites every string and key for which `change` returns something.
pub fn rewrite_strings(value: &mut Value, change: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_strings(item, change)),
        Value::Object(object) => {
            let mut renamed = Vec::new();
            for (index, (key, item)) in object.iter_mut().enumerate() {
                renamed.extend(change(key).map(|key| (index, key)));
                rewrite_strings(item, change);
            }
            if !renamed.is_empty() {
                let mut entries = Vec::from_iter(std::mem::take(object));
                renamed.into_iter().for_each(|(index, key)| entries[index].0 = key);
                object.extend(entries);
            }
        }
        _ => {}
    }
}

/// Every string and key, in order.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(object) => {
            object.iter().flat_map(|(key, item)| std::iter::once(key.as_str()).chain(strings(item))).collect()
        }
        _ => Vec::new(),
    }
}

/// Lays `over` on `base`: objects merge deeply, and anything else replaces.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, item)| merge(base.entry(key).or_insert(Value::Null), item));
        }
        (base, over) => *base = over,
    }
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
        assert_eq!(parse(&nested(257)), Err("it is nested more than 256 levels deep".into()));
    }

    #[test]
    fn digests_are_stable() {
        assert_eq!(digest(json!({"b": 2, "a": 1})), "43258cff783fe703");
    }
}
