//! `max_calls: 3`

use super::prelude::*;

pub struct MaxCalls(usize);

impl Syntax for MaxCalls {
    const SUMMARY: &str = "At most this many calls: a number, or a `{{var}}`.";
    type Shape = Either<usize, String>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        Ok(reader.count(value)?.map(Self))
    }
}

impl Rule for MaxCalls {
    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, _: &Attempt, evidence: &Evidence) -> bool {
        evidence.attempts().len() > self.0
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        evidence.require_something_on_offer("max_calls")?;
        complaints::too_many_calls(self.0, evidence)
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        (self.0 == 0).then_some(Choice::NoCall)
    }
}

#[cfg(test)]
cases! {
    "{{two}}", [call("search", json!({})), call("lend", json!({}))] => Holds;
    1, [call("search", json!({})), call("lend", json!({}))] => Broken("at most 1 call, got 2");
    1.5, [] => Unproven("must be a whole number");
}
