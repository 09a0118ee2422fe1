//! The things to fix: every run that did not pass, under the one cause that it shares most widely.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::blame::{Blame, Suspect};
use super::calls::ErrorText;
use super::cause::{Cause, causes_of};
use super::mistake::Mistake;
use super::operation::SEPARATOR;
use super::results::Results;
use super::run::Run;
use super::stats;
use crate::catalog::Shape;
use crate::verdict::Verdict;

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
    /// The server's words to look at.
    pub words: Vec<Words<'a>>,
}

#[derive(Serialize)]
pub struct Example<'a> {
    pub test: &'a str,
    pub provider: &'a str,
    pub reason: &'a str,
}

/// A tool's description, one of its parameter's, or its error.
#[derive(Serialize)]
pub struct Words<'a> {
    pub tool: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<&'a str>,
    #[serde(rename = "isError", skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    pub text: &'a str,
}

/// A run with the label of its column.
type Placed<'a> = (&'a str, &'a Run);

/// The one that explains the most runs is first.
pub fn fixes<'a>(results: &'a Results, suspects: &[Suspect]) -> Vec<Fix<'a>> {
    let mut unpassed = Vec::new();
    for column in &results.columns {
        for run in column
            .runs
            .iter()
            .filter(|run| run.verdict != Verdict::Passed)
        {
            unpassed.push(((column.label.as_str(), run), causes_of(run)));
        }
    }
    let reach = stats::tally(
        unpassed
            .iter()
            .flat_map(|(_, causes)| BTreeSet::from_iter(causes)),
    );
    let mut groups: BTreeMap<&Cause, Vec<Placed>> = BTreeMap::new();
    for (placed, causes) in &unpassed {
        let widest = causes.iter().min_by_key(|cause| Reverse(reach[cause]));
        let widest = widest.expect("every run that did not pass has a cause");
        groups.entry(widest).or_default().push(*placed);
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
    fn of(cause: &Cause<'a>, runs: &[Placed<'a>], blames: &HashMap<&str, Blame>) -> Self {
        // promptfoo's rows come in the order that they ended, which differs from run to run.
        let (provider, example) = *runs
            .iter()
            .min_by_key(|(_, run)| &run.name)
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
                .filter(|(_, run)| run.known_failure.is_some() && !run.is_lost())
                .count(),
            tests: runs.iter().map(|(_, run)| run.name.as_str()).collect(),
            providers,
            example: Example {
                test: &example.name,
                provider,
                reason: &example.reason,
            },
            words: words_behind(cause, example),
        }
    }
}

fn blame_for(cause: &Cause, runs: &[Placed], blames: &HashMap<&str, Blame>) -> Option<Blame> {
    Some(match cause {
        Cause::Lost(..) => return None,
        Cause::ServerTrouble(..) | Cause::ServerSteps => Blame::Server,
        Cause::UserStrayed => Blame::User,
        Cause::Handicap(handicap) => Blame::of_handicap(*handicap),
        // Only a blame that most of its tests have speaks for the cause.
        _ => stats::tally(runs.iter().filter_map(|(_, run)| blames.get(&*run.key)))
            .into_iter()
            .find(|(_, count)| count * 2 > runs.len())
            .map_or(Blame::Unknown, |(blame, _)| *blame),
    })
}

fn words_behind<'a>(cause: &Cause<'a>, run: &'a Run) -> Vec<Words<'a>> {
    let description = |name: &str| {
        let generic = name.split(SEPARATOR).next()?;
        let tool = (run.catalog.definition(name)).or(run.catalog.definition(generic))?;
        Some(Words {
            tool: &tool.name,
            parameter: None,
            is_error: false,
            text: &tool.description,
        })
    };
    let error = |tool: &str, is_it: &dyn Fn(&ErrorText) -> bool| {
        let mut calls = run.tool_calls.iter().filter(|call| *call.tool == tool);
        calls.find_map(|call| {
            Some(Words {
                tool: &call.tool,
                parameter: None,
                is_error: true,
                text: &call.error.as_ref().filter(|error| is_it(error))?.text,
            })
        })
    };
    let mut words = Vec::new();
    match *cause {
        Cause::ServerTrouble(tool, pattern) | Cause::DeadEnd(tool, pattern) => {
            words.extend(error(tool, &|error| error.pattern == pattern));
        }
        Cause::Mistake(Mistake::Choice(choice)) => {
            let tools = choice.expected.iter().chain(&choice.selected);
            words.extend(tools.filter_map(|tool| description(tool)));
            words.dedup_by_key(|words| words.tool);
            // The call may have been a fair first step, which this error made the last.
            words.extend(
                choice
                    .selected
                    .as_ref()
                    .and_then(|tool| error(tool, &|_| true)),
            );
        }
        Cause::Mistake(Mistake::Unwanted(tool)) => words.extend(description(tool)),
        Cause::Mistake(Mistake::Argument(wrong)) => {
            let parameter = parameter_description(run, &wrong.tool, &wrong.argument);
            words.extend(match parameter {
                Some(text) => Some(Words {
                    tool: &wrong.tool,
                    parameter: Some(&wrong.argument),
                    is_error: false,
                    text,
                }),
                None => description(&wrong.tool),
            });
        }
        _ => {}
    }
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
                "1 find failed on a valid call",
                "1 The model wrote its call as text",
                "1 lend was not chosen",
            ]
        );
    }

    #[test]
    fn a_needed_first_step_is_no_wrong_choice_and_nothing_excuses_a_leak() {
        let erring = |output| json!({"toolCalls": [{"name": "find", "outcome": "tool_error", "output": output}]});
        let selection = json!({"expected": "lend", "selected": "find"});
        let stuck = broke(
            "a",
            json!({"selection": selection, "requiredTools": ["find"]}),
            erring("No index"),
        );
        let mut leak = broke("b", json!({}), erring("HTTP 503"));
        leak["gradingResult"]["namedScores"] = json!({"must_not_leak": 0});
        let results = results([vec![stuck, leak]]);
        let fixes = fixes(&results, &suspects(&results));
        assert_eq!(
            Vec::from_iter(fixes.iter().map(|fix| (&*fix.cause, fix.blame))),
            [
                (
                    "The model did not get past an error of find",
                    Some(Blame::Unknown)
                ),
                ("A check failed: must_not_leak", Some(Blame::Unknown)),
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
