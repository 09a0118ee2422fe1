//! One run of one test in one column, cut down to what reports need.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::expect::{Selection, WrongArgument};
use crate::trace::ToolDefinition;
use crate::verdict::Verdict;

pub struct Run {
    /// The same for a test's repeats and runs.
    pub key: String,
    pub name: String,
    pub category: Option<String>,
    pub critical: bool,
    pub known_failure: Option<String>,
    pub verdict: Verdict,
    /// Whether every check held. A `threshold` can let a run pass without that.
    pub all_checks_held: bool,
    /// `userFidelity` failed.
    pub user_strayed: bool,
    /// It failed, and a call was answered with JSON-RPC's "internal error".
    pub server_erred: bool,
    /// The model wrote a call as text. No description can cure that.
    pub wrote_call_as_text: bool,
    pub reason: String,
    /// Kept only for a run that did not pass.
    pub calls: Vec<String>,
    pub selection: Option<Selection>,
    pub wrong_arguments: Vec<WrongArgument>,
    pub steps: Option<u64>,
    pub latency_ms: Option<f64>,
    pub tokens: Option<f64>,
    pub cost: Option<f64>,
    /// Kept only for the first run with each catalog.
    pub definitions: Option<Arc<Vec<ToolDefinition>>>,
}

impl Run {
    pub fn is_lost(&self) -> bool {
        matches!(self.verdict, Verdict::Lost(_))
    }

    /// What a critical test must do.
    pub fn passed_every_check(&self) -> bool {
        self.verdict == Verdict::Passed && self.all_checks_held
    }
}

/// Of a test's runs in one column, how many passed and how many count.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Score {
    pub passed: usize,
    pub judged: usize,
}

impl Score {
    pub fn rate(&self) -> f64 {
        self.passed as f64 / self.judged as f64
    }
}

/// By the test's key. A test whose runs were all lost is left out.
pub fn scores<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeMap<&'a str, Score> {
    let mut scores: BTreeMap<&str, Score> = BTreeMap::new();
    for run in runs.into_iter().filter(|run| !run.is_lost()) {
        let score = scores.entry(&run.key).or_default();
        score.passed += usize::from(run.verdict == Verdict::Passed);
        score.judged += 1;
    }
    scores
}
