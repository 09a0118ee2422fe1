mod outcome;
mod subject;

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::page::{Format, percent};
use super::{Status, note};
use crate::config::{Budget, ModelConfig, Overlay, decode};
use crate::failure::{Failure, Result};
use crate::optimize::rewrite::Rewriter;
use crate::optimize::{Claim, Folder, Goal, Method, OUTCOME, Outcome, Referee};
use crate::suite::Suite;
use crate::{files, json, text};
use subject::Subject;

/// Prove a change on held-out tests: your own with start, try and finish, or a model's rewrite
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:
  promptfoo-mcp-eval optimize start --out optimized    # then edit the server
  promptfoo-mcp-eval optimize try optimized
  promptfoo-mcp-eval optimize finish optimized
  promptfoo-mcp-eval optimize --model anthropic:claude-sonnet-5-5 --out optimized"
)]
pub struct Args {
    #[command(subcommand)]
    step: Option<Step>,
    #[command(flatten)]
    start: Start,
    /// The model that rewrites. It should be a strong one [default: the suite's]
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// Let it change no tool's name
    #[arg(long)]
    keep_names: bool,
    /// How often it rewrites
    #[arg(long, default_value = "search")]
    method: Method,
    /// Stop when every model reaches this on the training part
    #[arg(long, value_name = "RATE", default_value = "0.9", value_parser = super::rate)]
    target: f64,
    /// Stop after this many rewrites
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_iterations: usize,
    /// Stop once this many tokens are spent
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// Stop once this many US dollars are spent. The price of --model must be known
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<f64>,
}

#[derive(clap::Subcommand)]
enum Step {
    /// Hold tests out, run all on the server as it is, and write evidence.md
    Start(Start),
    /// Run the training tests on the server as it is now; exit with 1 unless the change is worth keeping
    Try(Change),
    /// Run the held-out tests, once; exit with 1 unless the gain is proven
    Finish {
        #[command(flatten)]
        change: Change,
        /// The server's errors come from its code, and from no outage: count them as failed tests
        #[arg(long)]
        count_server_errors: bool,
        /// Vouch that only your change differs since the start, for a server that cannot be run as it was
        #[arg(long)]
        no_control: bool,
    },
}

#[derive(clap::Args)]
struct Start {
    /// The suite. Its models are the ones under test
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "promptfooconfig.yaml"
    )]
    config: PathBuf,
    /// The folder for all that is found. Run again with the same one to resume
    #[arg(short, long, value_name = "FOLDER", default_value = "optimized")]
    out: PathBuf,
    /// What should improve
    #[arg(long, default_value = "pass-rate")]
    goal: Goal,
    /// Decides which tests are held out
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The share of the tests that is held out
    #[arg(long, value_name = "RATE", default_value = "0.5", value_parser = super::rate)]
    held_out: f64,
    /// Let tools without readOnlyHint run. Use it only on data that you can lose
    #[arg(long)]
    allow_writes: bool,
    /// The server's errors come from its code, and from no outage: count them as failed tests
    #[arg(long)]
    count_server_errors: bool,
    #[command(flatten)]
    output: Format,
}

#[derive(clap::Args)]
struct Change {
    /// The folder of `optimize start`
    folder: PathBuf,
    /// Names and descriptions to show in place of the server's [default: the suite's overlay]
    #[arg(long, value_name = "FILE")]
    overlay: Option<PathBuf>,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        match self.step {
            Some(Step::Start(start)) => start.run().await,
            Some(Step::Try(change)) => change.run(false, true, false).await,
            Some(Step::Finish {
                change,
                count_server_errors,
                no_control,
            }) => change.run(true, count_server_errors, no_control).await,
            None => self.rewrite().await.map(|()| Status::Fine),
        }
    }

    async fn rewrite(self) -> Result<()> {
        let Start { out, output, .. } = &self.start;
        if let Some(stored) = folder_at(out)?.final_outcome()? {
            return print_again(stored, out, output).map(drop);
        }
        let suite = subject::read_suite(&self.start.config)?;
        let (subject, referee) = self.start.referee(&suite).await?;
        let keys = ModelConfig {
            model: self.model,
            ..ModelConfig::default()
        };
        let model = subject.provider.model(
            keys.or_inherit(&subject.survey.resolved.config.model),
            &subject.test,
        )?;
        if self.max_cost.is_some() {
            model.require_price("--max-iterations")?;
        }
        let rewriter = Rewriter {
            referee: &referee,
            model: &model,
            method: self.method,
            keeps_names: self.keep_names,
            target: self.target,
            max_iterations: self.max_iterations,
            budget: Budget {
                tokens: self.max_tokens,
                cost: self.max_cost,
            },
        };
        let outcome = rewriter.run(&subject.overlay()).await;
        let outcome = outcome.map_err(|failure| subject.provider.hidden(failure))?;
        output.print(&outcome, |page| outcome::write(page, &outcome, out))
    }
}

