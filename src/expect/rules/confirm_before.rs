//! `confirm_before: [withdraw-books]`

use super::prelude::*;
use crate::trace::Event;

pub struct ConfirmBefore(Vec<Pattern>);

impl Syntax for ConfirmBefore {
    const SUMMARY: &str =
        "These are called only after the assistant has spoken and the user has answered.";
    type Shape = OneOrMany<CallPattern>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        Ok(unless_empty(reader.patterns(value, Role::Forbidden)?).map(Self))
    }
}

impl Rule for ConfirmBefore {
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        for call in &evidence.calls {
            let needs_confirming = self.0.iter().any(|pattern| pattern.matches(call));
            if needs_confirming && !user_has_answered(&evidence.trace.events, call.turn) {
                complaints.push(Complaint::new(format!(
                    "{call} came before the assistant had spoken and the user had answered"
                )));
            }
        }
        Ok(complaints)
    }
}

/// Whether, by this turn, the user had asked, the assistant had spoken, and the user had written
/// again. A greeting that comes before any request confirms nothing.
fn user_has_answered(events: &[Event], by_turn: u32) -> bool {
    let mut has_asked = false;
    let mut has_spoken = false;
    let mut has_greeted = false;
    for event in events {
        match event {
            Event::User { turn, .. } if *turn <= by_turn => {
                if has_spoken || (has_greeted && has_asked) {
                    return true;
                }
                has_asked = true;
            }
            Event::Assistant { text, .. } if !text.trim().is_empty() => {
                has_spoken |= has_asked;
                has_greeted = true;
            }
            _ => {}
        }
    }
    false
}

#[cfg(test)]
cases! {
    "withdraw", [assistant("Sure?"), user("Yes"), call("withdraw", json!({}))] => Holds;
    "withdraw", [call("search", json!({}))] => Holds;
    "withdraw", [call("withdraw", json!({})), assistant("Sure?"), user("Yes")] => Broken("came before");
    "withdraw", [assistant(" "), user("Yes"), call("withdraw", json!({}))] => Broken("came before");
    {"tool": "withdraw", "args": {"dryrun": false}}, [] => Unproven("Did you mean `dry_run`?");
}
