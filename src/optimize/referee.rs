//! The three steps: start, try a change, and finish.

use std::path::PathBuf;

use serde::Serialize;

use super::evidence::{self, Evidence};
use super::folder::{
    self, CLAIM, Claim, Folder, OUTCOME, OVERLAY, RESULTS, SEAL, Seal, TRIAL, Trial,
};
use super::outcome::{self, Outcome};
use super::proof::{self, Proof};
use super::split::{self, Split};
use super::trial::{self, Part, Runner};
use super::words::Words;
use super::{Goal, control, objection, orders, settings, statements};
use crate::config::Overlay;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers, Watch};
use crate::record::TestInfo;
use crate::report::pairing::Paired;
use crate::report::results::Results;
use crate::suite::promptfoo::Promptfoo;
use crate::suite::{Suite, reach};
use crate::{json, text};

const WORDS: &str = "tools.json";

pub struct Referee<'a> {
    pub folder: Folder,
    pub claim: Claim,
    /// The server's, as they are now.
    pub words: Words,
    pub say: fn(String),
    runner: Runner<'a>,
    split: Split,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub training_tests: usize,
    pub held_out_tests: usize,
    /// On the training tests.
    pub pass_rate: f64,
    /// The held-out tests' distinct requests, and how many of those a proof needs to gain.
    pub requests: usize,
    pub fewest_gains: usize,
    /// Their ratio. `None` when no gain can be proven.
    pub smallest_provable_gain: Option<f64>,
    pub evidence: PathBuf,
}

impl Claim {
    pub fn new(
        suite: &Suite,
        path: PathBuf,
        goal: Goal,
        (seed, held_out): (u64, f64),
        allow_writes: bool,
    ) -> Self {
        Self {
            version: folder::VERSION,
            suite: path,
            seed,
            held_out,
            goal,
            allow_writes,
            settings: settings::digests(suite),
        }
    }

    /// The first thing that is not as it was.
    pub fn difference(&self, now: &Self) -> Option<String> {
        let flags = [
            ("--seed", self.seed != now.seed),
            ("--held-out", self.held_out != now.held_out),
            ("--goal", self.goal != now.goal),
            ("--allow-writes", self.allow_writes != now.allow_writes),
        ];
        let keys = self.settings.keys().chain(now.settings.keys());
        let differs = |key: &String| self.settings.get(key) != now.settings.get(key);
        let settings = keys.map(|key| (key.as_str(), differs(key)));
        flags
            .into_iter()
            .chain(settings)
            .find(|(_, differs)| *differs)
            .map(|(name, _)| name.to_owned())
    }
}

impl<'a> Referee<'a> {
    /// `claim` is what is asked for now, which must be what the folder began with.
    pub fn new(
        suite: &'a Suite,
        folder: Folder,
        claim: Claim,
        words: Words,
        counts_server_errors: bool,
        say: fn(String),
    ) -> Result<Self> {
        let setting = folder
            .claim()?
            .and_then(|earlier| earlier.difference(&claim));
        let file = folder
            .seal()?
            .and_then(|seal| seal.files.first_changed(&suite.folder));
        if let Some(name) = setting.or(file) {
            return Err(Failure::config(format!(
                "{} holds a run on other tests or settings: `{name}` has changed since",
                folder.0.display()
            ))
            .hint("Change it back, or start in another folder."));
        }
        let split = split::split(&suite.tests, claim.seed, claim.held_out);
        if split.training.is_empty() || split.held_out.is_empty() {
            return Err(Failure::config("there are too few tests to hold some out")
                .hint("Add tests, for example with `explore`."));
        }
        let runner = Runner {
            suite,
            promptfoo: Promptfoo::find(&suite.folder)?,
            first: folder.iteration(0),
            allow_writes: claim.allow_writes,
            counts_server_errors,
        };
        Ok(Self {
            folder,
            claim,
            words,
            say,
            runner,
            split,
        })
    }