impl Start {
    async fn referee<'a>(&self, suite: &'a Suite) -> Result<(Subject, Referee<'a>)> {
        let folder = folder_at(&self.out)?;
        let path = suite
            .folder
            .join(self.config.file_name().unwrap_or_default());
        let path = pathdiff::diff_paths(&path, &folder.0).unwrap_or(path);
        let claim = Claim::new(
            suite,
            path,
            self.goal,
            (self.seed, self.held_out),
            self.allow_writes,
        );
        referee(suite, folder, claim, self.count_server_errors).await
    }

    async fn run(self) -> Result<Status> {
        let suite = subject::read_suite(&self.config)?;
        let (subject, referee) = self.referee(&suite).await?;
        let start = referee.start(&subject.overlay()).await?;
        self.output.print(&start, |page| {
            let (tests, out) = (text::count(start.training_tests, "training test"), self.out.display());
            page.heading(format!("{} of {tests} pass. {} more are held out", percent(Some(start.pass_rate)), start.held_out_tests));
            let needed = format!("A proof needs at least {} of the held-out requests to gain, and there are {}", start.fewest_gains, start.requests);
            page.say(match start.smallest_provable_gain {
                Some(gain) => format!("{needed}. So this suite can prove a gain of about {:.0} points, and no smaller one.", gain * 100.0),
                None => format!("{needed}. So this suite can prove no gain: add tests, and start in another folder."),
            });
            page.entry(format!("Read {}, change the server, and then:", self.out.join("evidence.md").display()), format!("npx promptfoo-mcp-eval optimize try {out}"));
        })?;
        Ok(Status::Fine)
    }
}

impl Change {
    async fn run(
        self,
        is_last: bool,
        counts_server_errors: bool,
        no_control: bool,
    ) -> Result<Status> {
        let (folder, out) = (folder_at(&self.folder)?, self.folder.display());
        match folder.final_outcome()? {
            Some(mut stored) if is_last => {
                if no_control && stored["proven"] == false && stored["sinceStart"].is_object() {
                    stored = without_control(stored, &folder)?;
                }
                return print_again(stored, &self.folder, &self.output);
            }
            Some(_) => {
                return Err(Failure::config(format!(
                    "{out} is finished, and its held-out tests are spent"
                ))
                .hint("To go on, write fresh tests and start in another folder."));
            }
            None => {}
        }
        let earlier = folder.claim()?.ok_or_else(|| {
            Failure::config(format!("nothing was started in {out}")).hint(format!(
                "Run `optimize start --out {out}` before you change the server."
            ))
        })?;
        let suite = subject::read_suite(&folder.0.join(&earlier.suite))?;
        let claim = Claim::new(
            &suite,
            earlier.suite,
            earlier.goal,
            (earlier.seed, earlier.held_out),
            earlier.allow_writes,
        );
        let (subject, referee) = referee(&suite, folder, claim, counts_server_errors).await?;
        let read = |path: &PathBuf| {
            decode::<Overlay>("", files::read_data(path)?)
                .map_err(|failure| failure.within(path.display()))
        };
        let given = self.overlay.as_ref().map(read).transpose()?;
        if is_last && given.is_none() {
            referee.refuse_forgotten_overlay(&subject.overlay())?;
        }
        let overlay = given.unwrap_or_else(|| subject.overlay());
        if is_last {
            let outcome = Outcome {
                no_control,
                ..Outcome::default()
            };
            let outcome = referee.finish(&overlay, "", outcome).await?;
            self.output.print(&outcome, |page| {
                outcome::write(page, &outcome, &self.folder)
            })?;
            return Ok(Status::of(outcome.proven));
        }
        let trial = referee.try_out(&overlay).await?;
        self.output.print(&trial, |page| {
            page.heading(format!("The change is {trial}"));
            outcome::write_savings(page, &trial.savings, referee.claim.goal);
            let flag = self.overlay.as_ref().map_or(String::new(), |path| {
                format!(" --overlay {}", path.display())
            });
            let evidence = self.folder.join("evidence.md");
            if trial.keep {
                page.entry(
                    format!(
                        "{} has what is left. Try another change, or run the held-out tests, once:",
                        evidence.display()
                    ),
                    format!("npx promptfoo-mcp-eval optimize finish {out}{flag}"),
                );
            } else {
                page.say(format!(
                    "Undo it or add to it, and try again. {} has the details.",
                    evidence.display()
                ));
            }
        })?;
        Ok(Status::of(trial.keep))
    }
}

fn folder_at(path: &Path) -> Result<Folder> {
    let absolute = std::path::absolute(path)
        .map_err(|error| Failure::config(format!("{}: {error}", path.display())))?;
    Ok(Folder(absolute))
}

async fn referee(
    suite: &Suite,
    folder: Folder,
    claim: Claim,
    counts_server_errors: bool,
) -> Result<(Subject, Referee<'_>)> {
    let subject = subject::survey(suite, claim.allow_writes).await?;
    let referee = Referee::new(
        suite,
        folder,
        claim,
        subject.words()?,
        counts_server_errors,
        note,
    )?;
    Ok((subject, referee))
}

/// The outcome that `--no-control` would have given. The control runs only once that is a proof.
fn without_control(stored: Value, folder: &Folder) -> Result<Value> {
    let mut outcome: Outcome = decode(OUTCOME, stored)?;
    outcome.proof = outcome.since_start.take().unwrap_or_default();
    (
        outcome.proven,
        outcome.no_control,
        outcome.more_tests_needed,
    ) = (true, true, None);
    folder.write(OUTCOME, &outcome)?;
    Ok(json::to_value(outcome))
}

fn print_again(stored: Value, folder: &Path, output: &Format) -> Result<Status> {
    note(format!(
        "{} is finished, so nothing ran. This is its outcome.",
        folder.display()
    ));
    let outcome: Outcome = decode(OUTCOME, stored.clone())?;
    output.print(stored, |page| outcome::write(page, &outcome, folder))?;
    Ok(Status::of(outcome.proven))
}
