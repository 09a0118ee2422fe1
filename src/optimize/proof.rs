//! Whether the held-out runs prove that new requests will gain.

use std::collections::{HashMap, HashSet};

use crate::failure::{Failure, Result};
use crate::report::compare::{self, Comparison, Question};
use crate::report::results::Results;
use crate::report::stats;

/// The gain that we size a held-out part for when none was seen.
const GAIN_WORTH_PROVING: f64 = 0.15;

/// Tests that make the same request count as one, and not at all if training had that request.
pub fn compare(
    mut before: Results,
    mut after: Results,
    training: &Results,
) -> Result<Vec<Comparison>> {
    let runs = training.columns.iter().flat_map(|column| &column.runs);
    let trained: HashSet<_> = runs.filter_map(|run| run.request.as_ref()).collect();
    let mut requests = HashMap::new();
    for column in before.columns.iter_mut().chain(&mut after.columns) {
        for run in &mut column.runs {
            let own = run.request.clone().unwrap_or_else(|| run.key.clone());
            run.key = requests.entry(run.key.clone()).or_insert(own).clone();
            run.family = run.key.clone();
        }
        column.runs.retain(|run| !trained.contains(&run.key));
    }
    if before.columns.iter().all(|column| column.runs.is_empty()) {
        return Err(Failure::config(
            "every held-out request is among the training requests too, so none can prove a gain",
        )
        .hint("Add tests with other requests, for example with `intents`."));
    }
    let (mut comparisons, _) = compare::compare(&before, &after, Question::NewRequests)?;
    if let [only] = &mut comparisons[..] {
        only.adjusted_p_value = None;
    }
    Ok(comparisons)
}

/// How many more held-out tests would make the observed rates significant. With no gain observed,
/// how many more it takes to be able to prove a worthwhile one.
pub fn more_tests_needed(seen: &Comparison) -> usize {
    let at = |size: usize| {
        [seen.fixed, seen.broken]
            .map(|count| (count as f64 * size as f64 / seen.paired as f64).round() as usize)
    };
    // With several models, the p-value has to be lower by as much as Holm raised it.
    let raised_by = seen
        .adjusted_p_value
        .map_or(1.0, |adjusted| adjusted / seen.p_value);
    let level = stats::SIGNIFICANT
        / if raised_by.is_finite() {
            raised_by
        } else {
            1.0
        };
    let enough = if seen.fixed > seen.broken {
        (seen.paired..)
            .step_by(seen.paired / 50 + 1)
            .find(|size| stats::mcnemar(at(*size)[0], at(*size)[1]) < level)
    } else {
        Some((stats::FEWEST_CHANGES as f64 / GAIN_WORTH_PROVING).round() as usize)
    };
    enough.unwrap_or(0).saturating_sub(seen.paired)
}