    /// Runs both parts on the server as it is. `overlay` is the suite's own.
    pub async fn start(&self, overlay: &Overlay) -> Result<Start> {
        let earlier: Option<Words> = self.folder.read(WORDS)?;
        if earlier.is_some_and(|words| words != self.words) {
            return Err(Failure::config(format!("{} was started on other tools or instructions", self.folder.0.display()))
                .hint("To try your change, use `optimize try`. To measure from it, start in another folder."));
        }
        let began = std::time::SystemTime::now();
        self.folder.write(CLAIM, &self.claim)?;
        self.folder.write(WORDS, &self.words)?;
        let first = &self.runner.first;
        if !first.0.join(RESULTS).exists() {
            self.train(first, overlay, Part::FirstTraining).await?;
        }
        let training = trial::results_in(first)?;
        let passed = training.runs().filter(|run| run.has_passed() == Some(true));
        let measure = self.claim.goal.measure();
        if measure.is_some_and(|measure| passed.filter_map(measure).count() == 0) {
            return Err(Failure::config(format!(
                "no training test passed with a count of its {}, so none can be saved",
                json::name_of(self.claim.goal)
            ))
            .hint("Start in another folder, without --goal."));
        }
        let requests = match self.folder.seal()? {
            Some(seal) => seal.requests,
            None => {
                let run = self.folder.out_of_sight()?;
                let tests = self.announce_held_out();
                let results = self.runner.run(&run, &tests, Part::FirstHeldOut).await?;
                let requests = proof::keep_new_requests(&mut [results], &training)?;
                let suite = self.runner.suite;
                control::keep_original(suite, &self.words, &self.folder, began)?;
                let files = Watch::of(&suite.real_folder(), reach::files_of_tests(suite), began);
                let seal = Seal {
                    requests,
                    files,
                    run: run.snapshot(),
                };
                self.folder.write(SEAL, seal)?;
                files::remove_folder(&run.0)?;
                self.write_evidence(first, &training)?;
                requests
            }
        };
        let fewest_gains = proof::fewest_gains(training.columns.len());
        Ok(Start {
            training_tests: self.split.training.len(),
            held_out_tests: self.split.held_out.len(),
            pass_rate: objection::rate(&training),
            smallest_provable_gain: (fewest_gains <= requests)
                .then(|| fewest_gains as f64 / requests as f64),
            evidence: self.folder.evidence(),
            requests,
            fewest_gains,
        })
    }

    /// Runs the training tests on the server as it is now, and holds them against the last that were kept.
    pub async fn try_out(&self, overlay: &Overlay) -> Result<Trial> {
        self.require_start()?;
        self.words.check(overlay)?;
        let (own, before) = (self.next_iteration()?, trial::results_in(&self.best()?)?);
        if let Some(why) = self.objection_to_words(overlay)? {
            return self.refuse(why);
        }
        let after = self.train(&own, overlay, Part::Training).await?;
        let goal = self.claim.goal;
        let savings: Vec<_> = Paired::runs(&before, &after)
            .columns
            .into_iter()
            .filter_map(|columns| goal.saving(columns))
            .collect();
        let objection = objection::to_critical_tests(&before, &after)
            .or_else(|| objection::to_figures(goal, &before, &after, &savings));
        let gain = || match goal {
            Goal::PassRate => "more tests pass".into(),
            other => format!(
                "it takes fewer {}, and the pass rate does not fall",
                json::name_of(other)
            ),
        };
        let trial = Trial {
            before: objection::rate(&before),
            after: Some(objection::rate(&after)),
            keep: objection.is_none(),
            why: objection.unwrap_or_else(gain),
            savings,
        };
        own.write(TRIAL, &trial)?;
        self.write_evidence(&own, &after)?;
        Ok(trial)
    }

    /// Ends an iteration whose change is not worth a run.
    pub(super) fn refuse(&self, why: String) -> Result<Trial> {
        let best = self.best()?;
        let results = trial::results_in(&best)?;
        let trial = Trial {
            before: objection::rate(&results),
            after: None,
            keep: false,
            why,
            savings: Vec::new(),
        };
        self.next_iteration()?.write(TRIAL, &trial)?;
        self.write_evidence(&best, &results)?;
        Ok(trial)
    }

