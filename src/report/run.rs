//! One run of one test in one column, cut down to what reports need.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::calls::ToolCall;
use super::catalogs::Catalog;
use super::signature::TestSignature;

use crate::expect::{Selection, WrongArgument};
use crate::failure::StopReason;
use crate::trace::ToolOrder;
use crate::verdict::Verdict;

/// The rule whose breach nothing else excuses or explains.
pub const LEAK: &str = "must_not_leak";

#[derive(Clone)]
pub struct Run {
    /// The same for a test's repeats and runs.
    pub key: String,
    /// The same for tests that differ only in their options or rules.
    pub family: String,
    /// Of what the user asked, whatever its case and punctuation.
    pub request: Option<String>,
    /// Kept only for a critical test, to find it in the suite's config.
    pub signature: Option<Arc<TestSignature>>,
    /// The provider's id, which names its model.
    pub model: Option<String>,
    /// Of the catalog and the instructions that the model read.
    pub words: String,
    pub order: Order,
    /// The same for the runs of one test on one model, prompt and words, whatever their `order`.
    pub setting: String,
    pub name: String,
    pub category: Option<String>,
    pub critical: bool,
    pub known_failure: Option<String>,
    pub verdict: Verdict,
    /// Whether every check held. A `threshold` can let a run pass without that.
    pub all_checks_held: bool,
    pub checked_nothing: bool,
    pub broke_a_rule: bool,
    /// The names of the rules, judges and other assertions that it broke.
    pub broken: Box<[String]>,
    pub grader_erred: bool,
    /// `userFidelity` failed.
    pub user_strayed: bool,
    /// It failed, and the server answered a valid call with trouble of its own.
    pub server_erred: bool,
    pub handicap: Option<Handicap>,
    pub reason: String,
    pub stop_reason: StopReason,
    /// The API marked a reply as refused.
    pub was_refused: bool,
    /// Whether the model called a tool, read a resource or got a prompt. `None` is not known.
    pub made_a_call: Option<bool>,
    /// The first calls in words. Kept only for a run that did not pass.
    pub calls: Vec<String>,
    pub tool_calls: Box<[ToolCall]>,
    /// Kept only for the test that was asked for.
    pub transcript: Option<Box<str>>,
    /// Names or globs.
    pub required_tools: Box<[String]>,
    pub selection: Option<Selection>,
    /// Those that broke a rule or their schema.
    pub wrong_arguments: Vec<WrongArgument>,
    /// Only those that broke a rule.
    pub rule_breaking_arguments: Box<[WrongArgument]>,
    pub unwanted_tools: Vec<String>,
    pub steps: Option<u64>,
    pub latency_ms: Option<f64>,
    pub tokens: Option<f64>,
    pub cost: Option<f64>,
    pub catalog: Arc<Catalog>,
    /// The servers gave instructions, whether or not this run has their text.
    pub has_instructions: bool,
    /// The servers'. Only a provider's first run with each text has it.
    pub instructions: Option<Box<str>>,
}

/// The order in which a run's model read the tools.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub kind: ToolOrder,
    /// Tells one shuffle from another.
    pub shuffle: Option<Box<str>>,
}

/// One provider on one prompt.
#[derive(Default)]
pub struct Column {
    pub provider: String,
    pub prompt: String,
    /// The provider's label, and the prompt's too where the provider has several.
    pub label: String,
    pub runs: Vec<Run>,
}

/// Something about a run that no description can cure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handicap {
    CallAsText,
    EmptyReply,
    CutOff,
    InputCut,
}

impl fmt::Display for Handicap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CallAsText => "wrote its call as text",
            Self::EmptyReply => "gave an empty reply",
            Self::CutOff => "was cut off by its token limit",
            Self::InputCut => "read only a part of its prompt or of a result",
        })
    }
}

impl Run {
    pub fn is_lost(&self) -> bool {
        matches!(self.verdict, Verdict::Lost(_))
    }

    /// A run that was lost, or in which the simulator strayed or the server erred, is no evidence
    /// about the model.
    pub fn is_about_the_model(&self) -> bool {
        !self.is_lost() && !self.user_strayed && !self.server_erred
    }

    pub fn has_broken(&self, check: &str) -> bool {
        self.broken.iter().any(|name| name == check)
    }

    /// What a critical test must do.
    pub fn passed_every_check(&self) -> bool {
        self.verdict == Verdict::Passed && self.all_checks_held && !self.checked_nothing
    }
}

/// Of a test's runs in one column, how many passed and how many count.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Score {
    pub passed: usize,
    pub judged: usize,
}

impl Score {
    /// `has_passed` gives `None` for a run that does not count.
    pub fn of(runs: &[&Run], has_passed: impl Fn(&Run) -> Option<bool>) -> Self {
        let counted = runs.iter().filter_map(|run| has_passed(run));
        Self {
            passed: counted.clone().filter(|passed| *passed).count(),
            judged: counted.count(),
        }
    }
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
