use std::path::PathBuf;

use serde_json::json;

use super::Status;
use super::page::{Format, Page, decimal, dollars, percent, tool_or_none};
use crate::failure::Result;
use crate::report::compare::{self, Change, Comparison, Question, Side};
use crate::report::results::Results;
use crate::text;

/// Show what changed between two runs; exit with 1 on a significant drop, a broken critical test, or tests that lost their verdict
#[derive(clap::Args)]
#[command(after_help = "Example:\n  promptfoo-mcp-eval compare main.json branch.json --markdown")]
pub struct Args {
    /// A file from `promptfoo eval -o`, or a folder of them
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    #[command(flatten)]
    output: Format,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let (providers, unmatched) = compare::compare(
            &Results::read(&[self.before])?,
            &Results::read(&[self.after])?,
            Question::TheseTests,
        )?;
        self.output.print(
            json!({"providers": providers, "unmatched": unmatched}),
            |page| {
                for comparison in &providers {
                    write(page, comparison);
                }
                if !unmatched.is_empty() {
                    page.say(format!(
                        "In one run only, so not compared: {}.",
                        text::list(&unmatched, 10)
                    ));
                }
            },
        )?;
        Ok(Status::of(!providers.iter().any(Comparison::is_regression)))
    }
}

pub(super) fn write(page: &mut Page, all: &Comparison) {
    page.heading(&all.label);
    let verdict = match all.verdict {
        Change::Better => "Better.",
        Change::Worse => "Worse.",
        Change::Unclear => "No clear change: chance could explain this.",
        Change::TooLittleData => "Too little data to tell: so few changes can always be chance.",
    };
    let Comparison {
        fixed,
        broken,
        paired,
        p_value,
        ..
    } = all;
    let points = all.delta * 100.0;
    let adjusted = all.adjusted_p_value.filter(|adjusted| adjusted != p_value);
    let adjusted = adjusted.map_or(String::new(), |adjusted| {
        format!(", or {adjusted:.4} for this many columns")
    });
    page.say(format!(
        "{verdict} {fixed} fixed and {broken} broken of {paired}, \
         {points:+.1} points (p = {p_value:.4}{adjusted})."
    ));
    for (title, tests) in [
        ("Critical tests broke", &all.broken_critical_tests),
        (
            "Now lost to an error of the server or the suite",
            &all.newly_lost,
        ),
    ] {
        if !tests.is_empty() {
            page.say(format!("{title}: {}", text::list(tests, 20)));
        }
    }
    if all.unpaired > 0 {
        page.say(format!(
            "Left out: {} lost or missing in one of the runs.",
            text::count(all.unpaired, "test")
        ));
    }
    let row = |when: &str, side: &Side| {
        [
            when.into(),
            percent(side.pass_rate),
            percent(side.selection_accuracy),
            decimal(side.mean_steps, 2),
            decimal(side.mean_tokens, 0),
            dollars(side.mean_cost),
        ]
    };
    page.table(
        &[
            "Run",
            "Pass rate",
            "Selection",
            "Steps",
            "Tokens",
            "Cost a test",
        ],
        [row("before", &all.before), row("after", &all.after)],
    );
    for (title, tests) in [("Broken", &all.broken_tests), ("Fixed", &all.fixed_tests)]
        .into_iter()
        .filter(|(_, tests)| !tests.is_empty())
    {
        page.say(format!("{title}: {}", text::list(tests, 20)));
    }
    let confusions = all.confusions.iter().take(10).map(|c| {
        [
            tool_or_none(&c.expected),
            tool_or_none(&c.selected),
            c.before.to_string(),
            c.after.to_string(),
        ]
    });
    page.table(&["Expected", "Chose", "Before", "After"], confusions);
    page.changes(&all.catalog_changes[..all.catalog_changes.len().min(20)]);
    page.more(all.catalog_changes.len(), 20);
}
