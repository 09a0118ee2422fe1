//! Runs part of the user's suite through promptfoo, under an overlay.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::config::Overlay;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::json;
use crate::report::results::Results;
use crate::suite::Suite;

pub struct Runner<'a> {
    pub suite: &'a Suite,
    pub promptfoo: PathBuf,
    pub allow_writes: bool,
}

/// The promptfoo that is installed beside the suite, or else on PATH.
pub fn find_promptfoo(folder: &Path) -> Result<PathBuf> {
    let beside = folder.ancestors().find_map(|folder| {
        which::which_in("promptfoo", Some(folder.join("node_modules/.bin")), folder).ok()
    });
    beside
        .or_else(|| which::which("promptfoo").ok())
        .ok_or_else(|| {
            Failure::config("promptfoo is neither beside the suite nor on PATH")
                .hint("Run `npm install --save-dev promptfoo`.")
        })
}

impl Runner<'_> {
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
        // Beside the suite, so that its relative paths and packages are found.
        let config = self
            .suite
            .folder
            .join(format!(".mcp-eval-optimize-{}.json", json::digest(folder)));
        files::write_json(&config, self.config(folder, tests), Readers::Owner)?;
        files::write_json(&folder.join("overlay.json"), overlay, Readers::Anyone)?;
        let _ = std::fs::remove_file(&draft);
        let mut command = tokio::process::Command::new(&self.promptfoo);
        command
            .args(["eval", "--no-table", "--no-share", "--no-cache", "-c"])
            .arg(&config)
            .arg("-o")
            .arg(&draft);
        let ran = command
            .env_remove("MCP_EVAL_RECORDING")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await;
        let _ = std::fs::remove_file(&config);

        let resume = "Run the same command again to go on from here.";
        let output = ran.map_err(|error| {
            Failure::config(format!(
                "cannot start {}: {error}",
                self.promptfoo.display()
            ))
        })?;
        if !draft.exists() {
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            return Err(Failure::config(format!(
                "promptfoo wrote no results:\n{}",
                crate::text::clip(said.trim(), 2_000)
            ))
            .hint(resume));
        }
        let results = Results::read(std::slice::from_ref(&draft))?;
        if let Some(lost) = results
            .columns
            .iter()
            .flat_map(|column| &column.runs)
            .find(|run| run.is_lost())
        {
            return Err(Failure::config(format!(
                "the test {} has no verdict: {}",
                lost.name, lost.reason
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
