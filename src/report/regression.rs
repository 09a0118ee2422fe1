//! Whether a change may be merged: only when the runs in hand rule out a large drop.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::compare::{self, Change, Comparison, Question, change_of, names, scores_of};
use super::outage::Outage;
use super::pairing::{self, Pair, Paired};
use super::permutation;
use super::results::Column;
use super::run::{Run, Score, Served};
use super::stats::{self, SIGNIFICANT};
use crate::failure::{Failure, Fault, Result};
use crate::record::{Loss, TestInfo, Verdict};
use crate::text;

#[derive(Clone, Copy)]
pub struct Policy {
    /// How far the pooled pass rate may fall while that is not significant.
    pub max_drop: f64,
    /// Compare only what both runs have.
    pub is_partial: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision<'a> {
    pub verdict: Change,
    pub pooled: Pooled,
    /// The labels of the columns that only one of the runs has.
    pub unmatched: Vec<String>,
    #[serde(skip)]
    pub columns: Vec<Comparison>,
    /// Tests whose pass rate fell, where that is not proven.
    #[serde(skip)]
    pub to_rerun: Vec<&'a TestInfo>,
}

/// Over the tests of all columns.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pooled {
    pub delta: f64,
    /// `None` for columns that share a baseline, since their changes are not independent.
    pub p_value: Option<f64>,
    /// The same as `delta`, if every run that is lost or missing would have failed.
    pub worst_delta: f64,
}

/// A column's tests, each with its score before and after.
type Scores<'a> = Vec<(&'a Pair<'a>, [Score; 2])>;

impl<'a> Decision<'a> {
    pub fn of(paired: &Paired<'a>, policy: Policy) -> Result<Self> {
        let Paired { before, after, .. } = *paired;
        let is_pooled = !paired.has_baseline();
        let mut columns = compare::columns(paired, Question::TheseTests);
        let mut sides = paired.columns.clone();
        let unmatched: Vec<_> = paired
            .alone
            .iter()
            .map(|column| column.label.clone())
            .collect();
        let empty = Column::default();
        let is_among = |column: &Column, others: &[&Column]| {
            others.iter().any(|other| std::ptr::eq(*other, column))
        };
        let is_gone =
            |old: &&Column| is_pooled && !policy.is_partial && is_among(old, &paired.alone);
        let gone: Vec<_> = before.columns.iter().filter(is_gone).collect();
        columns.extend(
            gone.iter()
                .map(|old| Comparison::of([old, &empty], Question::TheseTests)),
        );
        sides.extend(gone.iter().map(|old| [*old, &empty]));
        let is_kept = |pair: &Pair| !policy.is_partial || pair.iter().all(|runs| !runs.is_empty());
        let tests: Vec<Vec<_>> = sides
            .iter()
            .map(|own| pairing::tests(*own).into_iter().filter(is_kept).collect())
            .collect();

        let has_verdicts =
            |(_, scores): &(_, [Score; 2])| scores.iter().all(|score| score.judged > 0);
        let seen: Vec<Scores> = tests
            .iter()
            .map(|own| {
                own.iter()
                    .map(|pair| (pair, scores_of(pair)))
                    .filter(has_verdicts)
                    .collect()
            })
            .collect();
        let earlier: Vec<_> = sides.iter().map(|[old, _]| *old).collect();
        let lacks_tests = (before.columns.iter().enumerate()).any(|(index, column)| {
            (is_pooled || is_among(column, &earlier))
                && !before
                    .listed
                    .missing_tests(index, &before.columns)
                    .is_empty()
        });
        let worst: Vec<Scores> = (tests.iter().zip(&sides))
            .map(|(own, [_, new])| {
                own.iter()
                    .map(|pair| (pair, at_worst(pair, new, lacks_tests, policy)))
                    .filter(has_verdicts)
                    .collect()
            })
            .collect();

        let proven = significant_drops(&seen, is_pooled);
        let scores = |all: &[Scores]| Vec::from_iter(all.iter().flatten().map(|(_, own)| *own));
        let is_whole = scores(&seen) == scores(&worst);
        let feared = if is_whole {
            proven.clone()
        } else {
            significant_drops(&worst, is_pooled)
        };
        let worst_delta = delta(&worst.concat());
        let is_large = |own: f64| {
            own < 0.0 && (if is_pooled { worst_delta } else { own }) < -policy.max_drop - 1e-9
        };
        for (index, column) in columns.iter_mut().enumerate() {
            column.broken_critical_tests =
                names(tests[index].iter().filter(|pair| has_broken_critical(pair)));
            column.not_shown = not_shown(&tests[index], policy).map(str::to_owned);
            if !is_pooled
                && column.verdict == Change::Better
                && rests_on(
                    &Outage::in_baseline(&tests[index], &before.listed),
                    &seen[index],
                    seen.len(),
                )
            {
                column.not_shown.get_or_insert(
                    "The server itself failed in the baseline, which may explain the gain".into(),
                );
            }
            column.newly_lost = newly_lost(&tests[index]);
            let is_gone = |(pair, [old, _]): &&(&Pair, [Score; 2])| {
                old.passed > 0 && scores_of(pair)[1].judged == 0
            };
            column.gone_tests = names(worst[index].iter().filter(is_gone).map(|(pair, _)| *pair));
            if proven[index] || !column.broken_critical_tests.is_empty() {
                column.verdict = Change::Worse;
            } else if feared[index]
                || column.not_shown.is_some()
                || !column.newly_lost.is_empty()
                || is_large(delta(&worst[index]))
            {
                column.verdict = Change::Undecided;
            }
        }
        let gravest = [
            Change::Worse,
            Change::Undecided,
            Change::Better,
            Change::Unclear,
        ];
        let verdict = gravest
            .into_iter()
            .find(|change| columns.iter().any(|own| own.verdict == *change));
        let verdict = verdict.unwrap_or(Change::TooLittleData);
        if verdict != Change::Worse {
            let is_explained = columns.iter().any(|own| !own.newly_lost.is_empty());
            refuse_too_little(
                &sides,
                &unmatched,
                is_explained || seen.iter().any(|own| !own.is_empty()),
            )?;
        }

        let in_doubt = (seen.iter().zip(&proven))
            .filter(|(_, is_proven)| !**is_proven)
            .flat_map(|(own, _)| own);
        let fallen = in_doubt
            .filter(|(_, scores)| change_of(scores) < 0.0)
            .map(|([_, new], _)| &new[0].test.id);
        let fallen: HashSet<_> = fallen.collect();
        let to_rerun: BTreeMap<_, _> = after
            .runs()
            .filter(|run| fallen.contains(&run.test.id))
            .map(|run| ((&run.test.name, &run.test.id), &*run.test))
            .collect();
        let all = seen.concat();
        Ok(Self {
            pooled: Pooled {
                delta: delta(&all),
                p_value: is_pooled.then(|| p_value(&all)),
                worst_delta,
            },
            to_rerun: to_rerun.into_values().collect(),
            verdict,
            unmatched,
            columns,
        })
    }

