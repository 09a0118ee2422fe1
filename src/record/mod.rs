//! The record of one run, and its diagnosis. Each fact in it is written once, where it is known: the
//! trace by the provider, and the checks by the assertions. `report`, `compare`, `gate` and `optimize`
//! read the diagnosis, and deduce nothing of their own about a run.

mod cause;
mod check;
mod diagnose;
mod findings;
mod forbidden;
mod masking;
mod test;
mod verdict;

pub use cause::{Cause, ErrorKind, Handicap, Suspicion};
pub use check::{Check, CheckState, Mistake, Origin, WrongArgument};
pub use diagnose::{Diagnosis, RunRecord, diagnose};
pub use findings::{Findings, Selection};
pub use forbidden::forbidden_strings;
pub use masking::{MASK, without_particulars};
pub use test::{TestId, TestInfo, test_called};
pub use verdict::{Loss, PromptfooStatus, Verdict};
