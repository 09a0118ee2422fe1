//! What the diagnoses of the training runs add up to: where to look next, and whether a change helped.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::split::request_of;
use crate::catalog::Tool;
use crate::record::{Cause, Verdict, WrongArgument};
use crate::report::fixes::{self, Fix};
use crate::report::results::{Column, Results};
use crate::report::run::{Run, Score, scores};
use crate::report::{blame, pairing};
use crate::{json, report::stats, text};

/// Of the failures of one tool, and again of its passes.
const SHOWN: usize = 8;

/// The mean over tests of each one's pass rate.
fn column_accuracy(column: &Column) -> f64 {
    stats::mean(scores(&column.runs).values().map(Score::rate)).unwrap_or(0.0)
}

pub fn accuracy(results: &Results) -> f64 {
    stats::mean(results.columns.iter().map(column_accuracy)).unwrap_or(0.0)
}

/// The target is met when the weakest model meets it.
pub fn lowest_accuracy(results: &Results) -> f64 {
    results
        .columns
        .iter()
        .map(column_accuracy)
        .fold(1.0, f64::min)
}

fn is_beyond_words(run: &Run) -> bool {
    run.cause()
        .is_some_and(|cause| cause.is_beyond_the_model() || matches!(cause, Cause::Handicap(_)))
}

pub fn words_may_help(results: &Results) -> bool {
    results
        .runs()
        .any(|run| run.verdict() == Verdict::Failed && !is_beyond_words(run))
}

/// Format 1 searched on every failure, and its stored steps can only be retraced that way.
pub fn lay_all_on_words(results: &mut Results) {
    for run in results.columns.iter_mut().flat_map(|one| &mut one.runs) {
        if let Some(choice) = run.selection.clone().filter(|_| is_beyond_words(run)) {
            run.diagnosis.causes = vec![Cause::Choice(choice.expected, choice.selected)];
        }
    }
}

