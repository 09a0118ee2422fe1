//! Runs part of the user's suite through promptfoo, under an overlay.

use std::path::Path;

use serde_json::{Value, json};

use crate::config::Overlay;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::json;
use crate::report::results::Results;
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;

pub struct Runner<'a> {
    pub suite: &'a Suite,
    pub promptfoo: Promptfoo,
    pub allow_writes: bool,
}

impl Runner<'_> {
    /// How many requests the suite allows at a time. promptfoo's default is 4.
    pub fn concurrency(&self) -> usize {
        let own = self.suite.raw["evaluateOptions"]["maxConcurrency"].as_u64();
        own.map_or(4, |own| own.max(1) as usize)
    }

    /// The results called `name` in `folder`, from a run now unless they are there already. Replies
    /// are recorded as they come, so an interrupted run is not paid for twice.
    pub async fn run(
        &self,
        folder: &Path,
        name: &str,
        tests: &[Value],
        overlay: &Overlay,
    ) -> Result<Results> {
        let done = folder.join(name);
        let draft = folder.join("unfinished.json");
        if done.exists() {
            return Results::read(&[done]);
        }
        let resume = "Run the same command again to go on from here.";
        files::write_json(&folder.join("overlay.json"), overlay, Readers::Anyone)?;
        self.promptfoo
            .eval(self.config(folder, tests), &["--no-cache"], &draft)
            .await
            .map_err(|failure| failure.hint(resume))?;
        let results = Results::read(std::slice::from_ref(&draft))?;
        if let Some(lost) = results
            .columns
            .iter()
            .flat_map(|column| &column.runs)
            .find(|run| run.is_lost())
        {
            return Err(Failure::config(format!(
                "the test {} has no verdict: {}",
                lost.test.name, lost.reason
            ))
            .hint(resume));
        }
        files::retry_while_locked(|| std::fs::rename(&draft, &done)).map_err(|error| {
            Failure::config(format!("cannot write {}: {error}", done.display()))
        })?;
        Ok(results)
    }

    /// The suite with only our providers and these tests. What we set goes into each test's
    /// options, where nothing can override it.
    fn config(&self, folder: &Path, tests: &[Value]) -> Value {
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
                format!("file://{}", folder.join("overlay.json").display()).into();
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
