//! A program that prints a credential.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::runtime::deadline;
use crate::text;

const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize)]
pub struct Command {
    /// The program, and then its arguments.
    words: Vec<String>,
    /// Added to its environment.
    pub variables: Vec<(String, String)>,
}

impl Command {
    pub fn new<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            words: words.into_iter().map(str::to_owned).collect(),
            variables: Vec::new(),
        }
    }

    pub fn program(&self) -> &str {
        &self.words[0]
    }

    pub fn if_installed(self, env: &Env) -> Option<Self> {
        which::which_in(self.program(), env.get("PATH"), ".")
            .is_ok()
            .then_some(self)
    }

    /// What it printed. No shell runs it, and it cannot ask for input.
    pub async fn run(&self, folder: &Path, env: &Env) -> Result<String> {
        let name = self.program();
        let fails = |how: String| {
            Failure::config(format!("`{name}`, which should print a token, {how}"))
                .hint("Run it by hand. It may need you to log in again.")
        };
        let folder = std::env::current_dir().unwrap_or_default().join(folder);
        let program = which::which_in(name, env.get("PATH"), &folder).map_err(|_| {
            Failure::config(format!("there is no program `{name}`"))
                .hint("`apiKeyCommand` is a list: the program, and then each argument.")
        })?;
        let running = tokio::process::Command::new(program)
            .args(&self.words[1..])
            .current_dir(folder)
            .env_clear()
            .envs(env.iter())
            .envs(self.variables.clone())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let output = deadline::within(TIME_LIMIT, running)
            .await
            .ok_or_else(|| fails(format!("did not end within {} s", TIME_LIMIT.as_secs())))?
            .map_err(|error| fails(format!("cannot be started: {error}")))?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(fails(format!(
                "failed ({}): {}",
                output.status,
                text::clip(stderr.trim(), 1_000)
            )));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
