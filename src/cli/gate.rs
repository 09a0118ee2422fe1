use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::page::{Format, Page, for_a_shell, percent};
use crate::failure::Result;
use crate::report::gate::{Check, Gate, Policy};
use crate::report::results::Results;
use crate::text;

/// Decide whether the server may ship: all the tests were checked against the live server, and enough passed
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval gate results.json --min-pass-rate 0.9 --category adversarial=1"
)]
pub struct Args {
    /// Files from `promptfoo eval -o`, or folders of them, read as one run
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// The lowest pass rate for each provider, from 0 to 1
    #[arg(long, value_name = "RATE", default_value = "0.9", value_parser = super::rate)]
    min_pass_rate: f64,
    /// The lowest pass rate for one category; `*` is each of them
    #[arg(long = "category", value_name = "NAME=RATE", value_parser = category)]
    categories: Vec<(String, f64)>,
    /// The lowest pass rate for each test, over its repeats
    #[arg(long, value_name = "RATE", value_parser = super::rate)]
    min_test_pass_rate: Option<f64>,
    /// Accept a run that left tests or providers out, was an `offline` replay, or had an overlay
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
        let gate = Gate::of(&Results::read(&self.results)?, &policy);
        let mut data = json!(gate);
        data["pass"] = gate.is_open().into();
        data["verdict"] = verdict(&gate).into();
        self.output.print(data, |page| {
            write(page, &gate);
            let results = for_a_shell(&self.results);
            if gate.is_open() {
                let title =
                    "Keep these results. After your next change, run the suite again and compare:";
                page.next(
                    title,
                    &[format!(
                        "compare {} NEW_RESULTS",
                        for_a_shell(&self.results[..1])
                    )],
                );
            } else {
                page.next(
                    "Next, for the failed tests and errors:",
                    &[format!("report {results}")],
                );
            }
        })?;
        Ok(Status::of(gate.is_open()))
    }
}

/// It claims only what the results show.
fn verdict(gate: &Gate) -> String {
    if !gate.is_open() {
        let failing = gate.checks.iter().filter(|check| !check.pass).count();
        return format!(
            "This may not ship: it misses {}",
            text::count(failing, "requirement")
        );
    }
    let (these, were) = if gate.tests == 1 {
        ("this", "was")
    } else {
        ("these", "were")
    };
    let all = if gate.lacks_tests {
        ""
    } else {
        ", all that the suite lists,"
    };
    let live = if gate.lacks_the_server {
        ""
    } else if gate.lacks_a_model {
        ", against the live server"
    } else {
        ", against the live server with its own descriptions"
    };
    let rates = gate
        .rates
        .iter()
        .map(|(label, rate)| format!("{} on {label}", percent(*rate)));
    format!(
        "This may ship: {these} {}{all} {were} checked on {}{live}, and passed at {}",
        text::count(gate.tests, "test"),
        text::count(gate.rates.len(), "provider"),
        text::list(rates, 8)
    )
}

/// Where a check fails, those that hold would only bury it.
fn write(page: &mut Page, gate: &Gate) {
    page.heading(verdict(gate));
    let idle = &gate.tools_never_run;
    let idle = (!idle.is_empty()).then(|| {
        let tools = text::count(idle.len(), "tool");
        format!("No model or solution ran {tools}: {}", text::list(idle, 20))
    });
    page.list(gate.not_shown.iter().cloned().chain(idle));
    let is_open = gate.is_open();
    let shown =
        (gate.checks.iter()).filter(|check| !check.pass || (is_open && !check.detail.is_empty()));
    let row = |check: &Check| {
        [
            check.label.clone(),
            check.check.clone(),
            if check.pass { "yes" } else { "NO" }.into(),
            check.detail.clone(),
        ]
    };
    page.table(
        &["Provider", "Requirement", "Met", "Detail"],
        shown.map(row),
    );
}
