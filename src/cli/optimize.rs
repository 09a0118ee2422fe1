use std::path::PathBuf;

use super::page::{self, Format, Page, percent};
use super::{Status, comparisons, note};
use crate::config::Action;
use crate::config::{Budget, ModelConfig};
use crate::failure::{Failure, Result};
use crate::host;
use crate::optimize::trial::Runner;
use crate::optimize::{Folder, Method, Outcome, Search, Stop};
use crate::provider::Provider;
use crate::provider::survey::{Survey, Surveys};
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;
use crate::{json, text};

const STATEMENTS: usize = 10;

/// Look for better tool descriptions, and test them on requests that the rewriter never saw
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval optimize -c promptfooconfig.yaml --model anthropic:claude-sonnet-5-5 --out optimized"
)]
pub struct Args {
    /// The suite, whose models are the ones under test
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "promptfooconfig.yaml"
    )]
    config: PathBuf,
    /// The model that rewrites, with its key and address from the environment [default: the suite's
    /// first]
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// The folder for all that is found. Run again with the same one to resume
    #[arg(short, long, value_name = "FOLDER", default_value = "optimized")]
    out: PathBuf,
    /// How to look for better words [default: search, or what the folder began with]
    #[arg(long)]
    method: Option<Method>,
    /// Decides which tests are held out
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The share of the tests that is held out
    #[arg(long, value_name = "RATE", default_value = "0.5", value_parser = super::rate)]
    held_out: f64,
    /// Stop when every model reaches this on the training part
    #[arg(long, value_name = "RATE", default_value = "0.9", value_parser = super::rate)]
    target: f64,
    /// Stop after this many rewrites
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_iterations: usize,
    /// Start no rewrite once the search has used this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The same in US dollars, as far as prices are known
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
    /// Run tools that are not read-only too
    #[arg(long)]
    allow_writes: bool,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let mut suite = Suite::read(&self.config)?;
        // A solution reads no description.
        suite.columns.retain(|column| !column.plays_solution());
        if suite.columns.is_empty() {
            return Err(
                Failure::config("the suite has no model, so no words can be tried")
                    .hint("Add a column with one."),
            );
        }
        if let Some(source) = suite.unread.first() {
            return Err(
                Failure::config(format!("the tests in {source} cannot be split"))
                    .hint("Save them as YAML or JSON."),
            );
        }
        let runner = Runner {
            promptfoo: Promptfoo::find(&suite.folder)?,
            suite: &suite,
            allow_writes: self.allow_writes,
        };
        let (provider, test, survey) = survey(&suite, self.allow_writes).await?;
        let tools = survey.tools(&provider)?;
        let instructions = || survey.catalogs.iter().map(|one| one.instructions.as_str());
        let resolved = &survey.resolved;
        let rewriter = provider.model(
            ModelConfig {
                model: self.model,
                ..ModelConfig::default()
            }
            .or_inherit(&resolved.config.model),
            &test,
        )?;
        let search = Search {
            runner,
            rewriter: &rewriter,
            tools: &tools,
            server_instructions: instructions()
                .map(|text| provider.secrets().hide(text))
                .collect(),
            raw_instructions: instructions().collect(),
            start: resolved.config.overlay.clone().unwrap_or_default(),
            folder: std::path::absolute(&self.out)
                .map(Folder)
                .map_err(|error| Failure::config(format!("--out: {error}")))?,
            method: self.method,
            seed: self.seed,
            held_out_share: self.held_out,
            target: self.target,
            max_iterations: self.max_iterations,
            budget: Budget {
                tokens: self.max_tokens,
                cost: self.max_cost,
            },
            say: &|line| note(line),
        };
        let outcome = search
            .run()
            .await
            .map_err(|failure| provider.hidden(failure))?;
        self.output
            .print(&outcome, |page| write(page, &outcome, &self.out))?;
        Ok(Status::Fine)
    }
}