    pub fn passes(&self) -> bool {
        !matches!(self.verdict, Change::Worse | Change::Undecided)
    }
}

/// Whether a gain over a baseline is significant only with the tests in which that met an outage.
fn rests_on(outage: &Outage, tests: &Scores, columns: usize) -> bool {
    let mut rest = tests.clone();
    rest.retain(|(pair, scores)| change_of(scores) <= 0.0 || !outage.was_met_in(pair));
    let stands = delta(&rest) > 0.0 && p_value(&rest) * (columns as f64) < SIGNIFICANT;
    rest.len() < tests.len() && !stands
}

fn refuse_too_little(sides: &[[&Column; 2]], unmatched: &[String], has_a_pair: bool) -> Result<()> {
    let is_mostly_lost = |column: &&Column| {
        column.runs.iter().filter(|run| run.is_lost()).count() * 2 > column.runs.len()
    };
    if let Some(old) = sides.iter().map(|[old, _]| *old).find(is_mostly_lost) {
        let message = format!(
            "most runs of {} ended in errors before the change, so the rest prove nothing",
            old.label
        );
        return Err(Failure::config(message).hint("`report` shows why."));
    }
    if has_a_pair {
        return Ok(());
    }
    let alone = text::list(unmatched, 8);
    Err(Failure::config(format!("no test has a verdict on the same provider in both runs (unmatched providers: {alone})"))
        .hint("Providers are matched by their labels, and tests by `metadata.id`, or else by description and vars. `report` shows the errors."))
}

