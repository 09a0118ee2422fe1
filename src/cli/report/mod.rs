mod html;
mod one_test;
mod overview;
mod short;
mod wording;

use std::path::{Path, PathBuf};

use super::page::{Format, for_a_shell};
use super::{Status, note};
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::report::operation::Operation;
use crate::report::results::{ReadOptions, Results};
use overview::Overview;

/// Show the pass rates, what to fix, and the server's side
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo eval -o results.json\n  promptfoo-mcp-eval report results.json --html report.html"
)]
pub struct Args {
    /// Files from `promptfoo eval -o`, or folders of them, read as one run
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// Also write the report as one page that needs no network
    #[arg(long, value_name = "FILE", conflicts_with = "test")]
    html: Option<PathBuf>,
    /// Show only the test with this id or description, or a part of it
    #[arg(long, value_name = "ID")]
    test: Option<String>,
    /// Count the operation behind a generic tool as the choice, such as invoke.operation
    #[arg(long = "operation", value_name = "TOOL.ARGUMENT")]
    operations: Vec<Operation>,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        if let Some(path) = &self.html {
            Self::refuse_to_overwrite(path)?;
        }
        let options = ReadOptions {
            counts_tokens: true,
            operations: self.operations.clone(),
            test: self.test.clone(),
        };
        let mut results = Results::read_with(&self.results, options)?;
        for operation in &self.operations {
            operation.check(results.runs())?;
        }
        if let Some(test) = &self.test {
            one_test::keep_only(&mut results, test)?;
        }
        let overview = Overview::of(&results);
        if let Some(path) = &self.html {
            files::write_whole(path, &html::page(&overview), Readers::Anyone)?;
        }
        self.output.print(&overview, |page| {
            if self.test.is_some() {
                return one_test::write(page, &overview);
            }
            short::write(page, &overview);
            let gate = format!("gate {}", for_a_shell(&self.results));
            if overview.fixes.iter().all(|fix| fix.lost) {
                page.next("Next, decide whether it may ship:", &[gate]);
            } else {
                let title = "Next, decide whether it may ship. To have a fix proven, start before you edit the server:";
                page.next(title, &[gate, "optimize start".into()]);
            }
        })?;
        if let Some(path) = &self.html {
            note(format!("The page is {}.", path.display()));
        }
        Ok(Status::Fine)
    }

    /// In `report --html a.json b.json`, the page's own name was forgotten.
    fn refuse_to_overwrite(page: &Path) -> Result<()> {
        if page
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("json"))
        {
            return Err(Failure::config(format!(
                "--html would write the page over {}",
                page.display()
            ))
            .hint("Give it a name of its own, such as `--html report.html`."));
        }
        files::refuse_to_replace(page, "a page of ours", html::is_a_page)
    }
}
