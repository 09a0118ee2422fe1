//! Runs the `command` of a step, or takes its result from the recording.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Past, Text, decode};
use crate::failure::{Failure, Result};
use crate::process::{Output, Program};
use crate::recording::Recorder;

const DEFAULT_TIMEOUT_MS: u64 = 60_000;

/// Where and how one test's commands run.
#[derive(Default)]
pub struct Commands {
    /// Their folder and their environment.
    pub base: Program,
    pub past: Past,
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
        let command = program.into();
        Program {
            command,
            ..self.base.clone()
        }
        .find()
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
        let program = Program {
            command: program.into(),
            args: args.iter().map(|arg| arg.to_string()).collect(),
            ..self.base.clone()
        }
        .in_copy(&self.past);
        let output = program.run(Duration::from_millis(timeout_ms)).await?;
        let Output {
            exit_code,
            stdout,
            stderr,
        } = output.ok_or_else(|| {
            let name = &program.command;
            Failure::config(format!(
                "`{name}` did not end within {timeout_ms} ms, and was stopped"
            ))
            .hint("Run it by hand to see what it waits for, or raise the step's `timeout`.")
        })?;
        let output = match exit_code {
            0 => stdout,
            _ => format!(
                "exit status {exit_code}\n{}",
                format!("{stdout}\n{stderr}").trim()
            ),
        };
        let output = output.trim_end_matches(['\r', '\n']).to_owned();
        let ended = Ended { exit_code, output };
        self.recorder.record_request(request, &ended);
        Ok(ended)
    }
}
