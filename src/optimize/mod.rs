//! Looks for better words on one part of a suite, and tests them once on the other.
//!
//! Each step is read from the output folder if it is there, and otherwise done and written. A rerun
//! therefore retraces an interrupted one for free, and goes on from where that stopped.

mod brief;
mod claim;
mod evidence;
mod progress;
mod proof;
mod rewrite;
mod split;
pub mod trial;
mod words;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use brief::Brief;
use claim::Claim;
use progress::{Decision, Progress};
use split::Split;
use trial::Runner;
pub use words::Suggestion;

use crate::catalog::Tool;
use crate::config::{Budget, Overlay, decode};
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::model::Model;
use crate::report::compare::{Change, Comparison};
use crate::report::results::Results;
use crate::trace::Usage;
use crate::{json, text};

const VERSION: u32 = 1;
const RESULTS: &str = "results.json";

pub struct Search<'a> {
    pub runner: Runner<'a>,
    pub rewriter: &'a Model,
    pub tools: &'a [Tool],
    pub server_instructions: String,
    /// The suite's own overlay: the words to beat.
    pub start: Overlay,
    pub out: PathBuf,
    pub seed: u64,
    pub held_out_share: f64,
    pub target: f64,
    pub max_iterations: usize,
    pub budget: Budget,
    pub say: &'a (dyn Fn(String) + Sync),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Target,
    Plateau,
    Budget,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub version: u32,
    /// Significantly better on some model's held-out runs, and worse on none.
    pub proven: bool,
    pub stop: Stop,
    pub iterations: usize,
    pub training_tests: usize,
    pub held_out_tests: usize,
    /// Before and after.
    pub training_accuracy: [f64; 2],
    pub catalog_tokens: [usize; 2],
    /// Empty when no change was kept: the held-out part is then unspent.
    pub providers: Vec<Comparison>,
    pub more_tests_needed: Option<usize>,
    /// From the server's words to the final ones.
    pub changes: Vec<Suggestion>,
    pub advice: Vec<String>,
}

/// The rewriter's part of an iteration.
#[derive(Serialize, Deserialize)]
struct Proposal {
    suggestions: Vec<Suggestion>,
    refused: Option<String>,
    usage: Usage,
}

