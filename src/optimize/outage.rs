//! Tells the server's lasting errors from an outage, by sending each failed call again.
//!
//! An outage at the start fails tests that later pass, which looks just like a gain. No error's words
//! can rule that out. A call that the server still refuses can.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::Goal;
use crate::config::SOLUTION;
use crate::failure::Result;
use crate::report::row::Row;
use crate::syntax::template::escape;
use crate::trace::{Call, Outcome, Trace};
use crate::{files, json};

/// The key in a test's `metadata` that has its place in the list that was run.
pub const PLACE: &str = "optimizePlace";

pub fn rows_in(results: &Path) -> Result<Vec<Row>> {
    let rows = files::read_data(results)?["results"]["results"].take();
    crate::config::decode("results", rows)
}

/// For each call in `rows` that met the server's error, its test with a solution that ends in that call.
pub fn repeats(rows: &[Row], tests: &[Value], goal: Goal) -> Vec<Value> {
    let mut repeats = BTreeMap::new();
    for row in rows
        .iter()
        .filter(|row| !row.success || goal != Goal::PassRate)
    {
        let (Some(test), trace) = (
            place(row).and_then(|own| tests.get(own)),
            row.record().trace,
        ) else {
            continue;
        };
        let mut steps = Vec::new();
        for call in &trace.tool_calls {
            steps.push(step(call, &trace));
            if call.met_server_error() {
                let mut test = json::pick(test, |key| key == "vars" || key == "options");
                test["options"]["toolOrder"] = "listed".into();
                test["options"]["model"] = SOLUTION.into();
                test["options"]["solution"] = json!(steps);
                test["metadata"] =
                    json!({"column": row.prompt_idx, "steps": steps.len(), "tool": call.name});
                repeats.insert(json::digest(&test), test);
            }
            if call.outcome != Outcome::Ok {
                steps.pop();
            }
        }
    }
    repeats.into_values().collect()
}

/// The tools of those `repeats` that have no row in which their call met an error again.
pub fn not_refused<'a>(rows: &[Row], repeats: &'a [Value]) -> BTreeSet<&'a str> {
    let is_refused = |row: &&Row| {
        let (asked, calls) = (&row.test_case["metadata"], row.record().trace.tool_calls);
        asked["column"] == json!(row.prompt_idx)
            && asked["steps"] == calls.len()
            && calls.last().is_some_and(Call::met_server_error)
    };
    let refused: BTreeSet<_> = rows.iter().filter(is_refused).filter_map(place).collect();
    let others = repeats
        .iter()
        .enumerate()
        .filter(|(own, _)| !refused.contains(own));
    others
        .map(|(_, test)| json::str_of(&test["metadata"]["tool"]))
        .collect()
}

fn place(row: &Row) -> Option<usize> {
    Some(row.test_case["metadata"][PLACE].as_u64()? as usize)
}

/// The new run has a sandbox and named results of its own, so their old values become placeholders.
fn step(call: &Call, trace: &Trace) -> Value {
    let mut named = Vec::new();
    let mut pending = Vec::from_iter(
        trace
            .fixtures
            .iter()
            .map(|(name, value)| (name.clone(), value)),
    );
    while let Some((path, value)) = pending.pop() {
        let is_a_name =
            |(key, _): &(&String, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let fields = json::entries(value).filter(is_a_name);
        pending.extend(fields.map(|(key, inner)| (format!("{path}.{key}"), inner)));
        pending.extend(
            (0..)
                .zip(json::items(value))
                .map(|(index, item)| (format!("{path}[{index}]"), item)),
        );
        named.push((value, format!("{{{{{path}}}}}")));
    }
    let mut args = call.input.clone();
    json::for_each_leaf(&mut args, &mut |leaf| {
        if let Some((_, placeholder)) = named.iter().find(|(value, _)| *value == leaf) {
            *leaf = placeholder.as_str().into();
        } else if let Value::String(text) = leaf {
            *text = escape(text);
            if let Some(sandbox) = &trace.sandbox {
                *text = text.replace(sandbox, "{{sandbox}}");
            }
        }
    });
    json!({"tool": call.name, "server": call.server, "args": args})
}
