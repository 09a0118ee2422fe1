//! The statistics behind reports.

/// The 95% Wilson score interval of a rate. With no trials it is everything.
pub fn wilson(passed: usize, trials: usize) -> [f64; 2] {
    const Z: f64 = 1.959_963_984_540_054;
    if trials == 0 {
        return [0.0, 1.0];
    }
    let n = trials as f64;
    let rate = passed as f64 / trials as f64;
    let centre = rate + Z * Z / (2.0 * n);
    let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
    let bound = |value: f64| value / (1.0 + Z * Z / n);
    [
        if passed == 0 {
            0.0
        } else {
            bound(centre - spread)
        },
        if passed == trials {
            1.0
        } else {
            bound(centre + spread)
        },
    ]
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
            let interval = wilson(passed, trials);
            assert_near(interval[0], low);
            assert_near(interval[1], high);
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
