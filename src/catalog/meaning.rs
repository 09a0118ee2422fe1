//! Matches arguments as a server would read them, however the model spelt them.
//!
//! The readings are those of the common SDKs. Pydantic takes `"false"` and `0` for `false` and
//! `"5"` for `5`, FastMCP parses a map or a list that comes as JSON text, Go ignores the case of
//! names where the others drop a name that they do not know, and all fill in defaults.

use std::borrow::Cow;

use serde_json::Value;

use super::shape::Shape;
use crate::syntax::matcher::{Matcher, can_pair_up};
use crate::{json, text};

/// Where servers read a call differently, or a path runs through a list, how much has to match.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// For what is forbidden: some server's reading, and some item.
    Some,
    /// For what is allowed: every server's reading, and every item.
    Every,
}

pub fn matches(matcher: &Matcher, arguments: &Value, shape: &Shape, extent: Extent) -> bool {
    matches_despite_typos(matcher, arguments, shape, extent, &|_| false)
}

/// The same, but a name or a text of the matcher also stands for one that is a letter away, if
/// `may_be_typo` says so of it.
pub fn matches_despite_typos(
    matcher: &Matcher,
    arguments: &Value,
    shape: &Shape,
    extent: Extent,
    may_be_typo: &dyn Fn(&str) -> bool,
) -> bool {
    extent.holds([false, true].map(|ignores_case| {
        let reading = Reading {
            may_be_typo,
            ignores_case,
            extent,
        };
        reading.matches(matcher, Some(arguments), shape)
    }))
}

impl Extent {
    fn holds(self, results: impl IntoIterator<Item = bool>) -> bool {
        let mut results = results.into_iter();
        match self {
            Self::Some => results.any(|result| result),
            Self::Every => results.all(|result| result),
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Some => Self::Every,
            Self::Every => Self::Some,
        }
    }
}

/// What the server takes for the argument at a dotted path: one value, or one for each item of a
/// list on the way. Null is none.
pub fn values_at(path: &str, arguments: &Value, shape: &Shape) -> Vec<Value> {
    let reading = Reading {
        may_be_typo: &|_| false,
        ignores_case: true,
        extent: Extent::Some,
    };
    let found = reading.find(path, arguments, shape);
    found
        .iter()
        .map(|(given, shape)| read(given.as_ref(), shape).into_owned())
        .collect()
}

/// The values that a server may take this one for, itself first.
pub fn readings(value: &Value) -> Vec<Value> {
    let mut all = vec![value.clone()];
    all.extend(as_number(value));
    all.extend(as_boolean(value).map(Value::from));
    match value {
        Value::String(text) => {
            all.extend(json::parse(text).ok().filter(|parsed| !parsed.is_string()))
        }
        Value::Number(_) | Value::Bool(_) => all.push(value.to_string().into()),
        _ => {}
    }
    all
}

fn as_number(value: &Value) -> Option<Value> {
    let text = match value {
        Value::Bool(flag) => return Some(u8::from(*flag).into()),
        other => other.as_str()?.trim().replace('_', ""),
    };
    // A float would lose the last digits of a long id.
    if let Ok(whole) = text.parse::<i128>()
        && let Some(number) = serde_json::Number::from_i128(whole)
    {
        return Some(number.into());
    }
    serde_json::Number::from_f64(text.parse().ok()?).map(Value::from)
}

