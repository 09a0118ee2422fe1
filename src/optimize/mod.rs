//! Looks for better words on one part of a suite, and tests them once on the other.
//!
//! Each step is read from the output folder if it is there, and otherwise done and written. A rerun
//! therefore retraces an interrupted one for free, and goes on from where that stopped.

mod brief;
mod evidence;
mod rewrite;
mod split;
pub mod trial;
mod words;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use brief::Brief;
use split::Split;
use trial::Runner;
pub use words::Suggestion;

use crate::catalog::Tool;
use crate::config::{Budget, Overlay, decode};
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::model::Model;
use crate::report::compare::{self, Change, Comparison};
use crate::report::results::Results;
use crate::trace::Usage;
use crate::{json, stats, text};

const VERSION: u32 = 1;
const RESULTS: &str = "results.json";
/// Tries at one tool or pair, and misses in a row, that make a plateau.
const TRIES_EACH: usize = 2;
const PATIENCE: usize = 3;
/// The gain that we size a held-out part for when none was seen.
const GAIN_WORTH_PROVING: f64 = 0.15;

pub struct Search<'a> {
    pub runner: Runner<'a>,
    pub rewriter: &'a Model,
    pub tools: &'a [Tool],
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

struct Progress {
    overlay: Overlay,
    results: Results,
    kept: Vec<Suggestion>,
    iterations: usize,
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
        (self.say)(format!("iteration 0: {:.1}% as the words stand", first_accuracy * 100.0));
        let mut progress =
            Progress { overlay: words::with(&self.start, &[]), results, kept: Vec::new(), iterations: 0 };
        let stop = self.search(&split, &mut progress).await?;

        let mut providers = Vec::new();
        if !progress.kept.is_empty() {
            files::write_json(&self.seal(), Seal { stop, iterations: progress.iterations }, Readers::Anyone)?;
            (self.say)("Running the held-out tests, before and after.".into());
            let before = self
                .runner
                .run(&self.out.join("held-out/before"), RESULTS, &split.held_out, &self.start)
                .await?;
            let after = self
                .runner
                .run(&self.out.join("held-out/after"), RESULTS, &split.held_out, &progress.overlay)
                .await?;
            providers = compare::compare(&before, &after)?.0;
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
            more_tests_needed: providers.iter().filter(|_| !proven).map(more_tests_needed).min(),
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
        files::write_json(&self.out.join("overlay.json"), &progress.overlay, Readers::Anyone)?;
        files::write_json(&self.out.join("outcome.json"), &outcome, Readers::Anyone)?;
        files::write_whole(&self.out.join("changes.txt"), &for_pasting(&outcome.changes), Readers::Anyone)?;
        Ok(outcome)
    }

    async fn search(&self, split: &Split, progress: &mut Progress) -> Result<Stop> {
        // Once the held-out part has been seen, searching on would tune the words to it.
        let sealed: Option<Seal> = stored(&self.seal())?;
        let requests: Vec<_> = split.training.iter().map(split::request_of).collect();
        let (mut tries, mut misses, mut rejected) = (HashMap::<Vec<String>, usize>::new(), 0, Vec::new());
        let (mut tokens, mut cost) = evidence::spent(&progress.results);
        loop {
            let is_open = |names: &Vec<String>| tries.get(names).is_none_or(|tries| *tries < TRIES_EACH);
            let focus = evidence::trouble(&progress.results, self.tools)
                .into_iter()
                .map(|(names, _)| names)
                .find(is_open);
            let is_spent = self.budget.tokens.is_some_and(|limit| tokens >= limit as f64)
                || self.budget.cost.is_some_and(|limit| cost >= limit);
            let focus = match (&sealed, focus) {
                (Some(seal), Some(focus)) if progress.iterations < seal.iterations => focus,
                (Some(seal), _) => return Ok(seal.stop),
                _ if evidence::lowest_accuracy(&progress.results) >= self.target => return Ok(Stop::Target),
                (_, focus) if focus.is_none() || misses >= PATIENCE => return Ok(Stop::Plateau),
                (_, Some(focus)) if !is_spent && progress.iterations < self.max_iterations => focus,
                _ => return Ok(Stop::Budget),
            };
            progress.iterations += 1;
            *tries.entry(focus.clone()).or_default() += 1;
            let brief = Brief {
                tools: self.tools,
                overlay: &progress.overlay,
                focus: &focus,
                examples: evidence::examples(&progress.results, &split.training, self.tools, &focus),
                attempts: &rejected,
                is_second_try: tries[&focus] > 1,
                requests: &requests,
            };
            let Proposal { suggestions, refused, usage } = self.proposal(progress.iterations, &brief).await?;
            (tokens, cost) = (tokens + usage.total as f64, cost + usage.cost.unwrap_or(0.0));

            let mut objection = refused.map(|why| format!("the rewrite was refused, since {why}"));
            if objection.is_none() {
                let overlay = words::with(&progress.overlay, &suggestions);
                let screened = self.screen(split, progress, &focus, &overlay).await?;
                let is_dud = screened.is_some();
                let results = match screened {
                    Some(results) => results,
                    None => self.trial(progress.iterations, RESULTS, &split.training, &overlay).await?,
                };
                let spent = evidence::spent(&results);
                (tokens, cost) = (tokens + spent.0, cost + spent.1);
                objection = match is_dud {
                    true => Some("it fixes none of the failures that it was written for".into()),
                    false => evidence::objection(&progress.results, &results),
                };
                if objection.is_none() {
                    (progress.overlay, progress.results) = (overlay, results);
                }
            }
            misses = if objection.is_some() { misses + 1 } else { 0 };
            if objection.is_some() { &mut rejected } else { &mut progress.kept }.extend(suggestions);
            let verdict = objection.map_or_else(
                || format!("kept, now {:.1}%", evidence::accuracy(&progress.results) * 100.0),
                |why| format!("not kept: {why}"),
            );
            (self.say)(format!("iteration {} ({}): {verdict}", progress.iterations, focus.join(", ")));
        }
    }

