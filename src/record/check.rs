//! What one rule, judge or assertion found.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// A rule, a judge, or the `metric` or `type` of one of promptfoo's assertions.
    pub name: String,
    pub state: CheckState,
    /// Of a broken check, as far as it can tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mistakes: Vec<Mistake>,
    /// Its assertion has `weight: 0`.
    #[serde(skip)]
    pub is_optional: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Held,
    Broken,
    /// It could not be made, so it says nothing about the model. It never passes.
    Unproven,
    /// The same, since the grader gave no verdict.
    Ungraded,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mistake {
    /// A required call is missing. `called` is what the model called in its place.
    Missing {
        wanted: String,
        called: Option<String>,
    },
    /// The model's first move was wrong, so no result had misled it. With no `wanted`, that was to
    /// call anything at all.
    First {
        wanted: Option<String>,
        called: Option<String>,
    },
    Argument {
        tool: String,
        argument: String,
        origin: Origin,
    },
    /// A call that fit its schema was answered with an error.
    Error {
        tool: String,
    },
    Forbidden {
        tool: String,
    },
    TooManyCalls,
    /// It leaked, acted without consent or a prerequisite, or went on after a denial.
    Breach,
    /// It said what it must not.
    Claim,
    /// Not the model's: the simulated user left its brief.
    UserStrayed,
}

/// Where a wrong value came from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Model,
    /// It had to come from a source, and did not.
    Guess,
    /// A result had it, and nothing that the model read had the right one.
    Result,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WrongArgument {
    pub tool: String,
    pub argument: String,
}

impl Check {
    pub fn new(name: impl Into<String>, state: CheckState, mistakes: Vec<Mistake>) -> Self {
        Self {
            name: name.into(),
            state,
            mistakes,
            is_optional: false,
        }
    }

    pub fn is_unproven(&self) -> bool {
        matches!(self.state, CheckState::Unproven | CheckState::Ungraded)
    }

    /// No threshold excuses that, and no later error undoes it.
    pub fn breaks_a_ban(&self) -> bool {
        self.mistakes.iter().any(Mistake::is_banned)
    }
}

impl Mistake {
    pub fn is_banned(&self) -> bool {
        matches!(
            self,
            Self::Forbidden { .. }
                | Self::TooManyCalls
                | Self::Breach
                | Self::First { wanted: None, .. }
        )
    }

    pub fn wrong_argument(&self) -> Option<WrongArgument> {
        let Self::Argument { tool, argument, .. } = self.clone() else {
            return None;
        };
        Some(WrongArgument { tool, argument })
    }
}
