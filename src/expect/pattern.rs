//! A call pattern: which calls a rule is about.

use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::evidence::{Attempt, prefix};
use super::shapes::{Either, OneOrMany};
use crate::config::decode;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::matcher::{Matcher, Mismatch};
use crate::syntax::template::Scope;
use crate::text::{self, glob_matches};
use crate::trace::{Call, Outcome, Primitive};

/// A name, a glob, a list of alternatives, or the long form.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its JSON Schema is used")]
pub enum CallPattern {
    Name(String),
    Alternatives(Vec<String>),
    Long(Box<PatternSpec>),
}

/// The long form of a pattern. It has one of `tool`, `resource` and `prompt`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PatternSpec {
    /// A name or a glob, or a list of alternatives.
    #[schemars(with = "Option<OneOrMany<String>>")]
    tool: Option<Value>,
    /// A URI or a glob, or a list of alternatives.
    #[schemars(with = "Option<OneOrMany<String>>")]
    resource: Option<Value>,
    /// A name or a glob, or a list of alternatives.
    #[schemars(with = "Option<OneOrMany<String>>")]
    prompt: Option<Value>,
    /// Only calls to the server of this name.
    server: Option<String>,
    /// Matched partially and deeply: literals, `$regex`, `$ieq`, `$contains`, `$oneOf`, `$not`,
    /// `$eq`.
    args: Option<Object>,
    /// Arguments that must be left out; `filter.year` is a nested one.
    #[schemars(with = "Option<OneOrMany<String>>")]
    absent: Option<Value>,
    /// One outcome, or a list of them.
    #[schemars(with = "Option<OneOrMany<Outcome>>")]
    outcome: Option<Value>,
    /// A count, or `{min, max}`.
    #[schemars(with = "Option<Either<usize, Times>>")]
    times: Option<Value>,
    /// `true` when the name is meant not to be in the catalog.
    unlisted: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Times {
    min: Option<usize>,
    max: Option<usize>,
}

/// What a rule does with the calls that a pattern matches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// The rule needs such a call.
    Required,
    /// Such a call is fine, and any other breaks the rule.
    Allowed,
    /// Such a call breaks the rule, or does unless something else came first.
    Forbidden,
}

#[derive(Debug, Clone)]
pub struct Pattern {
    pub role: Role,
    pub primitive: Primitive,
    pub names: Vec<String>,
    pub server: Option<String>,
    pub args: Option<Matcher>,
    pub absent: Vec<String>,
    outcomes: Vec<Outcome>,
    pub times: Option<RangeInclusive<usize>>,
    pub unlisted: bool,
}

/// One value or a list of them, with the vars filled in.
pub fn one_or_many<T: serde::de::DeserializeOwned>(
    place: &str,
    value: Option<Value>,
    scope: Scope,
) -> Result<Vec<T>> {
    let Some(mut value) = value else {
        return Ok(Vec::new());
    };
    scope.fill(&mut value)?;
    if value.is_array() {
        decode(place, value)
    } else {
        Ok(vec![decode(place, value)?])
    }
}

