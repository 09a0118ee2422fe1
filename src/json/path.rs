//! Dotted paths, such as `filter.year`. A dot steps into a map, or into each item of a list. A name
//! that has a dot of its own comes first.

use serde_json::Value;

pub fn values_at<'a>(value: &'a Value, path: &str) -> Vec<&'a Value> {
    if let Some(found) = value.get(path) {
        return vec![found];
    }
    let Some((first, rest)) = path.split_once('.') else {
        return Vec::new();
    };
    let inside = value.get(first).map(past_lists).unwrap_or_default();
    inside
        .into_iter()
        .flat_map(|item| values_at(item, rest))
        .collect()
}

/// The value itself, or the items of a list, and of the lists in that.
pub fn past_lists(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(past_lists).collect(),
        other => vec![other],
    }
}

pub fn join_path(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}
