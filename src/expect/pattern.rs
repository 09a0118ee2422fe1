//! A call pattern: which calls a rule is about.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::evidence::{Attempt, Evidence, Form, Kind};
use super::shapes::{Either, OneOrMany};
use super::{given, result};
use crate::catalog::Shape;
use crate::catalog::meaning::{self, Extent};
use crate::config::decode;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::matcher::{Matcher, Mismatch};
use crate::syntax::template::Scope;
use crate::text::{self, glob_matches};
use crate::trace::{Fact, Outcome, PossibleOutcomes, written};

/// A name, a glob, a list of alternatives, or the long form.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its JSON Schema is used")]
pub enum CallPattern {
    Name(String),
    Alternatives(Vec<String>),
    Long(Box<PatternSpec>),
}

/// The long form of a pattern. It has one of `tool`, `resource`, `prompt` and `skill`.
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
    /// A name or a glob, or a list of alternatives. It matches the load of that skill.
    #[schemars(with = "Option<OneOrMany<String>>")]
    skill: Option<Value>,
    /// Only calls to the server of this name.
    server: Option<String>,
    /// Matched partially and deeply: literals, and operators such as `$regex`, `$gte` and `$from`.
    args: Option<Object>,
    /// Matched against the result's text, or against its JSON when this is a map or a list.
    result: Option<Value>,
    /// Arguments that must be left out; `filter.year` is a nested one.
    #[schemars(with = "Option<OneOrMany<String>>")]
    absent: Option<Value>,
    /// One outcome, or a list of them.
    #[schemars(with = "Option<OneOrMany<Outcome>>")]
    outcome: Option<Value>,
    /// A count, or `{min, max}`.
    #[schemars(with = "Option<Either<usize, Times>>")]
    times: Option<Value>,
    /// `true` when a name or a value is meant not to fit the catalog.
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
    /// The rule needs such a call. Only a real one matches, with its arguments as written.
    Required,
    /// Such a call is fine, and any other breaks the rule. Its arguments are matched by meaning.
    Allowed,
    /// Such a call breaks the rule, or does unless something else came first. Any attempt matches,
    /// by meaning.
    Forbidden,
}

