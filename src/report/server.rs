//! The server's side of a set of runs: what each tool cost, and how its errors were taken.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::calls::ToolCall;
use super::run::Run;
use super::stats;
use crate::trace::Outcome;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolFigures<'a> {
    pub name: &'a str,
    pub calls: usize,
    pub errors: usize,
    /// The errors after which the model's next call to the tool succeeded.
    pub recovered: usize,
    pub latency_ms: Latency,
    pub result_tokens: ResultTokens,
}

/// `None` when no call reached the server.
#[derive(Serialize)]
pub struct Latency {
    pub p50: Option<u32>,
    pub p95: Option<u32>,
}

#[derive(Serialize)]
pub struct ResultTokens {
    pub mean: Option<f64>,
    pub max: Option<u32>,
    pub total: u64,
}

#[derive(Serialize)]
pub struct CountedError<'a> {
    pub tool: &'a str,
    pub text: &'a str,
    pub count: usize,
    pub recovered: usize,
    /// The words are a stub's, and not the server's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stubbed: bool,
}

/// Lost runs count too, since the server answered them all the same.
pub(super) fn calls_of<'a>(
    runs: impl Iterator<Item = &'a Run>,
) -> impl Iterator<Item = &'a ToolCall> {
    runs.flat_map(|run| &run.tool_calls).filter(|call| {
        call.outcome != Outcome::UnknownTool && !call.tool.is_empty() && !call.is_elsewhere
    })
}

/// The tools that were called. The one with the most result tokens is first.
pub fn tools<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<ToolFigures<'a>> {
    let mut by_tool: BTreeMap<&str, Vec<&ToolCall>> = BTreeMap::new();
    for call in calls_of(runs) {
        by_tool.entry(&call.tool).or_default().push(call);
    }
    let mut tools: Vec<_> = by_tool
        .into_iter()
        .map(|(name, calls)| ToolFigures::of(name, &calls))
        .collect();
    tools.sort_by_key(|tool| Reverse((tool.result_tokens.total, tool.calls)));
    tools
}

impl<'a> ToolFigures<'a> {
    fn of(name: &'a str, calls: &[&ToolCall]) -> Self {
        let mut latencies: Vec<_> = calls.iter().filter_map(|call| call.latency_ms).collect();
        latencies.sort_unstable();
        let tokens = calls.iter().filter_map(|call| call.result_tokens);
        Self {
            name,
            calls: calls.len(),
            errors: calls.iter().filter(|call| call.error.is_some()).count(),
            recovered: calls.iter().filter(|call| call.was_recovered_from).count(),
            latency_ms: Latency {
                p50: stats::percentile(&latencies, 50),
                p95: stats::percentile(&latencies, 95),
            },
            result_tokens: ResultTokens {
                mean: stats::mean(tokens.clone().map(f64::from)),
                max: tokens.clone().max(),
                total: tokens.map(u64::from).sum(),
            },
        }
    }
}

/// The error that most often left the model stuck is first.
pub fn errors<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<CountedError<'a>> {
    let mut by_pattern = BTreeMap::new();
    for call in calls_of(runs) {
        let Some(error) = &call.error else { continue };
        let stubbed = call.outcome == Outcome::Stubbed;
        let counted = by_pattern
            .entry((&call.tool, &error.pattern, stubbed))
            .or_insert(CountedError {
                tool: &call.tool,
                text: &error.text,
                count: 0,
                recovered: 0,
                stubbed,
            });
        if counted.text != error.text {
            counted.text = &error.pattern;
        }
        counted.count += 1;
        counted.recovered += usize::from(call.was_recovered_from);
    }
    let mut errors: Vec<_> = by_pattern.into_values().collect();
    errors.sort_by_key(|error| Reverse((error.count - error.recovered, error.count)));
    errors
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::testing::{results, row};

    /// A run with these calls, each `[tool, step, outcome, output]`.
    fn calling(calls: Value) -> Value {
        let call = |(index, call): (usize, &Value)| {
            json!({
                "name": call[0], "step": call[1], "outcome": call[2], "output": call[3],
                "input": {"id": index}, "is_error": call[2] != "ok", "latencyMs": 10 * (index + 1),
            })
        };
        let calls: Vec<_> = calls
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
            .map(call)
            .collect();
        let metadata = json!({"traceVersion": 1, "events": [], "toolCalls": calls});
        row("a", true, json!({"response": {"metadata": metadata}}))
    }

    #[test]
    fn only_the_next_try_after_reading_an_error_recovers_from_it() {
        for (calls, recovered) in [
            (
                json!([
                    ["a", 1, "tool_error", "No"],
                    ["b", 2, "ok", ""],
                    ["a", 3, "ok", ""]
                ]),
                1,
            ),
            (
                json!([
                    ["a", 1, "tool_error", "No"],
                    ["a", 2, "tool_error", "No"],
                    ["a", 3, "ok", ""]
                ]),
                1,
            ),
            (json!([["a", 1, "tool_error", "No"], ["a", 1, "ok", ""]]), 0),
            (json!([["a", 1, "tool_error", "No"], ["b", 2, "ok", ""]]), 0),
            (
                json!([["a", 1, "tool_error", "No"], ["a", 2, "blocked", ""]]),
                0,
            ),
        ] {
            let results = results([vec![calling(calls.clone())]]);
            assert_eq!(errors(results.runs())[0].recovered, recovered, "{calls}");
        }
    }

    #[test]
    fn what_we_said_in_its_place_is_not_counted_against_the_server() {
        let results = results([vec![calling(json!([
            ["a", 1, "ok", "one two"],
            ["a", 2, "ok", "one two three four"],
            ["a", 3, "blocked", "The call was blocked"],
            ["a", 4, "invalid_json", "That is no JSON"],
            ["a", 5, "stubbed", "Denied"],
            ["b", 6, "unknown_tool", "No such tool"],
        ]))]]);
        assert_eq!(
            json!(tools(results.runs())),
            json!([{
                "name": "a", "calls": 5, "errors": 1, "recovered": 0,
                "latencyMs": {"p50": 10, "p95": 20},
                "resultTokens": {"mean": 3.0, "max": 4, "total": 6},
            }])
        );
        assert_eq!(
            json!(errors(results.runs())),
            json!([{"tool": "a", "text": "Denied", "count": 1, "recovered": 0, "stubbed": true}])
        );
    }

    #[test]
    fn errors_that_differ_only_in_an_argument_are_one() {
        let results = results([vec![calling(json!([
            ["a", 1, "tool_error", "No ticket 0"],
            ["a", 2, "tool_error", "No ticket 1"],
            ["a", 3, "tool_error", "HTTP 404"],
            ["a", 4, "tool_error", "HTTP 403"],
        ]))]]);
        let texts: Vec<_> = errors(results.runs())
            .iter()
            .map(|error| (error.text, error.count))
            .collect();
        assert_eq!(
            texts,
            [("No ticket …", 2), ("HTTP 403", 1), ("HTTP 404", 1)]
        );
    }
}
