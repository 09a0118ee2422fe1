//! Matches JSON partially and deeply, for rules, stubs and `readOnly`. operators.rs reads a matcher
//! from a suite.

use std::borrow::Cow;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::range::Range;
use crate::json;
use crate::text;

#[derive(Debug, Clone)]
pub enum Matcher {
    Equal(Value),
    /// A var. Whether it is `3` or `"3"` is an accident of the file that it came from.
    Var(Value),
    /// It needs a late var that has no value yet, so only its place can be checked.
    Pending,
    Regex(Regex),
    IgnoringCase(String),
    /// A value, and what finds it as whole words.
    Mentions(String, Regex),
    /// The fields of an object, which may be anywhere in the JSON of a text.
    Record(Box<Matcher>),
    Range(Range),
    /// `given` has those values of one call that came from the sources. See [`Self::with_given`].
    From {
        sources: Vec<String>,
        given: Vec<String>,
    },
    Contains(Box<Matcher>),
    OneOf(Vec<Matcher>),
    Not(Box<Matcher>),
    All(Vec<Matcher>),
    List(Vec<Matcher>),
    Unordered(Vec<Matcher>),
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
    /// For a value that has no operators and no templates. Its texts and numbers may have come from
    /// vars, as the arguments of a step do.
    pub fn of_given(value: &Value) -> Self {
        Self::with_leaves(value, &Self::Var)
    }

    /// The same, but each has only its own type.
    pub fn exactly(value: &Value) -> Self {
        Self::with_leaves(value, &Self::Equal)
    }

