//! One run of one test in one column: its diagnosis, and the little of its record that reports show.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::calls::ToolCall;
use super::catalogs::Catalog;
use crate::failure::{Fault, StopReason};
use crate::record::{
    Cause, Diagnosis, Handicap, Loss, Selection, TestId, TestInfo, Verdict, WrongArgument,
};
use crate::trace::ToolOrder;

#[derive(Clone)]
pub struct Run {
    pub test: Arc<TestInfo>,
    pub diagnosis: Diagnosis,
    pub reason: String,
    pub setting: Setting,
    /// Of what the user asked, whatever its case and punctuation.
    pub request: Option<String>,
    pub fault: Option<Fault>,
    pub stop_reason: StopReason,
    /// The API marked a reply as refused.
    pub was_refused: bool,
    /// Whether the model called a tool, read a resource or got a prompt. `None` is not known.
    pub made_a_call: Option<bool>,
    pub served: Served,
    /// The first calls in words. Kept only for a run that did not pass.
    pub calls: Vec<String>,
    pub tool_calls: Box<[ToolCall]>,
    pub remarks: Box<[Remark]>,
    /// Kept only for the test that was asked for.
    pub transcript: Option<Box<str>>,
    /// Names or globs.
    pub required_tools: Box<[String]>,
    pub selection: Option<Selection>,
    /// Those that broke a rule or their schema.
    pub wrong_arguments: Vec<WrongArgument>,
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    PassedThoughEveryCallFailed,
    PassedWithNoCall,
    PassedWithNoCheck,
    /// A `threshold` or a weight of 0 let it pass.
    PassedWithBrokenCheck,
    Refused,
    MaxTurns,
    ChoseAnotherServer,
    MissedBySearch,
    ResultCutByClient,
    ResultViewsDiffer,
}

/// What a notice says of one tool in one run.
#[derive(Clone)]
pub struct Remark {
    pub kind: NoticeKind,
    pub tool: String,
    pub detail: String,
}

/// What a run's model was given, beside its test.
#[derive(Clone)]
pub struct Setting {
    /// The provider's id, which names its model.
    pub model: Option<String>,
    /// A digest of the catalog, the instructions and the skills, and of how the model is shown them.
    pub words: String,
    /// The part of that which no description changes: whether there are tools, the skills, the search
    /// and the view of results.
    pub offering: String,
    /// A digest of the client, the prompts and the model's settings.
    pub rest: String,
    pub order: Order,
    pub has_overlay: bool,
    pub is_offline: bool,
    pub is_solution: bool,
}

/// The order in which a run's model read the tools.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub kind: ToolOrder,
    /// Tells one shuffle from another.
    pub shuffle: Option<Box<str>>,
}

/// What a run shows of its server. Each outweighs those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Served {
    NoCall,
    /// It answered a `verify` step, or gave an error that the test expects.
    AsExpected,
    Error,
    Success,
}

/// One provider on one prompt.
#[derive(Default)]
pub struct Column {
    pub provider: String,
    pub prompt: String,
    /// The provider's label, and the prompt's too where the provider has several.
    pub label: String,
    pub runs: Vec<Run>,
    /// How many of a test's repeats have no row, for those that have some.
    pub absent: HashMap<TestId, usize>,
}

impl Column {
    pub fn is_solution(&self) -> bool {
        let mut runs = self.runs.iter();
        runs.clone().any(|run| run.setting.is_solution)
            && runs.all(|run| run.has_no_model() || run.is_lost())
    }
}

impl Run {
    pub fn verdict(&self) -> Verdict {
        self.diagnosis.verdict
    }

    /// `None` for a run that is in no rate.
    pub fn has_passed(&self) -> Option<bool> {
        self.verdict().has_passed()
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.verdict(), Verdict::Lost(_))
    }

    /// The likeliest, for a run that failed or was lost.
    pub fn cause(&self) -> Option<&Cause> {
        self.diagnosis.causes.first()
    }

    /// It played a solution, or ran only its steps.
    pub fn has_no_model(&self) -> bool {
        self.setting.is_solution || self.stop_reason == StopReason::StepsOnly
    }

    pub fn is_about_the_model(&self) -> bool {
        self.has_passed().is_some()
            && !self.setting.is_solution
            && !self.cause().is_some_and(Cause::is_beyond_the_model)
    }

    /// The server crashed, hung or failed inside, and that cost the run its pass or a further call.
    pub fn met_server_trouble(&self) -> bool {
        let has_cost = |call: &ToolCall| self.has_passed() != Some(true) || call.was_recovered_from;
        self.verdict() == Verdict::Lost(Loss::Fault(Fault::Server))
            || (self.tool_calls.iter()).any(|call| call.met_trouble && has_cost(call))
    }

    /// It failed, and a reply of the model was empty.
    pub fn is_silent(&self) -> bool {
        (self.diagnosis.causes).contains(&Cause::Handicap(Handicap::EmptyReply))
    }

    /// What a critical test must do.
    pub fn passed_every_check(&self) -> bool {
        self.verdict() == Verdict::Passed && self.diagnosis.all_checks_held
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

/// A test with no run that counts is left out.
pub fn scores<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeMap<&'a TestId, Score> {
    let mut scores: BTreeMap<_, Score> = BTreeMap::new();
    for run in runs {
        if let Some(passed) = run.has_passed() {
            let score = scores.entry(&run.test.id).or_default();
            score.passed += usize::from(passed);
            score.judged += 1;
        }
    }
    scores
}
