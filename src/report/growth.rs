//! How the tokens of the catalog and of the results changed between two runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::catalogs::Catalog;
use super::pairing::{self, Pair, Paired};
use super::results::{Column, Results};
use super::run::Run;
use super::stats;
use crate::catalog::estimate_tokens;
use crate::failure::{Failure, Result};
use crate::json;

/// "ok" becoming "Saved it." trebles a tool's result, and costs nothing.
const LEAST_GROWTH_OF_A_TOOL: f64 = 20.0;

/// Each figure is over the tests that both runs have, so a change of tests is no growth.
#[derive(Default, Serialize)]
pub struct Tokens {
    /// The tools and the instructions that a test was offered.
    pub catalog: Option<Size>,
    /// A result that is no error. A model that makes more calls does not change it.
    pub results: Option<Size>,
    /// The same for each tool.
    pub tools: BTreeMap<String, Size>,
    /// Tools whose new results have no old ones to compare with, or were cut by a limit.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unmeasured: BTreeSet<String>,
    /// A test was offered tools or instructions whose words are not in the results.
    #[serde(skip)]
    lacks_words: bool,
}

/// A mean number of tokens.
#[derive(Clone, Copy, Serialize)]
pub struct Size {
    pub before: f64,
    pub after: f64,
}

/// What grew by more than is allowed.
#[derive(Serialize)]
pub struct Excess {
    pub what: String,
    #[serde(flatten)]
    pub size: Size,
}

/// One for each pair of columns, in the order of `compare`.
pub fn tokens(
    Paired {
        before,
        after,
        columns,
        ..
    }: &Paired,
) -> Vec<Tokens> {
    let of_pair = |[old, new]: [&Column; 2]| {
        Tokens::of(
            [old, new],
            [instructions_of(old, before), instructions_of(new, after)],
        )
    };
    columns.iter().copied().map(of_pair).collect()
}

/// In tokens. They are in one row of the provider, which may be in another prompt's column.
fn instructions_of(column: &Column, results: &Results) -> usize {
    let own = results
        .columns
        .iter()
        .filter(|other| other.provider == column.provider);
    let texts = own
        .flat_map(|column| &column.runs)
        .flat_map(|run| &run.instructions);
    texts.map(|text| estimate_tokens(text)).max().unwrap_or(0)
}

impl Tokens {
    fn of(columns: [&Column; 2], instructions: [usize; 2]) -> Self {
        let tests = pairing::tests(columns);
        let mut by_tool: BTreeMap<&str, Vec<Size>> = BTreeMap::new();
        for pair in &tests {
            let [before, after] = pair.each_ref().map(|runs| mean_results(runs));
            for (tool, before) in before {
                if let Some(&after) = after.get(tool) {
                    by_tool
                        .entry(tool)
                        .or_default()
                        .push(Size { before, after });
                }
            }
        }
        let lacks_words = columns
            .iter()
            .zip(instructions)
            .any(|(column, instructions)| {
                column.runs.iter().any(|run| {
                    let lacks_tools =
                        !run.catalog.names.is_empty() && run.catalog.definitions().is_empty();
                    lacks_tools || (run.has_instructions && instructions == 0)
                })
            });
        let new_calls = columns[1].runs.iter().flat_map(|run| &run.tool_calls);
        let unmeasured = new_calls
            .filter(|call| call.has_succeeded() && call.result_tokens.is_some())
            .filter(|call| call.was_cut || !by_tool.contains_key(call.tool.as_str()))
            .map(|call| call.tool.to_string())
            .collect();
        Self {
            unmeasured,
            lacks_words,
            catalog: catalog_size(&tests, instructions).filter(|_| !lacks_words),
            results: Size::mean(&by_tool.values().flatten().copied().collect::<Vec<_>>()),
            tools: by_tool
                .iter()
                .filter_map(|(tool, sizes)| Some(((*tool).to_owned(), Size::mean(sizes)?)))
                .collect(),
        }
    }

    /// `limit` is a share: 0.1 allows a tenth more.
    pub fn excesses(&self, limit: f64) -> Vec<Excess> {
        let excess = |what: &str, size: Option<Size>| {
            let size = size.filter(|size| size.exceeds(limit))?;
            let what = what.to_owned();
            Some(Excess { what, size })
        };
        let mut excesses: Vec<_> = self
            .tools
            .iter()
            .filter(|(_, size)| size.after - size.before >= LEAST_GROWTH_OF_A_TOOL)
            .filter_map(|(tool, size)| excess(&format!("a result of {tool}"), Some(*size)))
            .collect();
        if excesses.is_empty() {
            excesses.extend(excess("a result", self.results));
        }
        excesses.extend(excess("the catalog", self.catalog));
        excesses
    }
}

/// A limit on growth must not pass for lack of anything to measure.
pub fn require_measured(columns: &[Tokens]) -> Result<()> {
    let is_measured = |tokens: &Tokens| tokens.catalog.is_some() || tokens.results.is_some();
    if columns.iter().any(|tokens| tokens.lacks_words) || !columns.iter().any(is_measured) {
        return Err(Failure::config(
            "--max-token-growth needs the descriptions of the tools, and a run lacks them",
        )
        .hint(
            "Our provider puts them in its first row, so compare files that have all their rows.",
        ));
    }
    Ok(())
}

impl Size {
    fn mean(sizes: &[Self]) -> Option<Self> {
        Some(Self {
            before: stats::mean(sizes.iter().map(|size| size.before))?,
            after: stats::mean(sizes.iter().map(|size| size.after))?,
        })
    }

