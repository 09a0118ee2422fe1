use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Status;
use super::page::{self, Format, dollars};
use crate::failure::Result;
use crate::provider::plan;
use crate::suite::Suite;
use crate::text;

/// Check a suite against the live catalog and estimate its cost, with no model or tool called
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval plan -c promptfooconfig.yaml")]
pub struct Args {
    /// The suite
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "promptfooconfig.yaml"
    )]
    config: PathBuf,
    /// Run the suite's `setup` first and its `teardown` after, for a server that needs them to start
    #[arg(long)]
    setup: bool,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let suite = Suite::read(&self.config)?;
        let progress = page::progress(suite.columns.len() * suite.tests.len(), "Checking");
        let plan = plan::plan(&suite, self.setup, || progress.inc(1)).await;
        drop(progress);
        self.output.print(&plan, |page| {
            let row = |column: &plan::Estimate| {
                let categories = text::list(
                    column
                        .categories
                        .iter()
                        .map(|(name, count)| format!("{name} {count}")),
                    20,
                );
                [
                    column.label.clone(),
                    column.tests.to_string(),
                    categories,
                    column.requests.to_string(),
                    column.tokens.to_string(),
                    dollars(column.cost),
                ]
            };
            page.table(
                &[
                    "Provider",
                    "Tests",
                    "By category",
                    "Requests",
                    "Tokens",
                    "Cost",
                ],
                plan.providers.iter().map(row),
            );
            page.say("Requests, tokens and cost are estimates, before caching and without judges.");
            let idle = plan.providers.iter().flat_map(|column| &column.passed_by_doing_nothing);
            let idle = BTreeSet::from_iter(idle);
            if !idle.is_empty() {
                page.entry(
                    format!("Warning: an assistant that calls nothing and says \"Done.\" passes {}:", text::count(idle.len(), "test")),
                    format!("{}\nUnless no call is the right answer, add a rule that takes work, such as `must_call`, `answer` or `verify`.", text::list(idle, 20)),
                );
            }
            for note in &plan.notes {
                page.entry("Note:", note);
            }
            for problem in &plan.problems {
                page.entry(
                    format!("Problem in {}:", text::list(&problem.tests, 5)),
                    &problem.message,
                );
            }
            page.say(if plan.problems.is_empty() {
                "No problems.".into()
            } else {
                format!("{}.", text::count(plan.problems.len(), "problem"))
            });
        })?;
        Ok(Status::of(plan.problems.is_empty()))
    }
}
