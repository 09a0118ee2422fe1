use super::{Status, print};
use crate::editor;
use crate::failure::Result;

/// Print the JSON Schema of the provider's config and the rules, for completion in an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval schema > mcp-eval.schema.json")]
pub struct Args {
    /// Print the schema that the npm package's index.d.ts is made from
    #[arg(long, hide = true)]
    package_types: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let schema = if self.package_types {
            editor::types::schema()
        } else {
            editor::suite::schema()
        };
        print(format!("{schema:#}"))?;
        Ok(Status::Fine)
    }
}
