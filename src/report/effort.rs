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

/// The label of the cheapest column that is not worse, and whether that is by cost. Once a column is
/// better than the baseline, only such columns count. Tokens decide where a price is missing, or
/// nothing costs anything.
pub fn cheapest<'a>(
    all: impl Iterator<Item = ([&'a Column; 2], &'a Comparison, &'a Effort)>,
) -> Option<(&'a str, bool)> {
    let all: Vec<_> = all.collect();
    let has_a_better = all.iter().any(|(_, one, _)| one.verdict == Change::Better);
    let is_fit = |one: &Comparison| match one.verdict {
        Change::Better => true,
        Change::Worse | Change::Undecided => false,
        _ => one.paired > 0 && !has_a_better,
    };
    let rivals = all.iter().filter(|(_, one, _)| is_fit(one));
    let mut fit = Vec::from_iter(rivals.map(|([_, column], _, effort)| Candidate {
        label: &column.label,
        cost: added(effort.cost),
        tokens: added(effort.tokens_per_run),
    }));
    if !has_a_better {
        let nothing_if_known = |shift: fn(&Effort) -> Option<Shift>| {
            let is_known = all
                .iter()
                .any(|(.., effort)| added(shift(effort)).is_some());
            is_known.then_some(0.0)
        };
        let ([baseline, _], ..) = all.first()?;
        // It comes first, and so wins a tie.
        fit.insert(
            0,
            Candidate {
                label: &baseline.label,
                cost: nothing_if_known(|effort| effort.cost),
                tokens: nothing_if_known(|effort| effort.tokens_per_run),
            },
        );
    }

    // Whatever its tokens, a column is out if another is known to cost less.
    let least = fit
        .iter()
        .filter_map(|one| one.cost)
        .fold(f64::INFINITY, f64::min);
    fit.retain(|one| one.cost.is_none_or(|own| own <= least));
    if fit.iter().all(|one| one.cost.is_some()) {
        return Some((fit.first()?.label, true));
    }
    let by_tokens: Option<Vec<_>> = fit
        .iter()
        .map(|one| Some((one.label, one.tokens?)))
        .collect();
    let (label, _) = by_tokens?.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some((label, false))
}

/// Columns may have lost different tests, so each counts by what it adds to the baseline on its own.
struct Candidate<'a> {
    label: &'a str,
    cost: Option<f64>,
    tokens: Option<f64>,
}

/// Zero on both sides is no figure.
fn added(shift: Option<Shift>) -> Option<f64> {
    let known = shift.filter(|own| own.before + own.after > 0.0);
    known.map(|own| own.after - own.before)
}
