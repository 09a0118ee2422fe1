//! Checks what a suite says about arguments against the tool's schema, as a compiler checks types.
//! Rules, stubs, steps and `plan` all use it.

use serde_json::Value;

use super::meaning::{self, readings};
use super::shape::Shape;
use crate::failure::Failure;
use crate::syntax::matcher::Matcher;
use crate::syntax::range::QUOTE_THE_DATE;
use crate::{json, text};

/// Something that a suite says about a call, and that no call to the tool can have.
#[derive(Debug, Clone)]
pub struct Flaw {
    pub failure: Failure,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    /// The pattern misses the calls that it is meant for.
    MatchesTooLittle,
    /// The flaw is in `absent` or under `$not`, where it is true of every call.
    MatchesTooMuch,
    /// A number was rounded on its way here, so it stands for its neighbours too.
    Rounded,
}

impl Effect {
    fn negated(self) -> Self {
        if self == Self::MatchesTooMuch {
            Self::MatchesTooLittle
        } else {
            Self::MatchesTooMuch
        }
    }
}

/// The flaws of `args` and `absent` for a pattern that names all of `tools`. There are none if the
/// pattern suits any one of them.
pub fn flaws(args: Option<&Matcher>, absent: &[String], tools: &[(&str, &Value)]) -> Vec<Flaw> {
    let of_tool = |(tool, schema): &(&str, &Value)| {
        let mut checker = Checker {
            tool,
            flaws: Vec::new(),
        };
        let shape = Shape::of(schema);
        if let Some(args) = args {
            checker.check(args, &shape, "", Effect::MatchesTooLittle);
        }
        for path in absent {
            checker.find(&shape, "", path, Effect::MatchesTooMuch);
        }
        checker.flaws
    };
    tools
        .iter()
        .map(of_tool)
        .min_by_key(Vec::len)
        .unwrap_or_default()
}

struct Checker<'a> {
    tool: &'a str,
    flaws: Vec<Flaw>,
}

