//! Runs promptfoo on a config that a command has made.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::{json, text};

const CONNECTIONS: &str = "PROMPTFOO_FETCH_CONNECTIONS";
const QUIET: [&str; 2] = ["PROMPTFOO_DISABLE_DEBUG_LOG", "PROMPTFOO_DISABLE_ERROR_LOG"];

pub struct Promptfoo {
    program: PathBuf,
    /// Where configs are put, so that a suite's relative paths and packages are found.
    folder: PathBuf,
}

impl Promptfoo {
    /// The one that is installed beside the suite in `folder`, or else on PATH.
    pub fn find(folder: &Path) -> Result<Self> {
        let beside = folder.ancestors().find_map(|folder| {
            which::which_in("promptfoo", Some(folder.join("node_modules/.bin")), folder).ok()
        });
        let program = beside.or_else(|| which::which("promptfoo").ok());
        let program = program.ok_or_else(|| {
            Failure::config("promptfoo is neither beside the suite nor on PATH")
                .hint("Run `npm install --save-dev promptfoo`.")
        })?;
        Ok(Self {
            program,
            folder: folder.to_owned(),
        })
    }

    /// `promptfoo eval`, with its results in the file `out`.
    pub async fn eval(&self, config: Value, flags: &[&str], out: &Path) -> Result<()> {
        // Named by its content, so that running the command again removes what an interruption left.
        let path = self
            .folder
            .join(format!(".mcp-eval-run-{}.json", json::digest(&config)));
        // A judge loads promptfoo a second time, and that copy opens four connections unless it is told.
        let connections = config["evaluateOptions"]["maxConcurrency"]
            .as_u64()
            .filter(|_| std::env::var_os(CONNECTIONS).is_none());
        files::write_json(&path, config, Readers::Owner)?;
        let _ = std::fs::remove_file(out);
        let ran = tokio::process::Command::new(&self.program)
            .args(["eval", "--no-table", "--no-share"])
            .args(flags)
            .arg("-c")
            .arg(&path)
            .arg("-o")
            .arg(out)
            .envs(connections.map(|most| (CONNECTIONS, most.to_string())))
            // Results that are kept out of promptfoo's database stay out of its logs too.
            .envs(
                QUIET
                    .iter()
                    .filter(|_| flags.contains(&"--no-write"))
                    .map(|name| (name, "1")),
            )
            .env_remove("MCP_EVAL_RECORDING")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await;
        let _ = std::fs::remove_file(&path);

        let output = ran.map_err(|error| {
            Failure::config(format!("cannot start {}: {error}", self.program.display()))
        })?;
        if out.exists() {
            return Ok(());
        }
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        Err(Failure::config(format!(
            "promptfoo wrote no results:\n{}",
            text::clip(said.trim(), 2_000)
        )))
    }
}
