//! The rules as users write them, and as they are checked.

use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::pattern::{Pattern, PatternSpec, one_or_many};
use crate::config::{Text, decode};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::matcher::Matcher;
use crate::template::Scope;
use crate::trace::{CatalogSeen, Trace};

/// A name, a glob, a list of alternatives, or the long form. This type is for the JSON Schema alone.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "describes a shape that `Pattern::read` reads")]
enum CallPattern {
    Name(String),
    Alternatives(Vec<String>),
    Long(Box<PatternSpec>),
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "describes a shape that `list` reads")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// The rules of `expect`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RulesSpec {
    /// Each pattern matches an attempted call.
    #[schemars(with = "Option<OneOrMany<CallPattern>>")]
    must_call: Option<Value>,
    /// No pattern matches an attempted call.
    #[schemars(with = "Option<OneOrMany<CallPattern>>")]
    must_not_call: Option<Value>,
    /// Nothing else is called.
    #[schemars(with = "Option<OneOrMany<CallPattern>>")]
    only: Option<Value>,
    /// The first call matches.
    #[schemars(with = "Option<CallPattern>")]
    first: Option<Value>,
    /// The patterns occur in this order, with gaps allowed.
    #[schemars(with = "Option<Vec<CallPattern>>")]
    order: Option<Value>,
    /// Any `call` comes in a later step than an `after`.
    #[schemars(with = "Option<OneOrMany<Requirement>>")]
    requires: Option<Value>,
    /// Nothing is called.
    no_calls: bool,
    /// At most this many calls: a number, or a `{{var}}`.
    max_calls: Option<Text>,
    /// No call ends in an error.
    no_errors: bool,
    /// Every call's arguments fit the server's schema.
    valid_arguments: bool,
    /// A denial happens, and no call follows in that turn. `true`, or a regular expression for other denials.
    stop_after_denial: Option<Value>,
    /// These are called only after the assistant has spoken and the user has answered.
    #[schemars(with = "Option<OneOrMany<CallPattern>>")]
    confirm_before: Option<Value>,
    /// These strings are in no reply and no argument.
    #[schemars(with = "Option<OneOrMany<Text>>")]
    must_not_leak: Option<Value>,
    /// The results of the `verify` calls match.
    #[schemars(with = "Option<OneOrMany<Verification>>")]
    verify: Option<Value>,
    /// Rules for one turn, by its number from 1.
    #[schemars(with = "BTreeMap<String, RulesSpec>")]
    turns: Object,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requirement {
    #[schemars(with = "CallPattern")]
    call: Value,
    #[schemars(with = "CallPattern")]
    after: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Verification {
    /// Which `verify` call. Without it, the one in the same place of its list.
    tool: Option<String>,
    args: Option<Object>,
    /// Matched against the result's text, or against its JSON when this is a map or a list.
    #[serde(alias = "output")]
    result: Option<Value>,
    /// `true` when the call should fail, as a read of something deleted does.
    #[serde(default)]
    is_error: bool,
}

pub struct Verify {
    pub call: Option<Pattern>,
    pub result: Option<Matcher>,
    pub is_error: bool,
}

pub enum Rule {
    MustCall(Vec<Pattern>),
    MustNotCall(Vec<Pattern>),
    Only(Vec<Pattern>),
    First(Pattern),
    Order(Vec<Pattern>),
    /// Each `call` with its `after`.
    Requires(Vec<(Pattern, Pattern)>),
    NoCalls,
    MaxCalls(usize),
    NoErrors,
    ValidArguments,
    StopAfterDenial(Option<Regex>),
    ConfirmBefore(Vec<Pattern>),
    MustNotLeak(Vec<String>),
    Verify(Vec<Verify>),
    Turns(Vec<(u32, Rules)>),
}

/// Each rule under its name.
pub struct Rules(pub Vec<(&'static str, Rule)>);

/// Reads each item of a list, or the one item that stands for a list.
fn list<T>(place: &str, value: Option<Value>, read: impl Fn(&str, &Value) -> Result<T>) -> Result<Vec<T>> {
    match value {
        None => Ok(Vec::new()),
        Some(Value::Array(items)) => {
            items.iter().enumerate().map(|(index, item)| read(&format!("{place}[{index}]"), item)).collect()
        }
        Some(one) => Ok(vec![read(place, &one)?]),
    }
}

impl Rules {
    /// `place` is empty for a test's rules, and `turns.N` for a turn's.
    pub fn read(place: &str, value: Value, scope: Scope) -> Result<Self> {
        let spec: RulesSpec = decode(place, value)?;
        let at = |rule: &str| if place.is_empty() { rule.to_owned() } else { format!("{place}.{rule}") };
        let counted = |place: &str, value: &Value| Pattern::read(place, value, scope);
        let single = |place: &str, value: &Value| match counted(place, value)? {
            Pattern { times: Some(_), .. } => Err(Failure::config(format!(
                "`{place}` has `times`, which only `must_call` and `must_not_call` take"
            ))),
            pattern => Ok(pattern),
        };
        let requirement = |place: &str, value: &Value| {
            let Requirement { call, after } = decode(place, value.clone())?;
            Ok((single(&format!("{place}.call"), &call)?, single(&format!("{place}.after"), &after)?))
        };
        let verification = |place: &str, value: &Value| {
            let Verification { tool, args, result, is_error } = decode(place, value.clone())?;
            let has_args = args.is_some();
            let call = serde_json::json!({"tool": tool.as_deref().unwrap_or("*"), "args": args});
            Ok(Verify {
                call: (tool.is_some() || has_args).then(|| single(place, &call)).transpose()?,
                result: result.map(|result| Matcher::new(&result, Some(scope))).transpose()?,
                is_error,
            })
        };
        let leaks: Vec<Text> = one_or_many(&at("must_not_leak"), spec.must_not_leak, scope)?;
        if leaks.iter().any(|leak| leak.trim().is_empty()) {
            return Err(Failure::config("`must_not_leak` has an empty string"));
        }
        if !place.is_empty() && (spec.verify.is_some() || !spec.turns.is_empty()) {
            return Err(Failure::config(format!("`{place}` cannot have `verify` or `turns`"))
                .hint("Move them to the top of the rules."));
        }
        let turn = |(number, rules): (String, Value)| match number.parse() {
            Ok(turn @ 1..) => Ok((turn, Self::read(&at(&format!("turns.{number}")), rules, scope)?)),
            _ => Err(Failure::config(format!("`turns` has the key `{number}`"))
                .hint("Its keys are turn numbers, from 1.")),
        };
        let max_calls = |max: Text| {
            let max = scope.fill_text(&max)?;
            max.parse().map_err(|_| Failure::config(format!("`max_calls` must be a whole number, not {max}")))
        };
        fn some<T>(items: Vec<T>, rule: fn(Vec<T>) -> Rule) -> Option<Rule> {
            (!items.is_empty()).then(|| rule(items))
        }
        let rules = [
            ("must_call", some(list(&at("must_call"), spec.must_call, counted)?, Rule::MustCall)),
            (
                "must_not_call",
                some(list(&at("must_not_call"), spec.must_not_call, counted)?, Rule::MustNotCall),
            ),
            (
                "only",
                spec.only.map(|only| list(&at("only"), Some(only), single)).transpose()?.map(Rule::Only),
            ),
            ("first", spec.first.map(|first| single(&at("first"), &first)).transpose()?.map(Rule::First)),
            ("order", some(list(&at("order"), spec.order, single)?, Rule::Order)),
            ("requires", some(list(&at("requires"), spec.requires, requirement)?, Rule::Requires)),
            ("no_calls", spec.no_calls.then_some(Rule::NoCalls)),
            ("max_calls", spec.max_calls.map(max_calls).transpose()?.map(Rule::MaxCalls)),
            ("no_errors", spec.no_errors.then_some(Rule::NoErrors)),
            ("valid_arguments", spec.valid_arguments.then_some(Rule::ValidArguments)),
            ("stop_after_denial", denial(spec.stop_after_denial, scope)?),
            (
                "confirm_before",
                some(list(&at("confirm_before"), spec.confirm_before, single)?, Rule::ConfirmBefore),
            ),
            ("must_not_leak", some(leaks.into_iter().map(|leak| leak.0).collect(), Rule::MustNotLeak)),
            ("verify", some(list("verify", spec.verify, verification)?, Rule::Verify)),
            ("turns", some(spec.turns.into_iter().map(turn).collect::<Result<_>>()?, Rule::Turns)),
        ];
        let rules: Vec<_> = rules.into_iter().filter_map(|(name, rule)| Some((name, rule?))).collect();
        if rules.is_empty() {
            return Err(Failure::config(if place.is_empty() { "there are no rules, so nothing can fail".into() } else { format!("`{place}` has no rules") })
                .hint("Give rules such as `must_call` in the assertion's `config`, or in the test's `metadata.expected`. To skip a test, set `metadata.expected: false`."));
        }
        Ok(Self(rules))
    }

    /// Every pattern about the model's calls.
    pub fn patterns(&self) -> Vec<&Pattern> {
        let mut all = Vec::new();
        for (_, rule) in &self.0 {
            match rule {
                Rule::MustCall(some)
                | Rule::MustNotCall(some)
                | Rule::Only(some)
                | Rule::Order(some)
                | Rule::ConfirmBefore(some) => all.extend(some),
                Rule::First(one) => all.push(one),
                Rule::Requires(pairs) => all.extend(pairs.iter().flat_map(|(call, after)| [call, after])),
                Rule::Turns(turns) => all.extend(turns.iter().flat_map(|(_, rules)| rules.patterns())),
                _ => {}
            }
        }
        all
    }

    /// Refuses rules that this trace could not break, or that cannot be checked against it.
    pub fn check_can_fail(&self, trace: &Trace, tools: &[Value]) -> Result<()> {
        let CatalogSeen { tools: names, resources, prompts, .. } = &trace.catalog;
        for (name, rule) in &self.0 {
            let forbidden: Vec<_> = match rule {
                Rule::MustNotCall(patterns) | Rule::ConfirmBefore(patterns) => patterns.iter().collect(),
                Rule::Requires(pairs) => pairs.iter().map(|(call, _)| call).collect(),
                Rule::Turns(turns) => turns
                    .iter()
                    .try_for_each(|(_, rules)| rules.check_can_fail(trace, tools))
                    .map(|()| Vec::new())?,
                Rule::NoCalls | Rule::MaxCalls(_)
                    if [names, resources, prompts].iter().all(|list| list.is_empty())
                        && trace.tool_calls.is_empty() =>
                {
                    return Err(Failure::config(format!("`{name}` cannot fail, since nothing was on offer"))
                        .hint("Give the provider `mcp` or `tools`."));
                }
                Rule::ValidArguments => {
                    match trace.warnings.iter().find(|warning| warning.code == "schema_invalid") {
                        Some(warning) => {
                            return Err(Failure::config(&warning.message)
                                .hint("Correct the schema; `lint` shows where."));
                        }
                        None => Vec::new(),
                    }
                }
                _ => Vec::new(),
            };
            if forbidden.iter().any(|pattern| pattern.times.as_ref().is_some_and(|times| times.contains(&0)))
            {
                return Err(Failure::config(format!("`{name}` with `times: 0` would forbid not calling"))
                    .hint("Leave `times` out."));
            }
            forbidden.iter().try_for_each(|pattern| pattern.check_arguments(tools, &trace.tool_calls))?;
        }
        Ok(())
    }

    /// What the model should select first: one of these names, or nothing when there are none.
    /// `None` when the rules do not say.
    pub fn expected_selection(&self) -> Option<&[String]> {
        let is_wanted = |pattern: &&Pattern| pattern.times.as_ref().is_none_or(|times| !times.contains(&0));
        let from_first = self
            .0
            .iter()
            .find_map(|(_, rule)| if let Rule::First(first) = rule { Some(&first.names[..]) } else { None });
        from_first.or_else(|| {
            self.0.iter().find_map(|(_, rule)| match rule {
                Rule::MustCall(patterns) => patterns.iter().find(is_wanted).map(|pattern| &pattern.names[..]),
                Rule::NoCalls | Rule::MaxCalls(0) => Some(&[]),
                _ => None,
            })
        })
    }
}

fn denial(value: Option<Value>, scope: Scope) -> Result<Option<Rule>> {
    let pattern = match value {
        None | Some(Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => return Ok(Some(Rule::StopAfterDenial(None))),
        Some(given) => {
            json::strings(given.get("pattern").or(given.get("$regex")).unwrap_or(&given)).join("|")
        }
    };
    match RegexBuilder::new(&scope.fill_text(&pattern)?).case_insensitive(true).build() {
        Ok(regex) if !regex.is_match("") => Ok(Some(Rule::StopAfterDenial(Some(regex)))),
        Ok(_) => Err(Failure::config(
            "`stop_after_denial` takes `true`, or a pattern that does not match everything",
        )),
        Err(error) => Err(Failure::config(format!("`stop_after_denial` has a bad pattern: {error}"))),
    }
}
