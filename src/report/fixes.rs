//! The things to fix: every run that did not pass, under the one cause that it shares most widely.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::blame::{Blame, Suspect};
use super::operation::SEPARATOR;
use super::results::Results;
use super::run::Run;
use super::stats;
use crate::catalog::Shape;
use crate::record::{Cause, Suspicion, TestId};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fix<'a> {
    pub cause: String,
    /// Its runs were lost, and so nobody is blamed for a failure.
    pub lost: bool,
    pub blame: Option<Blame>,
    pub runs: usize,
    /// Those of `runs` that have a `knownFailure` reason.
    pub known_failures: usize,
    pub tests: BTreeSet<&'a str>,
    pub providers: Vec<&'a str>,
    pub example: Example<'a>,
    /// The model's steps that went into the errors of the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<usize>,
    /// The server's words to look at.
    pub words: Vec<Words<'a>>,
}

#[derive(Serialize)]
pub struct Example<'a> {
    pub test: &'a str,
    pub provider: &'a str,
    pub reason: &'a str,
}

/// A tool's description, one of its parameter's, or its answer to a call.
#[derive(Default, Serialize)]
pub struct Words<'a> {
    pub tool: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<&'a str>,
    #[serde(rename = "isError", skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    pub text: &'a str,
}

/// A run with the label of its column.
type Placed<'a> = (&'a str, &'a Run);

/// The one that explains the most runs is first.
pub fn fixes<'a>(results: &'a Results, suspects: &[Suspect]) -> Vec<Fix<'a>> {
    let reach = stats::tally(results.runs().flat_map(|run| &run.diagnosis.causes));
    let mut groups: BTreeMap<&Cause, Vec<Placed>> = BTreeMap::new();
    for column in &results.columns {
        for run in &column.runs {
            if let Some(widest) = run
                .diagnosis
                .causes
                .iter()
                .min_by_key(|cause| Reverse(reach[cause]))
            {
                groups.entry(widest).or_default().push((&column.label, run));
            }
        }
    }
    let blames = suspects.iter().map(|one| (one.key, one.blame)).collect();
    let mut fixes: Vec<_> = groups
        .into_iter()
        .map(|(cause, runs)| Fix::of(cause, &runs, &blames))
        .collect();
    fixes.sort_by_key(|fix| Reverse(fix.runs));
    fixes
}

impl<'a> Fix<'a> {
    fn of(cause: &'a Cause, runs: &[Placed<'a>], blames: &HashMap<&TestId, Blame>) -> Self {
        // promptfoo's rows come in the order that they ended, which differs from run to run.
        let (provider, example) = *runs
            .iter()
            .min_by_key(|(_, run)| (!run.setting.is_solution, &run.test.name))
            .expect("a cause has a run");
        let mut providers: Vec<_> = runs.iter().map(|(label, _)| *label).collect();
        providers.dedup();
        Self {
            cause: cause.to_string(),
            lost: example.is_lost(),
            blame: blame_for(cause, runs, blames),
            runs: runs.len(),
            known_failures: runs
                .iter()
                .filter(|(_, run)| run.test.known_failure.is_some() && !run.is_lost())
                .count(),
            tests: runs.iter().map(|(_, run)| run.test.name.as_str()).collect(),
            providers,
            example: Example {
                test: &example.test.name,
                provider,
                reason: &example.reason,
            },
            steps: Some(
                runs.iter()
                    .flat_map(|(_, run)| &run.diagnosis.quote)
                    .map(|quote| quote.steps)
                    .sum(),
            )
            .filter(|steps| *steps > 0),
            words: words_behind(cause, example),
        }
    }
}

fn blame_for(cause: &Cause, runs: &[Placed], blames: &HashMap<&TestId, Blame>) -> Option<Blame> {
    match cause {
        Cause::Lost(..) => return None,
        Cause::Handicap(_) => return Blame::of(cause).or(Some(Blame::Unknown)),
        _ if cause.is_beyond_the_model() => return Blame::of(cause),
        _ => {}
    }
    // Only a blame that most of its tests have speaks for the cause.
    let of_tests = stats::tally(runs.iter().filter_map(|(_, run)| blames.get(&run.test.id)));
    let usual = of_tests
        .into_iter()
        .find(|(_, count)| count * 2 > runs.len());
    let is_open = |blame: &Blame| *blame != Blame::Server || cause.suspicion() == Suspicion::Server;
    Some(
        usual
            .map(|(blame, _)| *blame)
            .filter(is_open)
            .unwrap_or(Blame::Unknown),
    )
}

