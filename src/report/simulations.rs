//! Seeded simulations of models whose true pass rates are known.

use super::compare::{Comparison, Question, compare};
use super::results::{Column, Results};
use super::run::{Run, Score};
use super::stats;
use super::testing::{row, run};
use crate::verdict::Verdict;

const TRIALS: usize = 400;

/// The same tests in each column. `chances` has each one's true pass rate.
fn simulated(
    columns: usize,
    chances: &[f64],
    repeats: usize,
    random: &mut fastrand::Rng,
) -> Results {
    let blank = run(row("", true, serde_json::json!({})));
    let mut results = Results::default();
    for number in 0..columns {
        let mut column = Column {
            provider: number.to_string(),
            ..Column::default()
        };
        for (test, chance) in chances.iter().enumerate() {
            for _ in 0..repeats {
                let verdict = if random.f64() < *chance {
                    Verdict::Passed
                } else {
                    Verdict::Failed
                };
                column.runs.push(Run {
                    key: test.to_string(),
                    family: test.to_string(),
                    verdict,
                    ..blank.clone()
                });
            }
        }
        results.columns.push(column);
    }
    results
}

/// The share of trials in which `compare` would exit with 1.
fn regressions(columns: usize, chances: [&[f64]; 2], repeats: [usize; 2], trials: usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(32);
    let mut has_regressed = || {
        let [before, after] =
            [0, 1].map(|side| simulated(columns, chances[side], repeats[side], &mut random));
        compare(&before, &after, Question::TheseTests)
            .unwrap()
            .0
            .iter()
            .any(Comparison::is_regression)
    };
    (0..trials).filter(|_| has_regressed()).count() as f64 / trials as f64
}

#[test]
fn an_unchanged_model_is_not_worse_for_its_repeats() {
    let model = [0.9; 50];
    for repeats in [[1, 5], [5, 1]] {
        let share = regressions(1, [&model; 2], repeats, TRIALS);
        assert!(share <= 0.05, "{repeats:?}: {share}");
    }
}

#[test]
fn ten_unchanged_columns_raise_few_alarms() {
    let share = regressions(10, [&[0.6; 40]; 2], [1, 1], TRIALS / 2);
    assert!(share <= 0.05, "{share}");
}

#[test]
fn a_real_drop_is_found() {
    let mut after = [1.0; 20];
    after[..2].fill(0.0);
    assert_eq!(regressions(1, [&[1.0; 20], &after], [5, 5], 1), 1.0);
    assert!(regressions(1, [&[0.9; 50], &[0.6; 50]], [1, 5], 50) > 0.9);
}

#[test]
fn the_interval_covers_the_true_rate_at_any_number_of_repeats() {
    type Population = (fn(f64) -> f64, f64);
    let populations: [Population; 4] = [
        (|draw| f64::from(draw < 0.8), 0.8),
        (|draw| if draw < 0.1 { 0.05 } else { 0.99 }, 0.896),
        (|draw| draw.powf(0.25), 0.8),
        (|_| 0.7, 0.7),
    ];
    let mut random = fastrand::Rng::with_seed(35);
    for (index, (chance_of, true_rate)) in populations.into_iter().enumerate() {
        for repeats in [1, 3, 10, 30] {
            let mut covers = || {
                let mut score = || {
                    let chance = chance_of(random.f64());
                    Score {
                        passed: (0..repeats).filter(|_| random.f64() < chance).count(),
                        judged: repeats,
                    }
                };
                let [low, high] = stats::interval(&(0..30).map(|_| score()).collect::<Vec<_>>());
                (low..=high).contains(&true_rate)
            };
            let coverage = (0..1000).filter(|_| covers()).count() as f64 / 1000.0;
            assert!(
                coverage >= 0.92,
                "population {index} at {repeats} repeats: {coverage}"
            );
        }
    }
}
