//! What a pass rate hides.

use std::collections::BTreeSet;

use serde::Serialize;

use super::calls::ToolCall;
use super::run::Run;
use crate::failure::StopReason;
use crate::record::Verdict;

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
        let has_passed = matches!(run.verdict(), Verdict::Passed | Verdict::Unchecked);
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
            Self::PassedWithNoCheck => run.verdict() == Verdict::Unchecked,
            Self::PassedWithBrokenCheck => has_passed && !run.diagnosis.all_checks_held,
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
            tests: runs.map(|run| run.test.name.as_str()).collect(),
        }
    };
    let all = NoticeKind::ALL.into_iter().map(of_kind);
    all.filter(|notice| notice.runs > 0).collect()
}

/// A call that `execute: false` or `readOnly` kept from running has not failed. Beside such calls, a
/// slip of the model's, such as a made-up name, does not stand for them all: only an error does.
pub fn has_every_call_failed<'a>(runs: impl Iterator<Item = &'a Run>) -> bool {
    let calls: Vec<&ToolCall> = runs.flat_map(|run| &run.tool_calls).collect();
    if calls.is_empty() || calls.iter().any(|call| call.has_succeeded()) {
        return false;
    }
    !calls.iter().any(|call| call.outcome.was_kept_back())
        || calls.iter().any(|call| call.error.is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::has_every_call_failed;
    use crate::report::testing::{results, row};

    #[test]
    fn a_slip_among_calls_that_never_ran_is_not_the_failure_of_all() {
        for (outcomes, expected) in [
            (["not_executed", "unknown_tool"], false),
            (["blocked", "invalid_json"], false),
            (["blocked", "not_executed"], false),
            (["ok", "tool_error"], false),
            (["blocked", "tool_error"], true),
            (["unknown_tool", "invalid_json"], true),
        ] {
            let calls = outcomes.map(|outcome| json!({"name": "a", "outcome": outcome}));
            let metadata = json!({"traceVersion": 1, "events": [], "toolCalls": calls});
            let run = row("a", true, json!({"response": {"metadata": metadata}}));
            let results = results([vec![run]]);
            assert_eq!(
                has_every_call_failed(results.runs()),
                expected,
                "{outcomes:?}"
            );
        }
    }
}
