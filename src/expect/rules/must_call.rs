//! `must_call: [renew-loan]`

use super::prelude::*;
use crate::text;

pub struct MustCall(Vec<Pattern>);

impl Syntax for MustCall {
    const SUMMARY: &str =
        "Each pattern matches a real call that the server did not answer with an error.";
    type Shape = OneOrMany<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let patterns = reader.list(value, |reader, item| {
            reader.counted_pattern(item, Role::Required)
        })?;
        Ok(unless_empty(patterns).map(Self))
    }
}

impl Rule for MustCall {
    fn is_broken_by(&self, _: &Attempt, evidence: &Evidence) -> bool {
        let mut earlier = evidence.clone();
        earlier.calls.pop();
        self.0.iter().any(|pattern| {
            let most = pattern
                .times
                .as_ref()
                .map_or(usize::MAX, |times| *times.end());
            pattern.attempts_among(evidence) > most.max(pattern.attempts_among(&earlier))
        })
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut previous = None;
        complaints::of_parts(self.0.iter().map(|pattern| {
            let made: Vec<_> = evidence
                .calls
                .iter()
                .filter(|call| pattern.is_met_by(call))
                .collect();
            if made.len() < pattern.fewest() {
                return complaints::missing_next(
                    pattern,
                    &evidence.attempts(),
                    &mut previous,
                    evidence,
                )
                .map(Some);
            }
            previous = made.first().map(|call| **call).or(previous);
            let attempts = pattern.attempts_among(evidence);
            if pattern
                .times
                .as_ref()
                .is_some_and(|times| attempts > *times.end())
            {
                let (matched, called) = (text::count(attempts, "call"), evidence.called());
                let text = format!("expected {pattern}\n  matched: {matched}\n  called: {called}");
                return Ok(Some(Complaint::new(text, [Mistake::TooManyCalls])));
            }
            let listed = self
                .0
                .iter()
                .filter(|other| other.to_string() == pattern.to_string())
                .count();
            if made.len() < listed && pattern.times.is_none() {
                return Err(Failure::config(format!(
                    "`must_call` lists {pattern} {listed} times, but one call matches them all"
                ))
                .hint(format!(
                    "To ask for that many, list it once with `times: {listed}`."
                )));
            }
            Ok(None)
        }))
    }

    fn forbids(&self) -> bool {
        self.0.iter().any(|pattern| pattern.fewest() == 0)
    }

    fn needs_every_turn(&self) -> bool {
        self.forbids()
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        let wanted = self
            .0
            .iter()
            .find(|pattern| pattern.fewest() > 0 && !pattern.is_of_a_skill())?;
        Some(Choice::Sometime(vec![wanted]))
    }

