//! Whose fault a failing test most likely is: a tally of its runs' diagnoses across the columns.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::results::Results;
use super::run::{Run, Score, Setting};
use super::stats;
use crate::record::{Cause, Suspicion, TestId};
use crate::text;
use crate::trace::ToolOrder;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    Server,
    Description,
    Model,
    User,
    Flaky,
    Unknown,
}

impl Blame {
    /// For a cause that one run is enough to show.
    pub fn of(cause: &Cause) -> Option<Self> {
        match cause.suspicion() {
            Suspicion::Server => Some(Self::Server),
            Suspicion::User => Some(Self::User),
            Suspicion::Model => Some(Self::Model),
            Suspicion::Words | Suspicion::Nobody => None,
        }
    }
}

#[derive(Serialize)]
pub struct Suspect<'a> {
    pub test: &'a str,
    #[serde(skip)]
    pub key: &'a TestId,
    pub blame: Blame,
    pub evidence: String,
}

/// One test in one column, with the runs that say something about the model. There is at least one.
struct Cell<'a> {
    label: &'a str,
    provider: &'a str,
    runs: Vec<&'a Run>,
    score: Score,
}

/// By the column's label and its provider.
type RunsByColumn<'a> = BTreeMap<(&'a str, &'a str), Vec<&'a Run>>;

pub fn suspects(results: &Results) -> Vec<Suspect<'_>> {
    let mut tests: BTreeMap<_, RunsByColumn> = BTreeMap::new();
    for column in &results.columns {
        for run in &column.runs {
            let columns = tests.entry(&run.test.id).or_default();
            columns
                .entry((&column.label, &column.provider))
                .or_default()
                .push(run);
        }
    }
    let mut suspects: Vec<_> = tests.values().filter_map(suspect).collect();
    suspects.sort_by_key(|suspect| (suspect.blame, suspect.test));
    suspects
}

fn suspect<'a>(columns: &RunsByColumn<'a>) -> Option<Suspect<'a>> {
    let all: Vec<_> = columns.values().flatten().copied().collect();
    let mut cells = Vec::new();
    for ((label, provider), runs) in columns {
        let runs: Vec<_> = runs
            .iter()
            .copied()
            .filter(|run| run.is_about_the_model())
            .collect();
        let score = Score::of(&runs, Run::has_passed);
        if score.judged > 0 {
            cells.push(Cell {
                label,
                provider,
                runs,
                score,
            });
        }
    }
    let (blame, evidence) = if cells.iter().all(|cell| cell.score.rate() == 1.0) {
        let blamed = all.iter().filter_map(|run| {
            Some((
                Blame::of(run.cause()?)?,
                !run.setting.is_solution,
                &run.reason,
            ))
        });
        let (blame, _, reason) = blamed.min()?;
        let how = if blame == Blame::User {
            "the simulated user strayed or failed: "
        } else {
            ""
        };
        (
            blame,
            format!(
                "{how}{}",
                text::clip(reason.lines().next().unwrap_or_default(), 200)
            ),
        )
    } else {
        let (blame, evidence) = of_the_failures(&cells);
        let is_solved = |run: &&Run| run.setting.is_solution && run.has_passed() == Some(true);
        let solvable = if all.iter().any(is_solved) {
            "; its solution passes"
        } else {
            ""
        };
        (blame, evidence + solvable)
    };
    let test = &all.first()?.test;
    Some(Suspect {
        test: &test.name,
        key: &test.id,
        blame,
        evidence,
    })
}

