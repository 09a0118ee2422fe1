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

/// Each text, number and boolean, with the key that holds it or its list.
pub fn leaves(value: &Value) -> Vec<(&str, &Value)> {
    fn under<'a>(key: &'a str, value: &'a Value) -> Vec<(&'a str, &'a Value)> {
        match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().flat_map(|item| under(key, item)).collect(),
            Value::Object(object) => object
                .iter()
                .flat_map(|(key, item)| under(key, item))
                .collect(),
            leaf => vec![(key, leaf)],
        }
    }
    under("", value)
}

pub fn join_path(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}
