//! Matches JSON partially and deeply, for the `args` of rules and stubs.

use std::borrow::Cow;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json;
use crate::syntax::template::Scope;
use crate::text;

const OPERATORS: [&str; 6] = ["$regex", "$ieq", "$contains", "$oneOf", "$not", "$eq"];

#[derive(Debug, Clone)]
pub enum Matcher {
    Equal(Value),
    /// A var. Whether it is `3` or `"3"` is an accident of the file that it came from.
    Var(Value),
    Regex(Regex),
    IgnoringCase(String),
    Contains(Box<Matcher>),
    OneOf(Vec<Matcher>),
    Not(Box<Matcher>),
    All(Vec<Matcher>),
    List(Vec<Matcher>),
    Object(Vec<(String, Matcher)>),
}

/// Where a value first departs from its matcher.
#[derive(Debug, Clone, PartialEq)]
pub struct Mismatch {
    pub path: String,
    pub expected: String,
    /// `None` when the key is missing.
    pub actual: Option<Value>,
}

impl std::fmt::Display for Mismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = if self.path.is_empty() {
            String::new()
        } else {
            format!("`{}`: ", self.path)
        };
        match &self.actual {
            Some(actual) => {
                write!(
                    f,
                    "{place}expected {}, got {}",
                    self.expected,
                    text::clip(&actual.to_string(), 300)
                )
            }
            None => write!(f, "{place}expected {}, but it is missing", self.expected),
        }
    }
}

impl Matcher {
    /// With a `scope`, strings are templates.
    pub fn new(value: &Value, scope: Option<Scope>) -> Result<Self> {
        Ok(match value {
            Value::String(template) => match scope.map(|scope| (scope, scope.whole(template))) {
                Some((_, Some(var))) if var.is_object() || var.is_array() => Self::new(&var, None)?,
                Some((_, Some(var))) => Self::Var(var),
                Some((scope, None)) => Self::Equal(scope.fill_text(template)?.into()),
                None => Self::Equal(value.clone()),
            },
            Value::Array(items) => Self::List(
                items
                    .iter()
                    .map(|item| Self::new(item, scope))
                    .collect::<Result<_>>()?,
            ),
            Value::Object(object) if object.keys().any(|key| key.starts_with('$')) => Self::All(
                object
                    .iter()
                    .map(|(name, operand)| Self::operator(name, operand, scope))
                    .collect::<Result<_>>()?,
            ),
            Value::Object(object) => Self::Object(
                object
                    .iter()
                    .map(|(key, item)| {
                        let key =
                            scope.map_or_else(|| Ok(key.clone()), |scope| scope.fill_text(key))?;
                        Ok((key, Self::new(item, scope)?))
                    })
                    .collect::<Result<_>>()?,
            ),
            scalar => Self::Equal(scalar.clone()),
        })
    }

    /// For a value that has no operators and no templates. Its texts and numbers may have come from
    /// vars, as the arguments of a step do.
    pub fn of_given(value: &Value) -> Self {
        Self::with_leaves(value, Self::Var)
    }

    /// The same, but each has only its own type.
    pub fn exactly(value: &Value) -> Self {
        Self::with_leaves(value, Self::Equal)
    }

    fn with_leaves(value: &Value, leaf: fn(Value) -> Self) -> Self {
        match value {
            Value::Array(items) => Self::List(
                items
                    .iter()
                    .map(|item| Self::with_leaves(item, leaf))
                    .collect(),
            ),
            Value::Object(object) => Self::Object(
                object
                    .iter()
                    .map(|(key, item)| (key.clone(), Self::with_leaves(item, leaf)))
                    .collect(),
            ),
            scalar => leaf(scalar.clone()),
        }
    }

