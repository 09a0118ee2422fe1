//! Runs part of the user's suite through promptfoo, under an overlay.

use serde_json::{Value, json};

use super::folder::{Folder, OVERLAY, RESULTS};
use crate::config::Overlay;
use crate::failure::{Failure, Fault, Result};
use crate::record::{Loss, Verdict};
use crate::report::results::{ReadOptions, Results};
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;
use crate::{files, json};

pub struct Runner<'a> {
    pub suite: &'a Suite,
    pub promptfoo: Promptfoo,
    pub allow_writes: bool,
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
    read(folder, RESULTS, true)
}

fn read(folder: &Folder, name: &str, is_changed: bool) -> Result<Results> {
    let options = ReadOptions {
        counts_tokens: true,
        test: Some(String::new()),
        ..ReadOptions::default()
    };
    let mut results = Results::read_with(&[folder.0.join(name)], options)?;
    for run in results
        .columns
        .iter_mut()
        .flat_map(|column| &mut column.runs)
    {
        let may_be_by_the_change = matches!(
            run.verdict(),
            Verdict::Lost(Loss::UnprovenCheck | Loss::Fault(Fault::Server | Fault::Config))
        );
        if is_changed && may_be_by_the_change {
            run.diagnosis.verdict = Verdict::Failed;
        }
    }
    Ok(results)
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
        let resume = "Run the same command again to go on from here.";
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
        ran.map_err(|failure| failure.hint(resume))?;
        let results = read(folder, DRAFT, part.is_changed)?;
        // After Ctrl-C, promptfoo writes the rows that it has.
        let is_whole = (0..results.columns.len()).all(|index| {
            results
                .listed
                .missing_tests(index, &results.columns)
                .is_empty()
                && results.columns[index].absent.is_empty()
        });
        let trouble = match results.runs().find(|run| run.is_lost()) {
            Some(lost) if part.is_held_out => lost
                .cause()
                .map(|cause| format!("a held-out test has no verdict: {cause}")),
            Some(lost) => Some(format!(
                "the test {} has no verdict: {}",
                lost.test.name, lost.reason
            )),
            None => (!is_whole || results.columns.is_empty()).then(|| "not every test ran".into()),
        };
        if let Some(trouble) = trouble {
            let _ = std::fs::remove_file(draft);
            return Err(Failure::config(trouble).hint(resume));
        }
        let done = folder.0.join(RESULTS);
        files::retry_while_locked(|| std::fs::rename(&draft, &done)).map_err(|error| {
            Failure::config(format!("cannot write {}: {error}", done.display()))
        })?;
        Ok(results)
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
        let test = |test: &Value| {
            let mut test = test.clone();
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
        config["tests"] = tests.iter().map(test).collect();
        config
    }
}
