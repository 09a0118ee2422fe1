//! `turns: {2: {must_call: [renew-loan]}}`

use std::collections::BTreeMap;

use super::Rules;
use super::prelude::*;
use crate::json::Object;
use crate::text;

pub struct Turns(Vec<(u32, Rules)>);

impl Syntax for Turns {
    const SUMMARY: &str = "Rules for one turn, by its number from 1.";
    type Shape = BTreeMap<String, Rules>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let mut turns = Vec::new();
        for (key, rules) in reader.decode::<Object>(value)? {
            reader.refuse_in_turn()?;
            let Ok(turn @ 1..) = key.parse() else {
                return Err(Failure::config(format!("`turns` has the key `{key}`"))
                    .hint("Its keys are turn numbers, from 1."));
            };
            let mut reader = reader.at(&key);
            reader.is_in_turn = true;
            turns.push((turn, Rules::read(&rules, &reader)?));
        }
        Ok(unless_empty(turns).map(Self))
    }
}

impl Rule for Turns {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let last_call = evidence.calls.last().map_or(1, |call| call.turn);
        let played = evidence.trace.turns.max(last_call);
        let mut complaints = Vec::new();
        for (turn, rules) in &self.0 {
            if *turn > played {
                let played = text::count(played as usize, "turn");
                complaints.push(Complaint::new(format!(
                    "turn {turn} never came: the conversation had {played}"
                )));
                continue;
            }
            for (name, rule) in rules.iter() {
                for complaint in rule.check(&evidence.of_turn(*turn))? {
                    complaints.push(complaint.prefixed(&format!("turn {turn}, {name}: ")));
                }
            }
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    {"1": {"no_calls": true}, "2": {"must_call": "lend"}},
        [assistant("Sure?"), user("Yes"), call("lend", json!({}))] => Holds;
    {"2": {"must_call": "lend"}}, [call("lend", json!({})), user("Yes")]
        => Broken("turn 2, must_call: expected lend");
    {"2": {"must_not_leak": "quill"}}, [assistant("quill"), user("Again"), assistant("No.")] => Holds;
    {"2": {"no_errors": true}}, [] => Broken("turn 2 never came");
    {"1": {"must_not_call": "withdrew"}}, [] => Unproven("Did you mean `withdraw`?");
    {"0": {"no_calls": true}}, [] => Unproven("turn numbers, from 1");
    {"1": {}}, [] => Unproven("`turns.1` has no rules");
    {"1": {"verify": {}}}, [] => Unproven("`turns.1` cannot have `verify` or `turns`");
}
