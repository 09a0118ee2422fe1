//! Tells the server's lasting errors from an outage, by making each failed call again.
//!
//! An outage at the start fails tests that later pass, which looks just like a gain. No error's words
//! can rule that out. A call that still fails can.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::row::Row;
use crate::config::SOLUTION;
use crate::failure::{Failure, Result};
use crate::json;
use crate::record::{as_step, without_particulars};
use crate::redact::MARKER_START;
use crate::trace::{Call, Outcome, Trace};

/// The key in a test's `metadata` that has its place in the list that was run.
pub const PLACE: &str = "optimizePlace";

/// One call or `verify` step that failed, with a test whose solution leads up to it.
pub struct Repeat {
    pub test: Value,
    column: Option<usize>,
    /// How many the solution must make.
    calls: usize,
    /// Its place in `verify`. Otherwise it is the solution's last call.
    verify_step: Option<usize>,
    name: String,
    error: String,
    /// Its arguments that came from earlier results. A new run may have other ids.
    learned: Vec<String>,
}

/// `rows` are from a run of `tests`.
pub fn repeats(rows: &[Row], tests: &[Value]) -> Result<Vec<Repeat>> {
    let mut repeats = BTreeMap::new();
    for row in rows {
        let test = place(row).and_then(|own| tests.get(own)).ok_or_else(|| {
            Failure::config("a result of the start does not say which test it is from")
                .hint("Start in another folder.")
        })?;
        let trace = row.record().trace;
        let calls = trace.tool_calls.iter().map(|call| (call, None));
        let checks = (0..)
            .zip(&trace.verify)
            .map(|(index, step)| (step, Some(index)));
        let mut done: Vec<&Call> = Vec::new();
        for (call, verify_step) in calls.chain(checks) {
            let last = Some(call).filter(|_| verify_step.is_none());
            if has_failed(call) {
                let steps = done
                    .iter()
                    .copied()
                    .chain(last)
                    .map(|own| as_step(own, &trace));
                let mut test = json::pick(test, |key| key == "vars" || key == "options");
                json::merge(
                    &mut test["options"],
                    json!({"model": SOLUTION, "toolOrder": "listed"}),
                );
                let steps = Vec::from_iter(steps);
                // A secret is only a marker here, so such calls are not made, and are not shown to fail.
                let has_secret = json::to_text(&steps).contains(MARKER_START);
                test["options"]["solution"] = json!(if has_secret { &[] } else { &steps[..] });
                let values = json::leaves(&call.input)
                    .into_iter()
                    .map(|(_, own)| json::as_text(own).into_owned());
                let repeat = Repeat {
                    column: row.prompt_idx,
                    calls: steps.len(),
                    name: if last.is_some() {
                        call.name.clone()
                    } else {
                        "a `verify` step".into()
                    },
                    error: error_of(call, &trace),
                    learned: values
                        .filter(|value| done.iter().any(|own| own.output.contains(value)))
                        .collect(),
                    verify_step,
                    test,
                };
                repeats.insert(
                    json::digest((&repeat.test, repeat.column, verify_step)),
                    repeat,
                );
            }
            done.extend(last.filter(|call| call.outcome == Outcome::Ok));
        }
    }
    Ok(repeats.into_values().collect())
}

/// The names of those `repeats` that `rows` do not show to fail again.
pub fn not_lasting<'a>(rows: &[Row], repeats: &'a [Repeat]) -> BTreeSet<&'a str> {
    let is_shown = |row: &&Row| {
        let repeat = place(row).and_then(|own| repeats.get(own));
        repeat.is_some_and(|own| own.column == row.prompt_idx && own.fails_in(&row.record().trace))
    };
    let shown: BTreeSet<_> = rows.iter().filter(is_shown).filter_map(place).collect();
    let others = repeats
        .iter()
        .enumerate()
        .filter(|(own, _)| !shown.contains(own));
    others.map(|(_, repeat)| repeat.name.as_str()).collect()
}

impl Repeat {
    fn fails_in(&self, trace: &Trace) -> bool {
        let calls = &trace.tool_calls;
        let (call, earlier) = match self.verify_step {
            Some(index) => (trace.verify.get(index), &calls[..]),
            None => (calls.last(), &calls[..calls.len().saturating_sub(1)]),
        };
        // With an id of the old run, any call would fail. Then only the same error shows anything.
        let is_the_same_call =
            (self.learned.iter()).all(|value| earlier.iter().any(|own| own.output.contains(value)));
        // That a result reads like an error is a guess, so it too must be the same one.
        let fails = |call: &Call| {
            (call.met_server_error() && is_the_same_call)
                || (has_failed(call) && error_of(call, trace) == self.error)
        };
        calls.len() == self.calls && call.is_some_and(fails)
    }
}

fn has_failed(call: &Call) -> bool {
    call.met_server_error() || (call.outcome == Outcome::Ok && call.reads_like_an_error())
}

fn error_of(call: &Call, trace: &Trace) -> String {
    without_particulars(&call.output, &call.input, trace)
}

fn place(row: &Row) -> Option<usize> {
    Some(row.test_case["metadata"][PLACE].as_u64()? as usize)
}
