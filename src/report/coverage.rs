//! The tools and parameters that no test exercised.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::calls::PARAMETER_DEPTH;
use super::catalogs;
use super::run::Run;
use super::server::calls_of;
use crate::catalog::Shape;
use crate::failure::StopReason;
use crate::trace::PossibleOutcomes;
use crate::{json, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage<'a> {
    /// How many tools the model was offered.
    #[serde(skip)]
    pub offered: usize,
    pub never_called: Vec<&'a str>,
    pub never_expected: Vec<&'a str>,
    /// Of the tools that were called.
    pub unused_parameters: BTreeMap<&'a str, BTreeSet<String>>,
}

impl<'a> Coverage<'a> {
    /// A run that broke was never graded, so `all_runs` has its test's rules from other columns.
    pub fn of(
        runs: impl Iterator<Item = &'a Run>,
        all_runs: impl Iterator<Item = &'a Run>,
    ) -> Self {
        let runs: Vec<_> = runs
            .filter(|run| run.stop_reason != StopReason::StepsOnly)
            .collect();
        let catalogs = catalogs::distinct(runs.iter().map(|run| &run.catalog));
        let offered = offered(&runs);

        let mut sent: BTreeMap<&str, HashSet<&str>> = BTreeMap::new();
        for call in calls_of(runs.iter().copied()) {
            let paths = call.parameters.iter().map(String::as_str);
            sent.entry(&call.tool).or_default().extend(paths);
        }
        let mut unused_parameters: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for tool in catalogs.iter().flat_map(|catalog| catalog.definitions()) {
            if let Some(sent) = sent.get(&*tool.name) {
                for path in unused(&Shape::of(&tool.input_schema), "", 1, sent) {
                    unused_parameters
                        .entry(&*tool.name)
                        .or_default()
                        .insert(path);
                }
            }
        }

        let tests: HashSet<_> = runs.iter().map(|run| &run.test.id).collect();
        let required: HashSet<_> = all_runs
            .filter(|run| tests.contains(&run.test.id))
            .flat_map(|run| run.required_tools.iter().chain(&run.test.solution_tools))
            .collect();
        let is_required = |tool: &str| required.iter().any(|glob| text::glob_matches(glob, tool));
        let tools = || offered.iter().copied();
        Self {
            offered: offered.len(),
            never_called: tools().filter(|tool| !sent.contains_key(tool)).collect(),
            never_expected: tools().filter(|tool| !is_required(tool)).collect(),
            unused_parameters,
        }
    }
}

fn offered<'a>(runs: &[&'a Run]) -> BTreeSet<&'a str> {
    let catalogs = catalogs::distinct(runs.iter().map(|run| &run.catalog));
    let own = catalogs.into_iter().flat_map(|catalog| {
        let is_own = |name: &&String| !catalog.neighbours.contains(name);
        catalog.names.iter().filter(is_own)
    });
    own.map(String::as_str).collect()
}

/// A call that was blocked, stubbed or only chosen shows nothing of its tool.
pub fn never_run(runs: &[&Run]) -> BTreeSet<String> {
    let calls = calls_of(runs.iter().copied());
    let sent = calls.filter(|call| PossibleOutcomes::SENT.contains(&call.outcome));
    let sent: BTreeSet<_> = sent.map(|call| call.tool.as_str()).collect();
    offered(runs)
        .difference(&sent)
        .map(|tool| (*tool).to_owned())
        .collect()
}

/// What is inside an unused parameter goes without saying.
fn unused(shape: &Shape, outer: &str, depth: usize, sent: &HashSet<&str>) -> Vec<String> {
    let mut paths = Vec::new();
    for name in shape.names() {
        let path = json::join_path(outer, name);
        if !sent.contains(&*path) {
            paths.push(path);
        } else if let Some(inner) = shape.property(name).filter(|_| depth < PARAMETER_DEPTH) {
            paths.extend(unused(&inner.past_lists(), &path, depth + 1, sent));
        }
    }
    paths
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::report::testing::{results, row};

    #[test]
    fn parameters_are_followed_through_lists_and_references() {
        let schema = json!({
            "properties": {"items": {"type": "array", "items": {"$ref": "#/$defs/item"}}, "note": {}, "page": {"properties": {"size": {}}}},
            "$defs": {"item": {"properties": {"id": {}, "count": {}, "colour": {}}}},
        });
        let metadata = json!({
            "catalog": {"tools": ["order", "cancel"]},
            "toolDefinitions": [{"name": "order", "inputSchema": schema}],
            "toolCalls": [{"name": "order", "input": {"items": [{"id": 1}, {"count": 2}], "note": null}}],
        });
        let grading = json!({"pass": true, "metadata": {"mcpEval": {"requiredTools": ["can*"]}}});
        let more = json!({"response": {"metadata": metadata}, "gradingResult": grading});
        let results = results([vec![row("a", true, more)]]);
        assert_eq!(
            json!(Coverage::of(results.runs(), results.runs())),
            json!({
                "neverCalled": ["cancel"],
                "neverExpected": ["order"],
                "unusedParameters": {"order": ["items.colour", "note", "page"]},
            })
        );
    }
}
