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
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        for call in evidence.calls.iter().filter(|call| call.is_error) {
            let error = text::clip(&call.output, 300);
            complaints.push(Complaint::new(format!("{call} failed: {error}")));
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    true, [call("search", json!({}))] => Holds;
    true, [call("lend", json!({})).failing("No such card")] => Broken("failed: No such card");
}
