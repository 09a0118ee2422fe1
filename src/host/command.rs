//! Runs the `command` of a step, or takes its result from the recording.

use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::config::{Env, Text, decode};
use crate::failure::{Failure, Result};
use crate::limits;
use crate::mcp::reaper::Group;
use crate::recording::Recorder;
use crate::runtime::deadline;

const DEFAULT_TIMEOUT_MS: u64 = 60_000;

/// Where and how one test's commands run.
#[derive(Default)]
pub struct Commands {
    pub folder: PathBuf,
    pub env: Env,
    pub recorder: Recorder,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub exit_code: i32,
    /// Its stdout. After a failure, its exit status and its stderr too.
    pub output: String,
}

impl Commands {
    pub fn find(&self, program: &str) -> Result<PathBuf> {
        which::which_in(program, self.env.get("PATH"), &self.folder).map_err(|_| {
            let hint = if program.contains(' ') {
                "No shell runs a command. Give the program and each argument as items of a list."
                    .into()
            } else {
                format!(
                    "It is looked for on PATH, or from {} when it has a slash.",
                    self.folder.display()
                )
            };
            Failure::config(format!("there is no program `{program}`")).hint(hint)
        })
    }

    pub(super) async fn run(
        &self,
        program: &str,
        args: &[Text],
        timeout: Option<NonZeroU64>,
    ) -> Result<Ended> {
        // Where a program is installed differs from one machine to the next.
        let name = Path::new(program).file_stem().unwrap_or_default();
        let request = json!({"command": name.to_string_lossy(), "args": args});
        if self.recorder.is_offline() {
            return decode(
                "the recorded answer",
                self.recorder.replay_request(request)?,
            );
        }
        let timeout_ms = timeout.map_or(DEFAULT_TIMEOUT_MS, NonZeroU64::get);
        let running = self.run_live(self.find(program)?, args);
        let ended = deadline::within(Duration::from_millis(timeout_ms), running)
            .await
            .ok_or_else(|| {
                Failure::config(format!(
                    "`{program}` did not end within {timeout_ms} ms, and was stopped"
                ))
                .hint("Run it by hand to see what it waits for, or raise the step's `timeout`.")
            })?
            .map_err(|error| {
                Failure::config(format!("`{program}` did not run to its end: {error}"))
                    .hint("Run it by hand, from the config file's folder.")
            })?;
        self.recorder.record_request(request, &ended);
        Ok(ended)
    }

    async fn run_live(&self, path: PathBuf, args: &[Text]) -> io::Result<Ended> {
        let mut command = tokio::process::Command::new(path);
        command
            .args(args.iter().map(|Text(arg)| arg))
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.env.iter())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let (mut child, group) = Group::spawn(&mut command)?;
        let (stdout, stderr) = child
            .stdout
            .take()
            .zip(child.stderr.take())
            .expect("both were piped");
        let exit = async {
            let status = child.wait().await;
            // What it left running would keep the pipes open.
            drop(group);
            status
        };
        let (status, stdout, stderr) = tokio::try_join!(exit, text_of(stdout), text_of(stderr))?;
        let exit_code = status
            .code()
            .ok_or_else(|| io::Error::other(status.to_string()))?;
        let output = match exit_code {
            0 => stdout,
            _ => format!(
                "exit status {exit_code}\n{}",
                format!("{stdout}\n{stderr}").trim()
            ),
        };
        Ok(Ended {
            exit_code,
            output: output.trim_end_matches(['\r', '\n']).to_owned(),
        })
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
