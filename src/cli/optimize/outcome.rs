//! An outcome as text.

use std::path::Path;

use crate::cli::comparisons;
use crate::cli::page::{Page, percent};
use crate::optimize::{Goal, Outcome, Saving, Stop};
use crate::{json, text};

const STATEMENTS: usize = 10;

pub fn write(page: &mut Page, outcome: &Outcome, out: &Path) {
    page.heading(verdict(outcome));
    write_control(page, outcome, out);
    write_savings(page, &outcome.proof.savings, outcome.goal);
    write_held_out(page, outcome);
    let [before, after] = outcome.training_accuracy.map(|rate| percent(Some(rate)));
    let why = match outcome.stop {
        None | Some(Stop::Once) => "",
        Some(Stop::Target) => " The rewriter stopped at the target.",
        Some(Stop::Plateau) => " The rewriter stopped at a plateau.",
        Some(Stop::Budget) => " The rewriter's budget is used up.",
    };
    let (trials, tests) = (
        text::count(outcome.iterations, "trial"),
        text::count(outcome.training_tests, "test"),
    );
    page.entry(format!("On the training tests, which prove nothing: {before} before and {after} after, in {trials} on {tests}.{why}"), outcome.advice.join("\n"));
    let [was, is] = outcome.catalog_tokens;
    let words = if outcome.for_pasting().is_empty() {
        String::new()
    } else {
        format!(
            " The new text is in {}, and overlay.json beside it tries it.",
            out.join("changes.txt").display()
        )
    };
    page.say(format!(
        "The catalog goes from about {was} tokens to {is}.{words}"
    ));
    if !outcome.renames.is_empty() {
        page.heading("New names, which break the server's callers");
        page.list(
            outcome
                .renames
                .iter()
                .map(|(old, new)| format!("{old} becomes {new}")),
        );
    }
    let statements = &outcome.new_statements;
    if !statements.is_empty() {
        page.heading("Check that these are true");
        page.say("The server never said them, and no test checks them.");
        let shown = statements.iter().take(STATEMENTS);
        page.list(shown.map(|one| format!("{}: {}", one.place(), one.text)));
        page.more(statements.len(), STATEMENTS);
    }
}

fn verdict(outcome: &Outcome) -> String {
    let proof = &outcome.proof;
    let why = match outcome.more_tests_needed {
        _ if outcome.proven => {
            return format!("A proven gain on {} held-out tests", outcome.held_out_tests);
        }
        _ if proof.providers.is_empty() => format!(
            "{}, so the held-out tests were not used",
            outcome
                .objection
                .as_deref()
                .unwrap_or("no rewrite was kept")
        ),
        _ if outcome.since_start.is_some() => {
            "the tests do better than at the start, but nothing shows that your change did that"
                .into()
        }
        _ if proof.is_worse_anywhere() => {
            "a model does worse, in one order of the tools or in both".into()
        }
        None if proof.has_a_lower_rate() => "the pass rate fell".into(),
        None => format!(
            "no fall in the mean number of {} is proven",
            json::name_of(outcome.goal)
        ),
        Some(0) => "there were enough held-out tests to show one of 15 points".into(),
        Some(more) => {
            format!("a proof would take about {more} more held-out tests, all of them fresh")
        }
    };
    format!("No proven gain: {why}")
}

fn write_control(page: &mut Page, outcome: &Outcome, out: &Path) {
    if outcome.no_control {
        page.say("With --no-control, this is against the start alone. It holds only if nothing but your change differs since then.");
    }
    if outcome.since_start.is_none() {
        return;
    }
    if outcome.proven {
        page.say("The gain since the start is larger. This is the part that a control shows to come from your change.");
    } else {
        page.say("The figures are against a control: the same tests, run today with your change undone as far as we can. Against the start they look better, as they would after an outage, with other data, or with an easier check.");
        page.entry(
            "The control cannot undo every edit, such as one to a data file or to the code behind a URL. If such an edit is the only cause, you can vouch for that:",
            format!("npx promptfoo-mcp-eval optimize finish {} --no-control", out.display()),
        );
    }
}

pub fn write_savings(page: &mut Page, savings: &[Saving], goal: Goal) {
    let row = |own: &Saving| {
        let means = comparisons::arrow([own.before, own.after].map(|mean| format!("{mean:.1}")));
        [
            own.label.clone(),
            means,
            own.fewer.to_string(),
            own.more.to_string(),
            format!("{:.4}", own.p_value),
        ]
    };
    page.table(
        &[
            "Provider",
            &format!("Mean {}", json::name_of(goal)),
            "Fewer in",
            "More in",
            "p",
        ],
        savings.iter().map(row),
    );
}

fn write_held_out(page: &mut Page, outcome: &Outcome) {
    comparisons::write_verdicts(page, &outcome.proof.providers);
    let mut rows = Vec::new();
    for one in &outcome.proof.orders {
        let row = |column| {
            [json::name_of(one.order)]
                .into_iter()
                .chain(comparisons::verdict_row(column))
        };
        rows.extend(one.providers.iter().map(row));
    }
    page.table(
        &[&["Order"], &comparisons::VERDICT_HEADER[..]].concat(),
        rows,
    );
    comparisons::write_changes(page, &outcome.proof.providers);
}
