//! `no_errors: true`

use super::prelude::*;
use crate::text;

pub struct NoErrors;

impl Syntax for NoErrors {
    const SUMMARY: &str = "No call ends in an error.";
    type Shape = bool;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let is_on: bool = reader.decode(value)?;
        Ok(is_on.then_some(Self))
    }
}

impl Rule for NoErrors {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Calls, Fact::Outcomes]
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        let (kept_back, others): (Vec<&Attempt>, Vec<&Attempt>) = evidence
            .calls
            .iter()
            .partition(|call| evidence.trace.kept_back(call));
        for call in others.iter().filter(|call| call.is_error) {
            let error = text::clip(&call.output, 300);
            complaints.push(Complaint::new(
                format!("{call} failed: {error}"),
                complaints::behind_error(call),
            ));
        }
        if let (Some(call), true) = (kept_back.first(), complaints.is_empty()) {
            return Err(Failure::config(format!("`no_errors` has no answer to look at, since {call} was not run"))
                .hint("Let it run, or stub it. To check its arguments or to forbid it, use `valid_arguments` or `must_not_call`."));
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    true, [call("search", json!({}))] => Holds;
    true, [call("lend", json!({})).failing("No such card")] => Broken("failed: No such card");
    true, [call("lend", json!({})).stopped(Outcome::Blocked)] => Unproven("was not run");
    true, [call("lend", json!({})).stopped(Outcome::NotExecuted)] => Unproven("was not run");
    true, [call("lend", json!({})).stopped(Outcome::Blocked), call("search", json!({})).failing("No")] => Broken("failed: No");
}
