//! Which failures may come from an outage that the other side of a comparison did not meet.

use std::collections::{HashMap, HashSet};

use super::calls::ToolCall;
use super::listed::Listed;
use super::pairing::Pair;
use super::results::Results;
use super::run::Run;
use crate::failure::Fault;
use crate::record::{Cause, ErrorKind, MASK};
use crate::text;

/// Signs that a baseline met an outage which one rival did not.
pub struct Outage<'a> {
    /// The baseline's errors at calls that succeeded for the rival, in the same test and after the
    /// same calls. Whatever their words, the model did not cause those.
    errors: HashSet<&'a str>,
    /// Tools that were called in a passing run of the rival, but in none of the baseline. Empty if
    /// the two share their servers.
    tools: HashSet<&'a str>,
}

impl<'a> Outage<'a> {
    pub fn in_baseline(tests: &[Pair<'a>], listed: &Listed) -> Self {
        let calls = |runs: &[&'a Run]| Vec::from_iter(runs.iter().flat_map(|run| &run.tool_calls));
        let mut errors = HashSet::new();
        for [baseline, rival] in tests {
            let answered = calls(rival).into_iter().filter(|call| call.has_succeeded());
            let answered: HashSet<_> = answered.map(|call| call.route).collect();
            let same = calls(baseline)
                .into_iter()
                .filter(|call| answered.contains(&call.route));
            errors.extend(same.filter_map(error_of));
        }
        let working = |side: usize| -> HashSet<_> {
            let runs = tests.iter().flat_map(|pair| &pair[side]).copied();
            let passed = Vec::from_iter(runs.filter(|run| run.has_passed() == Some(true)));
            calls(&passed)
                .iter()
                .map(|call| call.tool.as_str())
                .collect()
        };
        let mut tools = &working(1) - &working(0);
        tools.retain(|_| !listed.has_one_server());
        Self { errors, tools }
    }

    pub fn was_met_in(&self, [baseline, rival]: &Pair) -> bool {
        let is_dead = |tool: &String| {
            // An error that the rival met too is no outage of one side.
            let mut calls = rival.iter().flat_map(|run| &run.tool_calls);
            self.tools.contains(tool.as_str())
                && !calls.any(|call| *call.tool == *tool && call.error.is_some())
        };
        baseline.iter().any(|run| {
            let mut errors = run.tool_calls.iter().filter_map(error_of);
            run.met_server_trouble()
                || errors.any(|error| self.errors.contains(error))
                || matches!(run.cause(), Some(Cause::Error(ErrorKind::Refusal | ErrorKind::Unmarked, tool, _)) if is_dead(tool))
        })
    }
}

/// Drops each run that failed for a reason that its test did not have in `first`: a new error, or a
/// recording that no longer fits. Such a run says nothing about the change. Returns one such reason.
pub fn drop_new_errors(results: &mut Results, first: &Results) -> Option<String> {
    let mut by_test: HashMap<_, Vec<_>> = HashMap::new();
    for run in first.runs() {
        by_test
            .entry(run.test.id.family.clone())
            .or_default()
            .push(run);
    }
    let new_error = |run: &Run| {
        let (cause, earlier) = (run.cause()?, by_test.get(&run.test.id.family)?);
        if run.fault == Some(Fault::Recording) {
            return Some("the server no longer answers as it did at the start, and its old code cannot be run. If only ids or times differ, declare them in `recording.volatile`".into());
        }
        let met = |error: &str| format!("it met a new error: {}", text::one_line(error));
        if run.is_lost() {
            let is_known = earlier.iter().any(|own| own.verdict() == run.verdict());
            return (!is_known).then(|| met(&cause.to_string()));
        }
        let known = Vec::from_iter(
            earlier
                .iter()
                .flat_map(|own| &own.tool_calls)
                .filter_map(error_of),
        );
        let mut errors = run.tool_calls.iter().filter_map(error_of);
        errors.find(|error| !is_among(&known, error)).map(met)
    };
    let found = results.runs().find_map(new_error);
    for column in &mut results.columns {
        column.runs.retain(|run| new_error(run).is_none());
    }
    found
}

/// Whether `error` is one of `known`, word for word. Only what is seen to vary may differ: a masked
/// value, the one word in which two known errors differ, and the folder of a path, as in a copy.
fn is_among(known: &[&str], error: &str) -> bool {
    fn words(error: &str) -> Vec<&str> {
        let all = error.split_whitespace();
        all.filter_map(|word| word.rsplit(['/', '\\']).next())
            .collect()
    }
    let known = Vec::from_iter(known.iter().map(|own| words(own)));
    let differences = |a: &[&str], b: &[&str]| {
        (a.len() == b.len()).then(|| Vec::from_iter((0..a.len()).filter(|at| a[*at] != b[*at])))
    };
    known.iter().any(|own| {
        let varies = |at: &usize| {
            own[*at].contains(MASK)
                || known
                    .iter()
                    .any(|other| differences(own, other) == Some(vec![*at]))
        };
        differences(own, &words(error)).is_some_and(|all| all.iter().all(varies))
    })
}

fn error_of(call: &ToolCall) -> Option<&str> {
    Some(&call.error.as_ref()?.pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_known_only_if_it_differs_where_it_was_seen_to_vary() {
        assert!(!is_among(
            &["MCP error -32603: down"],
            "MCP error -32603: invalid"
        ));
        let known = [
            "No row, request qzx",
            "No row, request abc",
            "No file /app/a.txt",
        ];
        assert!(is_among(&known, "No row, request wvk"));
        assert!(is_among(&known, "No file /copy/app/a.txt"));
        assert!(!is_among(&known, "No access, request wvk"));
        assert!(!is_among(&known, "No file /app/b.txt"));
        assert!(is_among(&[&format!("Lost {MASK}")], "Lost wvk"));
    }
}