impl Checker<'_> {
    fn check(&mut self, matcher: &Matcher, shape: &Shape, path: &str, effect: Effect) {
        match matcher {
            Matcher::Not(inner) => self.check(inner, shape, path, effect.negated()),
            Matcher::All(all) | Matcher::OneOf(all) => {
                for one in all {
                    self.check(one, shape, path, effect);
                }
            }
            Matcher::Equal(value) if value.is_object() || value.is_array() => {
                self.check(&Matcher::of_given(value), shape, path, effect)
            }
            Matcher::Object(fields)
                if fields.is_empty() && !path.is_empty() && !shape.declares("object") =>
            {
                let failure =
                    Failure::config(format!("`{path}` of {} is given as `{{}}`", self.tool))
                        .hint(QUOTE_THE_DATE);
                self.flaws.push(Flaw { failure, effect });
            }
            Matcher::Object(fields) if path.is_empty() || shape.allows_type("object") => {
                for (key, field) in fields {
                    // A name that no call has is always left out, and that may be what matches.
                    let matches_none_given = meaning::matches(
                        field,
                        &Value::Null,
                        &Shape::unknown(),
                        meaning::Extent::Some,
                    );
                    let of_its_name = if matches_none_given {
                        effect.negated()
                    } else {
                        effect
                    };
                    if let Some(inner) = self.find(shape, path, key, of_its_name) {
                        self.check(field, &inner, &json::join_path(path, key), effect);
                    }
                }
            }
            Matcher::List(items) | Matcher::Unordered(items) if shape.allows_type("array") => {
                for item in items {
                    self.check(item, &shape.items(), path, effect);
                }
            }
            Matcher::Contains(_) if can_match(matcher, shape) => {}
            Matcher::Contains(part) if shape.allows_type("array") => {
                self.check(part, &shape.items(), path, effect)
            }
            Matcher::Equal(value) | Matcher::Var(value)
                if json::is_too_long_for_javascript(value) =>
            {
                let failure = Failure::config(format!(
                    "`{path}` of {} is a number with more digits than promptfoo keeps",
                    self.tool
                ))
                .hint("Put it in quotes. It still matches the number.");
                let effect = if effect == Effect::MatchesTooMuch {
                    effect
                } else {
                    Effect::Rounded
                };
                self.flaws.push(Flaw { failure, effect });
            }
            _ if can_match(matcher, shape) => {}
            _ => self.flaws.push(Flaw {
                failure: self.wrong_value(matcher, shape, path),
                effect,
            }),
        }
    }

    /// The shape at a dotted `key` inside `shape`, which is at `path`.
    fn find<'s>(
        &mut self,
        shape: &Shape<'s>,
        path: &str,
        key: &str,
        effect: Effect,
    ) -> Option<Shape<'s>> {
        if let Some(listed) = shape.property(key) {
            return Some(listed);
        }
        if let Some((first, rest)) = key.split_once('.') {
            let inner = self.find(shape, path, first, effect)?.past_lists();
            return self.find(&inner, &json::join_path(path, first), rest, effect);
        }
        // Even where any name is allowed, one that is nearly a listed one is a typo.
        let names = shape.names();
        if text::nearest(key, names.iter().copied()).is_none()
            && let Some(other) = shape.other_property()
        {
            return Some(other);
        }
        let message = format!(
            "{} does not have the argument `{}`",
            self.tool,
            json::join_path(path, key)
        );
        let failure =
            Failure::config(message).hint(format!("{} {IF_MEANT}", text::suggest(key, names)));
        self.flaws.push(Flaw { failure, effect });
        None
    }

    fn wrong_value(&self, matcher: &Matcher, shape: &Shape, path: &str) -> Failure {
        let advice = match shape.choices() {
            Some(choices) => {
                let choices: Vec<_> = choices.iter().map(|choice| choice.to_string()).collect();
                text::suggest(&matcher.to_string(), choices.iter().map(String::as_str))
            }
            None if shape.declares("array") => {
                "It is a list: match an item with `$contains`.".into()
            }
            None => format!("It takes {}.", shape.type_words()),
        };
        Failure::config(format!("`{path}` of {} cannot be {matcher}", self.tool))
            .hint(format!("{advice} {IF_MEANT}"))
    }
}

const IF_MEANT: &str = "If it is meant, add `unlisted: true` beside `tool`.";

/// Whether a value that is no map or list can fit both.
fn can_match(matcher: &Matcher, shape: &Shape) -> bool {
    let matches_a_choice = || {
        shape
            .choices()
            .is_none_or(|choices| choices.iter().any(|choice| matcher.matches(choice)))
    };
    match matcher {
        // It stands for an argument that is left out.
        Matcher::Equal(Value::Null) | Matcher::Var(Value::Null) => true,
        Matcher::Equal(value) => {
            shape.allows_value(value)
                || json::long_integer_in(value).is_some_and(|number| shape.allows_value(&number))
        }
        Matcher::Var(value) => readings(value)
            .iter()
            .any(|reading| shape.allows_value(reading)),
        Matcher::Regex(regex) => matches_a_choice() && !misspells_a_choice(regex.as_str(), shape),
        Matcher::IgnoringCase(_) => shape.allows_type("string") && matches_a_choice(),
        Matcher::Mentions(..) | Matcher::Record(_) => matches_a_choice(),
        Matcher::Pending | Matcher::From { .. } => true,
        Matcher::Range(range) => {
            let takes_numbers = shape.allows_type("number") || shape.allows_type("integer");
            (shape.allows_type("string") || (range.is_of_numbers() && takes_numbers))
                && matches_a_choice()
        }
        Matcher::Contains(part) if matches!(**part, Matcher::Pending) => {
            shape.allows_type("string")
        }
        Matcher::Contains(part) => {
            matches!(**part, Matcher::Equal(_) | Matcher::Var(_))
                && shape.allows_type("string")
                && matches_a_choice()
        }
        _ => false,
    }
}

