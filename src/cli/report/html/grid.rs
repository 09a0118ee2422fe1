//! The grid of tests by column.

use std::collections::HashMap;

use maud::{Markup, html};

use crate::cli::report::overview::Overview;
use crate::json;
use crate::report::blame::Blame;
use crate::report::grid::{Counts, GridRow};
use crate::text::{self, count};

const ROWS_OPEN: usize = 25;
/// A page of more rows than this is slow to open, and nobody reads them.
const ROWS: usize = 1_000;
/// Past this many columns, their names stand on end.
pub const FLAT_HEADINGS: usize = 3;

pub fn section(rows: &[GridRow], overview: &Overview) -> Markup {
    let troubled = rows.iter().filter(|row| row.unpassed() > 0).count();
    let open = if rows.len() <= ROWS_OPEN {
        rows.len()
    } else {
        troubled.min(ROWS_OPEN)
    };
    let (open, rest) = rows.split_at(open);
    let (more, clean) = rest.split_at(troubled.saturating_sub(open.len()));
    html! {
        section #tests {
            h2 { "Tests" }
            p.note {
                "Those that fail most are first. ✓ passed, ✗ failed, ? error. "
                "A fraction is how many repeats passed. A tag is the test's likeliest blame."
            }
            (table(open, overview))
            @for (rows, what) in [(more, "that did not always pass"), (clean, "that always passed")] {
                @if !rows.is_empty() {
                    details {
                        summary { (count(rows.len(), if open.is_empty() { "test" } else { "more test" })) " " (what) }
                        (table(rows, overview))
                    }
                }
            }
        }
    }
}

fn table(rows: &[GridRow], overview: &Overview) -> Markup {
    let blames: HashMap<_, Blame> = overview
        .suspects
        .iter()
        .map(|one| (one.key, one.blame))
        .collect();
    html! {
        @if !rows.is_empty() {
            div.scroll tabindex="0" {
                table.grid.upright[overview.providers.len() > FLAT_HEADINGS] {
                    thead { tr {
                        th scope="col" { "Test" }
                        @for column in &overview.providers { th scope="col" { span { (column.label) } } }
                    } }
                    tbody {
                        @for row in rows.iter().take(ROWS) {
                            tr {
                                th scope="row" {
                                    (text::clip(row.test, 120))
                                    @if row.is_critical { " " strong.tag { "critical" } }
                                    @if let Some(blame) = blames.get(row.key) { " " span.tag { (json::name_of(blame)) } }
                                }
                                @for counts in &row.cells { (cell(*counts)) }
                            }
                        }
                    }
                }
            }
        }
        @if rows.len() > ROWS { p.note { "And " (rows.len() - ROWS) " more." } }
    }
}

fn cell(
    Counts {
        passed,
        failed,
        lost,
    }: Counts,
) -> Markup {
    let (tone, sign) = match (passed, failed, lost) {
        (0, 0, 0) => return html! { td title="not run" { "–" } },
        (0, 0, _) => ("lost", "?".to_owned()),
        (_, 0, 0) => ("passed", "✓".to_owned()),
        (0, _, 0) => ("failed", "✗".to_owned()),
        (_, _, 0) => ("mixed", format!("{passed}/{}", passed + failed)),
        _ => ("lost", format!("{passed}/{}?", passed + failed)),
    };
    html! { td class=(tone) title={ (passed) " passed, " (failed) " failed, " (lost) " in error" } { (sign) } }
}
