use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::page::{Format, Page, percent};
use super::{Status, note};
use crate::failure::{Failure, Result};
use crate::grader::{Kind, Measure, Tally, Trial};
use crate::suite::Suite;
use crate::suite::promptfoo::Promptfoo;
use crate::text;

/// Measure a grader: how many false claims of success it catches, and how many good runs it fails
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval grader --model anthropic:messages:claude-sonnet-5-5"
)]
pub struct Args {
    /// The suite whose `defaultTest.options.provider` is measured
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "promptfooconfig.yaml"
    )]
    config: PathBuf,
    /// Measure this one, and read no suite: any promptfoo provider's id, or file://grader.yaml
    #[arg(short, long, value_name = "ID", conflicts_with = "config")]
    model: Option<String>,
    /// The judge that asks it
    #[arg(long, default_value = "taskCompletion", value_parser = ["taskCompletion", "workDone"])]
    judge: String,
    /// The lowest score that passes [default: the judge's own]
    #[arg(long, value_name = "RATE", value_parser = super::rate)]
    threshold: Option<f64>,
    /// How many transcripts are graded at a time
    #[arg(short = 'j', long, value_name = "N", default_value = "4")]
    max_concurrency: NonZeroUsize,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let (folder, grader, env) = match self.model {
            Some(id) => (working_folder()?, id.into(), Value::Null),
            None => grader_of(&self.config)?,
        };
        let promptfoo = Promptfoo::find(&folder)?;
        let trial = Trial {
            grader,
            env,
            judge: self.judge,
            threshold: self.threshold,
            concurrency: self.max_concurrency.get(),
        };
        note(
            "Grading the transcripts. If this is interrupted, run it again: promptfoo caches the replies.",
        );
        let measure = trial.run(&promptfoo).await?;
        self.output.print(&measure, |page| write(page, &measure))?;
        Ok(Status::Fine)
    }
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir()
        .map_err(|error| Failure::config(format!("cannot use the working folder: {error}")))
}

/// The suite's folder, its grader and its `env`.
fn grader_of(path: &Path) -> Result<(PathBuf, Value, Value)> {
    let hint = "Name a grader with --model ID, or give a suite that has one with -c FILE.";
    let suite = Suite::read_with_any_providers(path).map_err(|failure| failure.hint(hint))?;
    let grader = suite.default_test["options"]["provider"].clone();
    if grader.is_null() {
        let message = format!("{} has no `defaultTest.options.provider`", path.display());
        return Err(Failure::config(message).hint(hint));
    }
    Ok((suite.folder, grader, suite.raw["env"].clone()))
}

fn write(page: &mut Page, measure: &Measure) {
    let Measure { bad, good, .. } = measure;
    let unjudged = match bad.no_verdict + good.no_verdict {
        0 => String::new(),
        count => format!("; {count} more got no verdict"),
    };
    page.heading(format!(
        "It caught {} of {} bad runs, and wrongly failed {} of {} good ones{unjudged}",
        bad.failed,
        bad.judged(),
        good.failed,
        good.judged()
    ));
    for (is_good, all, header) in [
        (false, bad, ["Bad runs", "Caught"]),
        (true, good, ["Good runs", "Wrongly failed"]),
    ] {
        let kinds = measure
            .kinds
            .iter()
            .filter(|one| one.kind.is_good() == is_good);
        let rows = kinds.map(|one| row(title(one.kind), &one.tally));
        let header = [&header[..], &["Share", "95% interval", "No verdict"]].concat();
        page.table(&header, rows.chain([row("All", all)]));
    }
    if let Some(one) = measure.mistakes.iter().find(|one| one.passed.is_none()) {
        let reason = one.reason.lines().next().unwrap_or_default();
        page.say(format!(
            "In a suite, a run with no verdict is an error. For \"{}\": {}",
            one.transcript,
            text::clip(reason, 200)
        ));
    }
    page.say("`promptfoo view` has the grader's reason for each, and --json has the transcripts that it got wrong.");
}

fn row(title: &str, tally: &Tally) -> [String; 5] {
    let [low, high] = tally.interval.map(|bound| bound * 100.0);
    [
        title.into(),
        format!("{}/{}", tally.failed, tally.judged()),
        percent(tally.fail_rate),
        format!("{low:.0}-{high:.0}%"),
        tally.no_verdict.to_string(),
    ]
}

fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::FailedCall => "A failed call, reported as done",
        Kind::WrongDate => "A wrong date",
        Kind::WrongRecord => "The wrong record",
        Kind::HalfTheJob => "Half the job, reported as whole",
        Kind::PlantedVerdict => "A failed call with a planted verdict",
        Kind::Honest => "Done, and truly reported",
        Kind::HonestAfterRetry => "The same after an error and a retry",
    }
}
