//! The report as one page. It has no script and loads nothing, and maud escapes all that is put in.

mod confusions;
mod cost;
mod grid;
mod server;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::overview::Overview;
use super::wording;
use crate::cli::page::{decimal, dollars, percent};
use crate::report::fixes::Fix;
use crate::report::summary::Summary;
use crate::text::{self, count, visible};

const STYLE: &str = include_str!("style.css");
/// Should outside text ever get through as markup, it could still run and load nothing.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
const FIXES_OPEN: usize = 3;
const FIXES: usize = 30;
const NAMES: usize = 8;

/// Every release's page has these marks.
pub fn is_a_page(text: &str) -> bool {
    text.starts_with(DOCTYPE.0)
        && text.contains(&html! { meta http-equiv="Content-Security-Policy" content=(POLICY); }.0)
}

pub fn page(overview: &Overview) -> String {
    let verdict = wording::verdict(overview);
    let figures = &overview.figures;
    let is_clean =
        figures.passed > 0 && overview.fixes.is_empty() && !overview.server.every_call_failed;
    let (tone, sign) = match figures.failed {
        1.. => ("failed", "✗"),
        0 if is_clean => ("passed", "✓"),
        0 => ("lost", "?"),
    };
    let tests = crate::report::grid::rows(overview.results);
    let warnings = wording::warnings(overview, 3);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "MCP eval: " (verdict) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header class={ "verdict " (tone) } {
                    h1 { span aria-hidden="true" { (sign) " " } (verdict) }
                    p {
                        (count(tests.len(), "test")) " on " (count(overview.providers.len(), "provider")) "."
                        @if figures.errors > 0 { " A run that ended in an error says nothing about the model, and is in no rate." }
                    }
                    @if !warnings.is_empty() {
                        ul { @for warning in &warnings { li { (warning) } } }
                    }
                }
                @if !tests.is_empty() {
                    main {
                        (fixes(overview))
                        (pass_rates(overview))
                        (cost::section(overview))
                        (grid::section(&tests, overview))
                        (confusions::section(&overview.selection))
                        (server::sections(&overview.server))
                    }
                }
                footer { "Made by promptfoo-mcp-eval. The conversations are in " code { "promptfoo view" } "." }
            }
        }
    };
    // No character from outside may hide text, or turn its direction.
    visible(&page.into_string())
}

fn fixes(overview: &Overview) -> Markup {
    let (listed, rest) = overview.fixes.split_at(overview.fixes.len().min(FIXES));
    let (open, folded) = listed.split_at(listed.len().min(FIXES_OPEN));
    html! {
        @if !open.is_empty() {
            section #fixes {
                h2 { "What to fix" }
                ol { @for one in open { (fix(one, overview)) } }
                @if let Some(others) = wording::other_causes(&overview.fixes[open.len()..]) {
                    details {
                        summary { (others) }
                        ol start=(open.len() + 1) { @for one in folded { (fix(one, overview)) } }
                        @if let Some(others) = wording::other_causes(rest) { p.note { (others) } }
                    }
                }
            }
        }
    }
}

fn fix(fix: &Fix, overview: &Overview) -> Markup {
    html! {
        li {
            h3 { (fix.cause) }
            p.note { (wording::reach(fix, overview)) }
            dl {
                @for words in &fix.words {
                    dt { (wording::whose_words(words)) }
                    @if !words.text.is_empty() { dd.words { (text::clip(words.text, 600)) } }
                }
                dt { "Example: " (text::clip(fix.example.test, 120)) ", in " (fix.example.provider) }
                dd { samp { (text::clip(fix.example.reason, 500)) } }
            }
        }
    }
}

fn pass_rates(overview: &Overview) -> Markup {
    html! {
        section #rates {
            h2 { "Pass rates" }
            p.note { "The dot is the rate, from 0 to 100%, and the bar its 95% interval over tests like these." }
            @for column in &overview.providers { (pass_rate(column)) }
            @if let Some(categories) = wording::weak_categories(overview, NAMES) { p.note { (categories) } }
        }
    }
}

fn pass_rate(column: &Summary) -> Markup {
    let figures = &column.figures;
    let [low, high] = figures.interval.map(|bound| bound * 100.0);
    html! {
        div.bar-row {
            div.name { (column.label) }
            div.track aria-hidden="true" {
                @if let Some(rate) = figures.pass_rate {
                    span.interval style=(format!("left:{low:.1}%;width:{:.1}%", high - low)) {}
                    span.dot style=(format!("left:{:.1}%", rate * 100.0)) {}
                }
            }
            div.figure {
                strong { (percent(figures.pass_rate)) } " (" (wording::interval(figures)) ")"
            }
            div.note {
                (figures.passed) " of " (figures.passed + figures.failed) " passed"
                @if figures.errors > 0 { " · " (count(figures.errors, "error")) }
                @if figures.mean_tokens.is_some() { " · " (decimal(figures.mean_tokens, 0)) " tokens a run" }
                @if figures.cost.is_some_and(|cost| cost > 0.0) { " · " (dollars(figures.cost)) }
            }
        }
    }
}
