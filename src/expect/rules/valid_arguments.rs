//! `valid_arguments: true`

use super::prelude::*;
use crate::text;
use crate::trace::{Outcome, WarningCode};

pub struct ValidArguments;

impl Syntax for ValidArguments {
    const SUMMARY: &str = "Every call's arguments fit the server's schema.";
    type Shape = bool;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let is_on: bool = reader.decode(value)?;
        Ok(is_on.then_some(Self))
    }
}

impl Rule for ValidArguments {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Calls, Fact::Arguments, Fact::Catalog]
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        if let Some(warning) = evidence.trace.warning(WarningCode::SchemaInvalid) {
            return Err(
                Failure::config(&warning.message).hint("Correct the schema; `lint` shows where.")
            );
        }
        let mut complaints = Vec::new();
        for call in &evidence.calls {
            let why = match call.outcome {
                Outcome::InvalidJson | Outcome::UnknownTool => call.output.clone(),
                _ if call.has_untold_arguments() => call.output.clone(),
                _ if call.schema_errors.is_empty() => continue,
                _ => call.schema_errors.join("; "),
            };
            let text = format!("{call}: {}", text::clip(&why, 500));
            complaints.push(Complaint::new(text, complaints::behind_error(call)));
        }
        Ok(complaints)
    }
}

#[cfg(test)]
cases! {
    true, [call("search", json!({"limit": 1})).failing("Down")] => Holds;
    true, [call("search", json!({"limit": "one"})).against_schema("/limit: no integer")]
        => Broken("/limit: no integer");
    true, [call("search", json!("{")).stopped(Outcome::InvalidJson)] => Broken("Not run.");
    true, [call("find", json!({})).stopped(Outcome::UnknownTool)] => Broken("Not run.");
    true, [warning(WarningCode::SchemaInvalid)] => Unproven("Correct the schema");
}
