//! `order: [list-loans, renew-loan]`

use super::prelude::*;

pub struct Order(Vec<Pattern>);

impl Syntax for Order {
    const SUMMARY: &str = "The patterns occur in this order, with gaps allowed.";
    type Shape = Vec<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        Ok(unless_empty(reader.patterns(value, Role::Required)?).map(Self))
    }
}

impl Rule for Order {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut rest = &evidence.calls[..];
        let mut previous = None;
        let mut after = String::new();
        complaints::of_parts(self.0.iter().map(|pattern| {
            let Some(found) = rest.iter().position(|call| pattern.is_met_by(call)) else {
                let complaint = complaints::missing_next(pattern, rest, &mut previous, evidence)?;
                return Ok(Some(complaint.prefixed(&after)));
            };
            previous = Some(rest[found]);
            rest = &rest[found + 1..];
            after = format!("after {pattern}, ");
            Ok(None)
        }))
    }

    fn needs_every_turn(&self) -> bool {
        false
    }

    fn calls_needed(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
cases! {
    ["search", "lend"],
        [call("search", json!({})), call("withdraw", json!({})), call("lend", json!({}))] => Holds;
    ["search", "lend"], [call("lend", json!({})), call("search", json!({}))]
        => Broken("order: after search, expected lend");
    ["search", "search"], [call("search", json!({}))] => Broken("after search, expected search");
    ["search", "lend"], [call("search", json!({})), call("lend", json!({})).failing("Down")] => Broken("failed: Down");
    ["withdraw", "lend"], [call("withdraw", json!({})).stopped(Outcome::Blocked)] => Unproven("was blocked");
    ["search", "lend"], [call("lend", json!({})).stopped(Outcome::Blocked)] => Broken("expected search");
    ["search", "lend"], [] => Broken("order: expected search");
}
