//! The picture of each column's pass rate against what a run costs in it.

use maud::{Markup, html};

use crate::cli::page::{decimal, dollars, percent};
use crate::cli::report::overview::Overview;
use crate::report::effort::{COST, Measure, TOKENS};
use crate::report::run::Column;
use crate::report::stats;

/// The plot's edges within the picture, which is 640 by 300.
const LEFT: f64 = 56.0;
const RIGHT: f64 = 600.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 250.0;

pub fn section(overview: &Overview) -> Markup {
    let all = overview.results.columns.iter().zip(&overview.providers);
    let rivals: Vec<_> = all
        .filter(|(column, _)| !column.is_solution())
        .filter_map(|(column, summary)| {
            Some((column, summary.figures.pass_rate?, summary.figures.interval))
        })
        .collect();
    let means =
        |measure| Vec::from_iter(rivals.iter().map(|(column, ..)| mean_of(column, measure)));
    let costs = means(COST);
    let is_by_cost =
        costs.iter().all(Option::is_some) && costs.iter().flatten().any(|cost| *cost > 0.0);
    let means = if is_by_cost { costs } else { means(TOKENS) };
    let marks: Vec<_> = rivals
        .iter()
        .zip(means)
        .filter_map(|(rival, mean)| Some((rival, mean?)))
        .collect();
    if marks.len() < 2 {
        return html! {};
    }
    let most = marks.iter().map(|(_, mean)| *mean).fold(0.0, f64::max) * 1.1;
    let x = |amount: f64| format!("{:.1}", LEFT + (RIGHT - LEFT) * amount / most);
    let y = |rate: f64| format!("{:.1}", BOTTOM - (BOTTOM - TOP) * rate);
    let amount = |amount| {
        if is_by_cost {
            dollars(Some(amount))
        } else {
            decimal(Some(amount), 0)
        }
    };
    let (what, unit) = if is_by_cost {
        ("Cost", "")
    } else {
        ("Tokens", " tokens")
    };
    html! {
        section #cost {
            h2 { "Pass rate against " (what.to_lowercase()) }
            p.note { "Up and to the left is better. A line is the rate's 95% interval. " code { "compare --baseline" } " says whether two providers differ." }
            svg.plot viewBox="0 0 640 300" role="img" aria-label="The list below has the same figures." {
                @for step in [0.0, 0.25, 0.5, 0.75, 1.0] {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(y(step)) y2=(y(step)) {}
                    text x=(LEFT - 8.0) y=(y(step)) dy="4" text-anchor="end" { (step * 100.0) "%" }
                    text x=(x(most * step)) y=(BOTTOM + 24.0) text-anchor="middle" { (amount(most * step)) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 44.0) text-anchor="middle" { (what) " a run" }
                @for ((.., [low, high]), mean) in &marks {
                    line.range x1=(x(*mean)) x2=(x(*mean)) y1=(y(*low)) y2=(y(*high)) {}
                }
                @for (number, ((column, rate, _), mean)) in (1..).zip(&marks) {
                    g.mark {
                        title { (column.label) }
                        circle cx=(x(*mean)) cy=(y(*rate)) r="10" {}
                        text x=(x(*mean)) y=(y(*rate)) dy="4" text-anchor="middle" { (number) }
                    }
                }
            }
            ol.legend {
                @for ((column, rate, _), mean) in &marks {
                    li { (column.label) ": " (percent(Some(*rate))) " at " (amount(*mean)) (unit) }
                }
            }
        }
    }
}

/// `None` unless every run with a verdict has the figure.
fn mean_of(column: &Column, measure: Measure) -> Option<f64> {
    let counted = column.runs.iter().filter(|run| run.has_passed().is_some());
    stats::mean(counted.map(measure).collect::<Option<Vec<_>>>()?)
}