/// The scores if each run that has no verdict, or no row, had gone against the change.
fn at_worst(pair: &Pair, after: &Column, before_lacks_tests: bool, policy: Policy) -> [Score; 2] {
    let [mut old, mut new] = scores_of(pair);
    let absent = pair[1]
        .first()
        .and_then(|run| after.absent.get(&run.test.id))
        .filter(|_| !policy.is_partial);
    new.judged = match pair[1].len() {
        0 => old.judged,
        rows => rows + absent.unwrap_or(&0),
    };
    if pair[0].is_empty() && before_lacks_tests {
        (old.passed, old.judged) = (new.judged, new.judged);
    } else if new.passed > 0 && old.judged > 0 {
        // Runs that were lost before count the same way, or an unchanged run would fall.
        old.judged = pair[0].len();
    }
    [old, new]
}

/// For each column, whether it fell significantly: alone, as a part of all columns, or in one test.
/// Each of those three allows for how many there are of its kind.
fn significant_drops(columns: &[Scores], is_pooled: bool) -> Vec<bool> {
    let all = columns.concat();
    let have_all_fallen = is_pooled && delta(&all) < 0.0 && p_value(&all) < SIGNIFICANT;
    let adjusted = stats::holm(&columns.iter().map(|own| p_value(own)).collect::<Vec<_>>());
    // A test whose runs all agree cannot raise an alarm, and so takes no share of the level.
    let varied = all
        .iter()
        .filter(|(_, [old, new])| (1..old.judged + new.judged).contains(&(old.passed + new.passed)))
        .count();
    let has_fallen_alone = |test: &(&Pair, [Score; 2])| {
        change_of(&test.1) < 0.0 && p_value(&[*test]) * (varied as f64) < SIGNIFICANT / 2.0
    };
    let has_fallen = |(own, adjusted): (&Scores, f64)| {
        (delta(own) < 0.0 && (have_all_fallen || adjusted < SIGNIFICANT))
            || own.iter().any(has_fallen_alone)
    };
    columns.iter().zip(adjusted).map(has_fallen).collect()
}

fn delta(tests: &[(&Pair, [Score; 2])]) -> f64 {
    stats::mean(tests.iter().map(|(_, scores)| change_of(scores))).unwrap_or(0.0)
}

fn p_value(tests: &[(&Pair, [Score; 2])]) -> f64 {
    permutation::test(&tests.iter().map(|(_, scores)| *scores).collect::<Vec<_>>()).p_value
}

/// A critical test needs no statistics: any drop counts, and so does a run that is lost or gone.
fn has_broken_critical(pair: &Pair) -> bool {
    let [old, new] = pair
        .each_ref()
        .map(|runs| Score::of(runs, |run| Some(run.passed_every_check())));
    pair.iter().flatten().any(|run| run.test.critical)
        && old.passed > 0
        && (new.judged == 0 || new.rate() < old.rate())
}

/// Equal pass rates say nothing of a server that was not run, or that only failed.
fn not_shown(pairs: &[Pair], policy: Policy) -> Option<&'static str> {
    let served = |side: usize| {
        pairs
            .iter()
            .flat_map(|pair| &pair[side])
            .map(|run| run.served)
            .max()
    };
    let is_offline = |runs: &[&Run]| runs.iter().any(|run| run.setting.is_offline);
    if [served(0), served(1)] == [Some(Served::Success), Some(Served::Error)] {
        Some("No call to the server succeeds now")
    } else {
        (!policy.is_partial && pairs.iter().any(|[old, new]| is_offline(new) && !is_offline(old)))
            .then_some("The later run is an `offline` replay, which says nothing of the server. If that is meant, pass --partial")
    }
}

/// Tests that lose every run to what the change may have broken. One is enough, since no chance
/// explains it. An outage of the model or the grader is no change of ours.
fn newly_lost(pairs: &[Pair]) -> Vec<String> {
    let is_lost_by_change = |run: &&Run| {
        matches!(
            run.verdict(),
            Verdict::Lost(
                Loss::UnprovenCheck | Loss::Fault(Fault::Server | Fault::Config | Fault::Recording)
            )
        )
    };
    let is_newly_lost = |[old, new]: &&Pair| {
        !old.is_empty()
            && !new.is_empty()
            && !old.iter().any(is_lost_by_change)
            && new.iter().all(is_lost_by_change)
    };
    names(pairs.iter().filter(is_newly_lost))
}
