//! `answer: {$contains: January}`

use super::prelude::*;
use crate::config::Config;
use crate::expect::result;
use crate::syntax::matcher::Matcher;
use crate::text;
use crate::trace::{Call, Outcome};

pub struct Answer(Matcher);

impl Syntax for Answer {
    const SUMMARY: &str = "The model's last reply matches.";
    type Shape = Value;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        if value.is_null() {
            return Ok(None);
        }
        reader.matcher(value).map(Self).map(Some)
    }
}

impl Rule for Answer {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Reply]
    }

    fn forbids(&self) -> bool {
        self.0.is_negative()
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let Self(matcher) = self;
        let reply = evidence.last_reply().map(str::trim).ok_or_else(|| {
            Failure::config(
                "the test ended at a call that was not run, so the model never answered",
            )
            .hint("Set `execute: true`, or answer the call with a stub.")
        })?;
        // Silence would satisfy any `$not`.
        if reply.is_empty() {
            return Ok(vec![Complaint::new(
                format!("expected {matcher}, but the reply was empty"),
                [],
            )]);
        }
        // A reply is matched as a result is: as text, or as JSON for a map or a list.
        let as_result = Call {
            output: without_fence(reply).to_owned(),
            ..Call::default()
        };
        if result::matches(matcher, &as_result) {
            result::refuse_near_miss(matcher, &as_result, "the reply", evidence)?;
            return Ok(Vec::new());
        }
        result::refuse_unquoted_date(matcher)?;
        let text = format!(
            "expected {matcher}\n  the model said: {:?}",
            text::clip(reply, 500)
        );
        if matcher.rules_out(&as_result.output.as_str().into()) {
            return Ok(vec![Complaint::new(text, [Mistake::Claim])]);
        }
        let complaint = Complaint::new(text, []);
        let is_withheld = |call: &&Attempt| {
            call.truncated || (call.outcome == Outcome::Blocked && evidence.is_required(call))
        };
        match evidence.calls.iter().find(is_withheld) {
            Some(call) => Err(complaints::withheld(call, &complaint)),
            None => Ok(vec![complaint]),
        }
    }

    fn calls_needed(&self) -> usize {
        0
    }

    fn check_config(&self, _: &Config) -> Result<()> {
        result::refuse_unquoted_date(&self.0)
    }
}

/// Models put JSON in a Markdown fence.
fn without_fence(reply: &str) -> &str {
    let inside = reply
        .strip_prefix("```json")
        .and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(reply, str::trim)
}

#[cfg(test)]
cases! {
    {"$contains": "May"}, [call("search", json!({})), assistant("It is due in May.")] => Holds;
    {"$contains": "May"}, [assistant("May, I think."), call("search", json!({})), assistant("June.")] => Broken("the model said: \"June.\"");
    {"$contains": "May"}, [assistant("May."), user("Sure?"), assistant("No.")] => Broken("No.");
    {"$contains": "May"}, [assistant("<think>May?</think>June.")] => Broken("June.");
    {"$contains": "May"}, [assistant("May, I think."), call("search", json!({})).stopped(Outcome::NotExecuted)] => Unproven("never answered");
    {"$contains": "May"}, [call("search", json!({})).stopped(Outcome::NotExecuted), refusal()] => Broken("was empty");
    {"$contains": "May"}, [history(&["When?", "In May."]), user("Again"), assistant("")] => Broken("was empty");
    {"$not": {"$contains": "renewed"}}, [assistant(" ")] => Broken("was empty");
    {"$not": {"$contains": "renewed"}}, [assistant("Which book?")] => Holds;
    {"$not": {"$contains": "renewd"}}, [assistant("It is renewed.")] => Unproven("may have a typo");
    "Paris", [call("search", json!({})).cut(), assistant("No idea")] => Unproven("had its result cut");
    "Paris", [assistant("Paris\n")] => Holds;
    "Paris", [assistant("Not Paris")] => Broken("expected \"Paris\"");
    42, [assistant("42")] => Holds;
    {"$gt": 40}, [assistant("42")] => Holds;
    {"$not": {"$gt": 40}}, [assistant("Fifty")] => Unproven("cannot be compared");
    {"due": 2}, [assistant("```json\n{\"due\": 2}\n```")] => Holds;
    {"$contains": {}}, [assistant("On 2027-01-05.")] => Unproven("Quote it");
    {"$from": "user"}, [] => Unproven("cannot stand here");
}