impl Search<'_> {
    pub async fn run(&self) -> Result<Outcome> {
        let split = split::split(&self.runner.suite.tests, self.seed, self.held_out_share);
        if split.training.is_empty() || split.held_out.is_empty() {
            return Err(Failure::config("there are too few tests to hold some out")
                .hint("Add tests, for example with `intents`."));
        }
        self.claim_folder(&split)?;
        (self.say)(format!(
            "Training on {}, with {} held out.",
            text::count(split.training.len(), "test"),
            split.held_out.len()
        ));
        let results = self.trial(0, RESULTS, &split.training, &self.start).await?;
        let first_accuracy = evidence::accuracy(&results);
        (self.say)(format!(
            "iteration 0: {:.1}% as the words stand",
            first_accuracy * 100.0
        ));
        let mut progress = Progress::new(words::with(&self.start, &[]), results);
        let stop = self.search(&split, &mut progress).await?;

        let mut providers = Vec::new();
        if !progress.kept.is_empty() {
            files::write_json(
                &self.seal(),
                Seal {
                    stop,
                    iterations: progress.iterations,
                },
                Readers::Anyone,
            )?;
            (self.say)("Running the held-out tests, before and after.".into());
            let before = self
                .runner
                .run(
                    &self.out.join("held-out/before"),
                    RESULTS,
                    &split.held_out,
                    &self.start,
                )
                .await?;
            let after = self
                .runner
                .run(
                    &self.out.join("held-out/after"),
                    RESULTS,
                    &split.held_out,
                    &progress.overlay,
                )
                .await?;
            providers = proof::compare(before, after, &progress.results)?;
        }
        let proven = providers.iter().any(|one| one.verdict == Change::Better)
            && providers.iter().all(|one| one.verdict != Change::Worse);
        let outcome = Outcome {
            version: VERSION,
            iterations: progress.iterations,
            training_tests: split.training.len(),
            held_out_tests: split.held_out.len(),
            training_accuracy: [first_accuracy, evidence::accuracy(&progress.results)],
            catalog_tokens: [&self.start, &progress.overlay]
                .map(|overlay| words::tokens(&words::shown(self.tools, overlay))),
            more_tests_needed: providers
                .iter()
                .filter(|_| !proven)
                .map(proof::more_tests_needed)
                .min(),
            changes: self.net_changes(&progress.kept),
            advice: if stop == Stop::Plateau {
                evidence::advice(&progress.results, self.tools)
            } else {
                Vec::new()
            },
            proven,
            stop,
            providers,
        };
        files::write_json(
            &self.out.join("overlay.json"),
            &progress.overlay,
            Readers::Anyone,
        )?;
        files::write_json(&self.out.join("outcome.json"), &outcome, Readers::Anyone)?;
        files::write_whole(
            &self.out.join("changes.txt"),
            &for_pasting(&outcome.changes),
            Readers::Anyone,
        )?;
        Ok(outcome)
    }

    async fn search(&self, split: &Split, progress: &mut Progress) -> Result<Stop> {
        // Once the held-out part has been seen, searching on would tune the words to it.
        let seal: Option<Seal> = stored(&self.seal())?;
        let requests: Vec<_> = split.training.iter().map(split::request_of).collect();
        loop {
            let focus = match self.next_focus(progress, seal.as_ref()) {
                ControlFlow::Continue(focus) => focus,
                ControlFlow::Break(stop) => return Ok(stop),
            };
            progress.start_iteration(&focus);
            let brief = Brief {
                tools: self.tools,
                overlay: &progress.overlay,
                focus: &focus,
                examples: evidence::examples(
                    &progress.results,
                    &split.training,
                    self.tools,
                    &focus,
                ),
                attempts: &progress.rejected,
                is_second_try: progress.tries[&focus] > 1,
                requests: &requests,
            };
            let proposal = self.proposal(progress.iterations, &brief).await?;
            progress.pay_for_rewriter(proposal.usage);
            let decision = self.try_out(&proposal, &focus, split, progress).await?;
            let verdict = progress.record(decision, proposal.suggestions);
            (self.say)(format!(
                "iteration {} ({}): {verdict}",
                progress.iterations,
                focus.join(", ")
            ));
        }
    }

    /// The tool, or the confused pair, to rewrite next; or why the search is over.
    fn next_focus(
        &self,
        progress: &Progress,
        seal: Option<&Seal>,
    ) -> ControlFlow<Stop, Vec<String>> {
        let focus = progress.worst_open_trouble(self.tools);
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
        let Some(focus) = focus.filter(|_| !progress.has_stalled()) else {
            return ControlFlow::Break(Stop::Plateau);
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
        focus: &[String],
        split: &Split,
        progress: &mut Progress,
    ) -> Result<Decision> {
        if let Some(why) = &proposal.refused {
            return Ok(Decision::Reject(format!(
                "the rewrite was refused, since {why}"
            )));
        }
        let overlay = words::with(&progress.overlay, &proposal.suggestions);
        if let Some(screened) = self.screen(split, progress, focus, &overlay).await?
            && !evidence::fixes_any(&progress.results, &screened)
        {
            progress.pay_for_trial(&screened);
            let why = "it fixes none of the failures that it was written for";
            return Ok(Decision::Reject(why.into()));
        }
        let results = self
            .trial(progress.iterations, RESULTS, &split.training, &overlay)
            .await?;
        progress.pay_for_trial(&results);
        Ok(match evidence::objection(&progress.results, &results) {
            Some(why) => Decision::Reject(why),
            None => Decision::Keep { overlay, results },
        })
    }

    fn folder(&self, iteration: usize) -> PathBuf {
        self.out.join(format!("iteration-{iteration}"))
    }

    fn seal(&self) -> PathBuf {
        self.out.join("held-out/seal.json")
    }

    /// Tries a rewrite on the failures that it was written for, when they are a small part of the
    /// tests. If the whole trial follows, it replays them for free.
    async fn screen(
        &self,
        split: &Split,
        progress: &Progress,
        focus: &[String],
        overlay: &Overlay,
    ) -> Result<Option<Results>> {
        let failing = evidence::failing(&progress.results, &split.training, self.tools, focus);
        if failing.len() * 2 > split.training.len()
            || self.folder(progress.iterations).join(RESULTS).exists()
        {
            return Ok(None);
        }
        let results = self
            .trial(progress.iterations, "screening.json", &failing, overlay)
            .await?;
        Ok(Some(results))
    }

    async fn trial(
        &self,
        iteration: usize,
        name: &str,
        tests: &[serde_json::Value],
        overlay: &Overlay,
    ) -> Result<Results> {
        let folder = self.folder(iteration);
        files::write_json(
            &folder.join("lint.json"),
            words::lint(words::shown(self.tools, overlay))?,
            Readers::Anyone,
        )?;
        self.runner.run(&folder, name, tests, overlay).await
    }

    async fn proposal(&self, iteration: usize, brief: &Brief<'_>) -> Result<Proposal> {
        let path = self.folder(iteration).join("proposal.json");
        if let Some(proposal) = stored(&path)? {
            return Ok(proposal);
        }
        let (answer, usage) = rewrite::propose(self.rewriter, brief).await?;
        let proposal = Proposal {
            refused: answer.as_ref().err().cloned(),
            suggestions: answer.unwrap_or_default(),
            usage,
        };
        files::write_json(
            &path.with_file_name("suggestions.json"),
            &proposal.suggestions,
            Readers::Anyone,
        )?;
        files::write_json(&path, &proposal, Readers::Anyone).map(|()| proposal)
    }

    /// Makes sure that the folder is empty, or holds an earlier attempt at this same search.
    fn claim_folder(&self, split: &Split) -> Result<()> {
        let suite = self.runner.suite;
        let columns: Vec<_> = suite
            .columns
            .iter()
            .map(|column| (&column.label, column.config.get("model")))
            .collect();
        let inputs = json::digest((
            self.tools,
            &self.start,
            &split.training,
            &split.held_out,
            columns,
            &suite.raw["prompts"],
            self.runner.allow_writes,
        ));
        let path = self.out.join("search.json");
        let claim = Claim {
            version: VERSION,
            seed: self.seed,
            inputs,
            settings: Some(claim::settings(suite, &self.server_instructions)),
        };
        let earlier = stored::<Claim>(&path).unwrap_or_default();
        let earlier = earlier.filter(|old| {
            (old.version, old.seed, &old.inputs) == (VERSION, self.seed, &claim.inputs)
        });
        let is_empty =
            std::fs::read_dir(&self.out).map_or(true, |mut entries| entries.next().is_none());
        if !is_empty && earlier.is_none() {
            return Err(Failure::config(format!(
                "{} holds other files, or a search on other tools, tests or settings",
                self.out.display()
            ))
            .hint("Choose another folder with --out."));
        }
        if let Some(setting) = earlier
            .and_then(|old| old.changed_setting(&claim, suite, &self.folder(0).join(RESULTS)))
        {
            return Err(Failure::config(format!(
                "{} holds a search on other tools, tests or settings: `{setting}` has changed since", self.out.display()
            )).hint("Change it back, or choose another folder with --out."));
        }
        files::write_json(&path, claim, Readers::Anyone)?;
        files::write_json(
            &self.out.join("tools.json"),
            json!({"tools": self.tools.iter().map(|tool| &tool.listed).collect::<Vec<_>>()}),
            Readers::Anyone,
        )
    }

    /// The last words for each place, beside the server's own.
    fn net_changes(&self, kept: &[Suggestion]) -> Vec<Suggestion> {
        let is_last = |(index, one): &(usize, &Suggestion)| {
            !kept[index + 1..]
                .iter()
                .any(|later| (&later.tool, &later.parameter) == (&one.tool, &one.parameter))
        };
        let from_the_server = |(_, one): (usize, &Suggestion)| {
            let own = self
                .tools
                .iter()
                .find(|tool| tool.name() == one.tool)
                .and_then(|tool| words::of(tool, one.parameter.as_deref()));
            Suggestion {
                before: own.unwrap_or_default().to_owned(),
                ..one.clone()
            }
        };
        kept.iter()
            .enumerate()
            .filter(is_last)
            .map(from_the_server)
            .collect()
    }
}

/// Written before the held-out part is first run.
#[derive(Serialize, Deserialize)]
struct Seal {
    stop: Stop,
    iterations: usize,
}

fn stored<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    path.exists()
        .then(|| {
            decode("", files::read_data(path)?).map_err(|failure| failure.within(path.display()))
        })
        .transpose()
}

fn for_pasting(changes: &[Suggestion]) -> String {
    let block = |one: &Suggestion| {
        let place = one.parameter.as_ref().map_or_else(
            || one.tool.clone(),
            |name| format!("{}, parameter {name}", one.tool),
        );
        format!(
            "{place}\n\nBefore:\n{}\n\nAfter:\n{}\n\nWhy: {}\n",
            one.before, one.after, one.reason
        )
    };
    text::visible(
        &changes
            .iter()
            .map(block)
            .collect::<Vec<_>>()
            .join("\n----------\n\n"),
    )
}
