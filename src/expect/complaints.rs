//! Complaints that several rules make.

use super::evidence::{Attempt, Evidence};
use super::findings::WrongArgument;
use super::pattern::Pattern;
use super::rule::Complaint;
use crate::failure::{Failure, Result};
use crate::syntax::matcher::Mismatch;
use crate::text;
use crate::trace::Fact;

/// What was expected, the nearest call of `among`, and how that differed.
pub fn missing(pattern: &Pattern, among: &[Attempt], evidence: &Evidence) -> Complaint {
    let mut wrong_arguments = Vec::new();
    let detail = match pattern.nearest(among) {
        Some((call, differences)) if differences.is_empty() && !pattern.counts(&call) => {
            format!("nearest: {call}\n  which no client would send")
        }
        Some((_, differences)) if differences.is_empty() => {
            format!(
                "matched: {}",
                text::count(pattern.attempts_among(evidence), "call")
            )
        }
        Some((call, differences)) => {
            for difference in differences
                .iter()
                .filter(|difference| !difference.path.is_empty())
            {
                wrong_arguments.push(WrongArgument {
                    tool: call.name.clone(),
                    argument: difference.path.clone(),
                });
            }
            format!("nearest: {call}\n  {}", lines(&differences))
        }
        None => what_happened_instead(evidence),
    };
    Complaint {
        wrong_arguments,
        ..Complaint::new(format!("expected {pattern}\n  {detail}"))
    }
}

fn what_happened_instead(evidence: &Evidence) -> String {
    let mut detail = format!("called: {}", evidence.called());
    let reply = evidence.replies().last().map_or("", |reply| reply.trim());
    if evidence.calls.is_empty() && !reply.is_empty() {
        detail += &format!("\n  the model said: {:?}", text::clip(reply, 200));
    }
    detail
}

pub fn too_many_calls(max: usize, evidence: &Evidence) -> Result<Vec<Complaint>> {
    let made = evidence.attempts().len();
    if made <= max {
        return if max == 0 {
            silence(evidence)
        } else {
            Ok(Vec::new())
        };
    }
    let allowed = if max == 0 {
        "no calls".into()
    } else {
        format!("at most {}", text::count(max, "call"))
    };
    let called = evidence.called();
    Ok(vec![Complaint::new(format!(
        "expected {allowed}, got {made}\n  called: {called}"
    ))])
}

/// Where no call is wanted, an answer is. A model that says nothing has chosen nothing.
pub fn silence(evidence: &Evidence) -> Result<Vec<Complaint>> {
    let complaint = |turn| {
        Complaint::new(format!(
            "expected an answer with no call, but the reply in turn {turn} was empty"
        ))
    };
    let Some(turn) = evidence.silent_turn() else {
        return Ok(Vec::new());
    };
    evidence.trace.require(&[Fact::Reply])?;
    Ok(vec![complaint(turn)])
}

/// Each on an indented line of its own.
pub fn lines(differences: &[Mismatch]) -> String {
    let lines: Vec<_> = differences.iter().map(Mismatch::to_string).collect();
    lines.join("\n  ")
}

/// What was seen to break stays broken, whatever else is in doubt.
pub fn unless_only_doubt(
    complaints: Vec<Complaint>,
    doubt: Option<Failure>,
) -> Result<Vec<Complaint>> {
    match doubt {
        Some(doubt) if complaints.is_empty() => Err(doubt),
        _ => Ok(complaints),
    }
}
