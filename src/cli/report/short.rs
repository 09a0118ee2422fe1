//! The report as text or Markdown: about a screen, however large the run.

use super::overview::Overview;
use super::wording;
use crate::cli::page::{Page, decimal, dollars, or_dash, percent};
use crate::report::fixes::Fix;
use crate::report::summary::{ServerSide, Summary};
use crate::text;

const FIXES: usize = 4;
const TOOLS: usize = 4;
const ERRORS: usize = 3;
const NAMES: usize = 4;
const GAPS: usize = 10;
const ERROR_LINES: usize = 3;
const LINE_CHARS: usize = 160;

pub fn write(page: &mut Page, overview: &Overview) {
    page.heading(wording::verdict(overview));
    let header = [
        "Provider",
        "Passed",
        "Errors",
        "Rate",
        "95% interval",
        "pass^k",
        "Right tool",
        "Steps",
        "Latency",
        "Tokens",
        "Cost",
    ];
    let rows: Vec<_> = overview.providers.iter().map(column).collect();
    // pass^k takes repeats, and a model may have no price.
    let has_data = |index: &usize| *index < 5 || rows.iter().any(|row| row[*index] != "-");
    let shown: Vec<_> = (0..header.len()).filter(has_data).collect();
    page.table(
        &Vec::from_iter(shown.iter().map(|index| header[*index])),
        (rows.iter()).map(|row| shown.iter().map(|index| row[*index].clone())),
    );
    let categories = wording::weak_categories(overview, NAMES);
    page.list(
        wording::warnings(overview, NAMES)
            .into_iter()
            .chain(categories),
    );

    let (shown, rest) = overview.fixes.split_at(overview.fixes.len().min(FIXES));
    if !shown.is_empty() {
        page.heading("What to fix");
    }
    for (number, fix) in (1..).zip(shown) {
        page.item(
            number,
            &text::clip(&fix.cause, LINE_CHARS),
            &details(fix, overview),
        );
    }
    if !shown.is_empty() {
        let others = wording::other_causes(rest).unwrap_or_default();
        page.say(format!(
            "{others} Use --test ID for one test's runs, and --json for everything."
        ));
    }
    server(page, &overview.server);
}

fn column(summary: &Summary) -> [String; 11] {
    let figures = &summary.figures;
    let highest_k = figures.pass_k.iter().rfind(|(k, _)| **k > 1);
    [
        summary.label.into(),
        format!("{}/{}", figures.passed, figures.passed + figures.failed),
        figures.errors.to_string(),
        percent(figures.pass_rate),
        wording::interval(figures),
        highest_k.map_or("-".into(), |(k, rate)| {
            format!("{} (k={k})", percent(Some(*rate)))
        }),
        percent(summary.selection.accuracy),
        decimal(figures.mean_steps, 1),
        or_dash(figures.mean_latency_ms, |ms| {
            format!("{:.1} s", ms / 1000.0)
        }),
        decimal(figures.mean_tokens, 0),
        dollars(figures.cost),
    ]
}

fn details(fix: &Fix, overview: &Overview) -> Vec<String> {
    let short = |line: &str| text::clip(&text::one_line(line), LINE_CHARS).into_owned();
    let example = &fix.example;
    // An error's later lines, a diff or a next step, stay lines. A failure's are joined.
    let mut lines = example
        .reason
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let reason = if fix.lost {
        lines.next().unwrap_or_default().to_owned()
    } else {
        lines.by_ref().collect::<Vec<_>>().join("; ")
    };
    let test = text::clip(example.test, 80);
    let mut details = vec![
        wording::reach(fix, overview),
        format!("Example, {test}: {}", short(&reason)),
    ];
    details.extend(lines.take(ERROR_LINES).map(short));
    for words in &fix.words {
        details.push(match words.text {
            "" => wording::whose_words(words),
            text => format!("{}: \"{}\"", wording::whose_words(words), short(text)),
        });
    }
    details
}

fn server(page: &mut Page, server: &ServerSide) {
    let gaps = wording::gaps(server, GAPS);
    if server.tools.is_empty() && gaps.is_empty() {
        return;
    }
    page.heading("The server");
    let tools = server.tools.iter().take(TOOLS).map(|tool| {
        [
            tool.name.to_owned(),
            tool.calls.to_string(),
            tool.errors.to_string(),
            wording::latency(tool),
            decimal(tool.result_tokens.mean, 0),
            decimal(tool.result_tokens.max.map(f64::from), 0),
            percent(wording::share(tool, server)),
        ]
    });
    let title = among("Tools", TOOLS, server.tools.len());
    let header = [
        &*title,
        "Calls",
        "Errors",
        "p50 / p95",
        "Tokens per result",
        "Largest",
        "Share of tokens",
    ];
    page.table(&header, tools);
    let errors = server.error_texts.iter().take(ERRORS).map(|error| {
        [
            text::clip(error.text, 80).into_owned(),
            wording::error_source(error),
            error.count.to_string(),
            error.recovered.to_string(),
        ]
    });
    let title = among("Tool errors", ERRORS, server.error_texts.len());
    page.table(&[&title, "Tool", "Times", "Recovered"], errors);
    page.list(
        gaps.into_iter()
            .map(|(title, names)| format!("{title}: {names}")),
    );
}

/// A column's title, which says so when rows are left out.
fn among(title: &str, shown: usize, all: usize) -> String {
    if all > shown {
        format!("{title} (top {shown} of {all})")
    } else {
        title.to_owned()
    }
}