impl Pattern {
    pub fn read(place: &str, value: &Value, role: Role, scope: Scope) -> Result<Self> {
        let spec: PatternSpec = decode(
            place,
            if value.is_object() {
                value.clone()
            } else {
                json!({"tool": value})
            },
        )?;
        let at = |key: &str| format!("{place}.{key}");
        let (primitive, names) = match (spec.tool, spec.resource, spec.prompt) {
            (names @ Some(_), None, None) => (Primitive::Tool, one_or_many(place, names, scope)?),
            (None, names @ Some(_), None) => (
                Primitive::Resource,
                one_or_many(&at("resource"), names, scope)?,
            ),
            (None, None, names @ Some(_)) => {
                (Primitive::Prompt, one_or_many(&at("prompt"), names, scope)?)
            }
            _ => (Primitive::Tool, Vec::new()),
        };
        if names.is_empty() {
            return Err(Failure::config(format!(
                "`{place}` needs exactly one of `tool`, `resource` and `prompt`"
            )));
        }
        let args = spec
            .args
            .map(|args| Matcher::new(&args.into(), Some(scope)));
        Ok(Self {
            times: spec
                .times
                .map(|times| read_times(&at("times"), times, scope))
                .transpose()?,
            args: args
                .transpose()
                .map_err(|failure| failure.within(format!("`{}`", at("args"))))?,
            absent: one_or_many(&at("absent"), spec.absent, scope)?,
            outcomes: one_or_many(&at("outcome"), spec.outcome, scope)?,
            server: spec
                .server
                .map(|server| scope.fill_text(&server))
                .transpose()?,
            unlisted: spec.unlisted,
            role,
            primitive,
            names,
        })
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|glob| glob_matches(glob, name))
    }

    fn is_about(&self, call: &Attempt) -> bool {
        call.primitive == self.primitive
            && self.has_name(&call.name)
            && (self.server.is_none() || self.server == call.server)
    }

    pub fn matches(&self, call: &Attempt) -> bool {
        self.is_about(call) && self.differences(call).is_empty()
    }

    pub fn matching<'a>(&self, calls: &[Attempt<'a>]) -> Vec<Attempt<'a>> {
        calls
            .iter()
            .filter(|call| self.matches(call))
            .copied()
            .collect()
    }

    /// Whether as many calls match as `times` says, or else at least one.
    pub fn is_met_by(&self, calls: &[Attempt]) -> bool {
        let count = self.matching(calls).len();
        self.times
            .as_ref()
            .map_or(count > 0, |times| times.contains(&count))
    }

    /// How a call with the right name departs from the pattern. A difference in an argument has its
    /// path.
    fn differences(&self, call: &Call) -> Vec<Mismatch> {
        let mut found = self
            .args
            .as_ref()
            .map(|args| args.mismatches(&call.input))
            .unwrap_or_default();
        for path in &self.absent {
            // Of arguments that could not be read, nothing is known to be absent.
            let given = Some(&call.input)
                .filter(|input| !input.is_object())
                .or(call.input.get(path))
                .or_else(|| {
                    path.split('.')
                        .try_fold(&call.input, |value, key| value.get(key))
                });
            found.extend(given.map(|given| Mismatch {
                path: path.clone(),
                expected: "it to be absent".into(),
                actual: Some(given.clone()),
            }));
        }
        if !self.outcomes.is_empty() && !self.outcomes.contains(&call.outcome) {
            found.push(Mismatch {
                path: String::new(),
                expected: self.outcome_words(),
                actual: Some(json::to_value(call.outcome)),
            });
        }
        found
    }

    /// Of the calls with the right name, the one that differs least.
    pub fn nearest<'a>(&self, calls: &[Attempt<'a>]) -> Option<(Attempt<'a>, Vec<Mismatch>)> {
        let named = calls
            .iter()
            .filter(|call| self.is_about(call))
            .map(|call| (*call, self.differences(call)));
        named.min_by_key(|(_, differences)| differences.len())
    }

    fn outcome_words(&self) -> String {
        format!(
            "the outcome {}",
            self.outcomes
                .iter()
                .map(json::to_text)
                .collect::<Vec<_>>()
                .join(" or ")
        )
    }
}

fn read_times(place: &str, mut value: Value, scope: Scope) -> Result<RangeInclusive<usize>> {
    scope.fill(&mut value)?;
    let bounds = if value.is_object() {
        value
    } else {
        json!({"min": value, "max": value})
    };
    let Times { min, max } = decode(place, bounds)?;
    let max = max.unwrap_or(usize::MAX);
    let times = min.unwrap_or(max.min(1))..=max;
    if times.is_empty() || times == (0..=usize::MAX) {
        return Err(Failure::config(format!(
            "`{place}` allows every count or none, so it checks nothing"
        )));
    }
    Ok(times)
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", prefix(self.primitive), self.names.join(" or "))?;
        if let Some(server) = &self.server {
            write!(f, " on {server}")?;
        }
        if let Some(args) = &self.args {
            write!(f, " {args}")?;
        }
        if !self.absent.is_empty() {
            write!(f, " without {}", self.absent.join(", "))?;
        }
        if !self.outcomes.is_empty() {
            write!(f, " with {}", self.outcome_words())?;
        }
        match self.times.clone().map(RangeInclusive::into_inner) {
            None => Ok(()),
            Some((min, max)) if min == max => write!(f, " exactly {}", text::count(min, "time")),
            Some((min, usize::MAX)) => write!(f, " at least {}", text::count(min, "time")),
            Some((min, max)) => write!(f, " {min} to {max} times"),
        }
    }
}
