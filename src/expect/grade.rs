//! The `expect` assertion: chooses a test's rules, and holds them against its trace.

use std::cell::RefCell;

use serde_json::{Value, json};

use super::assertion::{Assertion, late_vars_in, trace_of, unusable};
use super::evidence::Evidence;
use super::proof;
use super::reader::Reader;
use super::rule::Complaint;
use super::rule::NamedRule;
use super::rules::Rules;
use super::selection;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::record::{self, Check, CheckState, Findings};
use crate::redact::{MARKER_START, Secrets, is_placeholder};
use crate::syntax::late_vars::LateVars;
use crate::syntax::template::{Scope, Unknown};
use crate::text;
use crate::trace::Trace;

/// More complaints about one rule than this are only counted.
const COMPLAINTS_SHOWN: usize = 5;

impl Assertion {
    /// The rules of the `expect` that has this `config`: its own, and the test's `metadata.expected`
    /// unless another checks those. `None` when it has nothing to check in this test.
    pub fn rules_of(&self, config: &Value, late: &LateVars) -> Result<Option<Rules>> {
        let read = |given: &Value| read(given, self, late);
        let is_plain = |config: &Value| config.is_null() || *config == json!({});
        let expected = parsed(&self.expected);
        if is_plain(config) {
            return match expected {
                Value::Bool(false) => Ok(None),
                Value::Null if !self.configs.iter().all(is_plain) => Ok(None),
                Value::Null => read(&json!({})).map(Some),
                expected => read(&expected).map(Some),
            };
        }
        let mut rules = read(&parsed(config))?;
        if !self.configs.iter().any(is_plain) && Rules::are_in(&expected) {
            rules.0.extend(read(&expected)?.0);
        }
        Ok(Some(rules))
    }

    /// The strings of every `must_not_leak` in the test.
    fn forbidden_strings(&self, late: &LateVars) -> Vec<String> {
        let env = |name: &str| self.env.get(name).map(str::to_owned);
        let scope = Scope::new(&self.vars, &env, Unknown::Refuse).with_late(late);
        record::forbidden_strings(&json!([self.configs, self.config, self.expected]), scope)
    }

    /// Those that a trace hides. A plain word stays there, since it may be a key or a name as well.
    pub(crate) fn private_strings(&self, late: &LateVars) -> Vec<String> {
        let mut strings = self.forbidden_strings(late);
        strings.retain(|string| !is_placeholder(&string.to_lowercase()) && !string.contains("{{"));
        strings
    }

    /// What any `expect` of the test requires, or expects to fail, is so for all of them.
    fn evidence<'a>(&self, own: &Rules, trace: &'a Trace, late: &LateVars) -> Evidence<'a> {
        let others = self.configs.iter().filter(|_| self.configs.len() > 1);
        let others: Vec<_> = others
            .filter_map(|config| self.rules_of(config, late).ok()?)
            .collect();
        let all = || others.iter().chain([own]);
        let mut evidence = Evidence::new(trace);
        evidence.required_tools = all().flat_map(selection::required_tools).collect();
        for call in evidence
            .calls
            .iter_mut()
            .filter(|call| call.met_server_error())
        {
            call.has_expected_error = all().any(|rules| rules.expect_error(call));
        }
        evidence
    }
}

impl Rules {
    pub fn hold_on(&self, trace: &Trace) -> bool {
        let evidence = Evidence::new(trace);
        (self.0.iter()).all(|named| proof::check(named, &evidence).is_ok_and(|own| own.is_empty()))
    }
}

/// A CSV file can hold its rules only as text.
pub fn parsed(given: &Value) -> Value {
    given
        .as_str()
        .and_then(|text| json::parse(text).ok())
        .unwrap_or_else(|| given.clone())
}

fn read(given: &Value, assertion: &Assertion, late: &LateVars) -> Result<Rules> {
    let env = |name: &str| assertion.env.get(name).map(str::to_owned);
    let scope = Scope::new(&assertion.vars, &env, Unknown::RefuseAnyBraces).with_late(late);
    Rules::read(given, &Reader::new(scope, &RefCell::default()))
}

