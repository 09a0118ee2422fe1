//! Seeded simulations of models whose true pass rates are known.

use super::compare::Change;
use super::pairing::Paired;
use super::regression::{Decision, Policy};
use super::results::{Column, Results};
use super::run::{Run, Score};
use super::stats;
use super::testing::{row, run};

const TRIALS: usize = 400;

/// The same tests in each column. `chances` has each one's true pass rate.
fn simulated(
    columns: usize,
    chances: &[f64],
    repeats: usize,
    random: &mut fastrand::Rng,
) -> Results {
    let of_test = |test: usize| {
        [false, true].map(|passes| run(row(&test.to_string(), passes, serde_json::json!({}))))
    };
    static RUNS: parking_lot::Mutex<Vec<[Run; 2]>> = parking_lot::Mutex::new(Vec::new());
    let mut runs = RUNS.lock();
    let known = runs.len();
    runs.extend((known..chances.len()).map(of_test));
    let mut results = Results::default();
    for number in 0..columns {
        let mut column = Column {
            provider: number.to_string(),
            ..Column::default()
        };
        for (test, chance) in chances.iter().enumerate() {
            for _ in 0..repeats {
                column
                    .runs
                    .push(runs[test][usize::from(random.f64() < *chance)].clone());
            }
        }
        results.columns.push(column);
    }
    results
}

/// The shares of trials in which `compare` says `worse`, and `undecided`.
fn alarms(columns: usize, chances: [&[f64]; 2], repeats: [usize; 2], trials: usize) -> [f64; 2] {
    let mut random = fastrand::Rng::with_seed(32);
    let mut verdict = |_| {
        let [before, after] =
            [0, 1].map(|side| simulated(columns, chances[side], repeats[side], &mut random));
        let policy = Policy {
            max_drop: 0.1,
            is_partial: false,
        };
        Decision::of(&Paired::runs(&before, &after), policy)
            .unwrap()
            .verdict
    };
    let verdicts: Vec<_> = (0..trials).map(&mut verdict).collect();
    let share =
        |change| verdicts.iter().filter(|own| **own == change).count() as f64 / trials as f64;
    [Change::Worse, Change::Undecided].map(share)
}

// With `--nocapture`, this prints the figures in docs/measurements.md.
#[test]
fn an_unchanged_model_raises_few_alarms() {
    let rows = [
        (1, &[0.9; 50][..], [1, 5], 0.05),
        (1, &[0.9; 50], [5, 1], 0.05),
        (1, &[0.9; 50], [10, 10], 0.05),
        (10, &[0.6; 40], [1, 1], 0.05),
        (1, &[0.9; 50], [1, 1], 0.07),
        (1, &[0.9; 20], [1, 1], 0.12),
    ];
    let running = rows.map(|(columns, model, repeats, _)| {
        std::thread::spawn(move || alarms(columns, [model; 2], repeats, TRIALS))
    });
    for ((columns, model, repeats, most_alarms), trials) in rows.into_iter().zip(running) {
        let [worse, undecided] = trials.join().unwrap();
        println!(
            "{columns} x {} tests, {repeats:?}: {worse} worse, {undecided} undecided",
            model.len()
        );
        assert!(worse <= 0.05 && worse + undecided <= most_alarms);
    }
}

#[test]
fn a_real_drop_is_found() {
    let mut after = [1.0; 20];
    after[..2].fill(0.0);
    assert_eq!(alarms(1, [&[1.0; 20], &after], [5, 5], 1)[0], 1.0);
    assert!(alarms(1, [&[0.9; 50], &[0.6; 50]], [1, 5], 50)[0] > 0.9);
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
