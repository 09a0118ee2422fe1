//! What a column's runs take, beside another's: calls, tokens and money.

use distrs::StudentsT;
use serde::Serialize;

use super::compare::{Change, Comparison};
use super::pairing::{self, Pair};
use super::run::{Column, Run};
use super::stats::{self, SIGNIFICANT};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effort {
    pub calls: Option<Shift>,
    pub tokens_per_run: Option<Shift>,
    pub cost: Option<Shift>,
}

/// Means for a run, over the tests with a verdict on both sides. Each test counts once.
#[derive(Clone, Copy, Serialize)]
pub struct Shift {
    pub before: f64,
    pub after: f64,
    /// Of `after - before`. One test gives none.
    pub interval: Option<[f64; 2]>,
}

/// What one run took of something, if that is known.
pub type Measure = fn(&Run) -> Option<f64>;

pub const CALLS: Measure = |run| run.made_a_call.map(|_| run.tool_calls.len() as f64);
pub const TOKENS: Measure = |run| run.tokens;
pub const COST: Measure = |run| run.cost;

impl Effort {
    /// `comparisons` is how many are made at once. Their intervals all hold together in 95% of runs.
    pub fn of(columns: [&Column; 2], comparisons: usize) -> Self {
        let tests = pairing::tests(columns);
        let [calls, tokens_per_run, cost] =
            [CALLS, TOKENS, COST].map(|measure| Shift::of(&tests, measure, comparisons));
        Self {
            calls,
            tokens_per_run,
            cost,
        }
    }
}

impl Shift {
    /// `None` unless every run that counts has the figure, since those that lack it may be the long ones.
    pub fn of(tests: &[Pair], measure: Measure, comparisons: usize) -> Option<Self> {
        let mut means = Vec::new();
        for pair in tests {
            let counted = pair
                .each_ref()
                .map(|runs| Vec::from_iter(runs.iter().filter(|run| run.has_passed().is_some())));
            if counted.iter().all(|runs| !runs.is_empty()) {
                let [before, after] = counted.map(|runs| {
                    stats::mean(
                        runs.iter()
                            .map(|run| measure(run))
                            .collect::<Option<Vec<_>>>()?,
                    )
                });
                means.push([before?, after?]);
            }
        }
        let [before, after] = [0, 1].map(|side| stats::mean(means.iter().map(|pair| pair[side])));
        let (before, after, count) = (before?, after?, means.len() as f64);
        let change = after - before;
        let interval = (means.len() > 1).then(|| {
            let squares: f64 = means
                .iter()
                .map(|[old, new]| (new - old - change).powi(2))
                .sum();
            let t = StudentsT::ppf(1.0 - SIGNIFICANT / 2.0 / comparisons as f64, count - 1.0);
            let margin = t * (squares / (count - 1.0) / count).sqrt();
            [change - margin, change + margin]
        });
        Some(Self {
            before,
            after,
            interval,
        })
    }
}

/// The label of the cheapest column that is not worse than its baseline, and whether that is by cost.
/// It is by tokens where a price is missing, or nothing costs anything.
pub fn cheapest<'a>(
    all: impl Iterator<Item = ([&'a Column; 2], &'a Comparison, &'a Effort)>,
) -> Option<(&'a str, bool)> {
    let all: Vec<_> = all.collect();
    let is_fit = |one: &Comparison| {
        one.paired > 0 && !matches!(one.verdict, Change::Worse | Change::Undecided)
    };
    let by = |shift: fn(&Effort) -> Option<Shift>| {
        // Columns may have lost different tests, so each counts by what it saves on its own.
        let mut changes = vec![(all.first()?.0[0], 0.0)];
        for ([_, other], _, effort) in all.iter().filter(|(_, comparison, _)| is_fit(comparison)) {
            let own = shift(effort)?;
            changes.push((other, own.after - own.before));
        }
        let mut known = all.iter().filter_map(|(.., effort)| shift(effort));
        let (cheapest, _) = changes.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        known
            .any(|own| own.before + own.after > 0.0)
            .then_some(cheapest.label.as_str())
    };
    let by_cost = by(|effort| effort.cost).map(|label| (label, true));
    by_cost.or_else(|| Some((by(|effort| effort.tokens_per_run)?, false)))
}