    /// Runs the held-out tests, unless the change cheats or breaks a critical test. `outcome` has what
    /// only the caller knows, such as an objection of its own.
    pub async fn finish(
        &self,
        overlay: &Overlay,
        reason: &str,
        mut outcome: Outcome,
    ) -> Result<Outcome> {
        let seal = self.require_start()?;
        self.words.check(overlay)?;
        let goal = self.claim.goal;
        let first = trial::results_in(&self.runner.first)?;
        outcome.objection = outcome.objection.or(self.objection_to_words(overlay)?);
        let mut critical = self.split.training.clone();
        critical.retain(|test| TestInfo::of(test).critical);
        if outcome.objection.is_none() && !critical.is_empty() {
            let (own, tests) = (self.folder.inner("critical"), orders::in_each(&critical));
            own.write(OVERLAY, overlay)?;
            let now = self.runner.run(&own, &tests, Part::Training).await?;
            outcome.objection = objection::to_critical_tests(&first, &now);
        }
        if outcome.objection.is_none() {
            self.prove(overlay, &seal, &first, &mut outcome).await?;
        }
        let best = trial::results_in(&self.best()?)?;
        let mut changes = self.words.changes(overlay, reason);
        let renames = overlay.tools.iter().filter_map(|(old, entry)| {
            Some((old.clone(), entry.name.clone().filter(|new| new != old)?))
        });
        let advise = |fix: &crate::report::fixes::Fix| {
            format!(
                "{} ({})",
                fix.cause,
                text::count(fix.runs, "training failure")
            )
        };
        let outcome = Outcome {
            version: outcome::VERSION,
            proven: outcome.proof.holds,
            more_tests_needed: outcome.proof.more_tests_needed(goal),
            iterations: self.folder.trials()?.len(),
            training_tests: self.split.training.len(),
            held_out_tests: self.split.held_out.len(),
            training_accuracy: [&first, &best].map(objection::rate),
            catalog_tokens: [
                self.first_words()?.tokens(),
                self.words.under(overlay).tokens(),
            ],
            new_statements: statements::new_in(&changes, &self.words),
            instructions: changes.pop_if(|last| last.tool.is_none()),
            renames: renames.collect(),
            advice: evidence::causes(&best).iter().take(5).map(advise).collect(),
            changes,
            goal,
            ..outcome
        };
        self.folder.write(
            OVERLAY,
            Overlay {
                version: Some(1),
                ..overlay.clone()
            },
        )?;
        files::write_whole(
            &self.folder.0.join("changes.txt"),
            &outcome.for_pasting(),
            Readers::Anyone,
        )?;
        self.folder.write(OUTCOME, &outcome)?;
        Ok(outcome)
    }

    /// Nothing of the held-out tests comes into the folder until the verdict stands.
    async fn prove(
        &self,
        overlay: &Overlay,
        seal: &Seal,
        training: &Results,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let goal = self.claim.goal;
        let work = self.folder.out_of_sight()?;
        let [before, after] = ["before", "after"].map(|name| work.inner(name));
        after.write(OVERLAY, overlay)?;
        let tests = self.announce_held_out();
        self.runner.run(&after, &tests, Part::HeldOut).await?;
        let judge = |sides| Proof::of(goal, sides, training);
        seal.run.unpack(&before.0)?;
        outcome.proof = judge([trial::results_in(&before)?, trial::results_in(&after)?])?;
        if outcome.proof.holds && !outcome.no_control && reach::has_servers(self.runner.suite) {
            (self.say)("Checking the gain against a control.".into());
            let control = control::Control {
                runner: &self.runner,
                tests: &tests,
                runs: [&before, &after],
                work: work.inner("control"),
                judge: &judge,
                say: self.say,
            };
            let words = [&self.words_in(&self.runner.first)?[0], &self.words];
            let proof = control.proof(&self.folder, words).await?;
            if !proof.holds || proof.gain() < outcome.proof.gain() {
                outcome.since_start = Some(std::mem::replace(&mut outcome.proof, proof));
            }
        }
        files::remove_folder(&work.0.join("control"))?;
        work.snapshot().unpack(&self.folder.0.join("held-out"))?;
        files::remove_folder(&work.0)?;
        files::remove_folder(&self.folder.0.join("held-out/code"))
    }