fn of_the_failures(cells: &[Cell]) -> (Blame, String) {
    let scores = cells
        .iter()
        .map(|cell| format!("{} {}/{}", cell.label, cell.score.passed, cell.score.judged));
    let tally = text::list(scores, 8);
    let (failing, passing): (Vec<_>, Vec<_>) =
        cells.iter().partition(|cell| cell.score.passed == 0);
    if failing.is_empty() {
        if !cells.iter().any(Cell::has_repeats_that_disagree) {
            let evidence = format!("only some orders of the tools fail ({tally})");
            return (Blame::Unknown, evidence);
        }
        let is_shuffled = cells.iter().any(|cell| cell.order() == ToolOrder::Shuffled);
        let how = if is_shuffled {
            ", each with the tools in its own order"
        } else {
            ""
        };
        return (Blame::Flaky, format!("repeats disagree{how} ({tally})"));
    }
    let (handicapped, failing): (Vec<_>, Vec<_>) = failing
        .into_iter()
        .partition(|cell| cell.handicap().is_some());
    if let Some((cell, cause @ Cause::Handicap(handicap))) = (handicapped.first())
        .and_then(|cell| Some((cell, cell.handicap()?)))
        .filter(|_| failing.is_empty())
    {
        let blame = Blame::of(cause).unwrap_or(Blame::Unknown);
        return (blame, format!("{} {handicap} ({tally})", cell.label));
    }
    let shared = shared_cause(&failing);
    let pointer = shared.map_or(String::new(), |cause| format!(": {cause}"));
    let is_offered_alike = |cell: &&Cell| {
        passing
            .iter()
            .any(|other| other.setting().offering == cell.setting().offering)
    };
    if !passing.is_empty()
        && !failing.iter().any(is_offered_alike)
        && !matches!(shared, Some(Cause::NotFound(_)))
    {
        let evidence = format!(
            "the providers differ in their server, skills, search or view of results ({tally}){pointer}"
        );
        return (Blame::Unknown, evidence);
    }
    if fail_by_their_words(&failing, &passing) {
        return (
            Blame::Description,
            format!("only the providers with certain descriptions fail ({tally}){pointer}"),
        );
    }
    let passes_on_another_prompt =
        |cell: &&Cell| passing.iter().any(|other| other.provider == cell.provider);
    if failing.iter().all(passes_on_another_prompt) {
        return (Blame::Unknown, format!("only some prompts fail ({tally})"));
    }
    if !passing.is_empty() {
        let share = |is_alike: fn(&Cell, &Cell) -> bool| {
            passing
                .iter()
                .any(|other| failing.iter().any(|cell| is_alike(cell, other)))
        };
        return if share(|a, b| a.words() == b.words() && a.order() == b.order()) {
            (Blame::Model, format!("only some models fail ({tally})"))
        } else if share(|a, b| a.words() == b.words()) {
            (
                Blame::Unknown,
                format!("the providers read the tools in different orders ({tally})"),
            )
        } else {
            (
                Blame::Unknown,
                format!("the providers differ in both model and descriptions ({tally})"),
            )
        };
    }
    let who = if cells.len() == 1 {
        "the only model fails; add a second to be sure"
    } else {
        "every model fails"
    };
    match shared {
        Some(cause) => {
            let by_words = (cause.suspicion() == Suspicion::Words).then_some(Blame::Description);
            let blame = Blame::of(cause).or(by_words).unwrap_or(Blame::Unknown);
            (blame, format!("{who} ({tally}){pointer}"))
        }
        None => (
            Blame::Unknown,
            format!("{who} ({tally}), and no shared choice or argument explains it"),
        ),
    }
}

impl Cell<'_> {
    fn setting(&self) -> &Setting {
        &self.runs[0].setting
    }

    fn words(&self) -> &str {
        &self.setting().words
    }

    fn order(&self) -> ToolOrder {
        self.setting().order.kind
    }

    fn has_repeats_that_disagree(&self) -> bool {
        let disagree = |a: &Run, b: &Run| {
            a.setting.order.kind == b.setting.order.kind && a.verdict() != b.verdict()
        };
        self.runs
            .iter()
            .any(|a| self.runs.iter().any(|b| disagree(a, b)))
    }

    fn model(&self) -> Option<&str> {
        self.setting().model.as_deref()
    }

    /// The one that every run has.
    fn handicap(&self) -> Option<&Cause> {
        let is_one = |run: &&Run| matches!(run.cause(), Some(Cause::Handicap(_)));
        self.runs[0]
            .cause()
            .filter(|_| self.runs.iter().all(is_one))
    }
}

/// Whether no column passes on the words that the failing ones read, and neither the order nor the
/// model can be the difference: the same one passes on other words, or several fail together.
fn fail_by_their_words(failing: &[&Cell], passing: &[&Cell]) -> bool {
    let fails_by_them = |cell: &&Cell| {
        let in_its_order = || passing.iter().filter(|other| other.order() == cell.order());
        let passes_elsewhere =
            cell.model().is_some() && in_its_order().any(|other| other.model() == cell.model());
        let together = failing
            .iter()
            .filter(|other| other.words() == cell.words())
            .count();
        passing.iter().all(|other| other.words() != cell.words())
            && in_its_order().count() > 0
            && (passes_elsewhere || together > 1)
    };
    failing.iter().any(fails_by_them)
}

