//! What a pass rate hides.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::calls::ToolCall;
use super::run::{NoticeKind, Remark, Run};
use super::views;
use crate::failure::StopReason;
use crate::record::{RunRecord, Verdict};
use crate::trace::Outcome;

#[derive(Serialize)]
pub struct Notice<'a> {
    pub kind: NoticeKind,
    pub runs: usize,
    pub tests: BTreeSet<&'a str>,
    /// For a kind that is about tools: each with the queries, clients or facts that it is about.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

impl NoticeKind {
    const ALL: [Self; 10] = [
        Self::PassedThoughEveryCallFailed,
        Self::PassedWithNoCall,
        Self::PassedWithNoCheck,
        Self::PassedWithBrokenCheck,
        Self::Refused,
        Self::MaxTurns,
        Self::ChoseAnotherServer,
        Self::MissedBySearch,
        Self::ResultCutByClient,
        Self::ResultViewsDiffer,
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
            _ => run.remarks.iter().any(|remark| remark.kind == self),
        }
    }
}

pub(super) fn remarks(record: &RunRecord) -> Box<[Remark]> {
    let mut remarks = Vec::new();
    let mut add = |kind, tool: &str, detail: &str| {
        remarks.push(Remark {
            kind,
            tool: tool.into(),
            detail: detail.into(),
        })
    };
    for call in record.chosen_elsewhere() {
        add(NoticeKind::ChoseAnotherServer, &call.name, "");
    }
    for tool in record.missed_by_searches() {
        for search in &record.trace.searches {
            add(NoticeKind::MissedBySearch, &tool, &search.query);
        }
    }
    for call in (record.trace.tool_calls.iter())
        .filter(|call| matches!(call.outcome, Outcome::Ok | Outcome::ToolError))
    {
        for client in views::clients_that_cut(call) {
            add(NoticeKind::ResultCutByClient, &call.name, client);
        }
        for fact in views::differences(call) {
            add(NoticeKind::ResultViewsDiffer, &call.name, &fact);
        }
    }
    remarks.into()
}

pub fn notices<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> Vec<Notice<'a>> {
    let of_kind = |kind: NoticeKind| {
        let runs = runs.clone().filter(|run| kind.is_about(run));
        let mut tools: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for remark in runs
            .clone()
            .flat_map(|run| &run.remarks)
            .filter(|remark| remark.kind == kind)
        {
            let details = tools.entry(remark.tool.as_str()).or_default();
            details.extend(Some(remark.detail.as_str()).filter(|detail| !detail.is_empty()));
        }
        Notice {
            tools,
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
