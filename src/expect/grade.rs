//! The `expect` assertion: chooses a test's rules, and holds them against its trace.

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Value, json};

use super::assertion::{Assertion, trace_of, unusable};
use super::catalog_check::Known;
use super::evidence::Evidence;
use super::findings::{Findings, Selection};
use super::pattern::{Pattern, Role};
use super::reader::Reader;
use super::rules::Rules;
use crate::failure::Result;
use crate::json::{self, Object};
use crate::redact::{MARKER_START, Secrets};
use crate::syntax::template::{Scope, Unknown};
use crate::text;
use crate::trace::Trace;

/// More complaints about one rule than this are only counted.
const COMPLAINTS_SHOWN: usize = 5;

/// The rules of one assertion.
pub struct Expectation {
    pub rules: Rules,
    /// Every call pattern in them.
    pub patterns: Vec<Pattern>,
}

impl Expectation {
    /// `None` when this assertion has nothing to check in this test.
    pub fn of(assertion: &Assertion) -> Result<Option<Self>> {
        let has_config = !assertion.config.is_null() && assertion.config != json!({});
        let given = match &assertion.expected {
            _ if has_config => &assertion.config,
            Value::Bool(false) => return Ok(None),
            Value::Null if assertion.has_own => return Ok(None),
            Value::Null => &json!({}),
            expected => expected,
        };
        // A CSV file can hold its rules only as text.
        let parsed = given.as_str().and_then(|text| json::parse(text).ok());
        let mut vars = assertion.vars.clone();
        if let Some(path) = assertion.metadata.get("sandbox") {
            vars.insert("sandbox".into(), path.clone());
        }
        let env = |name: &str| assertion.env.get(name).map(str::to_owned);
        let scope = Scope {
            vars: &vars,
            env: &env,
            unknown: Unknown::Refuse,
        };
        let patterns = RefCell::default();
        let rules = Rules::read(
            parsed.as_ref().unwrap_or(given),
            &Reader::new(scope, &patterns),
        )?;
        Ok(Some(Self {
            rules,
            patterns: patterns.into_inner(),
        }))
    }

    /// promptfoo's `GradingResult`.
    fn grade(&self, trace: &Trace) -> Result<Value> {
        let evidence = Evidence::new(trace);
        self.check_patterns(&evidence)?;
        let mut findings = Findings {
            selection: self.selection(&evidence),
            ..Findings::default()
        };
        let mut scores = Object::new();
        let mut lines = Vec::new();
        for (name, rule) in self.rules.iter() {
            let complaints = rule.check(&evidence)?;
            scores.insert(name.into(), u8::from(complaints.is_empty()).into());
            for complaint in complaints.iter().take(COMPLAINTS_SHOWN) {
                lines.push(format!("{name}: {}", complaint.text));
            }
            if complaints.len() > COMPLAINTS_SHOWN {
                lines.push(format!(
                    "{name}: and {} more",
                    complaints.len() - COMPLAINTS_SHOWN
                ));
            }
            findings.wrong_arguments.extend(
                complaints
                    .into_iter()
                    .flat_map(|complaint| complaint.wrong_arguments),
            );
        }
        findings.failed = !lines.is_empty();
        findings.wrong_arguments.sort();
        findings.wrong_arguments.dedup();
        let held = scores.values().filter(|score| **score == 1).count();
        let reason = if findings.failed {
            text::visible(&lines.join("\n"))
        } else {
            format!("Held: {}", text::list(scores.keys(), 20))
        };
        Ok(json!({
            "pass": !findings.failed,
            "score": held as f64 / scores.len() as f64,
            "reason": reason,
            "namedScores": scores,
            "metadata": {"mcpEval": findings},
        }))
    }

    fn check_patterns(&self, evidence: &Evidence) -> Result<()> {
        let known = Known {
            names: &evidence.trace.catalog,
            schemas: evidence.trace.tool_schemas.as_deref().map(Vec::as_slice),
            calls: &evidence.calls,
        };
        for pattern in &self.patterns {
            known.check_names(pattern)?;
            // A typo in any other pattern makes its rule fail, which shows it.
            if pattern.role == Role::Forbidden {
                known.check_arguments(pattern)?;
            }
        }
        Ok(())
    }

