use std::path::PathBuf;

use super::page::{Format, Page, dollars};
use super::{Status, note};
use crate::explore::{Explorer, Outcome, Settings, Stage};
use crate::failure::{Failure, Result};
use crate::intents::store::Store;
use crate::suite::Suite;
use crate::text;

/// Have a model use the live server, and write tests that are proven solvable and able to fail
#[derive(clap::Args)]
#[command(after_help = "Example:
  promptfoo-mcp-eval explore --model anthropic:claude-sonnet-5-5 --out tests.yaml --max-cost 5

Run it again to go on after an interruption.")]
pub struct Args {
    /// The suite, whose servers, steps, stubs and sandbox are used
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "promptfooconfig.yaml"
    )]
    config: PathBuf,
    /// The model that explores. It should be a strong one [default: the suite's]
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// The YAML file of tests to add to
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Stop when the file has this many explored tests. With --tool, only tests of those tools count
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    tests: u16,
    /// Only tests that call these tools: names or globs
    #[arg(long = "tool", value_name = "NAME", value_delimiter = ',')]
    tools: Vec<String>,
    /// Let tools without readOnlyHint run. Use it only on data that you can lose
    #[arg(long)]
    allow_writes: bool,
    /// Stop once this many US dollars are spent. The price of --model must be known
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        if !self
            .out
            .extension()
            .is_some_and(|ending| ending == "yaml" || ending == "yml")
        {
            return Err(
                Failure::config("--out takes a .yaml file").hint("Write `--out tests.yaml`.")
            );
        }
        let store = Store::open(Some(self.out.clone()), false, "")?;
        let suite = Suite::read_before_writing(&self.config, &self.out)?;
        let settings = Settings {
            model: self.model.clone(),
            tools: self.tools.clone(),
            allows_writes: self.allow_writes,
            max_cost: self.max_cost,
        };
        let stage = Stage::new(&suite, settings).await?;
        let mut explorer = Explorer::new(&stage, store, self.tests.into(), note)?;
        let interrupt = stage.interrupt.clone();
        let listener = tokio::spawn(async move {
            let _ = tokio::signal::ctrl_c().await;
            interrupt.cancel();
            note("Stopping after `teardown`. Press Ctrl-C again to leave it undone.");
            let _ = tokio::signal::ctrl_c().await;
            std::process::exit(super::COULD_NOT_RUN.into());
        });
        let ended = explorer.run().await;
        listener.abort();
        stage.provider.close().await;
        let mut outcome = explorer.finish();
        outcome.error = ended.as_ref().err().map(Failure::to_string);
        outcome.findings.sort_by_key(|finding| finding.kind);
        if ended.is_ok() || !outcome.tests.is_empty() || !outcome.findings.is_empty() {
            self.output.print(&outcome, |page| {
                self.write(page, &outcome, &suite, ended.is_ok())
            })?;
        }
        ended.map(|()| Status::of(outcome.total > 0))
    }

    fn write(&self, page: &mut Page, outcome: &Outcome, suite: &Suite, is_done: bool) {
        let (out, config) = (self.out.display(), self.config.display());
        let cost = outcome.cost.map_or(String::new(), |cost| {
            format!(", for {}", dollars(Some(cost)))
        });
        page.heading(format!(
            "Added {} to {out}{cost}",
            text::count(outcome.tests.len(), "model-written test")
        ));
        let row = |test: &crate::explore::Kept| {
            [
                test.id.clone(),
                text::clip(&test.request, 120).into(),
                test.tools.join(", "),
            ]
        };
        page.table(
            &["Test", "Request", "Solution"],
            outcome.tests.iter().map(row),
        );
        for test in &outcome.tests {
            if let Some(review) = &test.review {
                page.entry(
                    format!(
                        "Review {}. The test or the server may be at fault:",
                        test.id
                    ),
                    review,
                );
            }
        }
        for dropped in &outcome.dropped {
            page.entry(
                format!("Dropped: {}", text::clip(&dropped.request, 120)),
                text::clip(&dropped.why, 300),
            );
        }
        if !outcome.uncovered.is_empty() {
            page.say(format!(
                "No test calls {}.",
                text::list(&outcome.uncovered, 20)
            ));
        }
        if !outcome.findings.is_empty() {
            page.heading("Possible bugs in the server, which no test checks yet");
        }
        for (number, finding) in (1..).zip(&outcome.findings) {
            page.item(
                number,
                &finding.title(),
                &[
                    finding.text.clone(),
                    format!("To repeat it, use the step {}", finding.call),
                ],
            );
        }
        if is_done && outcome.total < self.tests.into() {
            page.say(format!(
                "The file has {} of {} tests, and the last rounds kept none. A stronger --model, more data on the server or --allow-writes may give more.",
                outcome.total, self.tests
            ));
        }
        if outcome.total > 0 {
            let add = if suite.reads(&self.out) {
                String::new()
            } else {
                format!("Add file://{out} to the `tests` of {config}.\n")
            };
            page.entry("Read the tests, and then:", format!("{add}npx promptfoo eval -c {config} -o results.json\nnpx promptfoo-mcp-eval report results.json\nnpx promptfoo-mcp-eval gate results.json"));
        }
    }
}
