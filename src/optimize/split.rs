//! Splits a suite's tests into those that a change may learn from, and those that judge it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::expect::Assertion;
use crate::record::TestInfo;
use crate::syntax::late_vars::{LateVars, SANDBOX, TODAY};
use crate::{json, suite};

pub struct Split {
    pub training: Vec<Value>,
    pub held_out: Vec<Value>,
}

/// Each expected tool gives about `share` of its tests to the held-out part. Tests with the same
/// vars stay together, as do the twins that `explore` writes, or one would give the other away.
/// Critical tests train, since every change
/// is held against them.
pub fn split(tests: &[Value], seed: u64, share: f64) -> Split {
    let mut twins: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for (index, test) in tests.iter().enumerate() {
        let mut test = test.clone();
        if test["metadata"]["id"].is_null() {
            test["metadata"]["id"] = format!("test-{}", index + 1).into();
        }
        let id = json::str_of(&test["metadata"]["id"]).trim_end_matches("-asks");
        let first_twin = tests
            .iter()
            .find(|other| id.starts_with("explore:") && other["metadata"]["id"] == id);
        twins
            .entry(json::digest((seed, &first_twin.unwrap_or(&test)["vars"])))
            .or_default()
            .push(test);
    }
    let mut groups: Vec<_> = twins.into_values().collect();
    groups.sort_by_cached_key(|group| {
        expected_tool(&group[0])
            .or_else(|| Some(vec![TestInfo::of(&group[0]).solution_tools.pop()?]))
    });

    let mut split = Split {
        training: Vec::new(),
        held_out: Vec::new(),
    };
    let mut owed = 0.0;
    for group in groups {
        let is_critical = group.iter().any(|test| TestInfo::of(test).critical);
        owed += if is_critical { 0.0 } else { share };
        if !is_critical && owed >= 1.0 - 1e-9 {
            owed -= 1.0;
            split.held_out.extend(group);
        } else {
            split.training.extend(group);
        }
    }
    split
}

fn expected_tool(test: &Value) -> Option<Vec<String>> {
    let mut late = LateVars::default();
    let named = json::items(&test["options"]["setup"])
        .iter()
        .filter_map(|step| step["as"].as_str());
    for name in named.chain([SANDBOX, TODAY]) {
        late.add_pending(name);
    }
    suite::assertions(test)
        .into_iter()
        .filter(|one| suite::is_ours(&one["value"], "expect"))
        .find_map(|one| {
            let vars = test["vars"].as_object().cloned().unwrap_or_default();
            let assertion = Assertion {
                expected: test["metadata"]["expected"].clone(),
                vars,
                ..Assertion::default()
            };
            let rules = assertion.rules_of(&one["config"], &late).ok()??;
            let names = rules.expected_choice()?.names();
            Some(names.into_iter().map(str::to_owned).collect())
        })
}

/// The words of a test that a model reads.
pub fn request_of(test: &Value) -> String {
    let vars = json::entries(&test["vars"]).filter(|(_, value)| {
        value
            .as_str()
            .and_then(crate::syntax::template::sole_placeholder)
            .is_none()
    });
    let turns = json::items(&test["options"]["user"]["turns"]);
    vars.map(|(_, value)| value)
        .chain(turns)
        .map(json::as_text)
        .collect::<Vec<_>>()
        .join(" / ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_tool_is_halved_and_the_seed_decides_how() {
        let test = |n: usize| {
            let assertion = json!({"value": "package:promptfoo-mcp-eval:expect", "config": {"first": if n < 8 { "a" } else { "b" }}});
            json!({"vars": {"message": n}, "assert": [assertion], "metadata": {"critical": n == 12}})
        };
        let tests: Vec<_> = (0..13).map(test).collect();
        let held_out = |seed| {
            split(&tests, seed, 0.5)
                .held_out
                .iter()
                .map(|test| test["vars"]["message"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        for seed in 0..20 {
            let part = held_out(seed);
            assert_eq!(
                (
                    part.iter().filter(|n| **n < 8).count(),
                    part.len(),
                    part.contains(&12)
                ),
                (4, 6, false)
            );
        }
        assert!(held_out(1) == held_out(1) && held_out(1) != held_out(2));
    }
}
