use std::path::PathBuf;

use serde::Serialize;

use super::Status;
use super::page::{Format, Page, decimal, dollars, or_dash, percent, tool_or_none};
use crate::failure::Result;
use crate::report::blame::{self, Suspect};
use crate::report::results::Results;
use crate::report::summary::{Figures, Selections, Summary};
use crate::{json, text};

const SHOWN: usize = 20;
const CONFUSIONS_SHOWN: usize = 6;

/// Show what failed, and whose fault it is
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo eval -o results.json\n  promptfoo-mcp-eval report results.json"
)]
pub struct Args {
    /// Files from `promptfoo eval -o`, or folders of them, read as one run
    #[arg(required = true)]
    results: Vec<PathBuf>,
    #[command(flatten)]
    output: Format,
}

#[derive(Serialize)]
struct Report<'a> {
    providers: Vec<Summary<'a>>,
    suspects: Vec<Suspect<'a>>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let results = Results::read(&self.results)?;
        let report = Report {
            providers: results.columns.iter().map(Summary::of).collect(),
            suspects: blame::suspects(&results),
        };
        self.output.print(&report, |page| write(page, &report))?;
        Ok(Status::Fine)
    }
}

fn write(
    page: &mut Page,
    Report {
        providers,
        suspects,
    }: &Report,
) {
    if providers.is_empty() {
        return page.say("No test ran.");
    }
    page.heading("Pass rates");
    let rows = providers.iter().flat_map(|column| {
        let categories = column
            .categories
            .iter()
            .filter(|_| column.categories.len() > 1);
        std::iter::once(row(column.label, "all", &column.figures))
            .chain(categories.map(|(name, figures)| row("", name, figures)))
    });
    page.table(
        &[
            "Model",
            "Category",
            "Passed",
            "Lost",
            "Rate",
            "95% interval",
            "pass^k",
            "Steps",
            "Latency",
            "Tokens",
            "Cost",
        ],
        rows,
    );
    for Summary { label, figures, .. } in
        providers.iter().filter(|column| column.figures.errors > 0)
    {
        let causes = text::list(
            figures
                .errors_by_cause
                .iter()
                .map(|(cause, count)| format!("{cause} {count}")),
            9,
        );
        page.say(format!(
            "{label} lost {} ({causes}). Lost runs are in no rate.",
            text::count(figures.errors, "run")
        ));
    }
    if !suspects.is_empty() {
        page.heading("Suspects");
        let row = |s: &Suspect| {
            [
                s.test.to_owned(),
                json::as_text(&json::to_value(s.blame)).into(),
                s.evidence.clone(),
            ]
        };
        page.table(
            &["Test", "Blame", "Evidence"],
            suspects.iter().take(SHOWN).map(row),
        );
        page.more(suspects.len(), SHOWN);
    }
    for column in providers {
        if column.selection.accuracy.is_some() {
            page.heading(format!("{}: tool selection", column.label));
            selection(page, &column.selection);
        }
        let wrong = column.wrong_arguments.iter().take(10);
        page.table(
            &["Tool", "Wrong argument", "Runs"],
            wrong.map(|w| {
                [
                    w.wrong.tool.clone(),
                    w.wrong.argument.clone(),
                    w.count.to_string(),
                ]
            }),
        );
        if !column.failures.is_empty() {
            page.heading(format!("{}: failures", column.label));
        }
        for case in column.failures.iter().take(SHOWN) {
            let marks = [
                case.lost.then(|| "lost".into()),
                (case.runs > 1).then(|| text::count(case.runs, "run")),
                case.known_failure
                    .as_ref()
                    .map(|why| format!("known: {why}")),
            ];
            let marks: String = marks
                .into_iter()
                .flatten()
                .map(|mark: String| format!(" ({mark})"))
                .collect();
            page.entry(
                format!("{}{marks}", case.test),
                format!("{}\ncalls: {}", case.reason, text::list(case.calls, 10)),
            );
        }
        page.more(column.failures.len(), SHOWN);
    }
}

fn row(label: &str, category: &str, figures: &Figures) -> [String; 11] {
    let judged = figures.passed + figures.failed;
    let [low, high] = figures.interval.map(|bound| bound * 100.0);
    [
        label.into(),
        category.into(),
        format!("{}/{judged}", figures.passed),
        figures.errors.to_string(),
        percent(figures.pass_rate),
        or_dash(figures.pass_rate, |_| format!("{low:.0}-{high:.0}%")),
        figures
            .pass_k
            .iter()
            .rfind(|(k, _)| **k > 1)
            .map_or("-".into(), |(k, rate)| {
                format!("{} (k={k})", percent(Some(*rate)))
            }),
        decimal(figures.mean_steps, 1),
        or_dash(figures.mean_latency_ms, |ms| {
            format!("{:.1} s", ms / 1000.0)
        }),
        decimal(figures.mean_tokens, 0),
        dollars(figures.cost),
    ]
}

fn selection(page: &mut Page, all: &Selections) {
    let Selections {
        correct,
        wrong_tool,
        false_accept,
        false_reject,
        ..
    } = all;
    page.say(format!(
        "Accuracy {}: {correct} correct, {wrong_tool} wrong tool, {false_accept} false accept \
         (a call where none fits), {false_reject} false reject (no call).",
        percent(all.accuracy)
    ));
    let mut tools: Vec<_> = all.tools.iter().collect();
    tools.sort_by_key(|(_, rates)| {
        std::cmp::Reverse(rates.expected + rates.selected - 2 * rates.correct)
    });
    let rows = tools.iter().take(SHOWN).map(|(name, rates)| {
        [
            name.to_string(),
            rates.expected.to_string(),
            percent(rates.precision),
            percent(rates.recall),
        ]
    });
    page.table(&["Tool", "Expected", "Precision", "Recall"], rows);
    page.more(tools.len(), SHOWN);

    let worst = &all.confusions[..all.confusions.len().min(CONFUSIONS_SHOWN)];
    let expected: std::collections::BTreeSet<_> =
        worst.iter().map(|confusion| &confusion.expected).collect();
    let selected: std::collections::BTreeSet<_> =
        worst.iter().map(|confusion| &confusion.selected).collect();
    let count = |row: &Option<String>, column: &Option<String>| {
        all.confusions
            .iter()
            .find(|c| (&c.expected, &c.selected) == (row, column))
            .map_or(".".into(), |c| c.count.to_string())
    };
    let header: Vec<_> = std::iter::once("Expected, but chose:".into())
        .chain(selected.iter().map(|name| tool_or_none(name)))
        .collect();
    let rows = expected.iter().map(|row| {
        std::iter::once(tool_or_none(row)).chain(selected.iter().map(|column| count(row, column)))
    });
    page.table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows);
}
