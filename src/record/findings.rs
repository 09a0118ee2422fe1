//! What an assertion of ours leaves in its result, as `metadata.mcpEval`. promptfoo redacts its
//! export's copy of the test, so the rules cannot be read again from there.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckState, Mistake, Origin};
use crate::{json, text};

const VERSION: u64 = 2;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    /// None when the assertion had nothing to check in this test.
    pub checks: Vec<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// By the argument's dotted path, for the expected tool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub argument_selections: BTreeMap<String, Selection>,
    /// Names or globs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub required_tools: BTreeSet<String>,
    /// The tools whose errors the rules asked for, as names or globs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expected_errors: BTreeSet<String>,
}

/// `None` is no call, or no value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub expected: Option<String>,
    pub selected: Option<String>,
}

impl Findings {
    pub fn of(checks: Vec<Check>) -> Self {
        Self {
            checks,
            ..Self::default()
        }
    }

    pub fn has(&self, state: CheckState) -> bool {
        self.checks.iter().any(|check| check.state == state)
    }

    pub fn mistakes(&self) -> impl Iterator<Item = &Mistake> + Clone {
        self.checks.iter().flat_map(|check| &check.mistakes)
    }

    pub fn requires(&self, tool: &str) -> bool {
        (self.required_tools.iter()).any(|glob| text::glob_matches(glob, tool))
    }

    pub fn expects_error_of(&self, tool: &str) -> bool {
        (self.expected_errors.iter()).any(|glob| text::glob_matches(glob, tool))
    }

    /// Adds those of another assertion. The first that expects a choice keeps it.
    pub fn add(&mut self, other: Self) {
        self.checks.extend(other.checks);
        self.required_tools.extend(other.required_tools);
        self.expected_errors.extend(other.expected_errors);
        if self.selection.is_none() {
            self.selection = other.selection;
            self.argument_selections = other.argument_selections;
        }
    }

    /// What was seen to break stays broken, whatever else is unproven.
    pub fn stored(&self) -> Value {
        let mut stored = json::to_value(self);
        stored["version"] = VERSION.into();
        if self.has(CheckState::Broken) {
            stored["failed"] = true.into();
        } else if self.checks.iter().any(Check::is_unproven) {
            stored["unusable"] = true.into();
        }
        stored
    }

    /// promptfoo's `GradingResult`.
    pub fn into_result(self, score: f64, reason: &str) -> Value {
        json!({
            "pass": self.checks.iter().all(|check| check.state == CheckState::Held),
            "score": score,
            "reason": text::visible(reason),
            "metadata": {"mcpEval": self.stored()},
        })
    }

    /// Reads them back from a `GradingResult`. What cannot be read is an unproven check.
    pub fn in_result(result: &Value) -> Option<Self> {
        let stored = result["metadata"].get("mcpEval")?;
        let findings = match stored["version"].as_u64() {
            None => upgrade(stored, result),
            Some(VERSION) => Self::deserialize(stored).ok(),
            Some(_) => None,
        };
        let unread = || Self::of(vec![Check::new("expect", CheckState::Unproven, Vec::new())]);
        Some(findings.unwrap_or_else(unread))
    }
}

/// Version 1 has each rule only as a score, and its mistakes in lists beside them.
fn upgrade(old: &Value, result: &Value) -> Option<Findings> {
    let mut findings = Findings::deserialize(old).ok()?;
    let is_broken = old["failed"] == true || result["pass"] == false;
    let whole = match old["unusable"] == true {
        _ if result["metadata"]["graderError"] == true => CheckState::Ungraded,
        true => CheckState::Unproven,
        false if is_broken => CheckState::Broken,
        false if old["standsAside"] == true => return Some(findings),
        false => CheckState::Held,
    };
    let scores = json::entries(&result["namedScores"]).filter(|_| old["judge"].is_null());
    for (rule, score) in scores {
        let is_unproven = json::items(&old["unprovenRules"]).contains(&json!(rule));
        let state = match *score == 0 {
            true if is_unproven => CheckState::Unproven,
            true => whole,
            false => CheckState::Held,
        };
        findings.checks.push(Check::new(rule, state, Vec::new()));
        (findings.expected_errors).extend((rule == "stop_after_denial").then(|| "*".into()));
    }
    if !findings.has(whole) {
        let name = old["judge"].as_str().unwrap_or("expect");
        findings.checks.push(Check::new(name, whole, Vec::new()));
    }

    let mut mistakes = Vec::new();
    if let Some(selection) = findings.selection.as_mut().filter(|_| !is_broken) {
        // Rules that held got the call that they wanted, whichever call came first.
        selection.selected = selection.expected.clone();
    }
    if let Some(Selection { expected, selected }) = findings.selection.clone() {
        findings.required_tools.extend(expected.clone());
        match (expected, selected) {
            (wanted, called) if wanted == called => {}
            (Some(wanted), called) if result["namedScores"]["first"] != 0 => {
                let called = called.filter(|tool| !findings.requires(tool));
                mistakes.push(Mistake::Missing { wanted, called });
            }
            (wanted, called) => mistakes.push(Mistake::First { wanted, called }),
        }
    }
    let name = |value: &Value| json::str_of(value).to_owned();
    for wrong in json::items(&old["wrongArguments"]) {
        mistakes.push(Mistake::Argument {
            tool: name(&wrong["tool"]),
            argument: name(&wrong["argument"]),
            origin: Origin::Model,
        });
    }
    let unwanted = json::items(&old["unwantedTools"]).iter();
    mistakes.extend(unwanted.map(|tool| Mistake::Forbidden { tool: name(tool) }));
    for check in (findings.checks.iter_mut()).filter(|check| check.state == CheckState::Broken) {
        check.mistakes = std::mem::take(&mut mistakes);
        check.mistakes.extend(match check.name.as_str() {
            "must_not_leak" | "confirm_before" | "requires" => Some(Mistake::Breach),
            "max_calls" => Some(Mistake::TooManyCalls),
            "userFidelity" => Some(Mistake::UserStrayed),
            _ => None,
        });
    }
    Some(findings)
}
