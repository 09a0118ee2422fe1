use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::page::{Format, Page};
use crate::failure::Result;
use crate::report::gate::{self, Check, Policy};
use crate::report::results::Results;
use crate::text;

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
                write(page, &checks)
            })?;
        Ok(Status::of(pass))
    }
}

/// Where a check fails, those that hold would only bury it.
fn write(page: &mut Page, checks: &[Check]) {
    let failing: Vec<_> = checks.iter().filter(|check| !check.pass).collect();
    let all = text::count(checks.len(), "check");
    let shown = if failing.is_empty() {
        page.heading(format!("This may ship: all {all} hold"));
        checks
            .iter()
            .filter(|check| !check.detail.is_empty())
            .collect()
    } else {
        let fail = if failing.len() == 1 { "fails" } else { "fail" };
        page.heading(format!(
            "This may not ship: {} of {all} {fail}",
            failing.len()
        ));
        failing
    };
    let row = |check: &Check| {
        [
            check.label.clone(),
            check.check.clone(),
            if check.pass { "yes" } else { "NO" }.into(),
            check.detail.clone(),
        ]
    };
    page.table(
        &["Model", "Check", "Holds", "Detail"],
        shown.into_iter().map(row),
    );
}