/// The tool, or the confused pair, whose words a run is about.
fn subject(run: &Run, tools: &[Tool]) -> Vec<String> {
    if is_beyond_words(run) {
        return Vec::new();
    }
    let mut names = run.cause().map(Cause::tools).unwrap_or_default();
    if names.is_empty() {
        names.extend(run.selection.iter().flat_map(|choice| &choice.expected));
    }
    let mut names: Vec<_> = names
        .into_iter()
        .filter(|name| tools.iter().any(|tool| tool.name() == *name))
        .cloned()
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Each subject of failures with their number, the worst first.
pub fn trouble(results: &Results, tools: &[Tool]) -> Vec<(Vec<String>, usize)> {
    let mut counts: BTreeMap<Vec<String>, usize> = BTreeMap::new();
    let failed = results
        .runs()
        .filter(|run| run.verdict() == Verdict::Failed);
    for names in failed.map(|run| subject(run, tools)) {
        if !names.is_empty() {
            *counts.entry(names).or_default() += 1;
        }
    }
    let mut trouble: Vec<_> = counts.into_iter().collect();
    trouble.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    trouble
}

fn name_of(test: &Value) -> String {
    json::as_text(&test["metadata"]["id"]).trim().to_owned()
}

/// The tests whose failures made `focus` a trouble spot.
pub fn failing(results: &Results, tests: &[Value], tools: &[Tool], focus: &[String]) -> Vec<Value> {
    let failed = results
        .runs()
        .filter(|run| run.verdict() == Verdict::Failed && subject(run, tools) == focus);
    let names: Vec<_> = failed.map(|run| &run.test.name).collect();
    tests
        .iter()
        .filter(|test| names.contains(&&name_of(test)))
        .cloned()
        .collect()
}

/// Whether any test in `after` passes more often than it did, on any model.
pub fn fixes_any(before: &Results, after: &Results) -> bool {
    let columns = pairing::Paired::runs(before, after).columns;
    let passes = |runs: &[&Run]| Score::of(runs, Run::has_passed).passed;
    (columns.into_iter().flat_map(pairing::tests)).any(|[old, new]| passes(&new) > passes(&old))
}

/// A training request, as the rewriter is shown it.
pub struct Example {
    /// The tool in focus that it is for. `None` for one that should have gone elsewhere, or
    /// nowhere.
    pub tool: Option<String>,
    /// In quotes, on one line.
    pub request: String,
    pub mistake: Option<Mistake>,
    pub wrong_arguments: Vec<WrongArgument>,
}

pub enum Mistake {
    /// The tool that was chosen instead, if any.
    Choice(Option<String>),
    /// Why the test failed all the same.
    Use(String),
}

impl Example {
    pub fn line(&self) -> String {
        let note = match &self.mistake {
            None => String::new(),
            Some(Mistake::Choice(tool)) => {
                format!(
                    " (failed: it went to {})",
                    tool.as_deref().unwrap_or("no tool")
                )
            }
            Some(Mistake::Use(reason)) => format!(" (failed: {reason})"),
        };
        format!("- {}{note}", self.request)
    }
}

/// Some failures and passes of each tool in `focus`. A pair is told apart from each other, and a
/// single tool from the requests that it took by mistake.
pub fn examples(
    results: &Results,
    tests: &[Value],
    tools: &[Tool],
    focus: &[String],
) -> Vec<Example> {
    let requests: BTreeMap<_, _> = tests
        .iter()
        .map(|test| (name_of(test), request_of(test)))
        .collect();
    // One run a test, a failed one if there is any, in an order that the suite's does not decide.
    let mut chosen: BTreeMap<&str, &Run> = BTreeMap::new();
    for run in results
        .runs()
        .filter(|run| subject(run, tools).iter().any(|name| focus.contains(name)))
    {
        if run.verdict() == Verdict::Failed || !chosen.contains_key(&*run.test.id.family) {
            chosen.insert(&run.test.id.family, run);
        }
    }
    let mut shown: HashMap<(Option<String>, bool), usize> = HashMap::new();
    let example = |run: &Run| {
        let failed = run.verdict() == Verdict::Failed;
        let in_focus = |name: &Option<String>| name.clone().filter(|name| focus.contains(name));
        let (tool, mistake) = match run.cause() {
            None => (Some(in_focus(&run.selection.as_ref()?.expected)?), None),
            Some(Cause::Choice(wanted, called)) => {
                (in_focus(wanted), Some(Mistake::Choice(called.clone())))
            }
            Some(Cause::Stopped(last, wanted)) => (
                in_focus(&Some(wanted.clone())),
                Some(Mistake::Choice(Some(last.clone()))),
            ),
            _ => {
                let reason = text::clip(&text::one_line(&run.reason), 300).into_owned();
                (
                    in_focus(&subject(run, tools).pop()),
                    Some(Mistake::Use(reason)),
                )
            }
        };
        if tool.is_none() && focus.len() > 1 {
            return None;
        }
        let request = Value::from(text::clip(requests.get(&run.test.name)?, 400)).to_string();
        let count = shown.entry((tool.clone(), failed)).or_default();
        *count += 1;
        (*count <= SHOWN).then(|| Example {
            tool,
            request,
            mistake,
            wrong_arguments: run.wrong_arguments.clone(),
        })
    };
    chosen.into_values().filter_map(example).collect()
}

/// As lines of a list. They name tools and checks, and quote no request.
pub fn commonest_mistakes(results: &Results) -> Vec<String> {
    let suspects = blame::suspects(results);
    let fixes = fixes::fixes(results, &suspects);
    let line = |fix: &Fix| format!("- {} ({})", fix.cause, text::count(fix.runs, "failure"));
    fixes.iter().take(SHOWN).map(line).collect()
}

/// Why a change must not be kept, if so.
pub fn objection(before: &Results, after: &Results) -> Option<String> {
    for (old, new) in before.columns.iter().zip(&after.columns) {
        // A fix in one order of the tools does not make up for a break in the other.
        let flaws = |column: &Column, like: &Run| {
            column
                .runs
                .iter()
                .filter(|run| {
                    run.test.id.family == like.test.id.family
                        && run.setting.order == like.setting.order
                })
                .filter(|run| !run.passed_every_check())
                .count()
        };
        if let Some(run) = new
            .runs
            .iter()
            .find(|run| run.test.critical && flaws(new, run) > flaws(old, run))
        {
            return Some(format!(
                "it breaks the critical test {} on {}",
                run.test.name, new.label
            ));
        }
        if column_accuracy(new) < column_accuracy(old) - 1e-9 {
            return Some(format!("it is worse on {}", new.label));
        }
    }
    (accuracy(after) <= accuracy(before) + 1e-9).then(|| "it does not help".into())
}

/// What words alone could not cure.
pub fn advice(results: &Results, tools: &[Tool]) -> Vec<String> {
    let advise = |(names, count): (Vec<String>, usize)| {
        let failures = text::count(count, "failure");
        let mut wrong = results
            .runs()
            .filter(|run| run.verdict() == Verdict::Failed)
            .flat_map(|run| &run.wrong_arguments)
            .filter(|wrong| names.contains(&wrong.tool));
        let requires_an_argument = |tool: &Tool| {
            names.iter().any(|name| name == tool.name())
                && tool.parameters().any(|(name, _)| tool.requires(name))
        };
        match (&names[..], wrong.next()) {
            ([a, b], _) => format!(
                "{a} and {b} are still confused ({failures}). Rename them, or merge them into \
                 one tool with an optional parameter."
            ),
            (_, Some(wrong)) => format!(
                "`{}` of {} is still wrong ({failures}). Rename it, give it an \
                 `enum`, or make it optional.",
                wrong.argument, wrong.tool
            ),
            (names, None) if tools.iter().any(requires_an_argument) => format!(
                "{} is still missed or misused ({failures}). Rename it, or make a \
                 required parameter optional.",
                names.join(", ")
            ),
            (names, None) => format!(
                "{} is still missed or misused ({failures}). Rename it for what it does.",
                names.join(", ")
            ),
        }
    };
    let beyond_words = results.runs().filter(|run| is_beyond_words(run)).count();
    let left_aside = (beyond_words > 0).then(|| {
        format!(
            "No words can cure {}, so no rewrite was tried there. `report` on an iteration's \
             results.json says why.",
            text::count(beyond_words, "training failure")
        )
    });
    let worst = trouble(results, tools).into_iter().take(5);
    worst.map(advise).chain(left_aside).collect()
}
