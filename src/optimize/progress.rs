//! Where a search stands: its best words so far, what it has tried, and what it has spent.

use std::collections::HashMap;
use std::fmt;

use super::words::Suggestion;
use super::{evidence, instructions};
use crate::catalog::Tool;
use crate::config::{Budget, Overlay};
use crate::report::results::Results;
use crate::trace::Usage;

/// Tries at one tool or pair, and rejections in a row, that make a plateau.
const TRIES_EACH: usize = 2;
const REJECTIONS_IN_A_ROW: usize = 3;

/// What one iteration rewrites.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Focus {
    /// One tool, or a confused pair.
    Tools(Vec<String>),
    Instructions,
    Everything,
}

impl fmt::Display for Focus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tools(names) => f.write_str(&names.join(", ")),
            Self::Instructions => f.write_str("the instructions"),
            Self::Everything => f.write_str("all that has failures"),
        }
    }
}

#[derive(Default)]
pub struct Progress {
    pub overlay: Overlay,
    /// Of the training tests under `overlay`.
    pub results: Results,
    pub kept: Vec<Suggestion>,
    pub instructions: Option<instructions::Change>,
    pub has_kept_any: bool,
    pub rejected: Vec<Suggestion>,
    pub iterations: usize,
    tries: HashMap<Focus, usize>,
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

    /// The tool or pair with the most failures, of those that may be tried again. The instructions get
    /// one try, once a tool's words have not helped: they may be what overrules those.
    pub fn next_focus(&self, tools: &[Tool], has_instructions: bool) -> Option<Focus> {
        let trouble = evidence::trouble(&self.results, tools).into_iter();
        let worst = trouble
            .map(|(names, _)| Focus::Tools(names))
            .find(|focus| self.tries(focus) < TRIES_EACH);
        let is_stuck = worst.is_none() || self.rejections_in_a_row > 0;
        if has_instructions && is_stuck && self.tries(&Focus::Instructions) == 0 {
            return Some(Focus::Instructions);
        }
        worst
    }

    pub fn tries(&self, focus: &Focus) -> usize {
        self.tries.get(focus).copied().unwrap_or(0)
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

    pub fn start_iteration(&mut self, focus: &Focus) {
        self.iterations += 1;
        *self.tries.entry(focus.clone()).or_default() += 1;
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
    pub fn record(
        &mut self,
        decision: Decision,
        suggestions: Vec<Suggestion>,
        instructions: Option<instructions::Change>,
    ) -> String {
        match decision {
            Decision::Keep { overlay, results } => {
                self.overlay = overlay;
                self.results = results;
                self.kept.extend(suggestions);
                self.instructions = instructions.or(self.instructions.take());
                self.has_kept_any = true;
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