    fn calls_needed(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
cases! {
    "sea*", [call("search", json!({}))] => Holds;
    "search", [call("search", json!({})).failing("Down")] => Broken("failed: Down");
    "search", [call("search", json!({})).failing("Down"), call("search", json!({}))] => Holds;
    "search", [call("search", json!({})).stopped(Outcome::Stubbed)] => Holds;
    {"tool": "search", "outcome": "tool_error"}, [call("search", json!({})).failing("Down")] => Holds;
    {"tool": "search", "result": {"$contains": "No such"}}, [call("search", json!({"query": "7"})).failing("No such book: 7")] => Holds;
    {"tool": "search", "result": {"$contains": "503"}}, [call("search", json!({})).failing("503 Service Unavailable")] => Holds;
    {"tool": "search", "result": {"$contains": "7"}}, [call("search", json!({"query": "7"})).failing("Kaputt: 7")] => Broken("failed: Kaputt");
    {"tool": "search", "result": {"query": "7"}}, [call("search", json!({"query": "7"})).failing(r#"{"query": "7"}"#)] => Broken("failed");
    {"tool": "search", "result": {"$regex": ".+"}}, [call("search", json!({})).failing("Kaputt")] => Broken("failed");
    {"tool": "search", "result": {"$contains": "book"}}, [call("search", json!({})).failing("503: no books")] => Broken("failed");
    {"tool": "search", "result": {"$contains": "book"}}, [user("Find a book"), call("search", json!({})).failing("book kaputt")] => Broken("failed");
    {"tool": "search", "result": {"$contains": "search"}}, [call("search", json!({})).failing("search kaputt")] => Broken("failed");
    {"tool": "search", "result": {"$contains": "Down"}}, [call("search", json!({})).failing("Down")] => Holds;
    {"tool": "search", "result": {"$not": "None"}}, [call("search", json!({})).failing("Down")] => Broken("failed: Down");
    {"tool": "lend", "args": {"card": "7"}}, [call("search", json!({})).cut(), assistant("No card.")] => Unproven("had its result cut");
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
    {"tool": "search", "times": 2}, [call("search", json!({}))] => Broken("exactly 2 times");
    {"tool": "search", "times": 2}, [call("search", json!({}))] => Broken("matched: 1 call");
    {"tool": "search", "absent": "limit"}, [call("search", json!("{")).stopped(Outcome::InvalidJson), call("search", json!({"limit": 1}))] => Broken("nearest: search {\"limit\":1}");
    {"tool": "search", "absent": "limit", "outcome": "invalid_json"}, [call("search", json!("{")).stopped(Outcome::InvalidJson)] => Broken("to be absent");
    {"tool": "search", "absent": "limit"}, [call("search", json!({}))] => Holds;
    {"tool": "lend", "args": {"card": 7}, "times": {"min": 1}}, [call("lend", json!({"card": 7}))] => Holds;
    {"tool": "search", "times": {"max": 2}}, [] => Broken("1 to 2 times");
    {"tool": "search", "times": {"min": 0}}, [] => Unproven("allows every count");
    {"tool": "search", "times": 2}, [call("search", json!({})), call("search", json!({}))] => Holds;
    {"tool": "search", "times": 1}, [call("search", json!("{")).stopped(Outcome::InvalidJson), call("search", json!({}))] => Holds;
    {"tool": "search", "args": {"limit": 2}, "times": 1}, [call("search", json!({"limit": 2})), call("search", json!({"limit": "2"}))] => Broken("matched: 2 calls");
    {"tool": "search", "times": 0}, [written("search", json!({}))] => Broken("written as text");
    {"tool": "search", "times": 0}, [warning(WarningCode::TurnsUnplayed)] => Unproven("turns_unplayed");
    "{{both}}", [call("search", json!({}))] => Broken("expected lend");
    ["{{both}}"], [call("search", json!({}))] => Holds;
    ["search", "search"], [call("search", json!({}))] => Unproven("`times: 2`");
    ["search", "search"], [call("search", json!({})), call("search", json!({}))] => Holds;
    "search", [call("search", json!({})).stopped(Outcome::UnknownTool)] => Broken("not on offer");
    "search", [call("search", json!("{")).stopped(Outcome::InvalidJson)] => Broken("no client would send");
    "search", [call("search", json!({})).stopped(Outcome::NotExecuted), refusal()] => Broken("in a refused reply");
    "search", [call("search", json!({})).stopped(Outcome::NotExecuted)] => Holds;
    "search", [written("search", json!({}))] => Broken("written as text");
    "find", [call("find", json!({})).stopped(Outcome::UnknownTool)] => Unproven("in neither the catalog");
    {"tool": "find", "outcome": "unknown_tool"}, [call("find", json!({})).stopped(Outcome::UnknownTool)] => Holds;
    {"tool": "find", "unlisted": true}, [call("find", json!({})).stopped(Outcome::UnknownTool)] => Holds;
    {"tool": "search", "args": {"limit": 2}}, [call("search", json!({"limit": "2"}))] => Broken("expected 2, got \"2\"");
    {"tool": "withdraw", "args": {"dry_run": {"$not": false}}}, [call("withdraw", json!({}))] => Broken("types and defaults");
    {"tool": "search", "absent": "filter.year"}, [call("search", json!({"filter": {"year": 1}}))] => Broken("to be absent");
    {"tool": "search", "absent": "limt"}, [call("search", json!({}))] => Unproven("Did you mean `limit`?");
    {"tool": "search", "args": {"limt": 1}}, [call("search", json!({"limit": 1}))] => Unproven("Did you mean `limit`?");
    "serach", [] => Unproven("Did you mean `search`?");
}
