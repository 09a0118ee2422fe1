//! A program that prints a credential.

use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::process::Program;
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
        let program = Program {
            command: name.into(),
            args: self.words[1..].to_vec(),
            env: env
                .without(&[])
                .into_iter()
                .chain(self.variables.clone())
                .collect(),
            cwd: std::env::current_dir().unwrap_or_default().join(folder),
        };
        let output = (program.run(TIME_LIMIT).await?)
            .ok_or_else(|| fails(format!("did not end within {} s", TIME_LIMIT.as_secs())))?;
        match output.exit_code {
            0 => Ok(output.stdout.trim().to_owned()),
            code => Err(fails(format!(
                "failed (exit status: {code}): {}",
                text::clip(output.stderr.trim(), 1_000)
            ))),
        }
    }
}
