//! `no_calls: true`

use super::prelude::*;

pub struct NoCalls;

impl Syntax for NoCalls {
    const SUMMARY: &str = "The model answers, and calls nothing.";
    type Shape = bool;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let is_on: bool = reader.decode(value)?;
        Ok(is_on.then_some(Self))
    }
}

impl Rule for NoCalls {
    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, _: &Attempt, _: &Evidence) -> bool {
        true
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        evidence.require_something_on_offer("no_calls")?;
        complaints::too_many_calls(0, evidence)
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        Some(Choice::NoCall)
    }

    fn calls_needed(&self) -> usize {
        0
    }
}

#[cfg(test)]
cases! {
    true, [assistant("You are welcome.")] => Holds;
    true, [call("search", json!({}))] => Broken("expected no calls, got 1");
    true, [written("search", json!({}))] => Broken("written as text");
    true, [assistant(" ")] => Broken("the reply in turn 1 was empty");
    true, [assistant("Hi"), user("And?"), assistant("<think>Hm</think>")] => Broken("turn 2 was empty");
    true, [refusal(), assistant("")] => Holds;
    false, [] => Unproven("there are no rules");
}
