//! The assertions: `expect`, which holds rules against a trace, and the judges.

mod check;
pub mod judge;
pub mod pattern;
pub mod rules;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use check::Evidence;
pub use check::WrongArgument;
use rules::Rules;

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::secrets::{MARKER_START, Secrets};
use crate::template::{Scope, Unknown};
use crate::text;
use crate::trace::{self, Trace};

/// What promptfoo tells an assertion.
#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assertion {
    pub config: Value,
    /// The test's `metadata.expected`.
    pub expected: Value,
    /// Whether another `expect` of this test has rules in its `config`.
    pub has_own: bool,
    pub vars: Object,
    pub env: Env,
    /// The response's metadata.
    pub metadata: Value,
}

/// What `report` needs from the rules. promptfoo redacts its export's copy of the test.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrong_arguments: Vec<WrongArgument>,
    /// Our own verdict. promptfoo overwrites `pass` when the assertion has `weight: 0`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The rules could not be checked. That says nothing about the model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unusable: bool,
}

/// `None` is no call.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub expected: Option<String>,
    pub selected: Option<String>,
}

impl Assertion {
    fn has_config(&self) -> bool {
        !self.config.is_null() && self.config != json!({})
    }

    /// The rules that this assertion checks, or `None` when it stands aside.
    pub fn rules(&self) -> Result<Option<Rules>> {
        let given = match &self.expected {
            _ if self.has_config() => &self.config,
            Value::Bool(false) => return Ok(None),
            Value::Null if self.has_own => return Ok(None),
            Value::Null => &json!({}),
            expected => expected,
        };
        // A CSV file can hold its rules only as text.
        let given = given.as_str().and_then(|text| json::parse(text).ok()).unwrap_or_else(|| given.clone());
        let mut vars = self.vars.clone();
        vars.extend(self.metadata.get("sandbox").map(|path| ("sandbox".to_owned(), path.clone())));
        let env = |name: &str| self.env.get(name).map(str::to_owned);
        Rules::read("", given, Scope { vars: &vars, env: &env, unknown: Unknown::Refuse }).map(Some)
    }

    /// A trace of a run that did not break.
    fn trace(&self) -> Result<Trace> {
        match self.metadata["traceVersion"].as_u64() {
            Some(version) if version <= trace::VERSION.into() => {}
            Some(version) => {
                return Err(Failure::config(format!("the trace has version {version}"))
                    .hint("Upgrade promptfoo-mcp-eval."));
            }
            None => {
                return Err(Failure::config("the response has no trace")
                    .hint("This assertion needs the provider `package:promptfoo-mcp-eval:Provider`."));
            }
        }
        let trace = Trace::deserialize(&self.metadata)
            .map_err(|error| Failure::config(format!("the trace cannot be read: {error}")))?;
        match trace.fault {
            Some(fault) => Err(Failure::config(format!(
                "the run broke (fault: {}), so there is no verdict",
                fault.name()
            ))),
            None => Ok(trace),
        }
    }
}

/// promptfoo's `GradingResult`. `definitions` finds a catalog's words by its hash.
///
/// The trace has markers for secrets, and the verdict must be about the values. The reason comes from
/// the marked trace where it can, since a reason clips text and half a secret cannot be hidden again.
pub fn expect(
    assertion: &Assertion,
    secrets: &Secrets,
    definitions: impl Fn(&str) -> Option<Arc<Value>>,
) -> Value {
    let tools = definitions(json::str_of(&assertion.metadata["catalog"]["hash"])).unwrap_or_default();
    let grade =
        |assertion| grade(assertion, &tools).unwrap_or_else(|failure| unusable(&failure.within("expect")));
    let marked = grade(assertion);
    if !json::strings(&assertion.metadata).iter().any(|text| text.contains(MARKER_START)) {
        return marked;
    }
    let mut real = assertion.clone();
    real.metadata["messages"] = json::parse(json::str_of(&real.metadata["messages"])).unwrap_or_default();
    json::rewrite_strings(&mut real.metadata, &mut |text| secrets.revealed(text));
    real.metadata["messages"] = real.metadata["messages"].to_string().into();
    let mut result =
        Some(grade(&real)).filter(|real| real["namedScores"] != marked["namedScores"]).unwrap_or(marked);
    secrets.hide_in(&mut result);
    result
}

/// The result of a check that could not be made.
pub fn unusable(failure: &Failure) -> Value {
    let findings = Findings { unusable: true, ..Findings::default() };
    json!({"pass": false, "score": 0, "reason": text::visible(&failure.to_string()), "metadata": {"mcpEval": findings}})
}

fn grade(assertion: &Assertion, tools: &Value) -> Result<Value> {
    let Some(rules) = assertion.rules()? else {
        return Ok(
            json!({"pass": true, "score": 1, "reason": "Stands aside: the test has its own `expect`, or `expected: false`"}),
        );
    };
    let trace = assertion.trace()?;
    let (calls, chat) = (trace.all_calls(), trace.chat());
    rules.patterns().iter().try_for_each(|pattern| pattern.check_names(&trace.catalog, &calls))?;

    rules.check_can_fail(&trace, json::items(tools))?;

    let evidence = Evidence::new(&trace, &chat);
    let (mut findings, mut scores, mut complaints) = (Findings::default(), Object::new(), Vec::new());
    for (name, rule) in &rules.0 {
        let own = evidence.complaints(rule, &mut findings.wrong_arguments);
        scores.insert((*name).into(), u8::from(own.is_empty()).into());
        complaints.extend(own.iter().take(5).map(|complaint| format!("{name}: {complaint}")));
        complaints.extend((own.len() > 5).then(|| format!("{name}: and {} more", own.len() - 5)));
    }
    findings.failed = !complaints.is_empty();
    findings.wrong_arguments.sort();
    findings.wrong_arguments.dedup();
    findings.selection = rules.expected_selection().map(|names| {
        let selected = calls.first().map(|(_, call)| call.name.clone());
        let is_expected = |selected: &String| names.iter().any(|name| text::glob_matches(name, selected));
        Selection { expected: selected.clone().filter(is_expected).or(names.first().cloned()), selected }
    });
    let held = scores.values().filter(|score| **score == 1).count();
    let reason = if complaints.is_empty() {
        format!("Held: {}", text::list(scores.keys(), 20))
    } else {
        text::visible(&complaints.join("\n"))
    };
    Ok(json!({
        "pass": complaints.is_empty(),
        "score": held as f64 / scores.len() as f64,
        "reason": reason,
        "namedScores": scores,
        "metadata": {"mcpEval": findings},
    }))
}
