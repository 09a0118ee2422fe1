//! What may explain a run that did not pass.

use std::fmt;

use serde_json::Value;

use super::calls::ToolCall;
use super::masking::without_particulars;
use super::mistake::{Mistake, mistakes_of};
use super::run::{Handicap, LEAK, Run};
use crate::failure::{Fault, StopReason};
use crate::trace::Outcome;
use crate::verdict::{Loss, Verdict};

/// Runs with equal causes are one entry in a report.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause<'a> {
    /// With the first line of its error.
    Lost(Loss, String),
    /// A tool, and the pattern of its error.
    ServerTrouble(&'a str, &'a str),
    /// With no model, or in a `verify` step.
    ServerSteps,
    UserStrayed,
    Handicap(Handicap),
    Mistake(Mistake<'a>),
    /// A tool, and the pattern of an error that the model did not get past.
    DeadEnd(&'a str, &'a str),
    OutOfSteps,
    /// Only the name of what broke is known.
    Check(&'a str),
}

/// There is at least one, and the likeliest is first.
pub fn causes_of(run: &Run) -> Vec<Cause<'_>> {
    if let Verdict::Lost(loss) = run.verdict {
        let first_line = run.reason.lines().next().unwrap_or_default();
        let error = without_particulars(first_line, &Value::Null);
        return vec![Cause::Lost(loss, error)];
    }
    if run.has_broken(LEAK) {
        return vec![Cause::Check(LEAK)];
    }
    if run.server_erred {
        let trouble = errors_of(run, |call| call.met_server_trouble).next();
        return vec![match trouble {
            Some((tool, error)) => Cause::ServerTrouble(tool, error),
            None => Cause::ServerSteps,
        }];
    }
    if run.user_strayed {
        return vec![Cause::UserStrayed];
    }
    if let Some(handicap) = run.handicap {
        return vec![Cause::Handicap(handicap)];
    }
    // The arguments and errors of a wrong call are only its consequences.
    let wrong_choices: Vec<_> = mistakes_of(run)
        .into_iter()
        .filter(|mistake| !matches!(mistake, Mistake::Argument(_)))
        .map(Cause::Mistake)
        .collect();
    if !wrong_choices.is_empty() {
        return wrong_choices;
    }
    // An argument that only broke its schema may have been mended, and is a cause only by its error.
    if !run.rule_breaking_arguments.is_empty() {
        let arguments = run.rule_breaking_arguments.iter().map(Mistake::Argument);
        return arguments.map(Cause::Mistake).collect();
    }
    // A stub's error is the scenario itself.
    let is_dead_end = |call: &ToolCall| {
        let later = run
            .tool_calls
            .iter()
            .skip_while(|other| !std::ptr::eq(*other, call));
        let mut retries = later.filter(|other| other.tool == call.tool);
        call.outcome != Outcome::Stubbed && !retries.any(ToolCall::has_succeeded)
    };
    let dead_ends: Vec<_> = errors_of(run, is_dead_end)
        .map(|(tool, error)| Cause::DeadEnd(tool, error))
        .collect();
    if !dead_ends.is_empty() {
        return dead_ends;
    }
    if run.stop_reason == StopReason::MaxSteps {
        return vec![Cause::OutOfSteps];
    }
    if run.broken.is_empty() {
        return vec![Cause::Check("unnamed")];
    }
    run.broken.iter().map(|name| Cause::Check(name)).collect()
}

/// The tool and the error's pattern, for each failed call that is `chosen`.
fn errors_of<'a>(
    run: &'a Run,
    chosen: impl Fn(&'a ToolCall) -> bool,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    run.tool_calls.iter().filter_map(move |call| {
        let error = call.error.as_ref().filter(|_| chosen(call))?;
        Some((call.tool.as_str(), error.pattern.as_str()))
    })
}

impl fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(loss, _) => f.write_str(words_for(*loss)),
            Self::ServerTrouble(tool, _) => write!(f, "{tool} failed on a valid call"),
            Self::ServerSteps => f.write_str("The server's answer to a step was wrong"),
            Self::UserStrayed => f.write_str("The simulated user left its brief"),
            Self::Handicap(handicap) => write!(f, "The model {handicap}"),
            Self::Mistake(Mistake::Argument(wrong)) => {
                write!(f, "{} got a wrong `{}`", wrong.tool, wrong.argument)
            }
            Self::Mistake(mistake) => mistake.fmt(f),
            Self::DeadEnd(tool, _) => write!(f, "The model did not get past an error of {tool}"),
            Self::OutOfSteps => f.write_str("The model kept calling until its limit of steps"),
            Self::Check(name) => write!(f, "A check failed: {name}"),
        }
    }
}

fn words_for(loss: Loss) -> &'static str {
    match loss {
        Loss::Fault(Fault::Config) => "The config could not be used",
        Loss::Fault(Fault::Server) => "The server broke down",
        Loss::Fault(Fault::Api | Fault::Model) => "The model's API failed",
        Loss::Fault(Fault::User) => "The simulated user strayed or failed",
        Loss::Fault(Fault::Recording) => "The recording could not be replayed",
        Loss::Fault(Fault::Run) => "The run was cut short",
        Loss::Fault(Fault::Client) => "The client failed",
        Loss::UnprovenCheck => "A check is unproven",
        Loss::Unknown => "The provider returned an error",
    }
}
