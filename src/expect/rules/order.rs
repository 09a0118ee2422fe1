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
        let mut after = String::new();
        for pattern in &self.0 {
            let Some(found) = rest.iter().position(|call| pattern.matches(call)) else {
                return Ok(vec![
                    complaints::missing(pattern, rest, evidence).prefixed(&after),
                ]);
            };
            rest = &rest[found + 1..];
            after = format!("after {pattern}, ");
        }
        Ok(Vec::new())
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
    ["search", "lend"], [] => Broken("order: expected search");
}
