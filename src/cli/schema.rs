use super::{Status, print};
use crate::failure::Result;

/// Print the JSON Schema of the provider's config and the rules, for completion in an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval schema > mcp-eval.schema.json")]
pub struct Args {}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        print(format!("{:#}", crate::editor::schema())).map(|()| Status::Fine)
    }
}
