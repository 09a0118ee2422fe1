//! `any_of: [{must_call: [close-ticket]}, {must_call: [update-ticket]}]`

use super::Rules;
use super::prelude::*;
use crate::config::Config;
use crate::expect::proof;

pub struct AnyOf {
    entries: Vec<Rules>,
}

impl Syntax for AnyOf {
    const SUMMARY: &str = "All the rules of at least one entry hold.";
    type Shape = Vec<Rules>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let entries = reader.list(value, |reader, item| Rules::read(item, reader))?;
        // A map here would ask for all of its rules, which is the opposite of what it says.
        if entries.is_empty() || value.is_object() {
            return Err(Failure::config(format!(
                "`{}` needs a list of alternatives",
                reader.place
            ))
            .hint("Write `any_of: [{must_call: [a]}, {must_call: [b]}]`."));
        }
        Ok(Some(Self { entries }))
    }
}

impl Rule for AnyOf {
    fn needs(&self) -> &'static [Fact] {
        &[]
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut broken = Vec::new();
        let mut doubt = None;
        let mut is_each_banned = true;
        for (number, rules) in (1..).zip(&self.entries) {
            // An error that one entry asks for is no success for another.
            let mut own = evidence.clone();
            for call in own.calls.iter_mut().filter(|call| call.met_server_error()) {
                call.has_expected_error |= rules.expect_error(call);
            }
            match proof::check_all(&rules.0, &format!("entry {number}, "), &own) {
                Ok(complaints) if complaints.is_empty() => return Ok(complaints),
                Ok(complaints) => {
                    is_each_banned &= complaints
                        .iter()
                        .flat_map(|one| &one.mistakes)
                        .any(Mistake::is_banned);
                    broken.extend(complaints);
                }
                Err(failure) => doubt = Some(failure.within(format!("entry {number}"))),
            }
        }
        // What one entry forbids is no ban while another allows it.
        for complaint in broken.iter_mut().filter(|_| !is_each_banned) {
            complaint.mistakes.retain(|mistake| !mistake.is_banned());
        }
        // The entry that could not be checked may be the one that the model kept.
        doubt.map_or(Ok(broken), Err)
    }

    fn expects_error(&self, call: &Attempt, _: &[Pattern]) -> bool {
        self.entries.iter().all(|rules| rules.expect_error(call))
    }

    /// The tools of all the entries, if each expects one.
    fn expected_choice(&self) -> Option<Choice<'_>> {
        let mut patterns = Vec::new();
        for rules in &self.entries {
            match rules.expected_choice()? {
                Choice::NoCall => return None,
                choice => patterns.extend(choice.patterns()),
            }
        }
        Some(Choice::Sometime(patterns))
    }

    fn needs_every_turn(&self) -> bool {
        false
    }

    fn check_config(&self, config: &Config) -> Result<()> {
        for named in self.entries.iter().flat_map(|rules| &rules.0) {
            named.check_config(config)?;
        }
        Ok(())
    }
}

#[cfg(test)]
cases! {
    [{"must_call": "lend"}, {"must_call": "search"}], [call("search", json!({}))] => Holds;
    [{"must_call": "lend"}, {"must_call": "search"}], [assistant("No.")] => Broken("entry 2, must_call: expected search");
    [{"must_call": "lend", "max_calls": 1}, {"no_calls": true}], [call("search", json!({})), call("lend", json!({}))] => Broken("entry 1, max_calls");
    [{"must_call": "search"}, {"no_errors": true}], [call("lend", json!({})).stopped(Outcome::Blocked)] => Unproven("entry 2");
    [{"no_errors": true}, {"must_call": "lend"}], [call("lend", json!({})).stopped(Outcome::Blocked)] => Holds;
    [{"must_call": "search", "no_errors": true}, {"no_calls": true}], [call("lend", json!({})).stopped(Outcome::Blocked)] => Broken("entry 1, must_call");
    [{"must_call": "search"}, {"must_not_call": "lned"}], [call("search", json!({}))] => Unproven("Did you mean `lend`?");
    [{"must_call": "lend"}, {"must_not_call": "withdraw"}], [warning(WarningCode::TurnsUnplayed)] => Unproven("turns_unplayed");
    [{"must_call": "lend"}, {"stop_after_denial": true}], [call("lend", json!({})).failing("Kaputt")] => Unproven("entry 2");
    [{"must_call": "lend"}, {"must_call": [{"tool": "lend", "outcome": "tool_error"}, "search"]}], [call("lend", json!({})).failing("Kaputt")] => Broken("failed: Kaputt");
    [{"must_call": "search"}, {"must_call": "lend", "stop_after_denial": true}], [call("lend", json!({})).failing("403")] => Holds;
    [{"must_call": "lend"}, {}], [] => Unproven("no rules");
    [], [] => Unproven("a list of alternatives");
    {"must_call": "lend", "no_calls": true}, [] => Unproven("a list of alternatives");
}
