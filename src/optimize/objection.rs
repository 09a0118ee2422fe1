//! Why a change must not be kept.

use std::collections::HashSet;

use serde_json::Value;

use super::goal::{Goal, Saving};
use super::split::request_of;
use super::words::Words;
use crate::report::results::{Column, Results};
use crate::report::run::{Run, Score, scores};
use crate::report::stats;
use crate::{json, text};

/// This many words in a row from a request is a quotation.
const QUOTATION: usize = 5;
const ROUNDING: f64 = 1e-9;

/// The mean over tests of each one's pass rate.
pub fn rate_of(column: &Column) -> f64 {
    stats::mean(scores(&column.runs).values().map(Score::rate)).unwrap_or(0.0)
}

pub fn rate(results: &Results) -> f64 {
    stats::mean(results.columns.iter().map(rate_of)).unwrap_or(0.0)
}

/// Words that have a test's request or its answer help only with that test.
pub fn to_copying(old: &Words, new: &Words, tests: &[Value]) -> Option<String> {
    let [old, new] = [old, new].map(|own| text::words(&own.text()));
    let has = |words: &[String], run: &[String]| words.windows(run.len()).any(|own| own == run);
    let is_new = |run: &&[String]| has(&new, run) && !has(&old, run);
    let mut named = HashSet::new();
    let copies = tests.iter().filter_map(|test| {
        let request = text::words(&request_of(test));
        let runs = request.windows(request.len().clamp(3, QUOTATION));
        let rules = json::items(&test["assert"])
            .iter()
            .map(|one| &one["config"])
            .chain([&test["metadata"]["expected"]]);
        let answers = rules
            .flat_map(|own| json::leaves(&own["answer"]))
            .map(|(_, answer)| text::words(&json::as_text(answer)));
        // One plain word, or a small number, may be in any description.
        let is_particular = |words: &Vec<String>| {
            words.len() > 1
                || words
                    .iter()
                    .any(|word| word.len() > 2 && word.contains(char::is_numeric))
        };
        let answers: Vec<_> = answers.filter(is_particular).collect();
        let copied = runs
            .chain(answers.iter().map(Vec::as_slice))
            .find(is_new)?
            .join(" ");
        let name = json::as_text(&test["metadata"]["id"]);
        named
            .insert(copied.clone())
            .then(|| format!("\"{copied}\" from the test {name}"))
    });
    // All are named, so that one more attempt can mend them all.
    let copies: Vec<_> = copies.collect();
    (!copies.is_empty()).then(|| format!("its text copies {}", text::list(copies, 20)))
}

pub fn to_critical_tests(before: &Results, after: &Results) -> Option<String> {
    // A fix in one order of the tools does not make up for a break in the other.
    let flaws = |column: &Column, like: &Run| {
        let alike = |run: &&Run| {
            run.test.id.family == like.test.id.family && run.setting.order == like.setting.order
        };
        column
            .runs
            .iter()
            .filter(alike)
            .filter(|run| !run.passed_every_check())
            .count()
    };
    after.columns.iter().find_map(|new| {
        let old = before.columns.iter().find(|old| old.label == new.label)?;
        let broken = new
            .runs
            .iter()
            .find(|run| run.test.critical && flaws(new, run) > flaws(old, run))?;
        Some(format!(
            "it breaks the critical test {} on {}",
            broken.test.name, new.label
        ))
    })
}

pub fn to_figures(
    goal: Goal,
    before: &Results,
    after: &Results,
    savings: &[Saving],
) -> Option<String> {
    let mut columns = before.columns.iter().zip(&after.columns);
    if let Some((_, worse)) = columns.find(|(old, new)| rate_of(new) < rate_of(old) - ROUNDING) {
        return Some(format!("the pass rate falls on {}", worse.label));
    }
    if let Some(dearer) = savings.iter().find(|own| own.after > own.before + ROUNDING) {
        return Some(format!(
            "it takes more {} on {}",
            json::name_of(goal),
            dearer.label
        ));
    }
    let helps = match goal {
        Goal::PassRate => rate(after) > rate(before) + ROUNDING,
        _ => savings.iter().any(|own| own.after < own.before - ROUNDING),
    };
    (!helps).then(|| "it does not help".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_copied_phrase_is_named_once() {
        let described = |text: &str| Words {
            tools: vec![json!({"name": "find", "description": text})],
            instructions: Vec::new(),
        };
        let requests = ["Where is it?", "Where is it?", "Who has it?", "Is it late?"];
        let tests: Vec<_> = (1..)
            .zip(requests)
            .map(|(id, message)| json!({"vars": {"message": message}, "metadata": {"id": id}}))
            .collect();
        let new = described("Says where is it, and who has it.");
        assert_eq!(
            to_copying(&described("Finds."), &new, &tests).as_deref(),
            Some(r#"its text copies "where is it" from the test 1, "who has it" from the test 3"#)
        );
    }
}
