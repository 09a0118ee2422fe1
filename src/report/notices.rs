//! What a pass rate hides.

use std::collections::BTreeSet;

use serde::Serialize;

use super::calls::ToolCall;
use super::run::Run;
use crate::failure::StopReason;
use crate::trace::Outcome;
use crate::verdict::Verdict;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    PassedThoughEveryCallFailed,
    PassedWithNoCall,
    PassedWithNoCheck,
    /// A `threshold` or a weight of 0 let it pass.
    PassedWithBrokenCheck,
    Refused,
    MaxTurns,
}

#[derive(Serialize)]
pub struct Notice<'a> {
    pub kind: NoticeKind,
    pub runs: usize,
    pub tests: BTreeSet<&'a str>,
}

impl NoticeKind {
    const ALL: [Self; 6] = [
        Self::PassedThoughEveryCallFailed,
        Self::PassedWithNoCall,
        Self::PassedWithNoCheck,
        Self::PassedWithBrokenCheck,
        Self::Refused,
        Self::MaxTurns,
    ];

    fn is_about(self, run: &Run) -> bool {
        let has_passed = run.verdict == Verdict::Passed;
        match self {
            Self::PassedThoughEveryCallFailed => {
                has_passed && has_every_call_failed([run].into_iter())
            }
            Self::PassedWithNoCall => {
                let wants_none = run
                    .selection
                    .as_ref()
                    .is_some_and(|one| one.expected.is_none());
                has_passed
                    && run.made_a_call == Some(false)
                    && !wants_none
                    && !run.catalog.names.is_empty()
                    && run.stop_reason != StopReason::StepsOnly
            }
            Self::PassedWithNoCheck => has_passed && run.checked_nothing,
            Self::PassedWithBrokenCheck => has_passed && !run.all_checks_held,
            Self::Refused => run.was_refused,
            Self::MaxTurns => run.stop_reason == StopReason::MaxTurns,
        }
    }
}

pub fn notices<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> Vec<Notice<'a>> {
    let of_kind = |kind: NoticeKind| {
        let runs = runs.clone().filter(|run| kind.is_about(run));
        Notice {
            kind,
            runs: runs.clone().count(),
            tests: runs.map(|run| run.name.as_str()).collect(),
        }
    };
    let all = NoticeKind::ALL.into_iter().map(of_kind);
    all.filter(|notice| notice.runs > 0).collect()
}

/// A call that `execute: false` or `readOnly` kept from running has not failed.
pub fn has_every_call_failed<'a>(runs: impl Iterator<Item = &'a Run>) -> bool {
    let mut calls = runs
        .flat_map(|run| &run.tool_calls)
        .filter(|call| !matches!(call.outcome, Outcome::NotExecuted | Outcome::Blocked))
        .peekable();
    calls.peek().is_some() && !calls.any(ToolCall::has_succeeded)
}