    fn operator(name: &str, operand: &Value, scope: Option<Scope>) -> Result<Self> {
        let text = || match operand {
            Value::String(template) => {
                scope.map_or_else(|| Ok(template.clone()), |scope| scope.fill_text(template))
            }
            Value::Number(number) => Ok(number.to_string()),
            _ => Err(Failure::config(format!("`{name}` takes text"))),
        };
        Ok(
            match (
                name,
                name.starts_with('$').then(|| Self::new(operand, scope)),
            ) {
                ("$regex", _) => Self::Regex(Regex::new(&text()?).map_err(|error| {
                    Failure::config(format!("`$regex` has a bad pattern: {error}"))
                        .hint("To ignore case, start it with (?i).")
                })?),
                ("$ieq", _) => Self::IgnoringCase(text()?),
                ("$eq", _) => {
                    let mut exact = operand.clone();
                    if let Some(scope) = scope {
                        scope.fill(&mut exact)?;
                    }
                    Self::Equal(exact)
                }
                ("$contains", Some(part)) => match part? {
                    Self::Equal(empty) | Self::Var(empty) if empty == "" => {
                        return Err(Failure::config("`$contains` of nothing cannot fail"));
                    }
                    part => Self::Contains(part.into()),
                },
                ("$not", Some(inner)) => Self::Not(inner?.into()),
                ("$oneOf", Some(choices)) => match choices? {
                    Self::List(choices) if !choices.is_empty() => Self::OneOf(choices),
                    _ => {
                        return Err(Failure::config(
                            "`$oneOf` takes a list of one or more values",
                        ));
                    }
                },
                _ => {
                    return Err(
                        Failure::config(format!("`{name}` is no operator")).hint(format!(
                            "{} Operators and plain keys cannot share a map; `$eq` takes \
                     any value as it is.",
                            text::suggest(name, OPERATORS)
                        )),
                    );
                }
            },
        )
    }

    pub fn matches(&self, actual: &Value) -> bool {
        match self {
            Self::Equal(expected) => equal(expected, actual),
            Self::Var(expected) => {
                equal(expected, actual) || json::as_text(expected) == json::as_text(actual)
            }
            Self::Regex(regex) => !actual.is_null() && regex.is_match(&json::as_text(actual)),
            Self::IgnoringCase(expected) => actual
                .as_str()
                .is_some_and(|text| text.to_lowercase() == expected.to_lowercase()),
            Self::Contains(part) => match (actual, &**part) {
                (Value::String(text), Self::Equal(part) | Self::Var(part)) => {
                    either_slash(text).contains(&*either_slash(&json::as_text(part)))
                        || text.contains(&*json::as_text(part))
                }
                _ => json::items(actual).iter().any(|item| part.matches(item)),
            },
            Self::OneOf(choices) => choices.iter().any(|choice| choice.matches(actual)),
            Self::Not(inner) => !inner.matches(actual),
            Self::All(all) => all.iter().all(|one| one.matches(actual)),
            Self::List(_) | Self::Object(_) => self.mismatches(actual).is_empty(),
        }
    }

    /// Every place where `actual` departs; none when it matches.
    pub fn mismatches(&self, actual: &Value) -> Vec<Mismatch> {
        let mut found = Vec::new();
        self.compare(Some(actual), "", &mut found);
        found
    }

    fn compare(&self, actual: Option<&Value>, path: &str, found: &mut Vec<Mismatch>) {
        match (self, actual) {
            (Self::Object(fields), Some(object @ Value::Object(_))) => {
                for (key, field) in fields {
                    // A path through a list has several values. One of them is enough, unless the
                    // field says what they must not be.
                    let values = json::values_at(object, key);
                    if values.len() > 1 && field.is_negative() {
                        for value in values {
                            field.compare(Some(value), &json::join_path(path, key), found);
                        }
                    } else if values.len() < 2 || !values.iter().any(|value| field.matches(value)) {
                        field.compare(values.first().copied(), &json::join_path(path, key), found);
                    }
                }
            }
            (Self::List(items), Some(Value::Array(list))) if items.len() == list.len() => {
                for (index, (item, value)) in items.iter().zip(list).enumerate() {
                    item.compare(Some(value), &format!("{path}[{index}]"), found);
                }
            }
            // A missing key reads as null, so `{$not: true}` holds for a flag that was left out.
            (leaf, actual)
                if !matches!(leaf, Self::Object(_) | Self::List(_))
                    && leaf.matches(actual.unwrap_or(&Value::Null)) => {}
            _ => found.push(Mismatch {
                path: path.to_owned(),
                expected: self.to_string(),
                actual: actual.cloned(),
            }),
        }
    }

    /// The keys that it looks at, when it is for an object.
    pub fn keys(&self) -> Vec<&str> {
        if let Self::Object(fields) = self {
            fields.iter().map(|(key, _)| key.as_str()).collect()
        } else {
            Vec::new()
        }
    }

    /// Whether it only says what a value must not be.
    pub fn is_negative(&self) -> bool {
        match self {
            Self::All(all) => all.iter().all(Self::is_negative),
            other => matches!(other, Self::Not(_)),
        }
    }

