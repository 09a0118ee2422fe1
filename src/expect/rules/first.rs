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
        let mistake = Mistake::First {
            wanted: self.0.names.first().cloned(),
            called: first.first().map(|call| call.name.clone()),
        };
        Ok(vec![complaints::missing(
            &self.0,
            first,
            Some(mistake),
            evidence,
        )])
    }

    fn needs_every_turn(&self) -> bool {
        false
    }

    fn expected_choice(&self) -> Option<Choice<'_>> {
        (!self.0.is_of_a_skill()).then_some(Choice::First(&self.0))
    }
}

#[cfg(test)]
cases! {
    "search", [call("search", json!({})), call("lend", json!({}))] => Holds;
    ["search", "lend"], [call("lend", json!({}))] => Holds;
    "search", [call("lend", json!({})), call("search", json!({}))] => Broken("called: lend");
    "search", [call("search", json!({})).failing("Down")] => Holds;
    "search", [] => Broken("called: nothing");
    "search", [call("search", json!({})).stopped(Outcome::UnknownTool)] => Broken("not on offer");
}
