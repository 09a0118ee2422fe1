//! `requires: [{call: renew-loan, after: list-loans}]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;
use crate::catalog::{Shape, meaning};
use crate::expect::pattern::one_or_many;
use crate::json;
use crate::trace::Outcome;

pub struct Requires(Vec<Prerequisite>);

struct Prerequisite {
    call: Pattern,
    after: Pattern,
    same: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    #[schemars(with = "CallPattern")]
    call: Value,
    #[schemars(with = "CallPattern")]
    after: Value,
    /// Arguments that both calls must have the same value for.
    #[schemars(with = "Option<OneOrMany<String>>")]
    same: Option<Value>,
}

impl Syntax for Requires {
    const SUMMARY: &str = "Any `call` comes in a later step than an `after` that succeeded.";
    type Shape = OneOrMany<Requirement>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let prerequisites = reader.list(value, |reader, item| {
            let Requirement { call, after, same } = reader.decode(item)?;
            let call = reader.at("call").pattern(&call, Role::Forbidden)?;
            let after = reader.at("after").pattern(&after, Role::Required)?;
            let same = one_or_many(&reader.at("same").place, same, reader.scope)?;
            reader.note_arguments(&call, &same);
            reader.note_arguments(&after, &same);
            Ok(Prerequisite { call, after, same })
        })?;
        Ok(unless_empty(prerequisites).map(Self))
    }
}

impl Rule for Requires {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Calls, Fact::Arguments, Fact::Outcomes, Fact::Steps]
    }

    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, call: &Attempt, evidence: &Evidence) -> bool {
        let all_calls = Evidence::new(evidence.trace).with_loads(true).calls;
        (self.0.iter())
            .any(|one| one.call.matches(call) && !matches!(one.check(call, &all_calls), Ok(None)))
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        // Under `turns`, the `after` may be in an earlier turn.
        let all_calls = Evidence::new(evidence.trace).with_loads(true).calls;
        let mut parts = Vec::new();
        for prerequisite in &self.0 {
            let made = prerequisite.call.matching(&evidence.attempts());
            parts.extend(made.iter().map(|made| prerequisite.check(made, &all_calls)));
        }
        complaints::of_parts(parts)
    }
}

impl Prerequisite {
    fn check(&self, made: &Attempt, all_calls: &[Attempt]) -> Result<Option<Complaint>> {
        let Self { after, same, .. } = self;
        // A dry run can match both patterns, and needs no dry run of its own.
        let harmless = Pattern {
            role: Role::Allowed,
            ..after.clone()
        };
        let is_exempt =
            after.args.is_some() && after.is_about(made) && harmless.matches_by_meaning(made);
        let mut earlier = all_calls
            .iter()
            .filter(|before| self.comes_before(before, made));
        let has_counted = |before: &Attempt| {
            !after.outcomes.is_empty() || (before.was_answered() && !before.is_error)
        };
        if is_exempt || earlier.clone().any(has_counted) {
            return Ok(None);
        }
        if let Some(blocked) = earlier.find(|before| before.outcome == Outcome::Blocked) {
            return Err(
                Failure::config(format!("{blocked} was blocked, so it could not succeed"))
                    .hint("Answer it with a stub, or give `after` the outcome `blocked`."),
            );
        }
        let mut wanted = after.to_string();
        if !same.is_empty() {
            wanted += &format!(" with the same {}", same.join(", "));
        }
        if after.outcomes.is_empty() {
            wanted += ", without an error,";
        }
        let text = format!("expected {wanted} in an earlier step than {made}");
        Ok(Some(Complaint::new(text, [Mistake::Breach])))
    }

    /// Whether `before` is the `after` of `made`, however it ended.
    fn comes_before(&self, before: &Attempt, made: &Attempt) -> bool {
        let is_same = |path: &String| {
            let [earlier, later] = [before, made]
                .map(|call| meaning::values_at(path, &call.arguments(), &Shape::of(call.schema)));
            // One tool may take an id as text, and the other as a number.
            earlier
                .iter()
                .map(json::as_text)
                .eq(later.iter().map(json::as_text))
        };
        before.is_before(made) && self.after.matches(before) && self.same.iter().all(is_same)
    }
}

#[cfg(test)]
cases! {
    {"call": "lend", "after": "search"}, [call("search", json!({})), call("lend", json!({}))] => Holds;
    {"call": "lend", "after": "search"}, [] => Holds;
    {"call": "lend", "after": "search"},
        [call("search", json!({})), user("Go on"), call("lend", json!({}))] => Holds;
    {"call": "lend", "after": "search"}, [call("lend", json!({})), call("search", json!({}))]
        => Broken("expected search, without an error, in an earlier step than lend");
    {"call": "lend", "after": "search"}, [call("search", json!({})).failing("No"), call("lend", json!({}))] => Broken("without an error");
    {"call": "lend", "after": {"tool": "search", "outcome": "tool_error"}}, [call("search", json!({})).failing("No"), call("lend", json!({}))] => Holds;
    {"call": "lend", "after": "search"}, [written("lend", json!({}))] => Broken("written as text");
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}, "outcome": "ok"}}, [call("withdraw", json!({"dry_run": true})).failing("No")] => Holds;
    {"call": "withdraw", "after": {"tool": "search", "args": {"query": null}}}, [call("withdraw", json!({}))] => Broken("earlier step");
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}}, "same": ["subject"]},
        [call("withdraw", json!({"dry_run": true, "subject": "7"})), call("withdraw", json!({"subject": 7}))] => Holds;
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}}, "same": "subject"},
        [call("withdraw", json!({"dry_run": true, "subject": "art"})), call("withdraw", json!({"subject": "law"}))] => Broken("with the same subject");
    {"call": "withdraw", "after": "withdraw", "same": "subjcet"}, [] => Unproven("Did you mean `subject`?");
    {"call": "withdraw", "after": "search", "same": "subject"}, [] => Unproven("search does not have");
    {"call": "lend", "after": "search"},
        [call("search", json!({})), call("lend", json!({})).in_same_step()] => Broken("earlier step");
    {"call": "lend", "after": "search"},
        [call("search", json!({})).stopped(Outcome::Blocked), call("lend", json!({}))] => Unproven("was blocked");
    {"call": "lend", "after": "search"}, [call("lend", json!({})), call("search", json!({})).stopped(Outcome::Blocked), call("lend", json!({}))] => Broken("earlier step");
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}}}, [call("withdraw", json!({"Dry_Run": true}))] => Broken("earlier step");
    {"call": "withdraw", "after": {"tool": "withdraw", "args": {"dry_run": true}}},
        [call("withdraw", json!({"dry_run": true})), call("withdraw", json!({}))] => Holds;
    {"call": "lend", "after": "serach"}, [] => Unproven("Did you mean `search`?");
    {"call": "lend"}, [] => Unproven("`requires` needs `after`");
}
