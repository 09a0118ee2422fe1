//! JSON whose shape others decide: parsing it, looking into it, changing it, and digests of it.

mod numbers;
mod parse;
mod path;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) use numbers::{
    equal, has_long_number, is_too_long_for_javascript, long_integer_in, quote_long_numbers,
};
pub use parse::parse;
pub(crate) use parse::{nesting, objects_in, without_lone_surrogates, without_objects};
pub(crate) use path::{join_path, leaves, past_lists, values_at};

pub type Object = serde_json::Map<String, Value>;

/// Our own types always serialise: their keys are strings.
pub fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("plain data serialises")
}

/// The same as text.
pub fn to_text(value: impl Serialize) -> String {
    serde_json::to_string(&value).expect("plain data serialises")
}

/// The name that a variant of one of our enums has in JSON.
pub fn name_of(variant: impl Serialize) -> String {
    as_text(&to_value(variant)).into_owned()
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
    format!(
        "{:016x}",
        u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
    )
}

/// A string as itself, anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::Borrowed)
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
    entries(value)
        .filter(|(key, _)| keep(key))
        .map(|(key, item)| (key.clone(), item.clone()))
        .collect()
}

/// Rewrites every string and key for which `change` returns something.
pub fn rewrite_strings(value: &mut Value, change: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Array(items) => {
            for item in items {
                rewrite_strings(item, change);
            }
        }
        Value::Object(object) => {
            let mut renamed = Vec::new();
            for (index, (key, item)) in object.iter_mut().enumerate() {
                renamed.extend(change(key).map(|key| (index, key)));
                rewrite_strings(item, change);
            }
            if !renamed.is_empty() {
                let mut entries = Vec::from_iter(std::mem::take(object));
                for (index, key) in renamed {
                    entries[index].0 = key;
                }
                object.extend(entries);
            }
        }
        _ => {}
    }
}

/// Visits every value that is no list and no object.
pub(crate) fn for_each_leaf(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => {
            for item in items {
                for_each_leaf(item, visit);
            }
        }
        Value::Object(object) => {
            for item in object.values_mut() {
                for_each_leaf(item, visit);
            }
        }
        leaf => visit(leaf),
    }
}

/// Renames every key, at any depth, for which `change` returns something.
pub(crate) fn rewrite_keys(value: &mut Value, change: &impl Fn(&str) -> Option<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                rewrite_keys(item, change);
            }
        }
        Value::Object(object) => {
            for (key, mut item) in std::mem::take(object) {
                rewrite_keys(&mut item, change);
                object.insert(change(&key).unwrap_or(key), item);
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
        Value::Object(object) => object
            .iter()
            .flat_map(|(key, item)| std::iter::once(key.as_str()).chain(strings(item)))
            .collect(),
        _ => Vec::new(),
    }
}

/// Lays `over` on `base`: objects merge deeply, and anything else replaces.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, item) in over {
                merge(base.entry(key).or_insert(Value::Null), item);
            }
        }
        (base, over) => *base = over,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn digests_are_stable() {
        assert_eq!(digest(json!({"b": 2, "a": 1})), "43258cff783fe703");
    }
}
