//! The statistics behind reports.

use std::collections::BTreeMap;

use super::run::Score;

/// The 95% interval of the pass rate of tests like these: Wilson's, on the effective sample size.
/// With no runs it is everything.
pub fn interval(scores: &[Score]) -> [f64; 2] {
    let passed = scores.iter().map(|score| score.passed).sum();
    let runs = scores.iter().map(|score| score.judged).sum();
    match rate(passed, runs) {
        Some(rate) => wilson(rate, effective_size(scores, runs as f64)),
        None => [0.0, 1.0],
    }
}

/// Repeats that always agree add nothing, and the size is then the number of tests. The less the
/// tests' rates differ from one another, the more each repeat adds.
fn effective_size(scores: &[Score], runs: f64) -> f64 {
    // Kish's count, which is lower when some tests ran more often than others.
    let tests = runs * runs
        / scores
            .iter()
            .map(|score| (score.judged * score.judged) as f64)
            .sum::<f64>();
    let mut weighted: Vec<_> = scores
        .iter()
        .map(|score| (score.rate(), score.judged as f64 * tests / runs))
        .collect();
    // A suite may happen to have none of the rare tests that always fail, or always pass. Counting
    // one of each keeps the interval from closing on that luck.
    weighted.extend([(0.0, 1.0), (1.0, 1.0)]);
    let mean_of = |value: &dyn Fn(f64) -> f64| {
        weighted
            .iter()
            .map(|(rate, weight)| value(*rate) * weight)
            .sum::<f64>()
            / (tests + 2.0)
    };
    let mean = mean_of(&|rate| rate);
    let variance = mean_of(&|rate| (rate - mean).powi(2));
    (tests * mean * (1.0 - mean) / variance).min(runs)
}

fn wilson(rate: f64, n: f64) -> [f64; 2] {
    const Z: f64 = 1.959_963_984_540_054;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| value / (1.0 + Z * Z / n);
    [
        if rate == 0.0 {
            0.0
        } else {
            bound(centre - spread)
        },
        if rate == 1.0 {
            1.0
        } else {
            bound(centre + spread)
        },
    ]
}

/// Holm's adjustment, so that the chance of any false alarm among them all stays what it is for one.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut adjusted = vec![0.0; p_values.len()];
    let mut highest: f64 = 0.0;
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - rank) as f64);
        adjusted[index] = highest.min(1.0);
    }
    adjusted
}

/// The chance that `k` of a test's runs, drawn without replacement, all pass: pass^k of τ-bench
/// (arXiv 2406.12045). `k` is at most `trials`.
pub fn pass_k(passed: usize, trials: usize, k: usize) -> f64 {
    (0..k)
        .map(|drawn| passed.saturating_sub(drawn) as f64 / (trials - drawn) as f64)
        .product()
}

/// The exact two-sided McNemar test, from the pairs that changed in each direction.
pub fn mcnemar(fixed: usize, broken: usize) -> f64 {
    let n = fixed + broken;
    // In logarithms, since 2^-n underflows for a large suite.
    let mut log_term = -(n as f64) * std::f64::consts::LN_2;
    let mut tail = log_term.exp();
    for k in 1..=fixed.min(broken) {
        log_term += ((n - k + 1) as f64 / k as f64).ln();
        tail += log_term.exp();
    }
    (2.0 * tail).min(1.0)
}

pub const SIGNIFICANT: f64 = 0.05;

/// With fewer changed pairs than this, no split of them is significant.
pub const FEWEST_CHANGES: usize = 6;

/// `None` when there is nothing to divide by.
pub fn rate(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// How often each item occurs.
pub fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}

/// By nearest rank, so it is one of the values.
pub fn percentile(sorted: &[u32], percent: usize) -> Option<u32> {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.saturating_sub(1)).copied()
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values
        .into_iter()
        .fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(actual: f64, expected: f64) {
        assert!(
            (actual - expected).abs() <= 1e-9 * expected,
            "{actual} is not {expected}"
        );
    }

    // The expected values are SciPy's: binomtest(k, n).proportion_ci(method="wilson") and .pvalue.
    #[test]
    fn wilson_agrees_with_scipy() {
        for (passed, trials, low, high) in [
            (8, 10, 0.4901624715366, 0.9433178485456),
            (0, 7, 0.0, 0.3543304350667),
            (7, 7, 0.6456695649333, 1.0),
            (451, 500, 0.8727939491335, 0.9250760811354),
        ] {
            let once_each: Vec<_> = (0..trials)
                .map(|test| Score {
                    passed: usize::from(test < passed),
                    judged: 1,
                })
                .collect();
            let [found_low, found_high] = interval(&once_each);
            assert_near(found_low, low);
            assert_near(found_high, high);
        }
    }

    // The expected values were worked out in Python from the method in docs/reference/verdicts.md.
    #[test]
    fn repeats_count_for_less_than_tests() {
        let of = |scores: &[[usize; 2]]| {
            interval(
                &scores
                    .iter()
                    .map(|[passed, judged]| Score {
                        passed: *passed,
                        judged: *judged,
                    })
                    .collect::<Vec<_>>(),
            )
        };
        for (scores, low, high) in [
            (
                &[[8, 10], [10, 10], [3, 10], [10, 10], [9, 10]][..],
                0.441602151227448,
                0.952900632353964,
            ),
            (
                &[[2, 3], [1, 1], [0, 5], [4, 4]],
                0.165165196239056,
                0.873093168210155,
            ),
            (&[[10, 10]; 7], 0.6456695649333, 1.0),
            (&[], 0.0, 1.0),
        ] {
            assert_near(of(scores)[0], low);
            assert_near(of(scores)[1], high);
        }
    }

    // By hand: 0.01 × 5, 0.03 × 4, then 0.035 × 3 raised to that, and 0.6 × 2 capped.
    #[test]
    fn holm_keeps_the_order_of_the_p_values() {
        for (adjusted, expected) in holm(&[0.035, 0.7, 0.01, 0.6, 0.03])
            .into_iter()
            .zip([0.12, 1.0, 0.05, 1.0, 0.12])
        {
            assert_near(adjusted, expected);
        }
    }

    #[test]
    fn mcnemar_agrees_with_scipy() {
        for (fixed, broken, p) in [
            (6, 0, 0.03125),
            (2, 10, 0.03857421875),
            (4, 4, 1.0),
            (1100, 1000, 0.03072070786424),
        ] {
            assert_near(mcnemar(fixed, broken), p);
        }
        assert!(
            mcnemar(0, 0) == 1.0
                && mcnemar(FEWEST_CHANGES - 1, 0) > SIGNIFICANT
                && mcnemar(FEWEST_CHANGES, 0) < SIGNIFICANT
        );
    }

    #[test]
    fn pass_k_is_a_ratio_of_binomials() {
        for (k, expected) in [(1, 3.0 / 5.0), (2, 3.0 / 10.0), (3, 1.0 / 10.0), (4, 0.0)] {
            assert_near(pass_k(3, 5, k), expected);
        }
    }
}