/// The first provider's first test. `readOnly` does not cover `setup` and `verify`, so every test's
/// are checked here.
async fn survey(
    suite: &Suite,
    allow_writes: bool,
) -> Result<(Provider, crate::provider::Test, Survey)> {
    let mut first = None;
    let mut seen = Surveys::new(true);
    let progress = page::progress(suite.columns.len() * suite.tests.len(), "Checking");
    let pairs: Vec<_> = suite
        .columns
        .iter()
        .flat_map(|column| suite.tests.iter().map(move |test| (column, test)))
        .collect();
    for (column, raw) in pairs {
        let provider = Provider::new(column.config.clone());
        let test = column.test(raw);
        let survey = provider.survey(&test, &mut seen).await?;
        for (phase, _, step) in survey.resolved.steps.all().filter(|_| !allow_writes) {
            let (name, is_read_only) = match step.action() {
                Action::Call { tool } => (
                    tool,
                    host::tool_of_step(&survey.catalogs, phase, tool, step)?.is_read_only(),
                ),
                Action::Run { program, .. } => (program, false),
            };
            if !is_read_only {
                return Err(Failure::config(format!(
                    "a `{phase}` step runs `{name}`, which is not read-only"
                ))
                .hint("Pass --allow-writes if the server's data can be lost."));
            }
        }
        first.get_or_insert((provider, test, survey));
        progress.inc(1);
    }
    first.ok_or_else(|| {
        Failure::config("the suite has no tests").hint("Add some, for example with `intents`.")
    })
}

fn write(page: &mut Page, outcome: &Outcome, out: &std::path::Path) {
    let why = match outcome.stop {
        Stop::Target => "the target was reached",
        Stop::Plateau => "it reached a plateau",
        Stop::Budget => "its budget was used up",
        Stop::Once => "the method has only one",
    };
    let [before, after] = outcome.training_accuracy.map(|rate| percent(Some(rate)));
    page.say(format!(
        "The search stopped after {}, since {why}.",
        text::count(outcome.iterations, "rewrite")
    ));
    page.say(format!(
        "Training, on {}, proves nothing: {before} before, {after} after.",
        text::count(outcome.training_tests, "test")
    ));
    write_held_out(page, outcome);
    page.heading("Verdict");
    page.say(match (outcome.proven, outcome.more_tests_needed) {
        (true, _) => format!(
            "A proven gain on {} held-out tests.",
            outcome.held_out_tests
        ),
        (_, None) => "No proven gain: no rewrite was kept, so the held-out tests \
             were not used."
            .into(),
        _ if outcome.proof.is_worse_anywhere() => {
            "No proven gain: a model does worse with the new words, in one order of the tools or in both.".into()
        }
        (_, Some(0)) => "No proven gain, though there were enough held-out tests to \
             show one of 15 points."
            .into(),
        (_, Some(more)) => {
            format!(
                "No proven gain. A proof would take about {more} more held-out \
                 tests, all of them fresh."
            )
        }
    });
    let [was, is] = outcome.catalog_tokens;
    page.say(format!(
        "The catalog goes from about {was} tokens to {is}. The words are in {}, and \
         overlay.json beside it tries them.",
        out.join("changes.txt").display()
    ));
    for advice in &outcome.advice {
        page.say(advice);
    }
    let statements = &outcome.new_statements;
    if !statements.is_empty() {
        page.heading("Check that these are true");
        page.say("The server never said them, and the rewriter has not seen its code.");
        let shown = statements.iter().take(STATEMENTS);
        page.list(shown.map(|one| format!("{}: {}", one.place(), one.text)));
        page.more(statements.len(), STATEMENTS);
    }
}

fn write_held_out(page: &mut Page, outcome: &Outcome) {
    let mut rows = Vec::new();
    for one in &outcome.proof.orders {
        for column in &one.providers {
            let order = json::name_of(one.order);
            rows.push([order].into_iter().chain(comparisons::verdict_row(column)));
        }
    }
    if !rows.is_empty() {
        page.heading("Held out, in each order of the tools");
        page.table(
            &[&["Order"], &comparisons::VERDICT_HEADER[..]].concat(),
            rows,
        );
        page.heading("Held out, over both");
    }
    comparisons::write_verdicts(page, &outcome.proof.providers);
    comparisons::write_changes(page, &outcome.proof.providers);
}
