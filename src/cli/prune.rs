use std::path::PathBuf;
use std::process::Stdio;

use serde_json::json;

use super::page::Format;
use super::{Status, note};
use crate::failure::{Failure, Result};
use crate::recording::prune;
use crate::suite::whole_run;
use crate::text;

/// Run a suite, and list or delete the recordings that it did not use
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  MCP_EVAL_RECORDING=offline promptfoo-mcp-eval prune recordings --delete -- npx promptfoo eval"
)]
pub struct Args {
    /// The folder of recordings
    folder: PathBuf,
    /// Delete them. Without this they are only listed
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    output: Format,
    /// The command that runs every test that uses the folder, with all its repeats
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        if !self.folder.is_dir() {
            return Err(
                Failure::config(format!("there is no folder {}", self.folder.display()))
                    .hint("Name the folder in the suite's `recording.dir`."),
            );
        }
        let log = tempfile::NamedTempFile::new()
            .map_err(|error| Failure::config(format!("cannot make a temporary file: {error}")))?;
        self.run_suite(log.path()).await?;
        let lines = prune::read_log(log.path())?;
        let unused = prune::unused(&self.folder, &lines)?;
        let doubt = whole_run::check(&self.folder, &lines)
            .err()
            .filter(|_| !unused.is_empty());
        match doubt {
            Some(doubt) if self.delete => return Err(doubt.within("nothing was deleted")),
            Some(doubt) => note(format!("--delete would refuse: {doubt}")),
            None => {}
        }
        for path in unused.iter().filter(|_| self.delete) {
            std::fs::remove_file(path).map_err(|error| {
                Failure::config(format!("cannot delete {}: {error}", path.display()))
            })?;
        }
        self.output
            .print(json!({"unused": unused, "deleted": self.delete}), |page| {
                let files = text::count(unused.len(), "unused file");
                let paths = unused.iter();
                let title = match (unused.is_empty(), self.delete) {
                    (true, _) => "The run used every recording.".into(),
                    (_, true) => format!("Deleted {files}:"),
                    (_, false) => format!("With --delete, {files} would go:"),
                };
                page.entry(
                    title,
                    paths
                        .map(|path| format!("{}\n", path.display()))
                        .collect::<String>(),
                );
            })?;
        Ok(Status::Fine)
    }

    async fn run_suite(&self, log: &std::path::Path) -> Result<()> {
        let name = &self.command[0];
        let cannot_start = |why: String| {
            Failure::config(format!("cannot start `{name}`: {why}"))
                .hint("Check the command after `--`.")
        };
        let status = tokio::process::Command::new(
            which::which(name).map_err(|error| cannot_start(error.to_string()))?,
        )
        .args(&self.command[1..])
        .env(prune::LOG_VARIABLE, log)
        // A failed test is no reason not to prune, and must not cut a script short.
        .env("PROMPTFOO_FAILED_TEST_EXIT_CODE", "0")
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status()
        .await
        .map_err(|error| cannot_start(error.to_string()))?;
        match status.code() {
            Some(0) => Ok(()),
            _ => Err(Failure::config(format!(
                "`{name}` did not finish ({status}), so nothing was pruned"
            ))
            .hint("Its output is above.")),
        }
    }
}