#[derive(Debug, Clone)]
pub struct Pattern {
    pub role: Role,
    pub kind: Kind,
    pub names: Vec<String>,
    pub server: Option<String>,
    pub args: Option<Matcher>,
    pub result: Option<Matcher>,
    pub absent: Vec<String>,
    pub outcomes: Vec<Outcome>,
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
        let keys = [
            (Kind::Tool, spec.tool),
            (Kind::Resource, spec.resource),
            (Kind::Prompt, spec.prompt),
            (Kind::Skill, spec.skill),
        ];
        let mut given: Vec<_> = keys
            .into_iter()
            .filter(|(_, names)| names.is_some())
            .collect();
        let (kind, names) = match given.pop().filter(|_| given.is_empty()) {
            Some((Kind::Tool, names)) => (Kind::Tool, one_or_many(place, names, scope)?),
            Some((kind, names)) => (kind, one_or_many(&at(kind.noun()), names, scope)?),
            None => (Kind::Tool, Vec::new()),
        };
        if names.is_empty() {
            return Err(Failure::config(format!(
                "`{place}` needs exactly one of `tool`, `resource`, `prompt` and `skill`"
            )));
        }
        let args = spec
            .args
            .map(|args| Matcher::of_arguments(&args.into(), scope));
        let result = spec.result.map(|result| Matcher::new(&result, Some(scope)));
        Ok(Self {
            times: spec
                .times
                .map(|times| read_times(&at("times"), times, scope))
                .transpose()?,
            args: args
                .transpose()
                .map_err(|failure| failure.within(format!("`{}`", at("args"))))?,
            result: result
                .transpose()
                .map_err(|failure| failure.within(format!("`{}`", at("result"))))?,
            absent: one_or_many(&at("absent"), spec.absent, scope)?,
            outcomes: one_or_many(&at("outcome"), spec.outcome, scope)?,
            server: spec
                .server
                .map(|server| scope.fill_text(&server))
                .transpose()?,
            unlisted: spec.unlisted,
            role,
            kind,
            names,
        })
    }

    /// The tools that its `$from`s name, as a pattern that the catalog can check.
    pub fn of_sources(&self) -> Option<Self> {
        let sources = self.args.iter().flat_map(Matcher::sources);
        let names: Vec<_> = sources
            .filter(|source| *source != given::USER)
            .map(str::to_owned)
            .collect();
        (!names.is_empty()).then(|| Self {
            role: Role::Allowed,
            kind: Kind::Tool,
            names,
            server: None,
            args: None,
            result: None,
            absent: Vec::new(),
            outcomes: Vec::new(),
            times: None,
            unlisted: self.unlisted,
        })
    }

    /// The evidence that it takes to tell whether a call matches.
    pub fn needs(&self) -> Vec<Fact> {
        let needs = [
            (
                Fact::Arguments,
                self.args.is_some() || !self.absent.is_empty(),
            ),
            (
                Fact::Results,
                self.result.is_some() || self.of_sources().is_some(),
            ),
            (Fact::Outcomes, !self.outcomes.is_empty()),
            (
                Fact::Request,
                self.args
                    .as_ref()
                    .is_some_and(|args| !args.sources().is_empty()),
            ),
        ];
        needs
            .into_iter()
            .filter_map(|(fact, is_needed)| is_needed.then_some(fact))
            .collect()
    }

    /// `args`, with its `$from`s told what the model had read when it made this call.
    fn args_for(&self, call: &Attempt) -> Option<Cow<'_, Matcher>> {
        let args = self.args.as_ref()?;
        if args.sources().is_empty() {
            return Some(Cow::Borrowed(args));
        }
        Some(Cow::Owned(
            args.with_given(&|sources| given::values_from(sources, call)),
        ))
    }

    pub fn is_of_a_skill(&self) -> bool {
        self.kind == Kind::Skill
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|glob| glob_matches(glob, name))
    }

    pub fn is_about(&self, call: &Attempt) -> bool {
        if call.kind != self.kind {
            return false;
        }
        if self.role == Role::Forbidden && !call.is_real() {
            // On whichever server.
            return self.has_name(&call.name)
                || self
                    .names
                    .iter()
                    .any(|name| written::is_try_at(&call.name, name));
        }
        self.has_name(&call.name) && (self.server.is_none() || self.server == call.server)
    }

    /// Whether a call of this kind can match. A pattern may ask for one that is not real.
    pub fn counts(&self, call: &Attempt) -> bool {
        let is_asked_for = self.outcomes.contains(&call.outcome)
            || (self.unlisted && call.outcome == Outcome::UnknownTool);
        self.role != Role::Required || call.is_real() || (is_asked_for && call.form == Form::Call)
    }

    pub fn matches(&self, call: &Attempt) -> bool {
        self.is_about(call) && self.counts(call) && self.differences(call).is_empty()
    }

    /// For a rule that requires the call to have gone through.
    pub fn is_met_by(&self, call: &Attempt) -> bool {
        self.matches(call) && !call.has_unexpected_error()
    }

    pub fn expects_error(&self, call: &Attempt) -> bool {
        let names_the_result = self
            .result
            .as_ref()
            .is_some_and(|one| result::names_the_error(one, call));
        self.role != Role::Forbidden
            && (names_the_result || !self.outcomes.is_empty())
            && self.matches(call)
    }

    pub fn matches_as_written(&self, call: &Attempt) -> bool {
        self.is_about(call)
            && self
                .args_for(call)
                .is_none_or(|args| args.matches(&call.input))
    }

    /// Whether `args` and `absent` fit the arguments as the server reads them.
    pub fn matches_by_meaning(&self, call: &Attempt) -> bool {
        self.matches_despite_typos(call, &|_| false)
    }

    pub fn matches_despite_typos(
        &self,
        call: &Attempt,
        may_be_typo: &dyn Fn(&str) -> bool,
    ) -> bool {
        let arguments = call.arguments();
        let shape = Shape::of(call.schema);
        let is_left_out = |path: &String| {
            json::values_at(&arguments, path)
                .iter()
                .all(|value| value.is_null())
        };
        // A required call is matched as written too, which leaves no doubt about its names.
        let extent = if self.role == Role::Allowed {
            Extent::Every
        } else {
            Extent::Some
        };
        self.absent.iter().all(is_left_out)
            && self.args_for(call).is_none_or(|args| {
                meaning::matches_despite_typos(&args, &arguments, &shape, extent, may_be_typo)
            })
    }

    /// Whether the call might have had the pattern's outcome or result, if it had reached its server.
    pub fn lacks_only_an_answer(&self, call: &Attempt) -> bool {
        let is_kept_back = matches!(
            call.outcome,
            Outcome::Blocked | Outcome::Stubbed | Outcome::NotExecuted
        );
        let lacks_the_outcome = !self.outcomes.contains(&call.outcome)
            && self
                .outcomes
                .iter()
                .any(|outcome| PossibleOutcomes::SENT.contains(outcome));
        let lacks_a_result = self.result.is_some() && !call.was_answered();
        is_kept_back && (lacks_the_outcome || lacks_a_result) && self.matches_by_meaning(call)
    }

    /// A required pattern with `times` also forbids the calls past that.
    pub fn has_upper_limit(&self) -> bool {
        self.role == Role::Required
            && self
                .times
                .as_ref()
                .is_some_and(|times| *times.end() < usize::MAX)
    }

    pub fn forbids(&self) -> bool {
        self.role == Role::Forbidden || self.has_upper_limit()
    }

    /// How many calls count against an upper limit.
    pub fn attempts_among(&self, evidence: &Evidence) -> usize {
        let forbidding = Self {
            role: Role::Forbidden,
            ..self.clone()
        };
        let attempts = evidence.attempts();
        // A try that failed, and that the model then got right, is not one call too many.
        let counts = |call: &&Attempt| call.is_real() || self.fewest() == 0 || self.counts(call);
        attempts
            .iter()
            .filter(counts)
            .filter(|call| forbidding.matches(call))
            .count()
    }

    /// The lower end of `times`.
    pub fn fewest(&self) -> usize {
        self.times.as_ref().map_or(1, |times| *times.start())
    }

    pub fn matching<'a>(&self, calls: &[Attempt<'a>]) -> Vec<Attempt<'a>> {
        calls
            .iter()
            .filter(|call| self.matches(call))
            .copied()
            .collect()
    }

    /// How a call with the right name departs from the pattern. A difference in an argument has its
    /// path.
    fn differences(&self, call: &Attempt) -> Vec<Mismatch> {
        let is_meant = self.matches_by_meaning(call);
        let mut found = Vec::new();
        if let Some(args) = self.args_for(call)
            && (self.role == Role::Required || !is_meant)
        {
            found = args.mismatches(&call.input);
        }
        for path in self.absent.iter().filter(|_| self.role != Role::Forbidden) {
            // Of arguments that could not be read, nothing is known to be absent.
            let unread = Some(&call.input).filter(|input| !input.is_object());
            let given = unread.or(json::values_at(&call.input, path).first().copied());
            found.extend(given.map(|given| Mismatch {
                path: path.clone(),
                expected: "it to be absent".into(),
                actual: Some(given.clone()),
            }));
        }
        if found.is_empty() && !is_meant {
            found.push(Mismatch {
                path: String::new(),
                expected: "a match for every item, once types and defaults are applied".into(),
                actual: Some(call.input.clone()),
            });
        }
        if !self.outcomes.is_empty() && !self.outcomes.contains(&call.outcome) {
            found.push(Mismatch {
                path: String::new(),
                expected: self.outcome_words(),
                actual: Some(json::to_value(call.outcome)),
            });
        }
        if let Some(wanted) = &self.result
            && !(call.was_answered() && result::matches(wanted, call))
        {
            found.push(Mismatch {
                path: String::new(),
                expected: format!("the result {wanted}"),
                actual: Some(call.value()),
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
        named.min_by_key(|(call, differences)| {
            (
                !self.counts(call),
                differences.len(),
                call.has_unexpected_error(),
            )
        })
    }

    pub fn outcome_words(&self) -> String {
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
        write!(f, "{}{}", self.kind.prefix(), self.names.join(" or "))?;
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
        if let Some(result) = &self.result {
            write!(f, " with the result {result}")?;
        }
        match self.times.clone().map(RangeInclusive::into_inner) {
            None => Ok(()),
            Some((min, max)) if min == max => write!(f, " exactly {}", text::count(min, "time")),
            Some((min, usize::MAX)) => write!(f, " at least {}", text::count(min, "time")),
            Some((min, max)) => write!(f, " {min} to {max} times"),
        }
    }
}
