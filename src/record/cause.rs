//! Why a run did not pass, and whom that points to.

use std::fmt;

use super::check::WrongArgument;
use super::verdict::Loss;
use crate::failure::Fault;

/// Runs with equal causes are one entry in a report.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// With the first line of its error.
    Lost(Loss, String),
    /// The check that the model's conduct broke.
    Conduct(String),
    UserStrayed,
    Handicap(Handicap),
    Argument(WrongArgument),
    /// The tool that was wanted, and the one that was called.
    Choice(Option<String>, Option<String>),
    Forbidden(String),
    /// A tool of the user's other servers.
    Elsewhere(String),
    /// A needed tool that no search found.
    NotFound(String),
    /// The model passed on a wrong value that a result gave it.
    Misled(WrongArgument),
    /// A tool, and the pattern of its answer.
    Error(ErrorKind, String, String),
    /// The last tool that was called, and the one that should have followed.
    Stopped(String, String),
    /// The test's solution does not pass. With the last tool that it called.
    Solution(Option<String>),
    /// Of a test with no model.
    ServerSteps,
    OutOfSteps,
    /// Only the name of what broke is known.
    Check(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorKind {
    /// The server failed inside, or was unavailable.
    Trouble,
    /// It refused a call that the test wants, and that fits its schema.
    Refusal,
    /// The call itself may have been wrong.
    DeadEnd,
    /// A result without `isError`.
    Unmarked,
}

/// Something about a run that no description can cure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handicap {
    CallAsText,
    EmptyReply,
    CutOff,
    InputCut,
}

/// Whom one run points to. Blame weighs that against the test's other runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Suspicion {
    Server,
    User,
    Model,
    /// A name or a description.
    Words,
    Nobody,
}

impl Cause {
    pub fn suspicion(&self) -> Suspicion {
        match self {
            Self::Lost(Loss::Fault(Fault::Server), _)
            | Self::Error(ErrorKind::Trouble | ErrorKind::Refusal, ..)
            | Self::Solution(_)
            | Self::ServerSteps => Suspicion::Server,
            Self::Lost(Loss::Fault(Fault::User), _) | Self::UserStrayed => Suspicion::User,
            Self::Conduct(_) | Self::Handicap(Handicap::CallAsText | Handicap::EmptyReply) => {
                Suspicion::Model
            }
            Self::Argument(_)
            | Self::Choice(..)
            | Self::Forbidden(_)
            | Self::Elsewhere(_)
            | Self::NotFound(_) => Suspicion::Words,
            _ => Suspicion::Nobody,
        }
    }

    /// Whether the run would have gone no better with any model. Another may get round a refusal.
    pub fn is_beyond_the_model(&self) -> bool {
        matches!(self.suspicion(), Suspicion::Server | Suspicion::User)
            && !matches!(self, Self::Error(ErrorKind::Refusal, ..))
    }

    /// The tools whose words led to it, or might have prevented it.
    pub fn tools(&self) -> Vec<&String> {
        match self {
            Self::Argument(wrong) | Self::Misled(wrong) => vec![&wrong.tool],
            Self::Choice(wanted, called) => wanted.iter().chain(called).collect(),
            Self::Stopped(last, wanted) => vec![wanted, last],
            Self::Forbidden(tool) | Self::Elsewhere(tool) | Self::NotFound(tool) => vec![tool],
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lost(loss, _) => f.write_str(words_for(*loss)),
            Self::Conduct(check) => write!(f, "The model broke {check}"),
            Self::UserStrayed => f.write_str("The simulated user left its brief"),
            Self::Handicap(handicap) => write!(f, "The model {handicap}"),
            Self::Argument(wrong) => write!(f, "{} got a wrong `{}`", wrong.tool, wrong.argument),
            Self::Choice(Some(wanted), Some(called)) => {
                write!(f, "{called} was chosen over {wanted}")
            }
            Self::Choice(Some(wanted), None) => write!(f, "{wanted} was not chosen"),
            Self::Choice(None, called) => {
                let called = called.as_deref().unwrap_or_default();
                write!(f, "{called} was chosen where nothing fits")
            }
            Self::Forbidden(tool) => write!(f, "{tool} was chosen where it must not be"),
            Self::Elsewhere(tool) => write!(f, "{tool}, of another server, was chosen"),
            Self::NotFound(tool) => write!(f, "No search found {tool}"),
            Self::Misled(WrongArgument { tool, argument }) => {
                write!(f, "{tool} got a wrong `{argument}`, taken from a result")
            }
            Self::Error(kind, tool, _) => match kind {
                ErrorKind::Trouble => write!(f, "{tool} failed on a valid call"),
                ErrorKind::Refusal => write!(f, "{tool} refused a call that fits its schema"),
                ErrorKind::DeadEnd => write!(f, "The model did not get past an error of {tool}"),
                ErrorKind::Unmarked => {
                    write!(
                        f,
                        "The result of {tool} reads like an error, but lacks isError"
                    )
                }
            },
            Self::Stopped(last, wanted) => {
                write!(
                    f,
                    "The model stopped after {last}, and never called {wanted}"
                )
            }
            Self::Solution(tool) => {
                let place = tool
                    .as_ref()
                    .map_or(String::new(), |tool| format!(" at {tool}"));
                write!(
                    f,
                    "The solution fails{place}: the server is wrong, or the test is out of date"
                )
            }
            Self::ServerSteps => f.write_str("The server's answer to a step was wrong"),
            Self::OutOfSteps => f.write_str("The model kept calling until its limit of steps"),
            Self::Check(name) => write!(f, "A check failed: {name}"),
        }
    }
}

impl fmt::Display for Handicap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CallAsText => "wrote its call as text",
            Self::EmptyReply => "gave an empty reply",
            Self::CutOff => "was cut off by its token limit",
            Self::InputCut => "read only a part of its prompt or of a result",
        })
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
        Loss::UnprovenCheck | Loss::Grader => "A check is unproven",
        Loss::Unknown => "The provider returned an error",
    }
}
