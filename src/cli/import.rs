use std::path::PathBuf;

use serde_json::Value;

use super::{Status, note, print};
use crate::failure::Result;
use crate::intents::{import, yaml};
use crate::text;

/// Turn logged conversations, results or case files into promptfoo tests
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval import cases.jsonl > tests.yaml\n\nThen, in the suite:\n  tests: file://tests.yaml"
)]
pub struct Args {
    /// Message logs, a Claude Code session, OTLP JSON, results, mcp-builder's XML, cases or intents
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Of results, only the test with this id or description, or a part of it
    #[arg(long, value_name = "ID")]
    test: Option<String>,
    /// Print the tests as JSON instead of YAML
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let import::Imported { tests, notes } = import::read(&self.files, self.test.as_deref())?;
        let count = text::count(tests.len(), "test");
        let tests = Value::from(tests);
        print(if self.json {
            format!("{tests:#}")
        } else {
            yaml::block(&tests, 0)
        })?;
        for message in notes {
            note(message);
        }
        note(format!("Imported {count}."));
        Ok(Status::Fine)
    }
}