    pub fn with_leaves(value: &Value, leaf: &dyn Fn(Value) -> Self) -> Self {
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

    /// The matchers right inside this one.
    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Contains(inner) | Self::Not(inner) => vec![inner],
            Self::OneOf(all) | Self::All(all) | Self::List(all) | Self::Unordered(all) => {
                all.iter().collect()
            }
            Self::Object(fields) => fields.iter().map(|(_, field)| field).collect(),
            _ => Vec::new(),
        }
    }

    /// promptfoo turns a date without quotes into one.
    pub fn has_empty_map(&self) -> bool {
        matches!(self, Self::Object(fields) if fields.is_empty())
            || self.parts().into_iter().any(Self::has_empty_map)
    }

    /// What its `$from`s name.
    pub fn sources(&self) -> Vec<&str> {
        match self {
            Self::From { sources, .. } => sources.iter().map(String::as_str).collect(),
            other => other.parts().into_iter().flat_map(Self::sources).collect(),
        }
    }

    /// The matcher for one call. `find` returns the call's values that came from some sources.
    pub fn with_given(&self, find: &dyn Fn(&[String]) -> Vec<String>) -> Self {
        let each = |all: &[Self]| all.iter().map(|one| one.with_given(find)).collect();
        match self {
            Self::From { sources, .. } => Self::From {
                sources: sources.clone(),
                given: find(sources),
            },
            Self::Contains(inner) => Self::Contains(inner.with_given(find).into()),
            Self::Not(inner) => Self::Not(inner.with_given(find).into()),
            Self::OneOf(all) => Self::OneOf(each(all)),
            Self::All(all) => Self::All(each(all)),
            Self::List(all) => Self::List(each(all)),
            Self::Unordered(all) => Self::Unordered(each(all)),
            Self::Object(fields) => Self::Object(
                fields
                    .iter()
                    .map(|(key, field)| (key.clone(), field.with_given(find)))
                    .collect(),
            ),
            other => other.clone(),
        }
    }

    /// A value that a range of this matcher says nothing about, such as "tomorrow" for a date.
    pub fn incomparable_in<'v>(&self, actual: &'v Value) -> Option<&'v Value> {
        let among = |parts: Vec<&Self>, values: &[&'v Value]| {
            let in_value = |value| parts.iter().find_map(|part| part.incomparable_in(value));
            values.iter().copied().find_map(in_value)
        };
        match self {
            Self::Range(range) => {
                (!actual.is_null() && range.contains(actual).is_none()).then_some(actual)
            }
            Self::Object(fields) => fields
                .iter()
                .find_map(|(key, field)| among(vec![field], &json::values_at(actual, key))),
            Self::Not(_) | Self::All(_) => among(self.parts(), &[actual]),
            // What matched in another way leaves no doubt.
            _ if self.matches(actual) => None,
            Self::OneOf(_) => among(self.parts(), &[actual]),
            _ => among(self.parts(), &Vec::from_iter(json::items(actual))),
        }
    }

    pub fn matches(&self, actual: &Value) -> bool {
        match self {
            Self::Equal(expected) => equal(expected, actual),
            Self::Var(expected) => {
                equal(expected, actual) || json::as_text(expected) == json::as_text(actual)
            }
            Self::Regex(regex) | Self::Mentions(_, regex) => {
                !actual.is_null() && regex.is_match(&json::as_text(actual))
            }
            Self::IgnoringCase(expected) => actual
                .as_str()
                .is_some_and(|text| text.to_lowercase() == expected.to_lowercase()),
            Self::Record(fields) => json::objects_in(&json::as_text(actual))
                .iter()
                .any(|object| fields.matches_within(object)),
            Self::Pending => !actual.is_null(),
            Self::Range(range) => range.contains(actual) == Some(true),
            Self::From { given, .. } => {
                let values = json::leaves(actual);
                let is_given = |value| given.iter().any(|one| *one == json::as_text(value));
                !values.is_empty() && values.into_iter().all(|(_, value)| is_given(value))
            }
            Self::Unordered(items) => actual
                .as_array()
                .is_some_and(|list| can_pair_up(items, list, &|item, value| item.matches(value))),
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

    fn matches_within(&self, outer: &Value) -> bool {
        let mut inner = json::items(outer)
            .iter()
            .chain(json::entries(outer).map(|(_, own)| own));
        self.matches(outer) || inner.any(|own| self.matches_within(own))
    }

    pub(super) fn has_a_record(&self) -> bool {
        matches!(self, Self::Record(_)) || self.parts().into_iter().any(Self::has_a_record)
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

    /// Whether the value is one that a `$not` of it names.
    pub fn rules_out(&self, actual: &Value) -> bool {
        match self {
            Self::All(all) => all.iter().any(|one| one.rules_out(actual)),
            other => other.is_negative() && !other.matches(actual),
        }
    }

    /// Whether it has `$exists: true`.
    pub fn asks_for_a_value(&self) -> bool {
        match self {
            Self::All(all) => all.iter().any(Self::asks_for_a_value),
            other => other.is_negative() && other.rules_out(&Value::Null),
        }
    }

    /// Whether this is about the structure of a value rather than its text.
    pub fn is_structural(&self) -> bool {
        match self {
            Self::List(_) | Self::Unordered(_) | Self::Object(_) => true,
            Self::Equal(value) => !value.is_string(),
            Self::Contains(inner) => !matches!(**inner, Self::Equal(_) | Self::Var(_)),
            Self::Not(inner) => inner.is_structural(),
            Self::All(all) | Self::OneOf(all) => all.iter().any(Self::is_structural),
            _ => false,
        }
    }
}

/// Whether each item can have a value of its own. The first that fits will not do, since a later
/// item may fit only that one.
pub fn can_pair_up(
    items: &[Matcher],
    values: &[Value],
    fits: &dyn Fn(&Matcher, &Value) -> bool,
) -> bool {
    if items.len() != values.len() {
        return false;
    }
    let fitting = |item| {
        (0..values.len())
            .filter(|at| fits(item, &values[*at]))
            .collect()
    };
    let choices: Vec<Vec<usize>> = items.iter().map(fitting).collect();
    let mut owners = vec![None; values.len()];
    (0..items.len()).all(|item| claim(item, &choices, &mut owners, &mut vec![false; values.len()]))
}

/// Finds a value for `item`, and other values for the items that this displaces.
fn claim(
    item: usize,
    choices: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for &value in &choices[item] {
        if std::mem::replace(&mut tried[value], true) {
            continue;
        }
        if owners[value].is_none_or(|owner| claim(owner, choices, owners, tried)) {
            owners[value] = Some(item);
            return true;
        }
    }
    false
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
            Self::Pending => f.write_str("a value from `setup`"),
            Self::Range(range) => range.fmt(f),
            Self::From { sources, .. } => write!(f, "a value from {}", sources.join(" or ")),
            Self::Unordered(items) => write!(f, "[{}] in any order", joined(items, ", ")),
            Self::Regex(regex) => write!(f, "/{regex}/"),
            Self::IgnoringCase(text) => write!(f, "{} in any case", Value::from(text.as_str())),
            Self::Mentions(text, _) => write!(f, "a mention of {}", Value::from(text.as_str())),
            Self::Record(fields) => write!(f, "a record {fields}"),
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
            (json!({"$gt": 1, "$lte": 3}), json!(3), json!(1)),
            (json!({"$approx": [10, 0.5]}), json!(9.5), json!(10.6)),
            (
                json!({"a": {"$exists": true}}),
                json!({"a": false}),
                json!({"b": 1}),
            ),
            (
                json!({"a": {"$exists": false}}),
                json!({"a": null}),
                json!({"a": ""}),
            ),
            (
                json!({"$unordered": [1, 1, 2]}),
                json!([2, 1, 1]),
                json!([2, 2, 1]),
            ),
            (
                json!({"$unordered": [{"$gt": 0}, 1]}),
                json!([1, 2]),
                json!([1, 2, 3]),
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
