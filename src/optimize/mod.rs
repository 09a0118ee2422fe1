//! Looks for better words on one part of a suite, and tests them once on the other.
//!
//! Each step is read from the output folder if it is there, and otherwise done and written. A rerun
//! therefore retraces an interrupted one for free, and goes on from where that stopped.

mod brief;
mod claim;
mod evidence;
mod folder;
mod instructions;
mod orders;
mod outcome;
mod progress;
mod proof;
mod proposal;
mod rewrite;
mod split;
mod statements;
pub mod trial;
mod words;

use std::ops::ControlFlow;

use serde_json::Value;

use claim::Claim;
pub use claim::Method;
pub use folder::Folder;
use folder::{RESULTS, Seal};
pub use outcome::{Outcome, Stop};
use progress::{Decision, Focus, Progress};
use proof::Proof;
use proposal::{Proposal, Proposer};
use split::Split;
use trial::Runner;

use crate::catalog::Tool;
use crate::config::{Budget, Overlay};
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::model::Model;
use crate::report::results::Results;
use crate::text;

pub struct Search<'a> {
    pub runner: Runner<'a>,
    pub rewriter: &'a Model,
    pub tools: &'a [Tool],
    /// Each server's, with secrets hidden.
    pub server_instructions: Vec<String>,
    /// The same as they came. A folder keeps only their digest.
    pub raw_instructions: String,
    /// The suite's own overlay: the words to beat.
    pub start: Overlay,
    pub folder: Folder,
    /// `None` is the folder's own, or the default for a new folder.
    pub method: Option<Method>,
    pub seed: u64,
    pub held_out_share: f64,
    pub target: f64,
    pub max_iterations: usize,
    pub budget: Budget,
    pub say: &'a (dyn Fn(String) + Sync),
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Outcome> {
        let split = split::split(&self.runner.suite.tests, self.seed, self.held_out_share);
        if split.training.is_empty() || split.held_out.is_empty() {
            return Err(Failure::config("there are too few tests to hold some out")
                .hint("Add tests, for example with `intents`."));
        }
        let claim = self.claim_folder(&split)?;
        (self.say)(format!(
            "Training on {}, with {} held out.",
            text::count(split.training.len(), "test"),
            split.held_out.len()
        ));
        let training = orders::in_turn(&split.training, claim.orders());
        let results = self.trial(0, RESULTS, &training, &self.start).await?;
        let first_accuracy = evidence::accuracy(&results);
        (self.say)(format!(
            "iteration 0: {:.1}% as the words stand",
            first_accuracy * 100.0
        ));
        let mut progress = Progress::new(words::with(&self.start, &[]), results);
        let stop = self.search(&claim, &training, &mut progress).await?;

        let mut proof = Proof::default();
        if progress.has_kept_any {
            let iterations = progress.iterations;
            self.folder.write_seal(Seal { stop, iterations })?;
            proof = self.judge(&claim, &split, &progress).await?;
        }
        let changes = words::net_changes(&progress.kept, self.tools);
        let own_instructions = self.server_instructions.join("\n\n");
        let instructions = progress.instructions.clone().map(|change| {
            let before = own_instructions.clone();
            instructions::Change { before, ..change }
        });
        let new_statements = if claim.is_version_1() {
            Vec::new()
        } else {
            statements::new_in(&changes, instructions.as_ref(), self.tools)
        };
        let outcome = Outcome {
            version: outcome::VERSION,
            method: claim.method,
            proven: proof.is_proven(),
            stop,
            iterations: progress.iterations,
            training_tests: split.training.len(),
            held_out_tests: split.held_out.len(),
            training_accuracy: [first_accuracy, evidence::accuracy(&progress.results)],
            catalog_tokens: [&self.start, &progress.overlay]
                .map(|overlay| words::tokens(&words::shown(self.tools, overlay))),
            more_tests_needed: proof.more_tests_needed(),
            proof,
            changes,
            instructions,
            new_statements,
            advice: if stop == Stop::Plateau {
                evidence::advice(&progress.results, self.tools)
            } else {
                Vec::new()
            },
        };
        self.folder.write("overlay.json", &progress.overlay)?;
        self.folder.write("outcome.json", &outcome)?;
        files::write_whole(
            &self.folder.changes(),
            &outcome.for_pasting(),
            Readers::Anyone,
        )?;
        Ok(outcome)
    }

    /// Makes sure that the folder is empty, or holds an earlier attempt at this same search.
    fn claim_folder(&self, split: &Split) -> Result<Claim> {
        let suite = self.runner.suite;
        let inputs = claim::inputs(
            suite,
            self.tools,
            &self.start,
            split,
            self.runner.allow_writes,
        );
        let settings = claim::settings(suite, &self.raw_instructions);
        let claim = Claim::new(self.method, self.seed, inputs, settings);
        self.folder.claim(claim, suite, self.tools)
    }

    async fn search(
        &self,
        claim: &Claim,
        training: &[Value],
        progress: &mut Progress,
    ) -> Result<Stop> {
        // Once the held-out part has been seen, searching on would tune the words to it.
        let seal = self.folder.seal()?;
        let proposer = Proposer {
            rewriter: self.rewriter,
            tools: self.tools,
            instructions: self
                .instructions_to_rewrite()
                .filter(|_| !claim.is_version_1()),
            training,
            requests: training.iter().map(split::request_of).collect(),
            concurrency: self.runner.concurrency(),
        };
        loop {
            if claim.is_version_1() {
                evidence::lay_all_on_words(&mut progress.results);
            }
            let focus = match claim.method() {
                Method::Once => (progress.iterations == 0).then_some(Focus::Everything),
                Method::Search => progress.next_focus(self.tools, proposer.instructions.is_some()),
            };
            let focus = match self.may_go_on(focus, claim.method(), progress, seal.as_ref()) {
                ControlFlow::Continue(focus) => focus,
                ControlFlow::Break(stop) => return Ok(stop),
            };
            progress.start_iteration(&focus);
            let folder = self.folder.iteration(progress.iterations);
            let proposal = proposer.propose(&focus, progress, &folder).await?;
            progress.pay_for_rewriter(proposal.usage);
            for skipped in &proposal.skipped {
                (self.say)(skipped.clone());
            }
            let decision = self.try_out(&proposal, &focus, training, progress).await?;
            let verdict = progress.record(decision, proposal.suggestions, proposal.instructions);
            (self.say)(format!(
                "iteration {} ({focus}): {verdict}",
                progress.iterations
            ));
        }
    }

    /// An overlay has one text for all the servers, so with several it could be pasted into none.
    fn instructions_to_rewrite(&self) -> Option<&str> {
        let [own] = &self.server_instructions[..] else {
            return None;
        };
        let shown = self.start.instructions.as_ref().unwrap_or(own);
        Some(shown.as_str()).filter(|text| !text.trim().is_empty())
    }

    /// What to rewrite next, or why the search is over.
    fn may_go_on(
        &self,
        focus: Option<Focus>,
        method: Method,
        progress: &Progress,
        seal: Option<&Seal>,
    ) -> ControlFlow<Stop, Focus> {
        if let Some(seal) = seal {
            // A finished search is only retraced.
            return match focus {
                Some(focus) if progress.iterations < seal.iterations => {
                    ControlFlow::Continue(focus)
                }
                _ => ControlFlow::Break(seal.stop),
            };
        }
        if evidence::lowest_accuracy(&progress.results) >= self.target {
            return ControlFlow::Break(Stop::Target);
        }
        if !evidence::words_may_help(&progress.results) {
            return ControlFlow::Break(Stop::Plateau);
        }
        let Some(focus) = focus.filter(|_| !progress.has_stalled()) else {
            return ControlFlow::Break(match method {
                Method::Once => Stop::Once,
                Method::Search => Stop::Plateau,
            });
        };
        if progress.has_spent(self.budget) || progress.iterations >= self.max_iterations {
            return ControlFlow::Break(Stop::Budget);
        }
        ControlFlow::Continue(focus)
    }

    /// Runs the training tests under the proposed words, and decides whether to keep them.
    async fn try_out(
        &self,
        proposal: &Proposal,
        focus: &Focus,
        training: &[Value],
        progress: &mut Progress,
    ) -> Result<Decision> {
        if let Some(why) = &proposal.refused {
            return Ok(Decision::Reject(format!(
                "the rewrite was refused, since {why}"
            )));
        }
        let overlay = proposal.over(&progress.overlay);
        if let Focus::Tools(names) = focus
            && let Some(screened) = self.screen(training, progress, names, &overlay).await?
            && !evidence::fixes_any(&progress.results, &screened)
        {
            progress.pay_for_trial(&screened);
            let why = "it fixes none of the failures that it was written for";
            return Ok(Decision::Reject(why.into()));
        }
        let results = self
            .trial(progress.iterations, RESULTS, training, &overlay)
            .await?;
        progress.pay_for_trial(&results);
        Ok(match evidence::objection(&progress.results, &results) {
            Some(why) => Decision::Reject(why),
            None => Decision::Keep { overlay, results },
        })
    }

    /// Tries a rewrite on the failures that it was written for, when they are a small part of the
    /// tests. If the whole trial follows, it replays them for free.
    async fn screen(
        &self,
        training: &[Value],
        progress: &Progress,
        focus: &[String],
        overlay: &Overlay,
    ) -> Result<Option<Results>> {
        let iteration = progress.iterations;
        let failing = evidence::failing(&progress.results, training, self.tools, focus);
        if failing.len() * 2 > training.len()
            || self.folder.iteration(iteration).join(RESULTS).exists()
        {
            return Ok(None);
        }
        let results = self
            .trial(iteration, "screening.json", &failing, overlay)
            .await?;
        Ok(Some(results))
    }

    async fn trial(
        &self,
        iteration: usize,
        name: &str,
        tests: &[Value],
        overlay: &Overlay,
    ) -> Result<Results> {
        let folder = self.folder.iteration(iteration);
        files::write_json(
            &folder.join("lint.json"),
            words::lint(words::shown(self.tools, overlay))?,
            Readers::Anyone,
        )?;
        self.runner.run(&folder, name, tests, overlay).await
    }

    async fn judge(&self, claim: &Claim, split: &Split, progress: &Progress) -> Result<Proof> {
        (self.say)("Running the held-out tests, before and after.".into());
        let tests = orders::in_each(&split.held_out, claim.orders());
        let [before, after] = ["before", "after"].map(|side| self.folder.held_out(side));
        let before = self
            .runner
            .run(&before, RESULTS, &tests, &self.start)
            .await?;
        let after = self
            .runner
            .run(&after, RESULTS, &tests, &progress.overlay)
            .await?;
        Proof::of(before, after, &progress.results, claim.orders())
    }
}
