//! The heat map of the tool that was expected against the one that was chosen.

use maud::{Markup, html};

use super::grid::FLAT_HEADINGS;
use crate::cli::page::{percent, tool_or_none};
use crate::report::summary::{Confusion, Selections};
use crate::text::count;

const SIDE: usize = 15;
const SHADES: usize = 4;

pub fn section(selections: &Selections) -> Markup {
    if selections.accuracy.is_none() {
        return html! {};
    }
    let confusions = &selections.confusions;
    let (expected, chosen) = sides(confusions);
    let count_of = |row: &Option<String>, column: &Option<String>| {
        let found = confusions
            .iter()
            .find(|one| (&one.expected, &one.selected) == (row, column));
        found.map_or(0, |one| one.count)
    };
    let most = confusions.first().map_or(1, |one| one.count);
    let left_out: usize = confusions
        .iter()
        .filter(|one| !expected.contains(&&one.expected) || !chosen.contains(&&one.selected))
        .map(|one| one.count)
        .sum();
    html! {
        section #confusions {
            h2 { "Confusions" }
            p.note {
                "The choice of tool was right in " (percent(selections.accuracy)) " of the runs that expect one."
                @if !confusions.is_empty() { " A cell counts the runs that expected its row and chose its column." }
            }
            @if !confusions.is_empty() {
                div.scroll tabindex="0" {
                    table.grid.heat.upright[chosen.len() > FLAT_HEADINGS] {
                        thead { tr {
                            th scope="col" { "Expected ↓ Chose →" }
                            @for tool in &chosen { th scope="col" { span { (tool_or_none(tool)) } } }
                        } }
                        tbody {
                            @for row in &expected {
                                tr {
                                    th scope="row" { (tool_or_none(row)) " " (recall(selections, row)) }
                                    @for column in &chosen {
                                        @match count_of(row, column) {
                                            0 => td {},
                                            runs => td class={ "shade" ((runs * SHADES).div_ceil(most)) } { (runs) },
                                        }
                                    }
                                }
                            }
                        }
                    }
                }
                @if left_out > 0 { p.note { "Other confusions, in " (count(left_out, "run")) ", are left out." } }
            }
        }
    }
}

/// The rows and the columns, which have room for the commonest confusions.
fn sides(confusions: &[Confusion]) -> (Vec<&Option<String>>, Vec<&Option<String>>) {
    let (mut rows, mut columns) = (Vec::new(), Vec::new());
    for confusion in confusions {
        let has_room = |side: &Vec<_>, tool| side.len() < SIDE || side.contains(&tool);
        if !has_room(&rows, &confusion.expected) || !has_room(&columns, &confusion.selected) {
            continue;
        }
        for (side, tool) in [
            (&mut rows, &confusion.expected),
            (&mut columns, &confusion.selected),
        ] {
            if !side.contains(&tool) {
                side.push(tool);
            }
        }
    }
    (rows, columns)
}

fn recall(selections: &Selections, tool: &Option<String>) -> Markup {
    html! {
        @if let Some(rates) = tool.as_ref().and_then(|tool| selections.tools.get(tool)) {
            span.tag { (rates.correct) " of " (rates.expected) " right" }
        }
    }
}
