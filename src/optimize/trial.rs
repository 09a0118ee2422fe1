//! Runs part of the user's suite through promptfoo, under an overlay.

use serde_json::{Value, json};

use super::folder::{Folder, OVERLAY, RESULTS};
use crate::config::Past;
use crate::failure::{Failure, Fault, Result};
use crate::record::{Loss, Verdict};
use crate::report::results::{ReadOptions, Results};
use crate::report::run::Run;
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;
use crate::{files, json, text};

const RESUME: &str = "Run the same command again to go on from here.";

pub struct Runner<'a> {
    pub suite: &'a Suite,
    pub promptfoo: Promptfoo,
    /// The folder of the first training run, whose overlay every unchanged run has.
    pub first: Folder,
    pub allow_writes: bool,
    /// The server's own failures are a fault to mend, and no outage.
    pub counts_server_errors: bool,
}

/// Held-out tests are in no message, and not in promptfoo's database.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    FirstTraining,
    Training,
    FirstHeldOut,
    HeldOut,
    /// The held-out tests again, under the overlay in this folder.
    Control(&'a Folder, &'a Past),
}

impl Part<'_> {
    fn is_held_out(self) -> bool {
        !matches!(self, Self::FirstTraining | Self::Training)
    }

    /// Old descriptions may not fit today's code, so only a run that goes as it did can count.
    fn only_replays(self) -> bool {
        matches!(self, Self::Control(_, past) if past.words)
    }
}

/// The results of a run that has ended.
pub fn results_in(folder: &Folder) -> Result<Results> {
    read(folder, RESULTS).map(counting_losses)
}

/// A run that a change may have lost has failed.
pub fn counting_losses(mut results: Results) -> Results {
    count_as_failed(&mut results, may_be_by_a_change);
    results
}

pub fn read(folder: &Folder, name: &str) -> Result<Results> {
    let options = ReadOptions {
        counts_tokens: true,
        test: Some(String::new()),
        ..ReadOptions::default()
    };
    Results::read_with(&[folder.0.join(name)], options)
}

fn may_be_by_a_change(loss: Loss) -> bool {
    matches!(
        loss,
        Loss::UnprovenCheck | Loss::Fault(Fault::Server | Fault::Config)
    )
}

fn count_as_failed(results: &mut Results, counts: impl Fn(Loss) -> bool) {
    let columns = results.columns.iter_mut();
    for run in columns.flat_map(|column| &mut column.runs) {
        if matches!(run.verdict(), Verdict::Lost(loss) if counts(loss)) {
            run.diagnosis.verdict = Verdict::Failed;
        }
    }
}