    fn exceeds(self, limit: f64) -> bool {
        // The margin keeps a growth of just the limit from failing on a rounding error.
        self.after > self.before * (1.0 + limit) + 1e-9
    }
}

/// The mean tokens of a result in these runs, by tool.
fn mean_results<'a>(runs: &[&'a Run]) -> BTreeMap<&'a str, f64> {
    let mut by_tool: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for call in runs.iter().flat_map(|run| &run.tool_calls) {
        if let Some(tokens) = call.result_tokens.filter(|_| call.has_succeeded()) {
            by_tool.entry(&call.tool).or_default().push(tokens.into());
        }
    }
    by_tool
        .into_iter()
        .filter_map(|(tool, tokens)| Some((tool, stats::mean(tokens)?)))
        .collect()
}

fn catalog_size(tests: &[Pair], instructions: [usize; 2]) -> Option<Size> {
    let mut counted: HashMap<*const Catalog, usize> = HashMap::new();
    let mut tokens_of = |catalog: &Arc<Catalog>| {
        *counted.entry(Arc::as_ptr(catalog)).or_insert_with(|| {
            let tools = catalog.definitions().iter();
            tools
                .map(|tool| estimate_tokens(&json::to_text(tool)))
                .sum()
        })
    };
    let mut sizes = Vec::new();
    for pair in tests {
        let [before, after] = [0, 1].map(|side| {
            let known = pair[side]
                .iter()
                .filter(|run| !run.catalog.definitions().is_empty());
            let tools = known.map(|run| tokens_of(&run.catalog)).max()?;
            Some((tools + instructions[side]) as f64)
        });
        sizes.extend(
            before
                .zip(after)
                .map(|(before, after)| Size { before, after }),
        );
    }
    Size::mean(&sizes)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::testing::{results, row};

    /// A run whose calls each got a result of this many tokens.
    fn getting(id: &str, calls: &[(&str, usize)]) -> Value {
        let call =
            |(name, size): &(&str, usize)| json!({"name": name, "output": " word".repeat(*size)});
        let metadata = json!({"toolCalls": Value::from_iter(calls.iter().map(call))});
        row(id, true, json!({"response": {"metadata": metadata}}))
    }

    fn excesses(before: Vec<Value>, after: Vec<Value>) -> Vec<String> {
        let tokens = tokens_of(&results([before]), &results([after]));
        let excesses = tokens[0].excesses(0.1);
        excesses.into_iter().map(|excess| excess.what).collect()
    }

    fn tokens_of(before: &Results, after: &Results) -> Vec<Tokens> {
        tokens(&Paired::runs(before, after))
    }

    #[test]
    fn a_result_that_cannot_be_compared_is_named() {
        let before = results([vec![getting("a", &[("list", 10), ("get", 10)])]]);
        let mut after = getting("a", &[("get", 10), ("list_all", 5000)]);
        after["response"]["metadata"]["traceVersion"] = 1.into();
        for call in after["response"]["metadata"]["toolCalls"]
            .as_array_mut()
            .unwrap()
        {
            call["outcome"] = "ok".into();
            call["truncated"] = (call["name"] == "get").into();
        }
        let unmeasured = &tokens_of(&before, &results([vec![after]]))[0].unmeasured;
        assert_eq!(Vec::from_iter(unmeasured), ["get", "list_all"]);
    }

    #[test]
    fn instructions_count_in_whichever_column_they_were_stored() {
        let run = |first: &str| {
            let on = |prompt: &str| {
                let metadata = json!({
                    "traceVersion": 1,
                    "toolDefinitions": [{"name": "list"}],
                    "serverInstructions": (prompt == first).then(|| " word".repeat(100)),
                });
                row(
                    "a",
                    true,
                    json!({"prompt": {"label": prompt}, "response": {"metadata": metadata}}),
                )
            };
            results([vec![on("short"), on("long")]])
        };
        for column in tokens_of(&run("short"), &run("long")) {
            let size = column.catalog.unwrap();
            assert!(size.before == size.after && size.after > 100.0);
        }
    }

    #[test]
    fn instructions_whose_text_is_missing_are_not_taken_for_none() {
        let run = |text: Option<&str>| {
            let metadata = json!({
                "traceVersion": 1,
                "catalog": {"instructionsHash": "a"},
                "toolDefinitions": [{"name": "list"}],
                "serverInstructions": text,
            });
            results([vec![row(
                "a",
                true,
                json!({"response": {"metadata": metadata}}),
            )]])
        };
        let whole = run(Some("Be brief."));
        assert!(require_measured(&tokens_of(&whole, &whole)).is_ok());
        assert!(require_measured(&tokens_of(&whole, &run(None))).is_err());
    }

    #[test]
    fn only_larger_results_for_the_same_tests_are_growth() {
        let before = || vec![getting("a", &[("list", 1000), ("get", 100), ("save", 1)])];
        let none: &[&str] = &[];
        for (after, expected) in [
            (vec![getting("a", &[("list", 1100), ("get", 110)])], none),
            (vec![getting("a", &[("list", 1101)])], &["a result of list"]),
            (
                vec![getting("a", &[("list", 1000), ("get", 130)])],
                &["a result of get"],
            ),
            (vec![getting("a", &[("list", 1000), ("save", 3)])], none),
            (vec![getting("a", &[("save", 3)])], &["a result"]),
            (vec![getting("a", &[("list", 1000), ("list", 1000)])], none),
            (
                vec![
                    getting("a", &[("list", 1000)]),
                    getting("new", &[("list", 9000)]),
                ],
                none,
            ),
        ] {
            assert_eq!(excesses(before(), after), expected);
        }
    }
}
