//! What a change is meant to improve.

use serde::{Deserialize, Serialize};

use crate::report::effort::{self, Measure, Shift};
use crate::report::pairing;
use crate::report::run::Column;
use crate::report::stats;

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// More tests pass
    #[default]
    PassRate,
    /// Fewer calls, while the pass rate does not fall
    Calls,
    /// Fewer tokens, while the pass rate does not fall
    Tokens,
}

/// Of one column, over the tests that passed on both sides. To give up sooner saves nothing.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saving {
    pub label: String,
    /// Means for a run.
    pub before: f64,
    pub after: f64,
    /// How many tests took fewer, and how many more.
    pub fewer: usize,
    pub more: usize,
    /// Of the sign test on those.
    pub p_value: f64,
}

impl Goal {
    pub fn measure(self) -> Option<Measure> {
        match self {
            Self::PassRate => None,
            Self::Calls => Some(effort::CALLS),
            Self::Tokens => Some(effort::TOKENS),
        }
    }

    pub fn saving(self, columns: [&Column; 2]) -> Option<Saving> {
        let measure = self.measure()?;
        let mut tests = pairing::tests(columns);
        for runs in tests.iter_mut().flatten() {
            runs.retain(|run| run.has_passed() == Some(true));
        }
        let Shift { before, after, .. } = Shift::of(&tests, measure, 1)?;
        let each: Vec<_> = tests
            .chunks(1)
            .filter_map(|test| Shift::of(test, measure, 1))
            .collect();
        let fewer = each.iter().filter(|one| one.after < one.before).count();
        let more = each.iter().filter(|one| one.after > one.before).count();
        Some(Saving {
            label: columns[1].label.clone(),
            before,
            after,
            fewer,
            more,
            p_value: stats::mcnemar(fewer, more),
        })
    }
}
