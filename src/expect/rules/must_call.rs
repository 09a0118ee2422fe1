//! `must_call: [renew-loan]`

use super::prelude::*;

pub struct MustCall(Vec<Pattern>);

impl Syntax for MustCall {
    const SUMMARY: &str = "Each pattern matches an attempted call.";
    type Shape = OneOrMany<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let patterns = reader.list(value, |reader, item| {
            reader.counted_pattern(item, Role::Required)
        })?;
        Ok(unless_empty(patterns).map(Self))
    }
}

impl Rule for MustCall {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let unmet = self
            .0
            .iter()
            .filter(|pattern| !pattern.is_met_by(&evidence.calls));
        Ok(unmet
            .map(|pattern| complaints::missing(pattern, &evidence.calls, evidence))
            .collect())
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        let wanted = self.0.iter().find(|pattern| !pattern.is_met_by(&[]))?;
        Some(Choice::Sometime(&wanted.names))
    }

    fn calls_needed(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
cases! {
    "sea*", [call("search", json!({}))] => Holds;
    "search", [call("search", json!({})).failing("Down")] => Holds;
    "search", [call("lend", json!({}))] => Broken("called: lend {} (turn 1, step 1)");
    "search", [assistant("No.")] => Broken("called: nothing\n  the model said: \"No.\"");
    ["search", "lend"], [call("search", json!({}))] => Broken("expected lend");
    [["search", "lend"]], [call("lend", json!({}))] => Holds;
    {"tool": "search", "args": {"limit": "{{two}}"}}, [call("search", json!({"limit": 2}))] => Holds;
    {"tool": "search", "args": {"limit": 2}}, [call("search", json!({"limit": 3}))]
        => Broken("`limit`: expected 2, got 3");
    {"tool": "search", "absent": "limit"}, [call("search", json!({"limit": null}))]
        => Broken("expected it to be absent");
    {"tool": "search", "outcome": "ok"}, [call("search", json!({})).failing("Down")]
        => Broken("got \"tool_error\"");
    {"tool": "search", "times": 2}, [call("search", json!({}))] => Broken("matched: 1 call");
    {"tool": "search", "times": {"max": 2}}, [] => Broken("1 to 2 times");
    {"tool": "search", "times": {"min": 0}}, [] => Unproven("allows every count");
    "serach", [] => Unproven("Did you mean `search`?");
}
