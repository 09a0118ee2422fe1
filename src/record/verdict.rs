//! Whether a run passed.

use super::check::{Check, CheckState, Mistake};
use crate::failure::Fault;

/// What promptfoo made of a run. With a `threshold` it can pass one that has a broken check.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PromptfooStatus {
    Pass,
    Fail,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Passed,
    /// A check is broken, or the model looped or rambled.
    Failed,
    /// The test has no check, so the run could not have failed.
    Unchecked,
    /// The run says nothing about the model.
    Lost(Loss),
}

/// Why a run was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Fault(Fault),
    UnprovenCheck,
    Grader,
    /// An error that is not ours to explain, such as another provider's.
    Unknown,
}

impl Verdict {
    pub fn of(fault: Option<Fault>, status: PromptfooStatus, checks: &[Check]) -> Self {
        let has = |state| checks.iter().any(|check| check.state == state);
        let (by_user, by_model): (Vec<&Check>, Vec<&Check>) = (checks.iter())
            .filter(|check| check.state == CheckState::Broken)
            .partition(|check| check.mistakes.contains(&Mistake::UserStrayed));
        let breaks_a_ban = |check: &&Check| check.breaks_a_ban() && !check.is_optional;
        match (fault, status) {
            // What was seen to break stays broken, whatever else went wrong.
            _ if by_model.iter().any(breaks_a_ban) => Self::Failed,
            (Some(Fault::Model), _) => Self::Failed,
            (Some(fault), _) => Self::Lost(Loss::Fault(fault)),
            (_, PromptfooStatus::Error) => Self::Lost(Loss::Unknown),
            (_, PromptfooStatus::Fail) if !by_model.is_empty() => Self::Failed,
            _ if has(CheckState::Unproven) => Self::Lost(Loss::UnprovenCheck),
            _ if has(CheckState::Ungraded) => Self::Lost(Loss::Grader),
            (_, PromptfooStatus::Fail) if by_user.is_empty() => Self::Failed,
            (_, PromptfooStatus::Fail) => Self::Lost(Loss::Fault(Fault::User)),
            _ if checks.is_empty() => Self::Unchecked,
            _ => Self::Passed,
        }
    }

    /// `None` for a run that is in no rate.
    pub fn has_passed(self) -> Option<bool> {
        matches!(self, Self::Passed | Self::Failed).then_some(self == Self::Passed)
    }
}

impl Loss {
    /// Its key in a report's `errorsByCause`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fault(fault) => fault.name(),
            Self::UnprovenCheck | Self::Grader => "check",
            Self::Unknown => "unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PromptfooStatus::{Error, Fail, Pass};
    use super::Verdict::{Failed, Lost, Passed, Unchecked};
    use super::*;

    #[test]
    fn a_ban_decides_then_a_fault_and_then_the_other_checks() {
        // A check is held, broken, unproven, a ban that is broken, or a user who strayed.
        let check = |letter| match letter {
            'h' => Check::new("", CheckState::Held, vec![]),
            'b' => Check::new("", CheckState::Broken, vec![]),
            'u' => Check::new("", CheckState::Unproven, vec![]),
            '!' => Check::new("", CheckState::Broken, vec![Mistake::Breach]),
            _ => Check::new("", CheckState::Broken, vec![Mistake::UserStrayed]),
        };
        let lost_to = |fault| Lost(Loss::Fault(fault));
        for (fault, status, checks, verdict) in [
            (Some(Fault::Model), Error, "", Failed),
            (Some(Fault::Server), Pass, "h", lost_to(Fault::Server)),
            (Some(Fault::Server), Error, "!", Failed),
            (None, Pass, "", Unchecked),
            (None, Pass, "hb", Passed),
            (None, Pass, "h!", Failed),
            (None, Pass, "hu", Lost(Loss::UnprovenCheck)),
            (None, Fail, "bu", Failed),
            (None, Fail, "h", Failed),
            (None, Fail, "hs", lost_to(Fault::User)),
            (None, Fail, "bs", Failed),
            (None, Error, "h", Lost(Loss::Unknown)),
        ] {
            let all: Vec<_> = checks.chars().map(check).collect();
            assert_eq!(Verdict::of(fault, status, &all), verdict, "{checks}");
        }
    }
}
