//! `only: [search-books, list-loans]`

use super::prelude::*;
use crate::text;

pub struct Only(Vec<Pattern>);

impl Syntax for Only {
    const SUMMARY: &str = "Nothing else is called.";
    type Shape = OneOrMany<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        // An empty list is a rule too: it allows nothing.
        let patterns = reader.patterns(value, Role::Allowed)?;
        Ok((!value.is_null()).then_some(Self(patterns)))
    }
}

impl Rule for Only {
    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, call: &Attempt, _: &Evidence) -> bool {
        !(self.0.iter()).any(|pattern| pattern.is_about(call) && pattern.matches_by_meaning(call))
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let allowed = text::list(self.0.iter().map(Pattern::to_string), 20);
        let mut complaints = Vec::new();
        for call in evidence.attempts() {
            if !self.0.iter().any(|pattern| pattern.matches(&call)) {
                let text = format!("expected only {allowed}\n  also called: {call}");
                complaints.push(Complaint::new(text, [complaints::forbidden(&call)]));
            }
        }
        if self.0.is_empty() {
            complaints.extend(complaints::silence(evidence)?);
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    ["search", "lend"], [call("search", json!({})), call("lend", json!({}))] => Holds;
    "search", [] => Holds;
    "search", [written("lend", json!({}))] => Broken("also called: lend");
    "{{both}}", [call("lend", json!({}))] => Holds;
    {"tool": "withdraw", "args": {"dry_run": true}}, [call("withdraw", json!({"dry_run": "true"}))] => Holds;
    {"tool": "withdraw", "args": {"dry_run": {"$not": false}}}, [call("withdraw", json!({"dry_run": "false"}))] => Broken("also called");
    [], [assistant("")] => Broken("was empty");
    "search", [call("search", json!({})), call("lend", json!({}))] => Broken("also called: lend");
    [], [call("search", json!({}))] => Broken("expected only (none)");
    {"tool": "search", "times": 1}, [] => Unproven("only `must_call` and `must_not_call` take");
}