fn as_boolean(value: &Value) -> Option<bool> {
    match json::as_text(value).trim().to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" | "1.0" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// The value in the type that its schema asks for, or the default for one that was left out.
fn read<'a>(given: Option<&'a Value>, shape: &Shape<'a>) -> Cow<'a, Value> {
    let Some(given) = given.filter(|given| !given.is_null()) else {
        return Cow::Borrowed(shape.default().unwrap_or(&Value::Null));
    };
    if shape.allows_value(given) {
        return Cow::Borrowed(given);
    }
    let choices = shape.choices().unwrap_or_default();
    let in_another_case = choices.into_iter().find(|choice| {
        choice.is_string() && json::str_of(choice).eq_ignore_ascii_case(json::str_of(given).trim())
    });
    let mut candidates = readings(given);
    candidates.extend(in_another_case.cloned());
    candidates.push(vec![given.clone()].into());
    match candidates
        .into_iter()
        .find(|candidate| shape.allows_value(candidate))
    {
        Some(Value::Null) => read(None, shape),
        Some(coerced) => Cow::Owned(coerced),
        None => Cow::Borrowed(given),
    }
}

/// A map or a list, where the schema does not say what to make of JSON text.
fn parsed(value: &Value) -> Cow<'_, Value> {
    let inside = value.as_str().and_then(|text| json::parse(text).ok());
    inside
        .filter(|inside| inside.is_object() || inside.is_array())
        .map_or(Cow::Borrowed(value), Cow::Owned)
}

struct Reading<'a> {
    may_be_typo: &'a dyn Fn(&str) -> bool,
    /// Of the arguments' names.
    ignores_case: bool,
    extent: Extent,
}

