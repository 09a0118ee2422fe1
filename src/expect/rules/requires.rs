//! `requires: [{call: renew-loan, after: list-loans}]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;

pub struct Requires(Vec<Prerequisite>);

struct Prerequisite {
    call: Pattern,
    after: Pattern,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    #[schemars(with = "CallPattern")]
    call: Value,
    #[schemars(with = "CallPattern")]
    after: Value,
}

impl Syntax for Requires {
    const SUMMARY: &str = "Any `call` comes in a later step than an `after`.";
    type Shape = OneOrMany<Requirement>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let prerequisites = reader.list(value, |reader, item| {
            let Requirement { call, after } = reader.decode(item)?;
            Ok(Prerequisite {
                call: reader.at("call").pattern(&call, Role::Forbidden)?,
                after: reader.at("after").pattern(&after, Role::Required)?,
            })
        })?;
        Ok(unless_empty(prerequisites).map(Self))
    }
}

impl Rule for Requires {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        // Under `turns`, the `after` may be in an earlier turn.
        let all_calls = Evidence::new(evidence.trace).calls;
        let mut complaints = Vec::new();
        for Prerequisite { call, after } in &self.0 {
            for made in call.matching(&evidence.calls) {
                // A dry run can match both patterns, and needs no dry run of its own.
                let is_exempt = after.args.is_some() && after.matches(&made);
                let is_prepared = after
                    .matching(&all_calls)
                    .iter()
                    .any(|before| was_read_before(before, &made));
                if !is_exempt && !is_prepared {
                    complaints.push(Complaint::new(format!(
                        "expected {after} in an earlier step than {made}"
                    )));
                }
            }
        }
        Ok(complaints)
    }
}

/// A call in the same reply as `before` was made without seeing its result.
fn was_read_before(before: &Attempt, made: &Attempt) -> bool {
    before.was_answered() && (before.turn, before.step) < (made.turn, made.step)
}

#[cfg(test)]
cases! {
    {"call": "lend", "after": "search"}, [call("search", json!({})), call("lend", json!({}))] => Holds;
    {"call": "lend", "after": "search"}, [] => Holds;
    {"call": "lend", "after": "search"},
        [call("search", json!({})), user("Go on"), call("lend", json!({}))] => Holds;
    {"call": "lend", "after": "search"}, [call("lend", json!({})), call("search", json!({}))]
        => Broken("expected search in an earlier step than lend");
    {"call": "lend", "after": "search"},
        [call("search", json!({})), call("lend", json!({})).in_same_step()] => Broken("earlier step");
    {"call": "lend", "after": "search"},
        [call("search", json!({})).stopped(Outcome::Blocked), call("lend", json!({}))]
        => Broken("earlier step");
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}}},
        [call("withdraw", json!({"dry_run": true})), call("withdraw", json!({}))] => Holds;
    {"call": "lend", "after": "serach"}, [] => Unproven("Did you mean `search`?");
    {"call": "lend"}, [] => Unproven("`requires` needs `after`");
}