    /// The first call, beside the one that the rules expect.
    fn selection(&self, evidence: &Evidence) -> Option<Selection> {
        let names = self.rules.expected_names()?;
        let selected = evidence.calls.first().map(|call| call.name.clone());
        let is_expected =
            |selected: &String| names.iter().any(|name| text::glob_matches(name, selected));
        let expected = selected
            .clone()
            .filter(is_expected)
            .or(names.first().cloned());
        Some(Selection { expected, selected })
    }
}

/// promptfoo's `GradingResult`. `definitions` finds a catalog's words by its hash, for a result
/// that does not carry its schemas.
///
/// The trace has markers for secrets, and the verdict must be about the values. The reason comes
/// from the marked trace where it can, since a reason clips text and half a secret cannot be
/// hidden.
pub fn expect(
    assertion: &Assertion,
    secrets: &Secrets,
    definitions: impl Fn(&str) -> Option<Arc<Value>>,
) -> Value {
    let grade = |metadata: &Value| {
        let Some(expectation) = Expectation::of(assertion)? else {
            let reason = "Stands aside: the test has its own `expect`, or `expected: false`";
            return Ok(json!({"pass": true, "score": 1, "reason": reason}));
        };
        expectation.grade(&trace_of(metadata, |hash| {
            definitions(hash).map(Arc::unwrap_or_clone)
        })?)
    };
    let result_for =
        |metadata| grade(metadata).unwrap_or_else(|failure| unusable(&failure.within("expect")));

    let marked = result_for(&assertion.metadata);
    if !json::strings(&assertion.metadata)
        .iter()
        .any(|text| text.contains(MARKER_START))
    {
        return marked;
    }
    let Ok(trace) = Trace::read(&assertion.metadata) else {
        return marked;
    };
    let mut revealed = json::to_value(trace);
    json::rewrite_strings(&mut revealed, &mut |text| secrets.revealed(text));
    let real = result_for(&revealed);
    let mut result = if real["namedScores"] == marked["namedScores"] {
        marked
    } else {
        real
    };
    secrets.hide_in(&mut result);
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expect::testing::{call, grade, metadata};

    fn grade_stored(rules: Value, change: impl Fn(&mut Object)) -> Value {
        let mut metadata = metadata(vec![call("search", json!({}))]);
        change(metadata.as_object_mut().unwrap());
        let assertion = Assertion {
            config: rules,
            metadata,
            ..Assertion::default()
        };
        expect(&assertion, &Secrets::default(), |_| None)
    }

    #[test]
    fn without_schemas_a_forbidden_argument_is_unproven() {
        let rules = json!({"must_not_call": {"tool": "withdraw", "args": {"dry_run": false}}});
        assert_eq!(grade_stored(rules.clone(), |_| {})["pass"], true);
        let result = grade_stored(rules, |metadata| {
            metadata.retain(|key, _| key != "toolSchemas")
        });
        assert_eq!(result["metadata"]["mcpEval"], json!({"unusable": true}));
    }

    #[test]
    fn a_broken_run_has_no_verdict() {
        let result = grade_stored(json!({"must_call": "search"}), |metadata| {
            metadata.insert("fault".into(), "server".into());
        });
        assert_eq!(result["metadata"]["mcpEval"], json!({"unusable": true}));
    }

    #[test]
    fn each_rule_is_a_score_and_the_findings_name_what_went_wrong() {
        let rules =
            json!({"no_errors": true, "must_call": {"tool": "lend", "args": {"card": "1"}}});
        let result = grade(
            rules,
            vec![
                call("search", json!({})),
                call("lend", json!({"card": "2"})),
            ],
        );
        assert_eq!(
            result["namedScores"],
            json!({"must_call": 0, "no_errors": 1})
        );
        assert_eq!(result["score"], 0.5);
        let findings = json!({
            "selection": {"expected": "lend", "selected": "search"},
            "wrongArguments": [{"tool": "lend", "argument": "card"}],
            "failed": true,
        });
        assert_eq!(result["metadata"]["mcpEval"], findings);
    }

    #[test]
    fn rules_that_cannot_fail_are_unproven() {
        for (rules, says) in [
            (
                json!({"must_call": [], "no_calls": false}),
                "there are no rules",
            ),
            (json!({"must_cal": "search"}), "Did you mean `must_call`?"),
            (
                json!({"no_calls": null, "no_errors": true}),
                "expected a boolean",
            ),
            (json!(["search"]), "expected a map"),
        ] {
            let result = grade(rules, Vec::new());
            assert_eq!(result["metadata"]["mcpEval"]["unusable"], true);
            assert!(json::str_of(&result["reason"]).contains(says), "{result}");
        }
    }
}
