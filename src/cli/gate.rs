use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::page::Format;
use crate::failure::Result;
use crate::report::gate::{self, Check, Policy};
use crate::report::results::Results;

/// Decide whether a run may ship. A lost run, a critical failure or no results never may
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval gate results.json --min-pass-rate 0.9 --category adversarial=1"
)]
pub struct Args {
    /// Files from `promptfoo eval -o`, or folders of them, read as one run
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// The lowest pass rate for each model, from 0 to 1
    #[arg(long, value_name = "RATE", default_value = "0.9", value_parser = super::rate)]
    min_pass_rate: f64,
    /// The lowest pass rate for one category; `*` is each of them
    #[arg(long = "category", value_name = "NAME=RATE", value_parser = category)]
    categories: Vec<(String, f64)>,
    /// The lowest pass rate for each test, over its repeats
    #[arg(long, value_name = "RATE", value_parser = super::rate)]
    min_test_pass_rate: Option<f64>,
    /// Allow results that lack some of their suite's columns or critical tests
    #[arg(long)]
    partial: bool,
    /// Allow no failure without a `knownFailure` reason
    #[arg(long)]
    require_known_failures: bool,
    #[command(flatten)]
    output: Format,
}

fn category(text: &str) -> Result<(String, f64), String> {
    let (name, rate) = text
        .rsplit_once('=')
        .ok_or("write it as NAME=RATE, such as adversarial=1")?;
    Ok((name.to_owned(), super::rate(rate)?))
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let policy = Policy {
            min_pass_rate: self.min_pass_rate,
            categories: self.categories,
            min_test_pass_rate: self.min_test_pass_rate,
            failures_must_be_known: self.require_known_failures,
            is_partial: self.partial,
        };
        let checks = gate::checks(&Results::read(&self.results)?, &policy);
        let pass = checks.iter().all(|check| check.pass);
        self.output
            .print(json!({"pass": pass, "checks": checks}), |page| {
                let row = |c: &Check| {
                    [
                        c.label.clone(),
                        c.check.clone(),
                        if c.pass { "yes" } else { "NO" }.into(),
                        c.detail.clone(),
                    ]
                };
                page.table(
                    &["Model", "Check", "Holds", "Detail"],
                    checks.iter().map(row),
                );
                page.say(if pass {
                    "This may ship."
                } else {
                    "This may not ship."
                });
            })?;
        Ok(Status::of(pass))
    }
}
