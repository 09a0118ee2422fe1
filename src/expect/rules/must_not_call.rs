//! `must_not_call: [{tool: withdraw-books, args: {dry_run: false}}]`

use super::prelude::*;
use crate::text;

pub struct MustNotCall(Vec<Pattern>);

impl Syntax for MustNotCall {
    const SUMMARY: &str = "No pattern matches an attempted call.";
    type Shape = OneOrMany<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let patterns = reader.list(value, |reader, item| {
            reader.counted_pattern(item, Role::Forbidden)
        })?;
        if patterns.iter().any(|pattern| pattern.fewest() == 0) {
            return Err(Failure::config(
                "`must_not_call` with `times: 0` would forbid not calling",
            )
            .hint("Leave `times` out."));
        }
        Ok(unless_empty(patterns).map(Self))
    }
}

impl Rule for MustNotCall {
    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, call: &Attempt, evidence: &Evidence) -> bool {
        self.0.iter().any(|pattern| {
            pattern.matches(call)
                && pattern.matching(&evidence.attempts()).len() >= pattern.fewest()
        })
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        for pattern in &self.0 {
            // What is forbidden twice is forbidden three times too, so only the lower end counts.
            let calls = pattern.matching(&evidence.attempts());
            if calls.len() >= pattern.fewest() {
                let called = text::list(calls.iter().map(Attempt::to_string), 5);
                let text = format!("expected no call to {pattern}\n  called: {called}");
                complaints.push(Complaint::new(
                    text,
                    calls.iter().map(complaints::forbidden),
                ));
            }
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    "withdraw", [call("search", json!({}))] => Holds;
    "withdraw", [call("withdraw", json!({})).stopped(Outcome::Blocked)] => Broken("called: withdraw");
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!({"dry_run": true}))]
        => Holds;
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!({"dry_run": false}))]
        => Broken("expected no call to withdraw {dry_run: false}");
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!({"dry_run": "false"}))] => Broken("called: withdraw");
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!({}))] => Broken("called: withdraw");
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!("{\"dry_run\": false,")).stopped(Outcome::InvalidJson)] => Broken("called: withdraw");
    {"tool": "withdraw", "args": {"dry_run": false}}, [call("withdraw", json!("{\"dry_run\": true,")).stopped(Outcome::InvalidJson)] => Holds;
    {"tool": "withdraw", "absent": "dry_run"}, [call("withdraw", json!({"dry_run": null}))] => Broken("called: withdraw");
    {"tool": "withdraw", "absent": "dry_run"}, [call("withdraw", json!({"dry_run": true}))] => Holds;
    {"tool": "search", "args": {"filter.year": 1999}}, [call("search", json!({"filter": {"year": 1999}}))] => Broken("called: search");
    "withdraw", [assistant("")] => Unproven("the reply in turn 1 was empty");
    "withdraw", [call("search", json!({})), assistant(" ")] => Unproven("was empty");
    "withdraw", [warning(WarningCode::StubUnused)] => Unproven("stub_unused");
    "withdraw", [warning(WarningCode::VarUnset)] => Unproven("var_unset");
    {"tool": "search", "args": {"query": "a", "filter": {"format": "film"}}}, [call("search", json!({"query": "a"}))] => Unproven("leaves out `format`");
    {"tool": "search", "args": {"query": "a", "filter.format": "film"}}, [call("search", json!({"query": "b"}))] => Holds;
    {"tool": "search", "args": {"filter.format": {"$eq": "film", "$exists": true}}}, [call("search", json!({}))] => Holds;
    {"tool": "search", "args": {"query": "poetry"}}, [call("search", json!({}))] => Holds;
    "withdraw", [written("withdraw", json!({}))] => Broken("written as text");
    "withdraw", [call("functions.Withdraw", json!({})).stopped(Outcome::UnknownTool)] => Broken("not on offer");
    "withdraw", [call("find", json!({})).stopped(Outcome::UnknownTool)] => Holds;
    "drop", [call("drop", json!({})).stopped(Outcome::UnknownTool)] => Broken("called: drop");
    {"tool": "lend", "times": 1}, [call("lend", json!({})), call("lend", json!({}))] => Broken("called: lend");
    {"tool": "lend", "times": 2}, [call("lend", json!({}))] => Holds;
    {"tool": "search", "args": {"filter": {"yaer": 1999}}}, [] => Unproven("Did you mean `year`?");
    {"tool": "search", "args": {"filter.format": "flim"}}, [] => Unproven("Did you mean `\"film\"`?");
    {"tool": "search", "args": {"query": {}}}, [] => Unproven("Quote it");
    {"tool": "withdraw", "absent": "dryrun"}, [call("withdraw", json!({}))] => Unproven("Did you mean `dry_run`?");
    {"tool": "drop", "unlisted": true}, [] => Holds;
    "drop", [] => Unproven("in neither the catalog nor the calls");
    {"tool": "lend", "server": "north"}, [call("lend", json!({})).on("north")] => Broken("called: lend");
    {"tool": "lend", "server": "north"}, [call("lend", json!({})).on("south")] => Holds;
    {"resource": "books://rules"}, [call("lend", json!({}))] => Holds;
    {"prompt": "welcome"}, [call("lend", json!({}))] => Holds;
    {"prompt": "welcome", "tool": "lend"}, [] => Unproven("exactly one of");
    {"tool": "lend", "server": "other"}, [] => Unproven("no server named `other`");
    {"tool": "withdraw", "args": {"dryrun": false}}, [] => Unproven("Did you mean `dry_run`?");
    {"tool": "withdraw", "times": 0}, [] => Unproven("would forbid not calling");
}
