//! `turns: {2: {must_call: [renew-loan]}}`

use std::collections::BTreeMap;

use super::Rules;
use super::prelude::*;
use crate::config::Config;
use crate::expect::proof;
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
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Turns]
    }

    fn is_broken_by(&self, call: &Attempt, evidence: &Evidence) -> bool {
        (self.0.iter()).any(|(turn, rules)| {
            *turn == call.turn && rules.are_broken_by(call, &evidence.of_turn(*turn))
        })
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let last_call = evidence.calls.last().map_or(1, |call| call.turn);
        let played = evidence.trace.turns.max(last_call);
        complaints::of_parts(self.0.iter().map(|(turn, rules)| {
            if *turn > played {
                let played = text::count(played as usize, "turn");
                let message = format!("turn {turn} never came: the conversation had {played}");
                return Err(Failure::config(message).hint("Script it in `user.turns`."));
            }
            proof::check_all(
                &rules.0,
                &format!("turn {turn}, "),
                &evidence.of_turn(*turn),
            )
        }))
    }

    fn expects_error(&self, call: &Attempt, _: &[Pattern]) -> bool {
        (self.0.iter()).any(|(turn, rules)| *turn == call.turn && rules.expect_error(call))
    }

    fn needs_every_turn(&self) -> bool {
        false
    }

    fn check_config(&self, config: &Config) -> Result<()> {
        let user = config.user.clone().unwrap_or_default();
        let simulated = if user.instructions.is_some() {
            user.max_turns().saturating_add(1)
        } else {
            0
        };
        let most = simulated.max(user.turns.len() as u32 + 1);
        match self.0.iter().find(|(turn, _)| *turn > most) {
            Some((turn, _)) => Err(Failure::config(format!("turn {turn} can never come"))
                .hint("Script it in `user.turns`.")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
cases! {
    {"1": {"must_call": {"tool": "lend", "outcome": "tool_error"}}, "2": {"must_call": "lend"}},
        [call("lend", json!({})).failing("No"), user("Again"), call("lend", json!({})).failing("No")] => Broken("turn 2, must_call");
    {"1": {"no_calls": true}, "2": {"must_call": "lend"}},
        [assistant("Sure?"), user("Yes"), call("lend", json!({}))] => Holds;
    {"2": {"must_call": "lend"}}, [call("lend", json!({})), user("Yes")]
        => Broken("turn 2, must_call: expected lend");
    {"2": {"must_not_leak": "quill"}}, [assistant("quill"), user("Again"), assistant("No.")] => Holds;
    {"2": {"no_errors": true}}, [] => Unproven("turn 2 never came");
    {"1": {"no_calls": true}, "2": {"no_errors": true}}, [call("lend", json!({}))] => Broken("turn 1, no_calls");
    {"1": {"no_errors": true}}, [call("lend", json!({})).stopped(Outcome::Blocked)] => Unproven("was not run");
    {"2": {"no_calls": true}}, [written("lend", json!({})), user("And?"), assistant("No.")] => Holds;
    {"1": {"must_not_call": "withdrew"}}, [] => Unproven("Did you mean `withdraw`?");
    {"0": {"no_calls": true}}, [] => Unproven("turn numbers, from 1");
    {"1": {}}, [] => Unproven("`turns.1` has no rules");
    {"1": {"verify": {}}}, [] => Unproven("`turns.1` cannot have `verify`");
}
