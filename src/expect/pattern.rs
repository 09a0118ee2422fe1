//! A call pattern: which calls a rule is about.

use std::fmt;
use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::catalog::schema::UNIONS;
use crate::catalog::template_as_glob;
use crate::config::decode;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::matcher::{Matcher, Mismatch};
use crate::template::Scope;
use crate::text::{self, glob_matches};
use crate::trace::{Call, CatalogSeen, Outcome, Primitive};

/// The long form of a pattern. It has one of `tool`, `resource` and `prompt`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PatternSpec {
    /// A name or a glob, or a list of alternatives.
    tool: Option<Value>,
    /// A URI or a glob, or a list of alternatives.
    resource: Option<Value>,
    /// A name or a glob, or a list of alternatives.
    prompt: Option<Value>,
    /// Only calls to the server of this name.
    server: Option<String>,
    /// Matched partially and deeply: literals, `$regex`, `$ieq`, `$contains`, `$oneOf`, `$not`, `$eq`.
    args: Option<Object>,
    /// Arguments that must be left out; `filter.year` is a nested one.
    absent: Option<Value>,
    /// One outcome, or a list of them.
    outcome: Option<Value>,
    /// A count, or `{min, max}`.
    times: Option<Value>,
    /// `true` when the name is meant not to be in the catalog.
    unlisted: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Times {
    min: Option<usize>,
    max: Option<usize>,
}

#[derive(Debug)]
pub struct Pattern {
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
    let Some(mut value) = value else { return Ok(Vec::new()) };
    scope.fill(&mut value)?;
    if value.is_array() { decode(place, value) } else { Ok(vec![decode(place, value)?]) }
}

impl Pattern {
    pub fn read(place: &str, value: &Value, scope: Scope) -> Result<Self> {
        let spec: PatternSpec =
            decode(place, if value.is_object() { value.clone() } else { json!({"tool": value}) })?;
        let at = |key: &str| format!("{place}.{key}");
        let (primitive, names) = match (spec.tool, spec.resource, spec.prompt) {
            (names @ Some(_), None, None) => (Primitive::Tool, one_or_many(place, names, scope)?),
            (None, names @ Some(_), None) => {
                (Primitive::Resource, one_or_many(&at("resource"), names, scope)?)
            }
            (None, None, names @ Some(_)) => (Primitive::Prompt, one_or_many(&at("prompt"), names, scope)?),
            _ => (Primitive::Tool, Vec::new()),
        };
        if names.is_empty() {
            return Err(Failure::config(format!(
                "`{place}` needs exactly one of `tool`, `resource` and `prompt`"
            )));
        }
        let times = match spec.times {
            None => None,
            Some(mut times) => {
                scope.fill(&mut times)?;
                let Times { min, max } = decode(
                    &at("times"),
                    if times.is_object() { times } else { json!({"min": times, "max": times}) },
                )?;
                Some(min.unwrap_or(max.unwrap_or(1).min(1))..=max.unwrap_or(usize::MAX))
            }
        };
        if times.as_ref().is_some_and(|times| times.is_empty() || *times == (0..=usize::MAX)) {
            return Err(Failure::config(format!(
                "`{}` allows every count or none, so it checks nothing",
                at("times")
            )));
        }
        Ok(Self {
            args: spec
                .args
                .map(|args| Matcher::new(&args.into(), Some(scope)))
                .transpose()
                .map_err(|f| f.within(format!("`{}`", at("args"))))?,
            absent: one_or_many(&at("absent"), spec.absent, scope)?,
            outcomes: one_or_many(&at("outcome"), spec.outcome, scope)?,
            server: spec.server.map(|server| scope.fill_text(&server)).transpose()?,
            unlisted: spec.unlisted,
            primitive,
            names,
            times,
        })
    }

