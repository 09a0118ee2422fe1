//! Where a search stands: its best words so far, what it has tried, and what it has spent.

use std::collections::HashMap;

use super::evidence;
use super::words::Suggestion;
use crate::catalog::Tool;
use crate::config::{Budget, Overlay};
use crate::report::results::Results;
use crate::trace::Usage;

/// Tries at one tool or pair, and rejections in a row, that make a plateau.
const TRIES_EACH: usize = 2;
const REJECTIONS_IN_A_ROW: usize = 3;

#[derive(Default)]
pub struct Progress {
    pub overlay: Overlay,
    /// Of the training tests under `overlay`.
    pub results: Results,
    pub kept: Vec<Suggestion>,
    pub rejected: Vec<Suggestion>,
    pub iterations: usize,
    /// By the tool, or the pair.
    pub tries: HashMap<Vec<String>, usize>,
    rejections_in_a_row: usize,
    tokens: f64,
    cost: f64,
}

/// What became of one rewrite.
pub enum Decision {
    Keep { overlay: Overlay, results: Results },
    Reject(String),
}

impl Progress {
    pub fn new(overlay: Overlay, results: Results) -> Self {
        let mut progress = Self {
            overlay,
            ..Self::default()
        };
        progress.pay_for_trial(&results);
        Self {
            results,
            ..progress
        }
    }

    /// The tool or pair with the most failures, of those that may be tried again.
    pub fn worst_open_trouble(&self, tools: &[Tool]) -> Option<Vec<String>> {
        let trouble = evidence::trouble(&self.results, tools).into_iter();
        trouble.map(|(names, _)| names).find(|names| {
            self.tries
                .get(names)
                .is_none_or(|tries| *tries < TRIES_EACH)
        })
    }

    pub fn has_stalled(&self) -> bool {
        self.rejections_in_a_row >= REJECTIONS_IN_A_ROW
    }

    pub fn has_spent(&self, budget: Budget) -> bool {
        budget
            .tokens
            .is_some_and(|limit| self.tokens >= limit as f64)
            || budget.cost.is_some_and(|limit| self.cost >= limit)
    }

    pub fn start_iteration(&mut self, focus: &[String]) {
        self.iterations += 1;
        *self.tries.entry(focus.to_vec()).or_default() += 1;
    }

    pub fn pay_for_rewriter(&mut self, usage: Usage) {
        self.tokens += usage.total as f64;
        self.cost += usage.cost.unwrap_or(0.0);
    }

    pub fn pay_for_trial(&mut self, results: &Results) {
        for run in results.columns.iter().flat_map(|column| &column.runs) {
            self.tokens += run.tokens.unwrap_or(0.0);
            self.cost += run.cost.unwrap_or(0.0);
        }
    }

    /// Returns what to tell the user.
    pub fn record(&mut self, decision: Decision, suggestions: Vec<Suggestion>) -> String {
        match decision {
            Decision::Keep { overlay, results } => {
                self.overlay = overlay;
                self.results = results;
                self.kept.extend(suggestions);
                self.rejections_in_a_row = 0;
                format!(
                    "kept, now {:.1}%",
                    evidence::accuracy(&self.results) * 100.0
                )
            }
            Decision::Reject(why) => {
                self.rejected.extend(suggestions);
                self.rejections_in_a_row += 1;
                format!("not kept: {why}")
            }
        }
    }
}
