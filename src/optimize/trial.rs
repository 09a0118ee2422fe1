//! Runs part of the user's suite through promptfoo, under an overlay.

use serde_json::{Value, json};

use super::folder::{Folder, OVERLAY, RESULTS};
use crate::config::Overlay;
use crate::failure::{Failure, Fault, Result};
use crate::record::{Loss, Verdict};
use crate::report::outage::{self, Repeat};
use crate::report::results::{ReadOptions, Results};
use crate::report::row::Row;
use crate::report::run::Run;
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;
use crate::{files, json, text};

const RESUME: &str = "Run the same command again to go on from here.";

pub struct Runner<'a> {
    pub suite: &'a Suite,
    pub promptfoo: Promptfoo,
    pub allow_writes: bool,
    /// The server's own failures are a fault to mend, and no outage.
    pub counts_server_errors: bool,
}

#[derive(Clone, Copy)]
pub struct Part {
    /// Its tests are in no message, and not in promptfoo's database.
    pub is_held_out: bool,
    /// It runs on a changed server, and so a run that the change may have lost has failed.
    pub is_changed: bool,
}

/// The results of a run that has ended.
pub fn results_in(folder: &Folder) -> Result<Results> {
    let mut results = read(folder, RESULTS)?;
    count_as_failed(&mut results, may_be_by_a_change);
    Ok(results)
}

fn read(folder: &Folder, name: &str) -> Result<Results> {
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
    for run in results
        .columns
        .iter_mut()
        .flat_map(|column| &mut column.runs)
    {
        if matches!(run.verdict(), Verdict::Lost(loss) if counts(loss)) {
            run.diagnosis.verdict = Verdict::Failed;
        }
    }
}

impl Runner<'_> {
    /// Replies are recorded as they come, so an interrupted run is not paid for twice.
    pub async fn run(
        &self,
        folder: &Folder,
        tests: &[Value],
        overlay: &Overlay,
        part: Part,
    ) -> Result<Results> {
        const DRAFT: &str = "unfinished.json";
        folder.write(OVERLAY, overlay)?;
        let flags = ["--no-cache", "--no-write"];
        let (flags, draft) = (
            &flags[..1 + usize::from(part.is_held_out)],
            folder.0.join(DRAFT),
        );
        let ran = self
            .promptfoo
            .eval(self.config(&folder.0, tests), flags, &draft)
            .await;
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

    /// Stops unless each of these calls still fails.
    pub async fn rule_out_outage(&self, folder: &Folder, repeats: &[Repeat]) -> Result<()> {
        folder.write(OVERLAY, Overlay::default())?;
        let tests: Vec<_> = repeats.iter().map(|own| own.test.clone()).collect();
        let (config, out) = (self.config(&folder.0, &tests), folder.0.join(RESULTS));
        self.promptfoo
            .eval(config, &["--no-cache", "--no-write"], &out)
            .await?;
        let names = outage::not_lasting(&Row::all_in(&out)?, repeats);
        if names.is_empty() {
            return Ok(());
        }
        let names = text::list(names, 5);
        Err(Failure::server(format!("calls to {names} failed at the start and do not fail in that way now, which is also how the end of an outage looks"))
        .hint("If your change explains that, add --count-server-errors. If not, start in another folder. The held-out tests are unspent."))
    }

    /// An outage on one side of a proof would pass for the effect of the change, so it stops the step.
    fn accept(&self, results: &mut Results, folder: &Folder, part: Part) -> Result<()> {
        let name = |run: &Run| {
            if part.is_held_out {
                "a held-out test".to_owned()
            } else {
                format!("the test {}", run.test.name)
            }
        };
        // A held-out test's own reason could give its request away.
        let why = |run: &Run| match run.cause() {
            Some(cause) if part.is_held_out => cause.to_string(),
            _ => run.reason.clone(),
        };
        let is_a_trial = part.is_changed && !part.is_held_out;
        let troubled: Vec<_> = results
            .runs()
            .filter(|run| run.met_server_trouble())
            .collect();
        if let Some(first) = troubled
            .first()
            .filter(|_| !is_a_trial && !self.counts_server_errors)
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
            folder.inner("recordings").remove()?;
            return Err(
                Failure::config(format!("{} gave only empty replies", column.label)).hint(RESUME),
            );
        }
        count_as_failed(results, |loss| {
            loss == Loss::Fault(Fault::Server) || (part.is_changed && may_be_by_a_change(loss))
        });
        if let Some(lost) = results.runs().find(|run| run.is_lost()) {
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
    fn config(&self, folder: &std::path::Path, tests: &[Value]) -> Value {
        let replaced = [
            "providers",
            "targets",
            "tests",
            "scenarios",
            "defaultTest",
            "outputPath",
            "sharing",
        ];
        let mut config = json::pick(&self.suite.raw, |key| !replaced.contains(&key));
        let provider = |column: &crate::suite::Column| {
            let mut entry = column.entry.clone();
            entry["config"] = json::pick(&entry["config"], |key| key != "overlay");
            entry
        };
        let test = |(place, test): (usize, &Value)| {
            let mut test = test.clone();
            test["metadata"][outage::PLACE] = place.into();
            // In the config itself, promptfoo would fill in a description's `{{env.X}}`.
            test["options"]["overlay"] =
                format!("file://{}", folder.join(OVERLAY).display()).into();
            test["options"]["recording"] =
                json!({"dir": folder.join("recordings"), "mode": "auto"});
            if !self.allow_writes {
                test["options"]["readOnly"] = true.into();
            }
            test
        };
        config["providers"] = self.suite.columns.iter().map(provider).collect();
        config["tests"] = tests.iter().enumerate().map(test).collect();
        config
    }
}