impl Reading<'_> {
    fn matches(&self, matcher: &Matcher, given: Option<&Value>, shape: &Shape) -> bool {
        let value = read(given, shape);
        match matcher {
            Matcher::Not(inner) => {
                let opposite = Reading {
                    extent: self.extent.opposite(),
                    ..*self
                };
                !opposite.matches(inner, given, shape)
            }
            Matcher::All(all) => all.iter().all(|one| self.matches(one, given, shape)),
            Matcher::OneOf(choices) => choices.iter().any(|one| self.matches(one, given, shape)),
            Matcher::Equal(Value::Null) | Matcher::Var(Value::Null) => {
                given.is_none_or(Value::is_null)
            }
            Matcher::Object(fields) => {
                let value = parsed(&value);
                // Every field of a map that was left out is left out too.
                let is_map = value.is_object() || (value.is_null() && !fields.is_empty());
                is_map
                    && fields.iter().all(|(path, field)| {
                        let found = self.find(path, &value, shape);
                        self.extent.holds(
                            found
                                .iter()
                                .map(|(given, shape)| self.matches(field, given.as_ref(), shape)),
                        )
                    })
            }
            Matcher::List(items) => parsed(&value).as_array().is_some_and(|list| {
                let mut pairs = items.iter().zip(list);
                items.len() == list.len()
                    && pairs.all(|(item, given)| self.matches(item, Some(given), &shape.items()))
            }),
            Matcher::Unordered(items) => parsed(&value).as_array().is_some_and(|list| {
                can_pair_up(items, list, &|item, given| {
                    self.matches(item, Some(given), &shape.items())
                })
            }),
            _ if matcher.matches(&value) => true,
            Matcher::Equal(_) | Matcher::From { .. }
                if given.is_some_and(|given| matcher.matches(given)) =>
            {
                true
            }
            Matcher::Contains(part) => match (&*parsed(&value), &**part) {
                (Value::String(whole), Matcher::Equal(Value::String(part))) => {
                    (self.may_be_typo)(part) && text::has_typo_of(whole, part)
                }
                (list, part) => json::items(list)
                    .iter()
                    .any(|item| self.matches(part, Some(item), &shape.items())),
            },
            Matcher::Equal(expected) | Matcher::Var(expected) => {
                self.is_same(expected, &value, shape)
            }
            Matcher::IgnoringCase(expected) => {
                self.is_same(&expected.as_str().into(), &value, shape)
            }
            Matcher::Mentions(..)
            | Matcher::Record(_)
            | Matcher::Regex(_)
            | Matcher::Range(_)
            | Matcher::From { .. }
            | Matcher::Pending => false,
        }
    }

    fn is_same(&self, expected: &Value, value: &Value, shape: &Shape) -> bool {
        match (expected, value) {
            (Value::String(expected), Value::String(value)) => {
                (self.may_be_typo)(expected) && text::is_typo_of(expected, value)
            }
            (Value::Object(_) | Value::Array(_), _) => {
                let value = parsed(value);
                let has_no_more = json::entries(&value).count() <= json::entries(expected).count();
                has_no_more && self.matches(&Matcher::of_given(expected), Some(&value), shape)
            }
            // To a server that wants text, "007" is not 7.
            (_, Value::String(_))
                if shape.declares("string")
                    && !shape.declares("integer")
                    && !shape.declares("boolean") =>
            {
                false
            }
            _ if json::is_too_long_for_javascript(expected) => readings(value)
                .iter()
                .any(|reading| reading.as_f64() == expected.as_f64()),
            _ => {
                let is_reading = |one: &Value, of: &Value| {
                    readings(of).iter().any(|reading| json::equal(one, reading))
                };
                is_reading(expected, value) || is_reading(value, expected)
            }
        }
    }

    /// What was given at a dotted path, with its shape. There is one entry, or one for each item of
    /// a list on the way.
    fn find<'s>(
        &self,
        path: &str,
        object: &Value,
        shape: &Shape<'s>,
    ) -> Vec<(Option<Value>, Shape<'s>)> {
        let is_one_name = object.get(path).is_some() || shape.property(path).is_some();
        let Some((first, rest)) = path.split_once('.').filter(|_| !is_one_name) else {
            return vec![self.field(path, object, shape)];
        };
        let (given, shape) = self.field(first, object, shape);
        let value = read(given.as_ref(), &shape);
        let inner = shape.past_lists();
        let mut found = Vec::new();
        for item in json::past_lists(&parsed(&value)) {
            found.extend(self.find(rest, &parsed(item), &inner));
        }
        if found.is_empty() {
            found.push((None, Shape::unknown()));
        }
        found
    }

    fn field<'s>(
        &self,
        name: &str,
        object: &Value,
        shape: &Shape<'s>,
    ) -> (Option<Value>, Shape<'s>) {
        let is_spelling = |key: &str| {
            let is_typo = (self.may_be_typo)(name)
                && shape.property(name).is_none()
                && text::nearest(name, [key]).is_some();
            let is_other_case = self.ignores_case && key.eq_ignore_ascii_case(name);
            shape.property(key).is_none() && (is_other_case || is_typo)
        };
        let respelt = || {
            json::entries(object)
                .find(|(key, _)| is_spelling(key))
                .map(|(_, value)| value)
        };
        let inner = shape.property(name).or_else(|| shape.other_property());
        (
            object.get(name).or_else(respelt).cloned(),
            inner.unwrap_or_else(Shape::unknown),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        let options = json!({"type": "object", "properties": {"force": {"type": "boolean", "default": true}}});
        json!({"properties": {
            "dry_run": {"type": "boolean", "default": false},
            "id": {"type": "integer"},
            "ID": {"type": "integer"},
            "code": {"type": "string"},
            "key": {"type": ["string", "integer"]},
            "mode": {"enum": ["soft", "hard"]},
            "ids": {"type": "array", "items": {"type": "integer"}},
            "options": options,
            "jobs": {"type": "array", "items": options},
            "extra": {"type": "object"},
        }})
    }

    #[test]
    fn each_spelling_matches_and_its_neighbour_does_not() {
        for (pattern, hit, miss) in [
            (
                json!({"dry_run": false}),
                json!({"dry_run": " False"}),
                json!({"dry_run": "true"}),
            ),
            (
                json!({"dry_run": false}),
                json!({"dry_run": 0}),
                json!({"dry_run": 1}),
            ),
            (
                json!({"dry_run": false}),
                json!({}),
                json!({"dry_run": "maybe"}),
            ),
            (
                json!({"dry_run": false}),
                json!({"dry_run": null}),
                json!({"dry_run": true}),
            ),
            (
                json!({"dry_run": {"$not": true}}),
                json!({"dry_run": "no"}),
                json!({"dry_run": "yes"}),
            ),
            (
                json!({"dry_run": null}),
                json!({}),
                json!({"dry_run": false}),
            ),
            (
                json!({"id": 1000}),
                json!({"id": "1_000"}),
                json!({"ID": 1000}),
            ),
            (json!({"id": 1}), json!({"id": true}), json!({"id": "1.5"})),
            (
                json!({"id": {"$regex": "^5$"}}),
                json!({"id": "+5"}),
                json!({"id": 6}),
            ),
            (
                json!({"id": "1234567890123456789"}),
                json!({"id": 1234567890123456789u64}),
                json!({"id": 1234567890123456788u64}),
            ),
            (
                json!({"id": 1234567890123456800u64}),
                json!({"id": 1234567890123456789u64}),
                json!({"id": 1}),
            ),
            (
                json!({"code": "7"}),
                json!({"code": 7}),
                json!({"code": "007"}),
            ),
            (
                json!({"code": {"$oneOf": [7, "8"]}}),
                json!({"code": "8"}),
                json!({"code": "007"}),
            ),
            (json!({"key": 7}), json!({"key": "7"}), json!({"key": "8"})),
            (
                json!({"mode": "hard"}),
                json!({"mode": "HARD "}),
                json!({"mode": "soft"}),
            ),
            (
                json!({"ids": [1, 2]}),
                json!({"ids": "[1, \"2\"]"}),
                json!({"ids": [1, 2, 3]}),
            ),
            (
                json!({"ids": {"$contains": 2}}),
                json!({"ids": 2}),
                json!({"ids": "[12]"}),
            ),
            (
                json!({"options": {"force": true}}),
                json!({}),
                json!({"options": "{\"force\": false}"}),
            ),
            (json!({"options": {}}), json!({"options": "{}"}), json!({})),
            (
                json!({"options.force": false}),
                json!({"options": {"force": "off"}}),
                json!({}),
            ),
            (
                json!({"jobs.force": true}),
                json!({"jobs": [{"force": false}, {}]}),
                json!({"jobs": []}),
            ),
            (
                json!({"extra": {"all": true}}),
                json!({"extra": {"all": "true"}}),
                json!({"extra": {"all": 2}}),
            ),
            (
                json!({"extra.n": "5"}),
                json!({"extra": {"n": 5.0}}),
                json!({"extra": {"n": "5.0"}}),
            ),
            (
                json!({"extra": {"$eq": {"n": 5}}}),
                json!({"extra": {"n": "5"}}),
                json!({"extra": {"n": 5, "m": 1}}),
            ),
        ] {
            let matcher = Matcher::new(&pattern, None).unwrap();
            let results = [&hit, &miss]
                .map(|arguments| matches(&matcher, arguments, &Shape::of(&schema()), Extent::Some));
            assert_eq!(results, [true, false], "{pattern} on {hit} and {miss}");
        }
    }

    #[test]
    fn a_call_that_may_be_read_either_way_is_forbidden_and_not_allowed() {
        let mixed = json!({"jobs": [{"force": false}, {"force": true}]});
        for (pattern, arguments) in [
            (json!({"dry_run": false}), json!({"Dry_Run": true})),
            (json!({"dry_run": true}), json!({"Dry_Run": true})),
            (json!({"dry_run": {"$not": true}}), json!({"DRY_RUN": true})),
            (json!({"jobs.force": false}), mixed.clone()),
            (json!({"$not": {"jobs.force": false}}), mixed),
        ] {
            let matcher = Matcher::new(&pattern, None).unwrap();
            let results = [Extent::Some, Extent::Every]
                .map(|extent| matches(&matcher, &arguments, &Shape::of(&schema()), extent));
            assert_eq!(results, [true, false], "{pattern} on {arguments}");
        }
    }

    #[test]
    fn a_typo_is_forgiven_only_when_asked() {
        let arguments = json!({"code": "old poetry", "extra": {"dry_run": false}});
        for pattern in [
            json!({"code": "old poetyr"}),
            json!({"code": {"$ieq": "Old poetyr"}}),
            json!({"code": {"$contains": "poetyr"}}),
            json!({"extra": {"dryrun": false}}),
        ] {
            let matcher = Matcher::new(&pattern, None).unwrap();
            let results = [true, false].map(|forgives| {
                matches_despite_typos(
                    &matcher,
                    &arguments,
                    &Shape::of(&schema()),
                    Extent::Some,
                    &|_| forgives,
                )
            });
            assert_eq!(results, [true, false], "{pattern}");
        }
    }
}
