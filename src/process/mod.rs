//! Starts every server, client, step and token command, each with only the environment that it is
//! given, and in a group that ends with us.

pub mod reaper;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::config::{Env, Past};
use crate::failure::{Failure, Result};
use crate::limits;
use crate::runtime::deadline;
use reaper::Group;

#[derive(Default, Clone, Serialize)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

pub struct Output {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    /// The same program, started in a control's copy of the project.
    pub fn in_copy(mut self, past: &Past) -> Self {
        if past.copies.is_empty() {
            return self;
        }
        // A command on PATH may be a link into the project, as after `npm link`.
        if !self.command.contains('/')
            && let Some(found) = self
                .find()
                .ok()
                .and_then(|own| dunce::canonicalize(own).ok())
            && past.path(&found) != found
        {
            self.command = found.to_string_lossy().into();
        }
        for word in self
            .env
            .values_mut()
            .chain(&mut self.args)
            .chain([&mut self.command])
        {
            *word = past.text(word);
        }
        self.cwd = past.path(&self.cwd);
        if !past.python_path.is_empty() {
            let own = self
                .env
                .get("PYTHONPATH")
                .into_iter()
                .flat_map(std::env::split_paths);
            let all = std::env::join_paths(own.chain(past.python_path.clone())).unwrap_or_default();
            self.env
                .insert("PYTHONPATH".into(), all.to_string_lossy().into());
        }
        // The copy shares the user's .venv, into which `uv run` would install it.
        self.env
            .insert("UV_PROJECT_ENVIRONMENT".into(), ".venv-of-the-copy".into());
        self
    }

    pub fn find(&self) -> Result<PathBuf> {
        let Self { command, cwd, .. } = self;
        if !cwd.is_dir() {
            return Err(
                Failure::config(format!("its `cwd`, {}, is not a folder", cwd.display()))
                    .hint("It is relative to the config file."),
            );
        }
        let search = self.env.iter().find(|(name, _)| Env::is_same(name, "PATH"));
        which::which_in(command, search.map(|(_, path)| path), cwd).map_err(|_| {
            let hint = if command.contains(' ') {
                "No shell runs a command. Give the program alone, and its arguments in `args` or as the next items of its list.".into()
            } else {
                format!(
                    "Install or build it, or correct its name. It is looked for on PATH, or from {} when it has a slash.",
                    cwd.display()
                )
            };
            Failure::config(format!("there is no program `{command}`")).hint(hint)
        })
    }

    /// With its input, output and errors piped. Dropping the group kills all that it started.
    pub fn spawn(&self) -> Result<(Child, Group)> {
        let mut command = Command::new(self.find()?);
        command
            .args(&self.args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        Group::spawn(&mut command).map_err(|error| {
            Failure::config(format!("`{}` cannot be started: {error}", self.command))
                .hint("Check the program and its arguments.")
        })
    }

    /// Runs it to its end, with no input. `None` means that it was stopped at the limit.
    pub async fn run(&self, limit: Duration) -> Result<Option<Output>> {
        let (mut child, group) = self.spawn()?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.expect("both were piped");
        let exit = async {
            let status = child.wait().await?;
            // What it left running would keep the pipes open.
            drop(group);
            status
                .code()
                .ok_or_else(|| io::Error::other(status.to_string()))
        };
        let running = async { tokio::try_join!(exit, text_of(stdout), text_of(stderr)) };
        let ended = deadline::within(limit, running)
            .await
            .transpose()
            .map_err(|error| {
                Failure::config(format!(
                    "`{}` did not run to its end: {error}",
                    self.command
                ))
                .hint("Run it by hand, from the config file's folder.")
            })?;
        Ok(ended.map(|(exit_code, stdout, stderr)| Output {
            exit_code,
            stdout,
            stderr,
        }))
    }
}

async fn text_of(pipe: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.take(limits::MESSAGE_BYTES as u64)
        .read_to_end(&mut bytes)
        .await?;
    if bytes.len() == limits::MESSAGE_BYTES {
        return Err(io::Error::other(format!(
            "it printed more than {} MiB",
            limits::MESSAGE_BYTES >> 20
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