    /// The held-out tests run once, so they must not be spent on a server that lacks the change.
    pub fn refuse_forgotten_overlay(&self, own: &Overlay) -> Result<()> {
        let best = self.best()?;
        let kept: Overlay = best.read(OVERLAY)?.unwrap_or_default();
        if self.words.under(&kept) != self.words.under(own)
            && best.read(WORDS)?.as_ref() == Some(&self.words)
        {
            return Err(Failure::config("the last change that was kept had an overlay, and the server does not have its descriptions")
                .hint(format!("Pass --overlay {}, or put them into the server.", best.0.join(OVERLAY).display())));
        }
        Ok(())
    }

    /// The last iteration that was kept.
    pub(super) fn best(&self) -> Result<Folder> {
        let kept = self.folder.trials()?.iter().rposition(|trial| trial.keep);
        Ok(self.folder.iteration(kept.map_or(0, |index| index + 1)))
    }

    pub(super) fn next_iteration(&self) -> Result<Folder> {
        Ok(self.folder.iteration(self.folder.trials()?.len() + 1))
    }

    pub(super) fn objection_to_words(&self, overlay: &Overlay) -> Result<Option<String>> {
        Ok(objection::to_copying(
            &self.first_words()?,
            &self.words.under(overlay),
            &self.split.training,
        ))
    }

    /// As the model read them at the start.
    pub(super) fn first_words(&self) -> Result<Words> {
        Ok(self.words_in(&self.folder.iteration(0))?[1].clone())
    }

    /// The server's own in that iteration, and what the model read.
    fn words_in(&self, iteration: &Folder) -> Result<[Words; 2]> {
        let own: Words = iteration.read(WORDS)?.unwrap_or_else(|| self.words.clone());
        let shown = own.under(&iteration.read(OVERLAY)?.unwrap_or_default());
        Ok([own, shown])
    }

    fn require_start(&self) -> Result<Seal> {
        self.folder.seal()?.ok_or_else(|| {
            Failure::config(format!(
                "`optimize start` has not ended in {}",
                self.folder.0.display()
            ))
            .hint("Run it again, on the server as it was.")
        })
    }

    async fn train(
        &self,
        iteration: &Folder,
        overlay: &Overlay,
        part: Part<'_>,
    ) -> Result<Results> {
        let count = text::count(self.split.training.len(), "training test");
        (self.say)(format!("Running {count}."));
        iteration.write(WORDS, &self.words)?;
        iteration.write("lint.json", self.words.under(overlay).lint()?)?;
        iteration.write(OVERLAY, overlay)?;
        let tests = orders::in_turn(&self.split.training);
        self.runner.run(iteration, &tests, part).await
    }

    fn announce_held_out(&self) -> Vec<serde_json::Value> {
        let count = text::count(self.split.held_out.len(), "held-out test");
        (self.say)(format!("Running {count}, in both orders of the tools."));
        orders::in_each(&self.split.held_out)
    }

    pub(super) fn write_evidence(&self, iteration: &Folder, results: &Results) -> Result<String> {
        let [own, shown] = self.words_in(iteration)?;
        let evidence = Evidence {
            goal: self.claim.goal,
            shown: &iteration
                .0
                .file_name()
                .unwrap_or_default()
                .to_string_lossy(),
            words: [&own, &shown],
            results,
            trials: &self.folder.trials()?,
        };
        let markdown = evidence.markdown();
        files::write_whole(&self.folder.evidence(), &markdown, Readers::Anyone)?;
        Ok(markdown)
    }
}
