use std::path::PathBuf;

use serde_json::Value;

use super::{Status, note, print};
use crate::failure::Result;
use crate::intents::{import, tests_file};
use crate::text;

/// Turn case files or intents files into promptfoo tests
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval import cases.jsonl > tests.yaml\n\nThen, in the suite:\n  tests: file://tests.yaml"
)]
pub struct Args {
    /// JSON, JSON Lines or YAML: one case, a list of them, or {server_name, intents}
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the tests as JSON instead of YAML
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let tests = import::read(&self.files)?;
        let count = text::count(tests.len(), "test");
        let tests = Value::from(tests);
        print(if self.json {
            format!("{tests:#}")
        } else {
            tests_file::to_yaml(&tests)?
        })?;
        note(format!("Imported {count}."));
        Ok(Status::Fine)
    }
}