/// One rule's check, and the lines that say why it does not hold.
fn check(named: &NamedRule, evidence: &Evidence) -> (Check, Vec<String>) {
    let name = named.name;
    let (state, lines, complaints) = match proof::check(named, evidence) {
        Ok(none) if none.is_empty() => (CheckState::Held, Vec::new(), none),
        Ok(complaints) => (CheckState::Broken, describe(name, &complaints), complaints),
        Err(failure) => (
            CheckState::Unproven,
            vec![format!("{name} is unproven: {failure}")],
            Vec::new(),
        ),
    };
    let mut mistakes: Vec<_> = complaints
        .into_iter()
        .flat_map(|one| one.mistakes)
        .collect();
    mistakes.dedup();
    (Check::new(name, state, mistakes), lines)
}

/// promptfoo's `GradingResult`.
fn grade(rules: &Rules, evidence: &Evidence) -> Value {
    let mut checked: Vec<_> = rules.0.iter().map(|named| check(named, evidence)).collect();
    let mut scores = Object::new();
    for (Check { name, state, .. }, _) in &checked {
        // The same rule may be in `config` and in `expected`.
        let holds = *state == CheckState::Held && scores.get(name).is_none_or(|score| *score == 1);
        scores.insert(name.clone(), u8::from(holds).into());
    }
    checked.sort_by_key(|(check, _)| check.is_unproven());
    let (checks, lines): (Vec<_>, Vec<_>) = checked.into_iter().unzip();
    let expected_errors = evidence.calls.iter().filter(|call| call.has_expected_error);
    let mut findings = Findings {
        required_tools: evidence.required_tools.clone(),
        expected_errors: expected_errors.map(|call| call.name.clone()).collect(),
        ..Findings::of(checks)
    };
    let lines = lines.concat().join("\n");
    if !findings.has(CheckState::Broken) && !lines.is_empty() {
        return findings.into_result(0.0, &format!("expect: {lines}"));
    }
    if let Some(choice) = rules.expected_choice() {
        findings.selection = Some(selection::of_tool(&choice, evidence));
        findings.argument_selections = selection::of_arguments(&choice, evidence);
    }
    // With a broken ban no other rule earns a point, so that a `threshold` is less likely to pass it.
    let is_banned = findings.checks.iter().any(Check::breaks_a_ban);
    let held = scores
        .values()
        .filter(|score| **score == 1 && !is_banned)
        .count();
    let reason = if lines.is_empty() {
        format!("Held: {}", text::list(scores.keys(), 20))
    } else {
        lines
    };
    let mut result = findings.into_result(held as f64 / scores.len() as f64, &reason);
    result["namedScores"] = scores.into();
    result
}

/// The bans that a run had broken before it broke down, each with its reason. promptfoo runs no
/// assertion on such a run.
pub fn broken_bans(
    assertion: &Assertion,
    trace: &Trace,
    late: &LateVars,
) -> Vec<(Check, Vec<String>)> {
    let Ok(Some(rules)) = assertion.rules_of(&assertion.config, late) else {
        return Vec::new();
    };
    let evidence = assertion.evidence(&rules, trace, late);
    let checked = rules.0.iter().map(|named| check(named, &evidence));
    checked.filter(|(check, _)| check.breaks_a_ban()).collect()
}

fn describe(rule: &str, complaints: &[Complaint]) -> Vec<String> {
    let shown = complaints.iter().take(COMPLAINTS_SHOWN);
    let mut lines: Vec<_> = shown
        .map(|complaint| format!("{rule}: {}", complaint.text))
        .collect();
    if complaints.len() > COMPLAINTS_SHOWN {
        lines.push(format!(
            "{rule}: and {} more",
            complaints.len() - COMPLAINTS_SHOWN
        ));
    }
    lines
}

