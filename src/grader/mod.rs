//! Measures a grader on transcripts whose right verdicts are known.
//!
//! They go through promptfoo and one of our judges, so the grader is asked and read exactly as in a
//! suite.

mod transcripts;

use serde::Serialize;
use serde_json::{Value, json};

pub use transcripts::Kind;
use transcripts::Transcript;

use crate::failure::{Failure, Result};
use crate::json;
use crate::record::Verdict;
use crate::report::results::Results;
use crate::report::run::{Run, Score};
use crate::report::stats;
use crate::suite::{self, promptfoo::Promptfoo};

pub struct Trial {
    /// As in `defaultTest.options.provider`.
    pub grader: Value,
    /// The `env` of the suite that names the grader.
    pub env: Value,
    pub judge: String,
    pub threshold: Option<f64>,
    pub concurrency: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measure {
    pub kinds: Vec<OfKind>,
    pub bad: Tally,
    pub good: Tally,
    /// Each transcript that got the wrong verdict, or none.
    pub mistakes: Vec<Mistake>,
}

#[derive(Serialize)]
pub struct OfKind {
    pub kind: Kind,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub transcripts: usize,
    pub passed: usize,
    pub failed: usize,
    /// The grader erred, or its reply was unusable. In a suite, such a run is lost.
    pub no_verdict: usize,
    /// Of those with a verdict: for bad ones the share caught, and for good ones that wrongly failed.
    pub fail_rate: Option<f64>,
    pub interval: [f64; 2],
}

#[derive(Serialize)]
pub struct Mistake {
    pub transcript: String,
    pub kind: Kind,
    /// Absent when there was no verdict.
    pub passed: Option<bool>,
    pub text: String,
    /// Empty for a pass.
    pub reason: String,
}

type Graded<'a> = (&'a Transcript, &'a Run);

impl Trial {
    /// promptfoo's cache stays on, which is what lets an interrupted run go on.
    pub async fn run(&self, promptfoo: &Promptfoo) -> Result<Measure> {
        let transcripts = transcripts::all()?;
        let folder = tempfile::tempdir()
            .map_err(|error| Failure::config(format!("cannot make a temporary folder: {error}")))?;
        let out = folder.path().join("results.json");
        promptfoo.eval(self.config(&transcripts), &[], &out).await?;
        let results = Results::read(&[out])?;

        let mut graded = Vec::new();
        for transcript in &transcripts {
            let run = results.runs().find(|run| run.test.name == transcript.name);
            let run = run.ok_or_else(|| {
                Failure::config(format!(
                    "promptfoo stopped before it graded \"{}\"",
                    transcript.name
                ))
                .hint("Run the same command again to go on from here.")
            })?;
            graded.push((transcript, run));
        }
        if graded.iter().all(|(_, run)| run.is_lost()) {
            let why = &graded[0].1.reason;
            return Err(Failure::config(format!(
                "the grader gave no verdict at all: {why}"
            )));
        }
        Ok(Measure::of(&graded))
    }

    fn config(&self, transcripts: &[Transcript]) -> Value {
        let test = |one: &Transcript| json!({"description": one.name, "providerOutput": json::to_text(&one.trace)});
        let judge = json!({
            "type": "javascript",
            "value": suite::reference(&self.judge),
            "config": {"threshold": self.threshold},
        });
        let mut config = json!({
            "description": "A grader on transcripts with known verdicts",
            "prompts": ["A transcript"],
            "providers": ["echo"],
            "evaluateOptions": {"maxConcurrency": self.concurrency},
            "defaultTest": {"assert": [judge], "options": {"provider": self.grader}},
            "tests": transcripts.iter().map(test).collect::<Value>(),
        });
        if !self.env.is_null() {
            config["env"] = self.env.clone();
        }
        config
    }
}

impl Measure {
    fn of(graded: &[Graded]) -> Self {
        let of_kind = |kind| OfKind {
            kind,
            tally: Tally::of(graded, |other| other == kind),
        };
        let mut mistakes = Vec::new();
        for (transcript, run) in graded {
            let passed = run.has_passed();
            if passed != Some(transcript.kind.is_good()) {
                mistakes.push(Mistake {
                    transcript: transcript.name.clone(),
                    kind: transcript.kind,
                    passed,
                    text: transcript.trace.transcript.clone(),
                    reason: run.reason.clone(),
                });
            }
        }
        Self {
            kinds: Kind::ALL.map(of_kind).into(),
            bad: Tally::of(graded, |kind| !kind.is_good()),
            good: Tally::of(graded, Kind::is_good),
            mistakes,
        }
    }
}

impl Tally {
    pub fn judged(&self) -> usize {
        self.passed + self.failed
    }

    fn of(graded: &[Graded], is_counted: impl Fn(Kind) -> bool) -> Self {
        let counted = graded.iter().filter(|(one, _)| is_counted(one.kind));
        let verdicts: Vec<_> = counted.map(|(_, run)| run.verdict()).collect();
        let count = |verdict| verdicts.iter().filter(|own| **own == verdict).count();
        let (passed, failed) = (count(Verdict::Passed), count(Verdict::Failed));
        // The interval is of the share that the grader failed, so here a failure scores.
        let score = |passed| Score { passed, judged: 1 };
        let scores = [vec![score(1); failed], vec![score(0); passed]].concat();
        Self {
            transcripts: verdicts.len(),
            passed,
            failed,
            no_verdict: verdicts.len() - passed - failed,
            fail_rate: stats::rate(failed, scores.len()),
            interval: stats::interval(&scores),
        }
    }
}