    /// Whether this is about the structure of a value rather than its text.
    pub fn is_structural(&self) -> bool {
        match self {
            Self::List(_) | Self::Object(_) => true,
            Self::Equal(value) => !value.is_string(),
            Self::Contains(inner) => !matches!(**inner, Self::Equal(_) | Self::Var(_)),
            Self::Not(inner) => inner.is_structural(),
            Self::All(all) | Self::OneOf(all) => all.iter().any(Self::is_structural),
            _ => false,
        }
    }
}

fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => either_slash(a) == either_slash(b),
        _ => json::equal(a, b) || json::long_integer_in(a).is_some_and(|number| number == *b),
    }
}

/// On Windows a rule's `{{sandbox}}` has forward slashes, and a model may copy a server's
/// backslashes.
fn either_slash(text: &str) -> Cow<'_, str> {
    if cfg!(windows) && Path::new(text).is_absolute() {
        text.replace('\\', "/").into()
    } else {
        text.into()
    }
}

impl std::fmt::Display for Matcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let joined = |items: &[Self], joint: &str| {
            items
                .iter()
                .map(Self::to_string)
                .collect::<Vec<_>>()
                .join(joint)
        };
        match self {
            Self::Equal(value) | Self::Var(value) => write!(f, "{value}"),
            Self::Regex(regex) => write!(f, "/{regex}/"),
            Self::IgnoringCase(text) => write!(f, "{} in any case", Value::from(text.as_str())),
            Self::Contains(part) => write!(f, "something containing {part}"),
            Self::OneOf(choices) => write!(f, "({})", joined(choices, " or ")),
            Self::Not(inner) => write!(f, "not {inner}"),
            Self::All(all) => f.write_str(&joined(all, " and ")),
            Self::List(items) => write!(f, "[{}]", joined(items, ", ")),
            Self::Object(fields) => write!(
                f,
                "{{{}}}",
                fields
                    .iter()
                    .map(|(key, field)| format!("{key}: {field}"))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_operator_has_a_match_and_a_miss() {
        for (pattern, hit, miss) in [
            (
                json!({"a": {"b": 1}}),
                json!({"a": {"b": 1.0, "c": 2}, "d": 3}),
                json!({"a": {"b": "1"}}),
            ),
            (
                json!([{"a": 1}]),
                json!([{"a": 1, "b": 2}]),
                json!([{"a": 1}, {"a": 1}]),
            ),
            (
                json!({"a": {"$regex": "(?i)^du|null"}}),
                json!({"a": "Dune"}),
                json!({}),
            ),
            (
                json!({"$ieq": "émile"}),
                json!("ÉMILE"),
                json!("Émile Zola"),
            ),
            (
                json!({"a.b": 1}),
                json!({"a": [{"b": 2}, {"b": 1}]}),
                json!({"a": [{"b": 2}, {"b": 3}]}),
            ),
            (
                json!({"a.b": 1}),
                json!({"a": {"b": 1}}),
                json!({"a.b": 2, "a": {"b": 1}}),
            ),
            (json!({"$contains": "un"}), json!("Dune"), json!(["Dune"])),
            (
                json!({"$contains": {"id": 2}}),
                json!([{"id": 1}, {"id": 2}]),
                json!([{"id": 1}]),
            ),
            (
                json!({"$oneOf": ["fre", {"$ieq": "fra"}]}),
                json!("FRA"),
                json!("fr"),
            ),
            (
                json!({"dry": {"$not": true}}),
                json!({}),
                json!({"dry": true}),
            ),
            (
                json!({"$eq": {"$gt": 1}}),
                json!({"$gt": 1}),
                json!({"$gt": 1, "b": 2}),
            ),
            (
                json!(9007199254740993u64),
                json!(9007199254740993u64),
                json!(9007199254740992u64),
            ),
        ] {
            let matcher = Matcher::new(&pattern, None).unwrap();
            assert_eq!(
                (matcher.matches(&hit), matcher.matches(&miss)),
                (true, false),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_mismatch_names_its_place() {
        let matcher = Matcher::new(&json!({"f": {"year": 1999}, "limit": 1}), None).unwrap();
        let said: Vec<_> = matcher
            .mismatches(&json!({"f": {"year": "1999"}}))
            .iter()
            .map(ToString::to_string)
            .collect();
        assert_eq!(
            said,
            [
                "`f.year`: expected 1999, got \"1999\"",
                "`limit`: expected 1, but it is missing"
            ]
        );
    }

    #[test]
    fn a_misspelt_operator_is_refused() {
        assert!(
            Matcher::new(&json!({"$regexp": "a"}), None)
                .unwrap_err()
                .to_string()
                .contains("Did you mean `$regex`?")
        );
    }
}
