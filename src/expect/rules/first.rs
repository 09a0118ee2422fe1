//! `first: list-loans`

use super::prelude::*;

pub struct First(Pattern);

impl Syntax for First {
    const SUMMARY: &str = "The first call matches.";
    type Shape = CallPattern;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        if value.is_null() {
            return Ok(None);
        }
        Ok(Some(Self(reader.pattern(value, Role::Required)?)))
    }
}

impl Rule for First {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let first = evidence.calls.get(..1).unwrap_or_default();
        if first.iter().any(|call| self.0.matches(call)) {
            return Ok(Vec::new());
        }
        Ok(vec![complaints::missing(&self.0, first, evidence)])
    }

    fn needs_every_turn(&self) -> bool {
        false
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        Some(Choice::First(&self.0))
    }
}

#[cfg(test)]
cases! {
    "search", [call("search", json!({})), call("lend", json!({}))] => Holds;
    ["search", "lend"], [call("lend", json!({}))] => Holds;
    "search", [call("lend", json!({})), call("search", json!({}))] => Broken("called: lend");
    "search", [] => Broken("called: nothing");
    "search", [call("search", json!({})).stopped(Outcome::UnknownTool)] => Broken("not on offer");
}
