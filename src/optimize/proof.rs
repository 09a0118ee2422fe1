//! Whether the held-out runs prove that new requests will gain.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::goal::{Goal, Saving};
use super::orders::ORDERS;
use crate::failure::{Failure, Result};
use crate::record::TestId;
use crate::report::compare::{self, Change, Comparison, Question};
use crate::report::pairing::Paired;
use crate::report::results::{Column, Results};
use crate::report::stats;
use crate::trace::ToolOrder;

/// The gain that we size a held-out part for when none was seen.
const GAIN_WORTH_PROVING: f64 = 0.15;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    #[serde(skip)]
    pub holds: bool,
    /// A request's pass rate here is its mean over the orders.
    pub providers: Vec<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orders: Vec<InOrder>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub savings: Vec<Saving>,
}

#[derive(Serialize, Deserialize)]
pub struct InOrder {
    pub order: ToolOrder,
    pub providers: Vec<Comparison>,
}

impl Proof {
    pub fn of(goal: Goal, mut sides: [Results; 2], training: &Results) -> Result<Self> {
        keep_new_requests(&mut sides, training)?;
        // An API in trouble sends empty replies too, so to get an answer later is no gain.
        for column in &mut sides[0].columns {
            column.runs.retain(|run| !run.is_silent());
        }
        let [before, after] = &sides;
        let in_order = |order| InOrder {
            order,
            providers: compare(&only(order, before), &only(order, after)),
        };
        let columns = Paired::runs(before, after).columns;
        let mut proof = Self {
            holds: false,
            providers: compare(before, after),
            orders: ORDERS.map(in_order).into(),
            savings: columns
                .into_iter()
                .filter_map(|own| goal.saving(own))
                .collect(),
        };
        proof.holds = proof.is_proven(goal);
        Ok(proof)
    }

    /// Significantly better on some model, and worse on none in any order.
    fn is_proven(&self, goal: Goal) -> bool {
        let adjusted = stats::holm(&Vec::from_iter(self.savings.iter().map(|own| own.p_value)));
        let significant = self
            .savings
            .iter()
            .zip(adjusted)
            .filter(|(_, p_value)| *p_value < stats::SIGNIFICANT);
        let falls: Vec<_> = significant
            .map(|(own, _)| own.fewer > own.more && own.after < own.before)
            .collect();
        let is_better = match goal {
            Goal::PassRate => self
                .providers
                .iter()
                .any(|one| one.verdict == Change::Better),
            _ => !falls.is_empty() && !falls.contains(&false) && !self.has_a_lower_rate(),
        };
        is_better && !self.is_worse_anywhere()
    }

    /// Only for telling the smaller of two.
    pub fn gain(&self) -> f64 {
        let saved = self.savings.iter().map(|own| own.before - own.after);
        saved
            .chain(self.providers.iter().map(|own| own.delta))
            .sum()
    }

    pub fn has_a_lower_rate(&self) -> bool {
        self.providers.iter().any(|one| one.delta < -1e-9)
    }

    pub fn is_worse_anywhere(&self) -> bool {
        let in_orders = self.orders.iter().flat_map(|one| &one.providers);
        self.providers
            .iter()
            .chain(in_orders)
            .any(|one| one.verdict == Change::Worse)
    }

    pub fn more_tests_needed(&self, goal: Goal) -> Option<usize> {
        let needed = self.providers.iter().map(more_tests_needed);
        needed
            .min()
            .filter(|_| goal == Goal::PassRate && !self.holds)
    }
}

/// How many requests must gain, with none that loses, for a proof on one of this many columns.
pub fn fewest_gains(columns: usize) -> usize {
    let is_enough =
        |count: &usize| stats::mcnemar(*count, 0) * (columns as f64) < stats::SIGNIFICANT;
    (1..).find(is_enough).expect("the chance halves each time")
}

fn only(order: ToolOrder, results: &Results) -> Results {
    let part = |column: &Column| Column {
        provider: column.provider.clone(),
        prompt: column.prompt.clone(),
        label: column.label.clone(),
        runs: column
            .runs
            .iter()
            .filter(|run| run.setting.order.kind == order)
            .cloned()
            .collect(),
        ..Column::default()
    };
    Results {
        columns: results.columns.iter().map(part).collect(),
        ..Results::default()
    }
}

/// Tests that make the same request count as one, and not at all if training had that request.
/// Returns how many are left.
pub fn keep_new_requests(sides: &mut [Results], training: &Results) -> Result<usize> {
    let runs = training.columns.iter().flat_map(|column| &column.runs);
    let trained: HashSet<_> = runs.filter_map(|run| run.request.as_ref()).collect();
    let mut requests = HashMap::new();
    for column in sides.iter_mut().flat_map(|side| &mut side.columns) {
        for run in &mut column.runs {
            let id = &run.test.id;
            let own = run.request.clone().unwrap_or_else(|| id.family.clone());
            let family = requests.entry(id.family.clone()).or_insert(own).clone();
            Arc::make_mut(&mut run.test).id = TestId {
                family,
                ..TestId::default()
            };
        }
        column
            .runs
            .retain(|run| !trained.contains(&run.test.id.family));
    }
    let left: HashSet<_> = sides[0]
        .runs()
        .filter(|run| run.has_passed().is_some())
        .map(|run| &run.test.id)
        .collect();
    if left.is_empty() {
        return Err(Failure::config(
            "every held-out test has no check, or a request that training has too, so none can prove a gain",
        )
        .hint("Add tests with other requests, for example with `explore`."));
    }
    Ok(left.len())
}

fn compare(before: &Results, after: &Results) -> Vec<Comparison> {
    let mut comparisons = compare::columns(&Paired::runs(before, after), Question::NewRequests);
    if let [only] = &mut comparisons[..] {
        only.adjusted_p_value = None;
    }
    comparisons
}

/// How many more held-out tests would make the observed rates significant. With no gain observed,
/// how many more it takes to be able to prove a worthwhile one.
fn more_tests_needed(seen: &Comparison) -> usize {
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
    let enough = if seen.fixed > seen.broken && seen.delta > 0.0 {
        (seen.paired..)
            .step_by(seen.paired / 50 + 1)
            .find(|size| stats::mcnemar(at(*size)[0], at(*size)[1]) < level)
    } else {
        Some((stats::FEWEST_CHANGES as f64 / GAIN_WORTH_PROVING).round() as usize)
    };
    enough.unwrap_or(0).saturating_sub(seen.paired)
}
