//! Whose fault a failing test most likely is.

use std::collections::BTreeMap;

use serde::Serialize;

use super::results::Results;
use super::run::Run;
use crate::failure::Fault;
use crate::text;
use crate::verdict::{Loss, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    Server,
    Description,
    Model,
    User,
    Flaky,
}

#[derive(Serialize)]
pub struct Suspect<'a> {
    pub test: &'a str,
    pub blame: Blame,
    pub evidence: String,
}

pub fn suspects(results: &Results) -> Vec<Suspect<'_>> {
    let mut tests: BTreeMap<&str, BTreeMap<&str, Vec<&Run>>> = BTreeMap::new();
    for column in &results.columns {
        for run in &column.runs {
            tests
                .entry(&run.key)
                .or_default()
                .entry(&column.label)
                .or_default()
                .push(run);
        }
    }
    let mut suspects: Vec<_> = tests.values().filter_map(suspect).collect();
    suspects.sort_by_key(|suspect| (suspect.blame, suspect.test));
    suspects
}

fn suspect<'a>(columns: &BTreeMap<&str, Vec<&'a Run>>) -> Option<Suspect<'a>> {
    let all = || columns.values().flatten().copied();
    let test = &all().next()?.name;
    // A run in which the simulator strayed or the server erred is no evidence about the model.
    let counts = |run: &&&Run| !run.is_lost() && !run.user_strayed && !run.server_erred;
    let score = |runs: &[&Run]| {
        (
            runs.iter()
                .filter(counts)
                .filter(|run| run.verdict == Verdict::Passed)
                .count(),
            runs.iter().filter(counts).count(),
        )
    };
    let scores: Vec<_> = columns
        .iter()
        .map(|(label, runs)| (*label, score(runs)))
        .filter(|(_, (_, judged))| *judged > 0)
        .collect();
    let tally = text::list(
        scores
            .iter()
            .map(|(label, (passed, judged))| format!("{label} {passed}/{judged}")),
        8,
    );
    let never = scores
        .iter()
        .filter(|(_, (passed, _))| *passed == 0)
        .count();
    let first_line =
        |run: &Run| text::clip(run.reason.lines().next().unwrap_or_default(), 200).into_owned();

    let (blame, evidence) = if scores.iter().all(|(_, (passed, judged))| passed == judged) {
        let server = all()
            .find(|run| {
                run.server_erred || run.verdict == Verdict::Lost(Loss::Fault(Fault::Server))
            })
            .map(|run| (Blame::Server, first_line(run)));
        let strayed = || {
            all().find(|run| {
                run.user_strayed || run.verdict == Verdict::Lost(Loss::Fault(Fault::User))
            })
        };
        server.or_else(|| {
            Some((
                Blame::User,
                format!(
                    "the simulated user strayed or failed: {}",
                    first_line(strayed()?)
                ),
            ))
        })?
    } else if let Some((label, _)) = columns.iter().find(|(_, runs)| {
        runs.iter()
            .all(|run| run.verdict == Verdict::Failed && run.wrote_call_as_text)
    }) {
        (
            Blame::Model,
            format!("{label} wrote its call as text ({tally})"),
        )
    } else if never == scores.len() {
        let who = if never == 1 {
            "the only model fails; add a second to be sure"
        } else {
            "every model fails"
        };
        (
            Blame::Description,
            format!("{who} ({tally}){}", pointer(all())),
        )
    } else if never > 0 {
        (Blame::Model, format!("only some models fail ({tally})"))
    } else {
        (Blame::Flaky, format!("repeats disagree ({tally})"))
    };
    Some(Suspect {
        test,
        blame,
        evidence,
    })
}

/// Which words to look at.
fn pointer<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> String {
    let mut selections = runs
        .clone()
        .filter_map(|run| run.selection.as_ref())
        .filter(|selection| selection.expected != selection.selected);
    let of_argument = runs
        .flat_map(|run| &run.wrong_arguments)
        .next()
        .map(|wrong| format!(": look at `{}` of {}", wrong.argument, wrong.tool));
    let of_selection = || {
        selections.next().map(
            |selection| match (&selection.expected, &selection.selected) {
                (Some(expected), Some(selected)) => {
                    format!(": {selected} was chosen over {expected}")
                }
                (Some(expected), None) => format!(": {expected} was not chosen"),
                (None, selected) => {
                    format!(
                        ": {} was chosen where nothing fits",
                        selected.as_deref().unwrap_or_default()
                    )
                }
            },
        )
    };
    of_argument.or_else(of_selection).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::testing::{repeats, results};

    #[test]
    fn the_pattern_of_failures_decides() {
        for (big, small, expected) in [
            ("++", "++", None),
            ("--", "--", Some(Blame::Description)),
            ("++", "--", Some(Blame::Model)),
            ("++", "+-", Some(Blame::Flaky)),
            ("++", "+?", Some(Blame::Server)),
        ] {
            let results = results([repeats("big", "a", big), repeats("small", "a", small)]);
            let blame = suspects(&results).first().map(|suspect| suspect.blame);
            assert_eq!(blame, expected, "{big} {small}");
        }
    }
}