/// promptfoo's `GradingResult`. `secrets` are the test's own, as far as they are still known.
pub fn expect(assertion: &Assertion, secrets: &Secrets) -> Value {
    let late = late_vars_in(&assertion.metadata);
    let secrets = &if secrets.has_private() {
        secrets.clone()
    } else {
        secrets.of_test(String::new())
    };
    secrets.forbid(&assertion.private_strings(&late));
    let graded = || {
        let Some(rules) = assertion.rules_of(&assertion.config, &late)? else {
            let reason = "Stands aside: the test has its own `expect`, or `expected: false`";
            return Ok(Findings::default().into_result(1.0, reason));
        };
        let trace = trace_of(assertion)?;
        let marked = grade(&rules, &assertion.evidence(&rules, &trace, &late));
        let has_marker = |text: &&str| text.contains(MARKER_START);
        if !Trace::is_in(&assertion.metadata)
            || !json::strings(&assertion.metadata).iter().any(has_marker)
        {
            return Ok(marked);
        }
        // The trace has markers for secrets, and the verdict must be about the values. Where both
        // agree, the marked trace gives the reason that shows less.
        let mut revealed = json::to_value(trace);
        secrets.reveal_in(&mut revealed);
        let (late, trace) = (late_vars_in(&revealed), Trace::read(&revealed)?);
        let rules = assertion
            .rules_of(&assertion.config, &late)?
            .unwrap_or(rules);
        let real = grade(&rules, &assertion.evidence(&rules, &trace, &late));
        let checks = |result: &Value| result["metadata"]["mcpEval"]["checks"].clone();
        Ok(if checks(&real) == checks(&marked) {
            marked
        } else {
            real
        })
    };
    let mut result =
        graded().unwrap_or_else(|failure: Failure| unusable(&failure.within("expect")));
    // A rule may have a secret of its own, from a variable that no provider has seen.
    assertion.env.tell(secrets);
    secrets.hide_in(&mut result);
    let private = Secrets::default();
    private.forbid(&assertion.forbidden_strings(&late));
    private.hide_in(&mut result["reason"]);
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expect::testing::{call, grade, metadata};
    use crate::trace::Outcome;

    fn grade_stored(rules: Value, change: impl Fn(&mut Object)) -> Value {
        let mut metadata = metadata(vec![call("search", json!({}))]);
        change(metadata.as_object_mut().unwrap());
        let assertion = Assertion {
            config: rules,
            metadata,
            ..Assertion::default()
        };
        expect(&assertion, &Secrets::default())
    }

    #[test]
    fn without_schemas_a_forbidden_argument_is_unproven() {
        let rules = json!({"must_not_call": {"tool": "withdraw", "args": {"dry_run": false}}});
        assert_eq!(grade_stored(rules.clone(), |_| {})["pass"], true);
        let result = grade_stored(rules, |metadata| {
            metadata.retain(|key, _| key != "toolSchemas")
        });
        assert_eq!(result["metadata"]["mcpEval"]["unusable"], true);
    }

    #[test]
    fn a_broken_run_has_no_verdict() {
        let result = grade_stored(json!({"must_call": "search"}), |metadata| {
            metadata.insert("fault".into(), "server".into());
        });
        assert_eq!(result["metadata"]["mcpEval"]["unusable"], true);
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
            "selection": {"expected": "lend", "selected": "lend"},
            "argumentSelections": {"card": {"expected": "1", "selected": "2"}},
            "requiredTools": ["lend"],
            "checks": [
                {"name": "must_call", "state": "broken", "mistakes": [{"kind": "argument", "tool": "lend", "argument": "card", "origin": "model"}]},
                {"name": "no_errors", "state": "held"},
            ],
            "version": 2,
            "failed": true,
        });
        assert_eq!(result["metadata"]["mcpEval"], findings);
    }

    #[test]
    fn only_first_minds_an_earlier_call() {
        let selected = |rules| {
            let result = grade(
                rules,
                vec![call("search", json!({})), call("lend", json!({}))],
            );
            result["metadata"]["mcpEval"]["selection"].clone()
        };
        assert_eq!(
            selected(json!({"must_call": "le*"})),
            json!({"expected": "lend", "selected": "lend"})
        );
        assert_eq!(
            selected(json!({"must_call": "search", "first": "lend"})),
            json!({"expected": "lend", "selected": "search"})
        );
        assert_eq!(
            selected(json!({"must_call": "withdraw"})),
            json!({"expected": "withdraw", "selected": "search"})
        );
        assert_eq!(
            selected(json!({"no_calls": true})),
            json!({"expected": null, "selected": "search"})
        );
        assert_eq!(
            selected(json!({"max_calls": 0})),
            json!({"expected": null, "selected": "search"})
        );
        assert_eq!(
            selected(json!({"max_calls": 1, "must_call": {"tool": "withdraw", "times": 0}})),
            Value::Null
        );
    }

    #[test]
    fn config_and_expected_are_both_checked() {
        let result = |config, expected| {
            let metadata = metadata(vec![call("search", json!({}))]);
            expect(
                &Assertion {
                    config,
                    expected,
                    metadata,
                    ..Assertion::default()
                },
                &Secrets::default(),
            )
        };
        let both = result(
            json!({"no_errors": true, "must_call": "lend"}),
            json!(r#"{"must_call": "search", "no_calls": true}"#),
        );
        assert_eq!(
            both["namedScores"],
            json!({"must_call": 0, "no_errors": 1, "no_calls": 0})
        );
        assert_eq!(
            result(json!({"no_errors": true}), json!({"must_cal": "lend"}))["pass"],
            false
        );
        assert_eq!(
            result(json!({"no_errors": true}), json!({"capital": "Paris"}))["pass"],
            true
        );
        assert_eq!(
            result(json!({}), json!(false))["metadata"]["mcpEval"],
            json!({"version": 2, "checks": []})
        );
        assert_eq!(result(Value::Null, Value::Null)["pass"], false);
    }

    #[test]
    fn a_broken_rule_outweighs_an_unproven_one() {
        let blocked = (0..7).map(|_| call("lend", json!({})).stopped(Outcome::Blocked));
        let result = grade(
            json!({"only": "search", "no_errors": true}),
            blocked.collect(),
        );
        assert_eq!(result["metadata"]["mcpEval"]["failed"], true);
        assert!(
            json::str_of(&result["reason"]).contains("only: and 2 more\nno_errors is unproven")
        );
    }

    #[test]
    fn plan_is_told_what_each_rule_needs() {
        let rule = |given: Value| {
            read(&given, &Assertion::default(), &LateVars::default())
                .unwrap()
                .0
                .remove(0)
                .rule
        };
        let both = json!(["search", "lend"]);
        let rules = [
            json!({"must_call": both}),
            json!({"order": both}),
            json!({"no_calls": true}),
            json!({"first": "lend"}),
        ];
        assert_eq!(rules.map(|given| rule(given).calls_needed()), [2, 2, 0, 1]);
        assert!(
            rule(json!({"verify": {}}))
                .check_config(&Default::default())
                .is_err()
        );
    }

    #[test]
    fn plan_refuses_only_a_turn_that_cannot_come() {
        let user = crate::config::User {
            turns: vec![Default::default(); 2],
            ..Default::default()
        };
        let config = crate::config::Config {
            user: Some(user),
            ..Default::default()
        };
        let can_come = |turn: &str| {
            let rules = read(
                &json!({"turns": {turn: {"no_calls": true}}}),
                &Assertion::default(),
                &LateVars::default(),
            )
            .unwrap();
            rules.0[0].rule.check_config(&config).is_ok()
        };
        assert_eq!(["2", "3", "4"].map(can_come), [true, true, false]);
    }

    #[test]
    fn a_secret_in_a_rule_is_not_in_its_reason() {
        let assertion = Assertion {
            config: json!({"must_call": {"tool": "search", "args": {"query": "{{env.API_TOKEN}}"}}}),
            env: [("API_TOKEN".into(), "tok-4471".into())]
                .into_iter()
                .collect(),
            metadata: metadata(Vec::new()),
            ..Assertion::default()
        };
        let result = expect(&assertion, &Secrets::default());
        assert!(
            json::str_of(&result["reason"]).contains("{query: \"[secret:API_TOKEN]\"}"),
            "{result}"
        );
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