impl Runner<'_> {
    /// A changed server runs under the overlay in `folder`. Replies are recorded as they come, so an
    /// interrupted run is not paid for twice.
    pub async fn run(&self, folder: &Folder, tests: &[Value], part: Part<'_>) -> Result<Results> {
        const DRAFT: &str = "unfinished.json";
        let flags = ["--no-cache", "--no-write"];
        let flags = &flags[..1 + usize::from(part.is_held_out())];
        let (config, draft) = (self.config(folder, tests, part), folder.0.join(DRAFT));
        let ran = self.promptfoo.eval(config, flags, &draft).await;
        ran.map_err(|failure| failure.hint(RESUME))?;
        let mut results = read(folder, DRAFT)?;
        if let Err(failure) = self.accept(&mut results, folder, part) {
            let _ = std::fs::remove_file(draft);
            return Err(failure);
        }
        let done = folder.0.join(RESULTS);
        files::retry_while_locked(|| std::fs::rename(&draft, &done)).map_err(|error| {
            Failure::config(format!("cannot write {}: {error}", done.display()))
        })?;
        Ok(results)
    }

    /// An outage would spoil the evidence or waste the held-out tests, so it stops the step.
    fn accept(&self, results: &mut Results, folder: &Folder, part: Part) -> Result<()> {
        let is_first = matches!(part, Part::FirstTraining | Part::FirstHeldOut);
        let name = |run: &Run| {
            if part.is_held_out() {
                "a held-out test".to_owned()
            } else {
                format!("the test {}", run.test.name)
            }
        };
        // A held-out test's own reason could give its request away.
        let why = |run: &Run| match run.cause() {
            Some(cause) if part.is_held_out() => cause.to_string(),
            _ => run.reason.clone(),
        };
        let may_meet_trouble = matches!(part, Part::Training | Part::Control(..));
        let troubled: Vec<_> = results
            .runs()
            .filter(|run| run.met_server_trouble())
            .collect();
        if let Some(first) = troubled
            .first()
            .filter(|_| !may_meet_trouble && !self.counts_server_errors)
        {
            let runs = text::count(troubled.len(), "run");
            return Err(Failure::server(format!("the server itself failed in {runs}, such as {}", name(first))).hint(
                "If that is an outage, run the same command again once it is over. If it is a fault of the server's code, add --count-server-errors.",
            ));
        }
        if let Some(column) = results
            .columns
            .iter()
            .find(|column| !column.runs.is_empty() && column.runs.iter().all(Run::is_silent))
        {
            // They would be replayed.
            files::remove_folder(&folder.0.join("recordings"))?;
            return Err(
                Failure::config(format!("{} gave only empty replies", column.label)).hint(RESUME),
            );
        }
        count_as_failed(results, |loss| {
            loss == Loss::Fault(Fault::Server) || (!is_first && may_be_by_a_change(loss))
        });
        let may_be_stale = |run: &Run| part.only_replays() && run.fault == Some(Fault::Recording);
        if let Some(lost) = results
            .runs()
            .find(|run| run.is_lost() && !may_be_stale(run))
        {
            let hint = match lost.verdict() {
                Verdict::Lost(Loss::UnprovenCheck) => {
                    "`plan` names a flawed rule. Correct it, and start in another folder."
                }
                _ => RESUME,
            };
            return Err(
                Failure::config(format!("{} has no verdict: {}", name(lost), why(lost))).hint(hint),
            );
        }
        // After Ctrl-C, promptfoo writes the rows that it has.
        let is_whole = |index: usize| {
            results
                .listed
                .missing_tests(index, &results.columns)
                .is_empty()
                && results.columns[index].absent.is_empty()
        };
        if results.columns.is_empty() || !(0..results.columns.len()).all(is_whole) {
            return Err(Failure::config("not every test ran").hint(RESUME));
        }
        Ok(())
    }

    /// The suite with only our providers and these tests. What we set goes into each test's
    /// options, where nothing can override it.
    fn config(&self, folder: &Folder, tests: &[Value], part: Part) -> Value {
        let replaced = "providers targets tests scenarios defaultTest outputPath sharing";
        let mut config = json::pick(&self.suite.raw, |key| !text::is_among(replaced, key));
        let provider = |column: &crate::suite::Column| {
            let mut entry = column.entry.clone();
            entry["config"] = json::pick(&entry["config"], |key| key != "overlay");
            entry
        };
        // The overlay's path is part of a recording's name, and the control replays another run.
        let (overlay, past) = match part {
            Part::Training | Part::HeldOut => (folder, None),
            Part::Control(overlay, past) => (overlay, Some(past)),
            _ => (&self.first, None),
        };
        let mode = if part.only_replays() {
            "replay"
        } else {
            "auto"
        };
        let test = |test: &Value| {
            let mut test = test.clone();
            // In the config itself, promptfoo would fill in a description's `{{env.X}}`.
            test["options"]["overlay"] =
                format!("file://{}", overlay.0.join(OVERLAY).display()).into();
            test["options"]["recording"] =
                json!({"dir": folder.0.join("recordings"), "mode": mode, "past": past});
            if !self.allow_writes {
                test["options"]["readOnly"] = true.into();
            }
            test
        };
        config["providers"] = self.suite.columns.iter().map(provider).collect();
        config["tests"] = tests.iter().map(test).collect();
        config
    }
}
