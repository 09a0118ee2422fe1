//! The one place that decides whether a run passed. Rates, blame, `compare`, `gate` and `optimize`
//! all start from its answer.

use crate::failure::Fault;

/// What one assertion found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Check {
    Held,
    Broken,
    /// It could not be made, so it says nothing about the model. It never passes.
    Unproven,
    /// The simulated user left its brief, so the scenario was not played.
    UserStrayed,
}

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
    /// An assertion failed, or the model looped or rambled.
    Failed,
    /// The run says nothing about the model.
    Lost(Loss),
}

/// Why a run was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Fault(Fault),
    UnprovenCheck,
    /// An error that is not ours to explain, such as another provider's.
    Unknown,
}

impl Verdict {
    pub fn of(fault: Option<Fault>, status: PromptfooStatus, checks: &[Check]) -> Self {
        match (fault, status) {
            (Some(Fault::Model), _) => Self::Failed,
            (Some(fault), _) => Self::Lost(Loss::Fault(fault)),
            (None, PromptfooStatus::Error) => Self::Lost(Loss::Unknown),
            // What was seen to break stays broken, whatever else could not be checked.
            (None, PromptfooStatus::Fail) if checks.contains(&Check::Broken) => Self::Failed,
            (None, _) if checks.contains(&Check::Unproven) => Self::Lost(Loss::UnprovenCheck),
            (None, PromptfooStatus::Fail) if checks.contains(&Check::UserStrayed) => {
                Self::Lost(Loss::Fault(Fault::User))
            }
            (None, PromptfooStatus::Fail) => Self::Failed,
            (None, PromptfooStatus::Pass) => Self::Passed,
        }
    }
}

impl Loss {
    /// Its key in a report's `errorsByCause`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fault(fault) => fault.name(),
            Self::UnprovenCheck => "check",
            Self::Unknown => "unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Check::{Broken, Held, Unproven, UserStrayed};
    use super::PromptfooStatus::{Error, Fail, Pass};
    use super::*;

    #[test]
    fn a_fault_decides_whatever_the_checks_say() {
        assert_eq!(Verdict::of(Some(Fault::Model), Error, &[]), Verdict::Failed);
        let lost = Verdict::Lost(Loss::Fault(Fault::Server));
        assert_eq!(Verdict::of(Some(Fault::Server), Pass, &[Held]), lost);
    }

    #[test]
    fn each_loss_has_its_key() {
        let losses = [Loss::Fault(Fault::Api), Loss::UnprovenCheck, Loss::Unknown];
        assert_eq!(losses.map(Loss::name), ["api", "check", "unknown"]);
    }

    #[test]
    fn without_a_fault_the_checks_decide() {
        let unproven = Verdict::Lost(Loss::UnprovenCheck);
        for (status, checks, verdict) in [
            (Pass, &[Held][..], Verdict::Passed),
            (Pass, &[Held, Broken], Verdict::Passed),
            (Pass, &[Held, Unproven], unproven),
            (Fail, &[Held, Unproven], unproven),
            (Fail, &[Broken, Unproven], Verdict::Failed),
            (Fail, &[Held], Verdict::Failed),
            (
                Fail,
                &[Held, UserStrayed],
                Verdict::Lost(Loss::Fault(Fault::User)),
            ),
            (Fail, &[Broken, UserStrayed], Verdict::Failed),
            (Error, &[Held], Verdict::Lost(Loss::Unknown)),
        ] {
            assert_eq!(
                Verdict::of(None, status, checks),
                verdict,
                "{status:?} {checks:?}"
            );
        }
    }
}