    fn folder(&self, iteration: usize) -> PathBuf {
        self.out.join(format!("iteration-{iteration}"))
    }

    fn seal(&self) -> PathBuf {
        self.out.join("held-out/seal.json")
    }

    /// Tries a rewrite on the failures that it was written for, when they are a small part of the
    /// tests. Returns the results if it fixes none. Otherwise the whole trial replays them for free.
    async fn screen(
        &self,
        split: &Split,
        progress: &Progress,
        focus: &[String],
        overlay: &Overlay,
    ) -> Result<Option<Results>> {
        let failing = evidence::failing(&progress.results, &split.training, self.tools, focus);
        if failing.len() * 2 > split.training.len() || self.folder(progress.iterations).join(RESULTS).exists()
        {
            return Ok(None);
        }
        let results = self.trial(progress.iterations, "screening.json", &failing, overlay).await?;
        Ok(Some(results).filter(|results| !evidence::fixes_any(&progress.results, results)))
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
        files::write_json(&path.with_file_name("suggestions.json"), &proposal.suggestions, Readers::Anyone)?;
        files::write_json(&path, &proposal, Readers::Anyone).map(|()| proposal)
    }

    /// Makes sure that the folder is empty, or holds an earlier attempt at this same search.
    fn claim_folder(&self, split: &Split) -> Result<()> {
        let suite = self.runner.suite;
        let columns: Vec<_> =
            suite.columns.iter().map(|column| (&column.label, column.config.get("model"))).collect();
        let inputs = json::digest((
            self.tools,
            &self.start,
            &split.training,
            &split.held_out,
            columns,
            &suite.raw["prompts"],
            self.runner.allow_writes,
        ));
        let (path, claim) =
            (self.out.join("search.json"), json!({"version": VERSION, "seed": self.seed, "inputs": inputs}));
        let is_empty = std::fs::read_dir(&self.out).map_or(true, |mut entries| entries.next().is_none());
        if !is_empty && stored::<serde_json::Value>(&path)?.as_ref() != Some(&claim) {
            return Err(Failure::config(format!(
                "{} holds other files, or a search on other tools, tests or settings",
                self.out.display()
            ))
            .hint("Choose another folder with --out."));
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
            Suggestion { before: own.unwrap_or_default().to_owned(), ..one.clone() }
        };
        kept.iter().enumerate().filter(is_last).map(from_the_server).collect()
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
        .then(|| decode("", files::read_data(path)?).map_err(|failure| failure.within(path.display())))
        .transpose()
}

/// How many more held-out tests would make the observed rates significant. With no gain observed,
/// how many more it takes to be able to prove a worthwhile one.
fn more_tests_needed(seen: &Comparison) -> usize {
    let at = |size: usize| {
        [seen.fixed, seen.broken]
            .map(|count| (count as f64 * size as f64 / seen.paired as f64).round() as usize)
    };
    let enough = match seen.fixed > seen.broken {
        true => (seen.paired..)
            .step_by(seen.paired / 50 + 1)
            .find(|size| stats::mcnemar(at(*size)[0], at(*size)[1]) < stats::SIGNIFICANT),
        false => Some((stats::FEWEST_CHANGES as f64 / GAIN_WORTH_PROVING).round() as usize),
    };
    enough.unwrap_or(0).saturating_sub(seen.paired)
}

fn for_pasting(changes: &[Suggestion]) -> String {
    let block = |one: &Suggestion| {
        let place = one
            .parameter
            .as_ref()
            .map_or_else(|| one.tool.clone(), |name| format!("{}, parameter {name}", one.tool));
        format!("{place}\n\nBefore:\n{}\n\nAfter:\n{}\n\nWhy: {}\n", one.before, one.after, one.reason)
    };
    text::visible(&changes.iter().map(block).collect::<Vec<_>>().join("\n----------\n\n"))
}