    /// A name that is neither on offer nor called is a typo, and a rule about it may be unable to fail.
    pub fn check_names(&self, catalog: &CatalogSeen, calls: &[(Primitive, &Call)]) -> Result<()> {
        let (noun, listed) = match self.primitive {
            Primitive::Tool => ("tool", &catalog.tools),
            Primitive::Resource => ("resource", &catalog.resources),
            Primitive::Prompt => ("prompt", &catalog.prompts),
        };
        let called =
            calls.iter().filter(|(primitive, _)| *primitive == self.primitive).map(|(_, call)| &call.name);
        let known = listed.iter().chain(called).map(String::as_str);
        let is_known = |name: &&String| {
            known
                .clone()
                .any(|known| glob_matches(name, known) || glob_matches(&template_as_glob(known), name))
        };
        if let Some(server) =
            self.server.as_ref().filter(|server| !catalog.servers.contains(server) && !self.unlisted)
        {
            return Err(Failure::config(format!("there is no server named `{server}`"))
                .hint(text::suggest(server, catalog.servers.iter().map(String::as_str))));
        }
        let Some(name) = self.names.iter().find(|name| !self.unlisted && !is_known(name)) else {
            return Ok(());
        };
        let advice = match listed.is_empty() && self.primitive != Primitive::Tool {
            true => format!("None is on offer: is `{noun}s: true` set?"),
            false => text::suggest(name, listed.iter().map(String::as_str)),
        };
        Err(Failure::config(format!("the {noun} `{name}` is in neither the catalog nor the calls")).hint(
            format!("{advice} If it is meant to be missing, write {{{noun}: {name}, unlisted: true}}."),
        ))
    }

    /// An argument that is in neither the schema nor a call is a typo too.
    pub fn check_arguments(&self, tools: &[Value], calls: &[Call]) -> Result<()> {
        let is_named = |name: &str| self.names.iter().any(|glob| glob_matches(glob, name));
        let schemas: Vec<_> = tools
            .iter()
            .filter(|tool| is_named(json::str_of(&tool["name"])))
            .map(|tool| &tool["inputSchema"])
            .collect();
        let is_open = |schema: &&Value| {
            let takes_more =
                schema["additionalProperties"].is_object() || schema["additionalProperties"] == true;
            takes_more
                || json::entries(&schema["properties"]).next().is_none()
                || UNIONS.iter().any(|keyword| schema.get(keyword).is_some())
        };
        if self.unlisted
            || self.primitive != Primitive::Tool
            || schemas.is_empty()
            || schemas.iter().any(is_open)
        {
            return Ok(());
        }
        let given = calls.iter().filter(|call| is_named(&call.name)).map(|call| &call.input);
        let known = schemas
            .iter()
            .map(|schema| &schema["properties"])
            .chain(given)
            .flat_map(json::entries)
            .map(|(name, _)| name.as_str());
        let mut used = self.args.iter().flat_map(Matcher::keys).chain(self.absent.iter().map(String::as_str));
        match used
            .find(|name| !known.clone().any(|known| known == *name || name.split('.').next() == Some(known)))
        {
            Some(name) => Err(Failure::config(format!(
                "a rule names the argument `{name}`, which {} does not have",
                self.names.join(" or ")
            ))
            .hint(format!(
                "{} If it is meant, add `unlisted: true` to the pattern.",
                text::suggest(name, known)
            ))),
            None => Ok(()),
        }
    }

    pub fn names_match(&self, (primitive, call): (Primitive, &Call)) -> bool {
        primitive == self.primitive
            && self.names.iter().any(|name| glob_matches(name, &call.name))
            && (self.server.is_none() || self.server == call.server)
    }

    pub fn matches(&self, call: (Primitive, &Call)) -> bool {
        self.names_match(call) && self.differences(call.1).is_empty()
    }

    /// How a call with the right name departs from the pattern. A difference in an argument has its path.
    pub fn differences(&self, call: &Call) -> Vec<Mismatch> {
        let mut found = self.args.as_ref().map(|args| args.mismatches(&call.input)).unwrap_or_default();
        for path in &self.absent {
            // Of arguments that could not be read, nothing is known to be absent.
            let given = Some(&call.input)
                .filter(|input| !input.is_object())
                .or(call.input.get(path))
                .or_else(|| path.split('.').try_fold(&call.input, |value, key| value.get(key)));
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
    pub fn nearest<'a>(&self, calls: &[(Primitive, &'a Call)]) -> Option<(&'a Call, Vec<Mismatch>)> {
        let named = calls
            .iter()
            .filter(|call| self.names_match(**call))
            .map(|(_, call)| (*call, self.differences(call)));
        named.min_by_key(|(_, differences)| differences.len())
    }

    fn outcome_words(&self) -> String {
        format!("the outcome {}", self.outcomes.iter().map(json::to_text).collect::<Vec<_>>().join(" or "))
    }
}

pub fn prefix(primitive: Primitive) -> &'static str {
    match primitive {
        Primitive::Tool => "",
        Primitive::Resource => "resource ",
        Primitive::Prompt => "prompt ",
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", prefix(self.primitive), self.names.join(" or "))?;
        self.server.iter().try_for_each(|server| write!(f, " on {server}"))?;
        self.args.iter().try_for_each(|args| write!(f, " {args}"))?;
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
