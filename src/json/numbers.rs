//! Numbers that pass through promptfoo, where JavaScript rounds any whole number past 2^53.

use serde_json::Value;

const LARGEST_EXACT: f64 = 9_007_199_254_740_991.0;

/// As `==`, but 1 and 1.0 are one number.
pub fn equal(a: &Value, b: &Value) -> bool {
    a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64())
}

pub fn is_too_long_for_javascript(value: &Value) -> bool {
    value
        .as_f64()
        .is_some_and(|number| number.abs() > LARGEST_EXACT)
}

pub fn has_long_number(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_long_number),
        Value::Object(object) => object.values().any(has_long_number),
        other => is_too_long_for_javascript(other),
    }
}

/// As text, such a number gets through whole, and a matcher still takes it for the number.
pub fn quote_long_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                quote_long_numbers(item);
            }
        }
        Value::Object(object) => {
            for item in object.values_mut() {
                quote_long_numbers(item);
            }
        }
        number if is_too_long_for_javascript(number) => *number = number.to_string().into(),
        _ => {}
    }
}

/// The number that is in quotes because a suite has no other way to write it.
pub fn long_integer_in(text: &Value) -> Option<Value> {
    serde_json::from_str(text.as_str()?)
        .ok()
        .filter(is_too_long_for_javascript)
}
