//! Complaints that several rules make.

use super::evidence::{Attempt, Evidence, Kind};
use super::given;
use super::pattern::Pattern;
use super::rule::Complaint;
use crate::failure::{Failure, Result};
use crate::record::{Mistake, Origin};
use crate::syntax::matcher::Mismatch;
use crate::trace::{Fact, Outcome};
use crate::{limits, text};

/// What was expected, the nearest call of `among`, and how that differed. `absence` is the mistake
/// if no call has the pattern's name.
pub fn missing(
    pattern: &Pattern,
    among: &[Attempt],
    absence: Option<Mistake>,
    evidence: &Evidence,
) -> Complaint {
    let (detail, mistakes) = match pattern.nearest(among) {
        None => (what_happened_instead(evidence), Vec::from_iter(absence)),
        Some((call, differences)) if !differences.is_empty() => {
            let of_arguments = differences.iter().filter(|one| !one.path.is_empty());
            let mut mistakes: Vec<_> = of_arguments
                .map(|one| Mistake::Argument {
                    tool: call.name.clone(),
                    argument: one.path.clone(),
                    origin: given::origin(one, pattern.needs().contains(&Fact::Request), &call),
                })
                .collect();
            if mistakes.is_empty() && call.has_unexpected_error() {
                mistakes = behind_error(&call);
            }
            (
                format!("nearest: {call}\n  {}", lines(&differences)),
                mistakes,
            )
        }
        Some((call, _)) if !pattern.counts(&call) => (
            format!("nearest: {call}\n  which no client would send"),
            Vec::new(),
        ),
        Some((call, _)) if call.has_unexpected_error() => {
            let error = text::clip(&call.output, 300);
            let advice = "if that error is meant, give the pattern `outcome: tool_error`";
            (
                format!("{call} failed: {error}\n  {advice}"),
                behind_error(&call),
            )
        }
        Some(_) => {
            let matched = text::count(pattern.attempts_among(evidence), "call");
            (format!("matched: {matched}"), Vec::new())
        }
    };
    Complaint::new(format!("expected {pattern}\n  {detail}"), mistakes)
}

/// The same for one of a list of patterns. `previous` is the call that stands for the pattern before
/// it, and is moved on. It is unproven if we kept something that it needed from the model.
pub fn missing_next<'a>(
    pattern: &Pattern,
    among: &[Attempt<'a>],
    previous: &mut Option<Attempt<'a>>,
    evidence: &Evidence<'a>,
) -> Result<Complaint> {
    let nearest = pattern.nearest(among).map(|(call, _)| call);
    let was_called = evidence.calls.iter().any(|call| pattern.is_about(call));
    let is_spare = |call: &&Attempt| {
        previous.is_none_or(|previous| call.seq > previous.seq)
            && !evidence.is_required(call)
            && call.kind != Kind::Skill
    };
    let instead = evidence.calls.iter().find(is_spare).copied();
    let absence = Mistake::Missing {
        wanted: pattern.names[0].clone(),
        called: instead.map(|call| call.name.clone()),
    };
    let is_absent = !was_called && pattern.kind == Kind::Tool;
    let complaint = missing(pattern, among, is_absent.then_some(absence), evidence);

    let blocked = previous.filter(|call| call.outcome == Outcome::Blocked && !was_called);
    let needs_a_value = pattern.args.is_some() || instead.is_none();
    let cut = evidence.calls.iter().find(|call| {
        call.truncated && needs_a_value && nearest.is_none_or(|nearest| call.is_before(&nearest))
    });
    match blocked.or(cut.copied()) {
        Some(call) => Err(withheld(&call, &complaint)),
        None => {
            *previous = nearest.or(instead).or(*previous);
            Ok(complaint)
        }
    }
}

/// For a complaint that may be our doing: we cut this call's result, or kept it from the server.
pub fn withheld(call: &Attempt, complaint: &Complaint) -> Failure {
    let (what, remedy) = match call.outcome {
        Outcome::Blocked => (
            "was blocked".into(),
            "Let it run with `readOnly: {allow}`, or turn `readOnly` off for this test.",
        ),
        Outcome::Stubbed => (
            "was stubbed".into(),
            "Remove that stub, so that the call can run.",
        ),
        Outcome::NotExecuted => ("was not run".into(), "Set `execute: true`."),
        _ => (
            format!("had its result cut at {} characters", limits::RESULT_CHARS),
            "Give the test less data, or have the server page its results.",
        ),
    };
    Failure::config(format!(
        "{call} {what}, which may be why: {}",
        complaint.text
    ))
    .hint(remedy)
}

/// The arguments that broke the schema, or else the error itself.
pub fn behind_error(call: &Attempt) -> Vec<Mistake> {
    let tool = || call.name.clone();
    if call.invalid_arguments.is_empty() {
        return Vec::from_iter(
            call.met_server_error()
                .then(|| Mistake::Error { tool: tool() }),
        );
    }
    let wrong = |argument: &String| Mistake::Argument {
        tool: tool(),
        argument: argument.clone(),
        origin: Origin::Model,
    };
    call.invalid_arguments.iter().map(wrong).collect()
}

pub fn forbidden(call: &Attempt) -> Mistake {
    Mistake::Forbidden {
        tool: call.name.clone(),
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
    let attempts = evidence.attempts();
    let (allowed, mistake) = match attempts.get(max) {
        None if max == 0 => return silence(evidence),
        None => return Ok(Vec::new()),
        Some(first) if max == 0 => {
            let called = Some(first.name.clone());
            (
                "no calls".into(),
                Mistake::First {
                    wanted: None,
                    called,
                },
            )
        }
        Some(_) => (
            format!("at most {}", text::count(max, "call")),
            Mistake::TooManyCalls,
        ),
    };
    let (made, called) = (attempts.len(), evidence.called());
    let text = format!("expected {allowed}, got {made}\n  called: {called}");
    Ok(vec![Complaint::new(text, [mistake])])
}

/// Where no call is wanted, an answer is. A model that says nothing has chosen nothing.
pub fn silence(evidence: &Evidence) -> Result<Vec<Complaint>> {
    let Some(turn) = evidence.silent_turn() else {
        return Ok(Vec::new());
    };
    evidence.trace.require(&[Fact::Reply])?;
    let text = format!("expected an answer with no call, but the reply in turn {turn} was empty");
    Ok(vec![Complaint::new(text, [])])
}

/// Each on an indented line of its own.
pub fn lines(differences: &[Mismatch]) -> String {
    let lines: Vec<_> = differences.iter().map(Mismatch::to_string).collect();
    lines.join("\n  ")
}

/// The complaints of several parts of a rule. What was seen to break stays broken, whatever else is
/// in doubt.
pub fn of_parts<Part: IntoIterator<Item = Complaint>>(
    parts: impl IntoIterator<Item = Result<Part>>,
) -> Result<Vec<Complaint>> {
    let mut complaints = Vec::new();
    let mut doubt = None;
    for part in parts {
        match part {
            Ok(found) => complaints.extend(found),
            Err(failure) => doubt = doubt.or(Some(failure)),
        }
    }
    doubt
        .filter(|_| complaints.is_empty())
        .map_or(Ok(complaints), Err)
}
