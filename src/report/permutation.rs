//! Did the pass rates of these tests change? An exact permutation test.
//!
//! If nothing changed, any of a test's runs could as well have been one of the "before" runs. So
//! its passes after are hypergeometric, and the distribution of the sum of all tests' changes is the
//! convolution of those. With one run a side this is the exact McNemar test.

use super::run::Score;

/// The convolution is over whole numbers. Past this many steps, its weights are made coarser.
const MOST_STEPS: f64 = 2e8;
/// Every count of repeats up to 12 divides it, so that their weights are exact.
const FINEST_SCALE: f64 = 27_720.0;
const ROUNDING: f64 = 1e-7;

pub struct Outcome {
    /// Two-sided.
    pub p_value: f64,
    /// The p-value of the most extreme result that these counts of passes and runs allow.
    pub least_p_value: f64,
}

/// A test whose runs disagree. The others cannot change, however they are permuted.
struct Stratum {
    /// The change in the test's pass rate that one more pass after makes.
    weight: f64,
    /// The chance of each number of passes after, from the fewest that is possible.
    chances: Vec<f64>,
    observed: usize,
}

/// Each test's score before and after.
pub fn test(scores: &[[Score; 2]]) -> Outcome {
    let strata: Vec<_> = scores
        .iter()
        .map(Stratum::of)
        .filter(|stratum| stratum.chances.len() > 1)
        .collect();
    let mut chances = vec![1.0];
    let mut observed = 0;
    for (stratum, weight) in strata.iter().zip(whole_weights(&strata)) {
        let mut next = vec![0.0; chances.len() + weight * (stratum.chances.len() - 1)];
        for (passes, own) in stratum.chances.iter().enumerate() {
            for (sum, so_far) in next[passes * weight..].iter_mut().zip(&chances) {
                *sum += own * so_far;
            }
        }
        chances = next;
        observed += weight * stratum.observed;
    }
    let sums = || {
        chances
            .iter()
            .enumerate()
            .map(|(sum, chance)| (sum as f64, chance))
    };
    let centre: f64 = sums().map(|(sum, chance)| sum * chance).sum();
    let as_far_as = |sum: usize| {
        let distance = (sum as f64 - centre).abs() - ROUNDING * centre.max(1.0).sqrt();
        let tail: f64 = sums()
            .filter(|(other, _)| (other - centre).abs() >= distance)
            .map(|(_, chance)| chance)
            .sum();
        // Sums of fractions come out a hair off 1.
        if tail > 1.0 - 1e-12 { 1.0 } else { tail }
    };
    Outcome {
        p_value: as_far_as(observed),
        least_p_value: as_far_as(0).min(as_far_as(chances.len() - 1)),
    }
}

impl Stratum {
    fn of([before, after]: &[Score; 2]) -> Self {
        let passes = before.passed + after.passed;
        let fewest = passes.saturating_sub(before.judged);
        // From each term to the next, in logarithms, since the binomials overflow.
        let mut logs = vec![0.0];
        for count in fewest..passes.min(after.judged) {
            let more = (passes - count) * (after.judged - count);
            let fewer = (count + 1) * (before.judged + count + 1 - passes);
            logs.push(logs[count - fewest] + (more as f64 / fewer as f64).ln());
        }
        let largest = logs.iter().copied().fold(0.0, f64::max);
        let terms: Vec<_> = logs.iter().map(|log| (log - largest).exp()).collect();
        let total: f64 = terms.iter().sum();
        Self {
            weight: 1.0 / before.judged as f64 + 1.0 / after.judged as f64,
            chances: terms.iter().map(|term| term / total).collect(),
            observed: after.passed - fewest,
        }
    }
}

/// Rounding them costs a little power and no validity, since they do not depend on which runs
/// came after.
fn whole_weights(strata: &[Stratum]) -> Vec<usize> {
    let mut scale = FINEST_SCALE;
    loop {
        let rounded: Vec<_> = strata
            .iter()
            .map(|stratum| (stratum.weight * scale).round().max(1.0) as usize)
            .collect();
        let divisor = rounded.iter().copied().fold(0, greatest_common_divisor);
        let weights: Vec<_> = rounded.iter().map(|weight| weight / divisor).collect();
        let sums: usize = strata
            .iter()
            .zip(&weights)
            .map(|(stratum, weight)| weight * stratum.chances.len())
            .sum();
        let terms: usize = strata.iter().map(|stratum| stratum.chances.len()).sum();
        if sums as f64 * terms as f64 <= MOST_STEPS || weights.iter().all(|weight| *weight == 1) {
            return weights;
        }
        scale /= 2.0;
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::stats::mcnemar;

    /// Each test is its passes and runs before, and then after.
    fn outcome(tests: &[[usize; 4]]) -> Outcome {
        let score = |passed, judged| Score { passed, judged };
        test(
            &tests
                .iter()
                .map(|[a, b, c, d]| [score(*a, *b), score(*c, *d)])
                .collect::<Vec<_>>(),
        )
    }

    fn assert_near(actual: f64, expected: f64) {
        assert!(
            (actual - expected).abs() <= 1e-9 * expected,
            "{actual} is not {expected}"
        );
    }

    #[test]
    fn with_one_run_a_side_it_is_mcnemar() {
        for (fixed, broken) in [(0, 0), (6, 0), (2, 10), (4, 4), (1100, 1000)] {
            let tests = [
                vec![[0, 1, 1, 1]; fixed],
                vec![[1, 1, 0, 1]; broken],
                vec![[1, 1, 1, 1]; 3],
            ]
            .concat();
            assert_near(outcome(&tests).p_value, mcnemar(fixed, broken));
            if fixed < 100 {
                assert_near(outcome(&tests).least_p_value, mcnemar(fixed + broken, 0));
            }
        }
    }

    // The expected values come from listing every permutation in Python, in exact fractions.
    #[test]
    fn it_agrees_with_a_list_of_all_permutations() {
        for (tests, p_value) in [
            (&[[5, 5, 0, 5], [5, 5, 0, 5]][..], 1.0 / 31752.0),
            (
                &[[1, 1, 3, 5], [1, 1, 4, 5], [0, 1, 5, 5], [1, 1, 2, 5]][..],
                1.0 / 1.0,
            ),
            (
                &[[3, 3, 1, 4], [2, 2, 0, 7], [1, 5, 2, 3], [4, 4, 4, 4]][..],
                781.0 / 35280.0,
            ),
            (&[[0, 1, 5, 5], [0, 1, 5, 5]][..], 1.0 / 36.0),
        ] {
            assert_near(outcome(tests).p_value, p_value);
        }
    }

    #[test]
    fn coarser_weights_still_tell_a_change_from_none() {
        let suite = |drop: usize| {
            let one = |index: usize| {
                let runs = [5 + index % 7, 5 + index % 5];
                [
                    runs[0] - 2,
                    runs[0],
                    runs[1] - 2 - drop * usize::from(index.is_multiple_of(2)),
                    runs[1],
                ]
            };
            let pairs = (0..35).map(one);
            // Each test has a mirror image, unless it dropped.
            let mirrors =
                (0..35).map(|index| [3 + index % 5, 5 + index % 5, 3 + index % 7, 5 + index % 7]);
            pairs.chain(mirrors).collect::<Vec<_>>()
        };
        assert!(outcome(&suite(0)).p_value > 0.9 && outcome(&suite(3)).p_value < 0.01);
    }
}
