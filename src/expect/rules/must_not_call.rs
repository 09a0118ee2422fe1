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
        if patterns.iter().any(|pattern| pattern.is_met_by(&[])) {
            return Err(Failure::config(
                "`must_not_call` with `times: 0` would forbid not calling",
            )
            .hint("Leave `times` out."));
        }
        Ok(unless_empty(patterns).map(Self))
    }
}

impl Rule for MustNotCall {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        for pattern in self
            .0
            .iter()
            .filter(|pattern| pattern.is_met_by(&evidence.calls))
        {
            let calls = pattern.matching(&evidence.calls);
            let called = text::list(calls.iter().map(Attempt::to_string), 5);
            complaints.push(Complaint::new(format!(
                "expected no call to {pattern}\n  called: {called}"
            )));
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
    {"tool": "drop", "unlisted": true}, [] => Holds;
    "drop", [] => Unproven("in neither the catalog nor the calls");
    {"tool": "lend", "server": "other"}, [] => Unproven("no server named `other`");
    {"tool": "withdraw", "args": {"dryrun": false}}, [] => Unproven("Did you mean `dry_run`?");
    {"tool": "withdraw", "times": 0}, [] => Unproven("would forbid not calling");
}