/// One that most of the columns have, and that says more than the name of a check.
fn shared_cause<'a>(failing: &[&Cell<'a>]) -> Option<&'a Cause> {
    let of_cell = |cell: &&Cell<'a>| {
        BTreeSet::from_iter(cell.runs.iter().flat_map(|run| &run.diagnosis.causes))
    };
    let columns = stats::tally(failing.iter().flat_map(of_cell)).into_iter();
    let shared = columns.filter(|(cause, columns)| {
        columns * 2 > failing.len() && !matches!(cause, Cause::Check(_))
    });
    Some(
        shared
            .min_by_key(|(_, columns)| std::cmp::Reverse(*columns))?
            .0,
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json;
    use crate::report::testing::{repeats, results};

    /// Runs of one test by `model` on `words`. Each that fails has `failure` laid over it.
    fn column(model: &str, words: &str, outcomes: &str, failure: &Value) -> Vec<Value> {
        let mut rows = repeats(&format!("{model} {words}"), "a", outcomes);
        for row in &mut rows {
            json::merge(
                row,
                json!({"provider": {"id": model}, "response": {"metadata": {"catalog": {"hash": words}}}}),
            );
            if row["success"] == false {
                json::merge(row, failure.clone());
            }
        }
        rows
    }

    fn broke(mut findings: Value) -> Value {
        findings["failed"] = true.into();
        json!({"gradingResult": {"metadata": {"mcpEval": findings}}})
    }

    fn chose(tool: &str) -> Value {
        broke(json!({"selection": {"expected": "lend", "selected": tool}}))
    }

    fn blame(columns: Vec<Vec<Value>>) -> Option<(Blame, String)> {
        suspects(&results(columns))
            .pop()
            .map(|suspect| (suspect.blame, suspect.evidence))
    }

    #[test]
    fn the_pattern_of_failures_decides() {
        for (big, small, expected) in [
            ("++", "++", None),
            ("--", "--", Some(Blame::Description)),
            ("++", "--", Some(Blame::Model)),
            ("++", "+-", Some(Blame::Flaky)),
            ("++", "+?", Some(Blame::Server)),
        ] {
            let columns = vec![
                column("big", "w", big, &chose("renew")),
                column("small", "w", small, &chose("renew")),
            ];
            assert_eq!(
                blame(columns).map(|(blame, _)| blame),
                expected,
                "{big} {small}"
            );
        }
    }

    #[test]
    fn what_the_order_could_explain_is_blamed_on_nothing_else() {
        let listed = |model, words, outcomes| column(model, words, outcomes, &chose("renew"));
        let reversed = |model, words, outcomes| {
            let mut rows = listed(model, words, outcomes);
            for row in &mut rows {
                row["response"]["metadata"]["catalog"]["order"] = "reversed".into();
            }
            rows
        };
        for columns in [
            vec![listed("a", "w", "+"), reversed("a", "w", "-")],
            vec![listed("a", "w", "+"), reversed("b", "w", "-")],
            vec![
                listed("a", "old", "-"),
                listed("b", "old", "-"),
                reversed("a", "new", "+"),
            ],
        ] {
            let (blame, evidence) = blame(columns).unwrap();
            assert_eq!(blame, Blame::Unknown, "{evidence}");
        }
    }

    #[test]
    fn description_needs_a_shared_mistake_that_words_can_cause() {
        let with = |mut failure: Value, trace: Value| {
            failure["response"] = json!({"metadata": trace});
            failure
        };
        let argument = broke(json!({"wrongArguments": [{"tool": "lend", "argument": "card"}]}));
        let unwanted = broke(json!({"unwantedTools": ["drop"]}));
        let outage = with(
            chose("renew"),
            json!({"toolCalls": [{"is_error": true, "output": "503 Service Unavailable"}]}),
        );
        let cut_off = with(
            json!({}),
            json!({"fault": "model", "stopReason": "max_tokens"}),
        );
        let unread = with(
            chose("renew"),
            json!({"warnings": [{"code": "prompt_truncated"}]}),
        );
        let silent = with(
            chose("renew"),
            json!({"warnings": [{"code": "empty_reply"}]}),
        );
        let by_script = with(
            json!({}),
            json!({"toolCalls": [{"name": "lend", "schemaErrors": ["/card: no"]}]}),
        );
        for (big, small, expected, says) in [
            (
                &argument,
                &argument,
                Blame::Description,
                "lend got a wrong `card`",
            ),
            (&unwanted, &unwanted, Blame::Description, "drop was chosen"),
            (
                &chose("renew"),
                &chose("renew"),
                Blame::Description,
                "renew was chosen over lend",
            ),
            (
                &chose("renew"),
                &chose("search"),
                Blame::Unknown,
                "no shared choice",
            ),
            (&by_script, &by_script, Blame::Unknown, "no shared choice"),
            (&outage, &outage, Blame::Server, ""),
            (&cut_off, &cut_off, Blame::Unknown, "token limit"),
            (&unread, &unread, Blame::Unknown, "only a part"),
            (&silent, &silent, Blame::Model, "empty reply"),
        ] {
            let (found, evidence) = blame(vec![
                column("big", "w", "-", big),
                column("small", "w", "-", small),
            ])
            .unwrap();
            assert!(
                found == expected && evidence.contains(says),
                "{big}: {found:?}, {evidence}"
            );
        }
    }

    #[test]
    fn columns_that_fail_on_the_same_words_point_to_those() {
        let of = |columns: &[[&str; 3]]| {
            let columns = columns
                .iter()
                .map(|[model, words, outcomes]| column(model, words, outcomes, &json!({})));
            blame(columns.collect()).unwrap().0
        };
        assert_eq!(
            of(&[["a", "old", "+"], ["a", "new", "-"]]),
            Blame::Description
        );
        assert_eq!(
            of(&[["a", "old", "+"], ["b", "new", "-"], ["c", "new", "-"]]),
            Blame::Description
        );
        assert_eq!(of(&[["a", "old", "+"], ["b", "new", "-"]]), Blame::Unknown);
        assert_eq!(
            of(&[
                ["a", "old", "+"],
                ["a", "new", "+"],
                ["b", "old", "-"],
                ["b", "new", "-"]
            ]),
            Blame::Model
        );
    }
}