/// `^(close|delte)$` matches one choice, and still misses the other.
fn misspells_a_choice(regex: &str, shape: &Shape) -> bool {
    let choices = shape.choices().unwrap_or_default();
    let known: Vec<_> = choices
        .iter()
        .flat_map(|choice| text::words(json::str_of(choice)))
        .collect();
    text::words(regex).iter().any(|word| {
        !known.iter().any(|known| known.contains(word))
            && known.iter().any(|known| text::is_typo_of(word, known))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "action": {"enum": ["close", "delete"]},
                "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "due": {"type": "string"},
                "filter": {"allOf": [{"$ref": "#/$defs/filter"}]},
                "lines": {"type": "array", "items": {"$ref": "#/$defs/filter"}},
                "pair": {"type": "array", "prefixItems": [{"type": "number"}]},
                "labels": {"type": "object", "additionalProperties": {"type": "boolean"}},
                "extra": {"type": "object"},
                "open": {"properties": {"force": {}}, "additionalProperties": true},
                "closed": {"type": "object", "additionalProperties": false},
                "headers": {"properties": {"host": {}}, "patternProperties": {"^x-": {"type": "string"}}},
                "either": {"oneOf": [{"$ref": "#/$defs/filter"}, {"type": "array", "items": {"properties": {"code": {}}}}]},
                "a.b": {"type": "boolean"},
            },
            "$defs": {"filter": {"type": "object", "properties": {
                "year": {"type": "integer"},
                "kind": {"anyOf": [{"const": "book"}, {"const": "film"}, {"type": "null"}]},
                "and": {"$ref": "#/$defs/filter"},
            }}},
        })
    }

    fn flaws_of(args: Value) -> Vec<Flaw> {
        flaws(
            Some(&Matcher::new(&args, None).unwrap()),
            &[],
            &[("edit", &schema())],
        )
    }

    #[test]
    fn what_a_call_can_have_is_no_flaw() {
        for args in [
            json!({"action": {"$oneOf": ["close", {"$ieq": "DELETE"}, {"$contains": "del"}, {"$regex": "^(close|del)"}]}}),
            json!({"count": 2.0, "due": null, "a.b": true}),
            json!({"count": "1234567890123456789"}),
            json!({"filter": {"and": {"kind": "film"}}, "filter.and.year": 1}),
            json!({"lines.year": 1, "lines": {"$contains": {"year": {"$not": 2}}}}),
            json!({"lines": [{"year": 1}], "pair": [1, 1.5], "filter": {}}),
            json!({"labels": {"any": true}, "extra": {"any": {"thing": 1}}, "extra.a.b": 1, "open.more": 1}),
            json!({"headers": {"x-id": "1"}, "either.year": 1, "either.code": 1}),
            json!({"$eq": {"count": 1}}),
            json!({"count": {"$gt": 0, "$approx": [1, 1]}, "due": {"$lt": "2027-01-05", "$exists": true}}),
            json!({"lines": {"$unordered": [{"year": {"$gte": 1}}]}}),
        ] {
            assert!(
                flaws_of(args.clone()).is_empty(),
                "{args}: {:?}",
                flaws_of(args.clone())
            );
        }
    }

    #[test]
    fn each_kind_of_flaw_says_what_was_meant() {
        for (args, says) in [
            (
                json!({"filter": {"yaer": 1}}),
                "`filter.yaer`\nDid you mean `year`?",
            ),
            (json!({"filter.and.yaer": 1}), "`filter.and.yaer`"),
            (json!({"fitler.year": 1}), "Did you mean `filter`?"),
            (json!({"lines": {"$contains": {"yaer": 1}}}), "`lines.yaer`"),
            (json!({"lines": [{"yaer": 1}]}), "`lines.yaer`"),
            (
                json!({"lines": {"year": 1}}),
                "match an item with `$contains`",
            ),
            (json!({"$eq": {"cuont": 1}}), "Did you mean `count`?"),
            (json!({"open": {"forse": 1}}), "Did you mean `force`?"),
            (json!({"closed": {"any": 1}}), "`closed.any`"),
            (json!({"due.day": 1}), "`due.day`"),
            (json!({"headers": {"y-id": "1"}}), "`headers.y-id`"),
            (json!({"labels": {"any": "yes"}}), "It takes true or false."),
            (
                json!({"count": "2"}),
                "cannot be \"2\"\nIt takes a whole number.",
            ),
            (json!({"count": 1.5}), "It takes a whole number."),
            (json!({"count": [1]}), "It takes a whole number."),
            (json!({"count": {"$ieq": "a"}}), "It takes a whole number."),
            (
                json!({"count": {"$contains": 1}}),
                "It takes a whole number.",
            ),
            (json!({"pair": ["a"]}), "`pair` of edit cannot be \"a\""),
            (
                json!({"due": {"$contains": {"$regex": "a"}}}),
                "It takes text.",
            ),
            (json!({"action": "delte"}), "Did you mean `\"delete\"`?"),
            (
                json!({"action": {"$oneOf": ["close", "delte"]}}),
                "cannot be \"delte\"",
            ),
            (json!({"action": {"$ieq": "open"}}), "The choices are"),
            (json!({"action": {"$contains": "x"}}), "The choices are"),
            (json!({"action": {"$regex": "^x"}}), "The choices are"),
            (
                json!({"action": {"$regex": "^(close|delte)$"}}),
                "The choices are",
            ),
            (json!({"filter.kind": "flim"}), "Did you mean"),
            (json!({"due": {}}), "Quote it"),
            (
                json!({"count": {"$gt": "2027-01-05"}}),
                "It takes a whole number.",
            ),
            (
                json!({"a.b": {"$approx": [1, 0]}}),
                "It takes true or false.",
            ),
            (json!({"action": {"$gt": 1}}), "The choices are"),
            (json!({"due": {"$unordered": ["a"]}}), "It takes text."),
            (
                json!({"lines": {"$unordered": [{"yaer": 1}]}}),
                "`lines.yaer`",
            ),
            (json!({"cuont": {"$exists": true}}), "Did you mean `count`?"),
            (json!({"extra": {"due": {}}}), "Quote it"),
        ] {
            let [flaw] = &flaws_of(args.clone())[..] else {
                panic!("{args} should have one flaw")
            };
            assert!(
                flaw.failure.to_string().contains(says),
                "{args}: {}",
                flaw.failure
            );
            assert_eq!(flaw.effect, Effect::MatchesTooLittle, "{args}");
        }
    }

    #[test]
    fn a_flaw_that_is_negated_matches_too_much() {
        let effect = |args| flaws_of(args)[0].effect;
        assert_eq!(
            effect(json!({"$not": {"cuont": 1}})),
            Effect::MatchesTooMuch
        );
        assert_eq!(
            effect(json!({"$not": {"count": {"$not": "a"}}})),
            Effect::MatchesTooLittle
        );
        assert_eq!(
            effect(json!({"count": 1234567890123456800u64})),
            Effect::Rounded
        );
        assert_eq!(
            effect(json!({"count": {"$not": 1234567890123456800u64}})),
            Effect::MatchesTooMuch
        );
        assert_eq!(
            effect(json!({"cuont": {"$not": 1}})),
            Effect::MatchesTooMuch
        );
        let absent = ["lines.year".into(), "lines.yaer".into()];
        let found = flaws(None, &absent, &[("edit", &schema())]);
        assert!(matches!(&found[..], [flaw] if flaw.effect == Effect::MatchesTooMuch));
    }

    #[test]
    fn one_suitable_tool_of_several_is_enough() {
        let other = json!({"properties": {"name": {}}});
        let args = Matcher::new(&json!({"due": "May"}), None).unwrap();
        assert!(flaws(Some(&args), &[], &[("add", &other), ("edit", &schema())]).is_empty());
        assert_eq!(flaws(Some(&args), &[], &[("add", &other)]).len(), 1);
    }
}