fn words_behind<'a>(cause: &'a Cause, run: &'a Run) -> Vec<Words<'a>> {
    let description = |name: &String| {
        let generic = name.split(SEPARATOR).next()?;
        let tool = (run.catalog.definition(name)).or(run.catalog.definition(generic))?;
        Some(Words {
            tool: &tool.name,
            text: &tool.description,
            ..Words::default()
        })
    };
    let mut words: Vec<_> = cause.tools().into_iter().filter_map(description).collect();
    words.dedup_by_key(|words| words.tool);
    if let Cause::Argument(wrong) | Cause::Misled(wrong) = cause
        && let Some(text) = parameter_description(run, &wrong.tool, &wrong.argument)
    {
        words = vec![Words {
            tool: &wrong.tool,
            parameter: Some(&wrong.argument),
            text,
            ..Words::default()
        }];
    }
    words.extend(run.diagnosis.quote.iter().map(|quote| Words {
        tool: &quote.tool,
        parameter: None,
        call: Some(&quote.call),
        is_error: quote.is_error,
        text: &quote.answer,
    }));
    words
}

/// `None` when the schema has no such parameter.
fn parameter_description<'a>(run: &'a Run, tool: &str, path: &str) -> Option<&'a str> {
    let mut shape = Shape::of(&run.catalog.definition(tool)?.input_schema);
    if let Some(own) = shape.property(path) {
        return Some(own.description());
    }
    // A place in a list is no parameter of its own.
    for name in path
        .split('.')
        .filter(|name| name.parse::<usize>().is_err())
    {
        shape = shape.past_lists().property(name)?;
    }
    Some(shape.description())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::blame::suspects;
    use crate::report::testing::{results, row};

    fn broke(id: &str, mut findings: Value, metadata: Value) -> Value {
        findings["failed"] = true.into();
        let grading = json!({"pass": false, "metadata": {"mcpEval": findings}});
        row(
            id,
            false,
            json!({"gradingResult": grading, "response": {"metadata": metadata}}),
        )
    }

    fn causes(rows: Vec<Value>) -> Vec<String> {
        let results = results([rows]);
        let fixes = fixes(&results, &suspects(&results));
        let words = |fix: &Fix| format!("{} {}", fix.runs, fix.cause);
        fixes.iter().map(words).collect()
    }

    #[test]
    fn a_run_is_under_the_cause_that_it_shares_most_widely() {
        let wrong = |id, arguments: &[&str]| {
            let all = arguments
                .iter()
                .map(|name| json!({"tool": "lend", "argument": name}));
            broke(
                id,
                json!({"wrongArguments": Value::from_iter(all)}),
                json!({}),
            )
        };
        assert_eq!(
            causes(vec![
                wrong("a", &["card", "title"]),
                wrong("b", &["title"]),
                wrong("c", &["days"])
            ]),
            ["2 lend got a wrong `title`", "1 lend got a wrong `days`"]
        );
    }

    #[test]
    fn an_argument_that_broke_only_its_schema_is_not_the_cause() {
        let findings = json!({"wrongArguments": [{"tool": "find", "argument": "subject"}]});
        let call = json!({"name": "find", "schemaErrors": ["/language: too short"]});
        assert_eq!(
            causes(vec![broke("a", findings, json!({"toolCalls": [call]}))]),
            ["1 find got a wrong `subject`"]
        );
    }

    #[test]
    fn words_are_not_blamed_for_what_they_cannot_cure() {
        let findings = || json!({"selection": {"expected": "lend", "selected": null}});
        let trouble = json!({"name": "find", "outcome": "tool_error", "output": "HTTP 503"});
        assert_eq!(
            causes(vec![
                broke("a", findings(), json!({"toolCalls": [trouble]})),
                broke(
                    "b",
                    findings(),
                    json!({"warnings": [{"code": "call_as_text"}]})
                ),
                broke("c", findings(), json!({"fault": "api"})),
                broke("d", findings(), json!({})),
            ]),
            [
                "1 The model's API failed",
                "1 The model wrote its call as text",
                "1 lend was not chosen",
                "1 find failed on a valid call",
            ]
        );
    }

    #[test]
    fn one_model_on_two_prompts_is_not_a_weaker_model() {
        let on = |prompt, success| row("a", success, json!({"prompt": {"label": prompt}}));
        let results = results([vec![on("short", false), on("long", true)]]);
        assert_eq!(suspects(&results)[0].blame, Blame::Unknown);
    }

    #[test]
    fn lost_runs_are_one_cause_if_only_an_id_differs() {
        let lost = |id, error| {
            row(
                id,
                false,
                json!({"error": error, "response": {"metadata": {"fault": "api"}}}),
            )
        };
        assert_eq!(
            causes(vec![
                lost("a", "HTTP 500 (req_011a2)"),
                lost("b", "HTTP 500 (req_032c9)"),
                lost("c", "HTTP 401"),
            ]),
            ["2 The model's API failed", "1 The model's API failed"]
        );
    }
}
