//! Two runs side by side, as `compare` and `optimize` show them. What columns share is said once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::page::{Page, decimal, dollars, percent, tool_or_none};
use crate::report::compare::{Change, Comparison, Side};
use crate::report::effort::{Effort, Shift};
use crate::text;

const TESTS: usize = 10;
const CONFUSIONS: usize = 6;
const CHANGES: usize = 20;

pub const VERDICT_HEADER: [&str; 7] = [
    "Provider",
    "Verdict",
    "Pass rate",
    "Fixed",
    "Broken",
    "Of",
    "p",
];

pub fn write_verdicts(page: &mut Page, columns: &[Comparison]) {
    page.table(&VERDICT_HEADER, columns.iter().map(verdict_row));
    page.list(once_each(columns, |column| {
        (&column.label, changed_tests(column))
    }));
}

/// Each figure, with the interval of its change.
pub fn write_efforts<'a>(page: &mut Page, columns: impl Iterator<Item = (&'a String, &'a Effort)>) {
    let cell = |shift: Option<Shift>, unit: &str, places: usize| {
        let Some(Shift {
            before,
            after,
            interval,
        }) = shift
        else {
            return "-".into();
        };
        let change = arrow([before, after].map(|amount| format!("{unit}{amount:.places$}")));
        match interval.filter(|bounds| *bounds != [0.0; 2]) {
            Some([low, high]) => format!("{change} ({low:+.places$} to {high:+.places$})"),
            None => change,
        }
    };
    let row = |(label, effort): (&String, &Effort)| {
        [
            label.clone(),
            cell(effort.calls, "", 1),
            cell(effort.tokens_per_run, "", 0),
            cell(effort.cost, "$", 4),
        ]
    };
    page.table(
        &[
            "Per run",
            "Calls (change)",
            "Tokens (change)",
            "Cost (change)",
        ],
        columns.map(row),
    );
}

pub fn write_changes(page: &mut Page, columns: &[Comparison]) {
    let header = ["Provider", "Right tool", "Steps", "Tokens", "Cost a test"];
    page.table(&header, columns.iter().map(effort_row));
    page.table(
        &["Expected", "Chose", "Before", "After"],
        confusions(columns),
    );
    let changes = once_each(columns, |column| {
        (&column.label, column.catalog_changes.clone())
    });
    page.changes(&changes[..changes.len().min(CHANGES)]);
    page.more(changes.len(), CHANGES);
}

/// Each distinct sentence once. Unless every column has it, it starts with those that do.
pub fn once_each<'a, T>(
    columns: &'a [T],
    label_and_sentences: impl Fn(&'a T) -> (&'a String, Vec<String>),
) -> Vec<String> {
    let mut distinct: Vec<(String, Vec<&str>)> = Vec::new();
    for (label, sentences) in columns.iter().map(label_and_sentences) {
        for sentence in sentences {
            match distinct.iter_mut().find(|(known, _)| *known == sentence) {
                Some((_, labels)) => labels.push(label),
                None => distinct.push((sentence, vec![label])),
            }
        }
    }
    let with_labels = |(sentence, labels): (String, Vec<&str>)| {
        if labels.len() == columns.len() {
            sentence
        } else {
            format!("{}: {sentence}", text::one_line(&text::list(labels, 4)))
        }
    };
    distinct.into_iter().map(with_labels).collect()
}

/// A figure before and after, or once if it is the same.
pub fn arrow([before, after]: [String; 2]) -> String {
    if before == after {
        before
    } else {
        format!("{before} → {after}")
    }
}

pub fn verdict_row(column: &Comparison) -> [String; 7] {
    let verdict = match column.verdict {
        Change::Better => "Better",
        Change::Worse => "Worse",
        Change::Undecided => "Undecided",
        _ if column.paired > 0 && column.fixed + column.broken == 0 => "No change",
        Change::Unclear => "No clear change",
        Change::TooLittleData => "Too little data to tell",
    };
    let adjusted = column
        .adjusted_p_value
        .filter(|adjusted| *adjusted != column.p_value);
    [
        column.label.clone(),
        verdict.into(),
        arrow([&column.before, &column.after].map(|side| percent(side.pass_rate))),
        column.fixed.to_string(),
        column.broken.to_string(),
        column.paired.to_string(),
        match adjusted {
            Some(adjusted) => format!("{adjusted:.4} (alone {:.4})", column.p_value),
            None => format!("{:.4}", column.p_value),
        },
    ]
}

fn effort_row(column: &Comparison) -> [String; 5] {
    let both = |show: fn(&Side) -> String| arrow([&column.before, &column.after].map(show));
    [
        column.label.clone(),
        both(|side| percent(side.selection_accuracy)),
        both(|side| decimal(side.mean_steps, 2)),
        both(|side| decimal(side.mean_tokens, 0)),
        both(|side| dollars(side.mean_cost)),
    ]
}

fn changed_tests(column: &Comparison) -> Vec<String> {
    let mut gone = column.gone_tests.clone();
    gone.retain(|test| !column.newly_lost.contains(test));
    let lists = [
        ("Critical tests broke", &column.broken_critical_tests),
        (
            "Now ends in an error of the server or the suite",
            &column.newly_lost,
        ),
        ("Passed before, and now missing or in error", &gone),
        ("Broken", &column.broken_tests),
        ("Fixed", &column.fixed_tests),
    ];
    let mut sentences: Vec<_> = lists
        .into_iter()
        .filter(|(_, tests)| !tests.is_empty())
        .map(|(title, tests)| format!("{title}: {}", text::list(tests, TESTS)))
        .collect();
    sentences.extend(column.not_shown.clone());
    if column.unpaired > 0 {
        let tests = text::count(column.unpaired, "test");
        sentences.push(format!(
            "Not in these rates: {tests} missing or in error in one of the runs"
        ));
    }
    sentences
}

/// Over the columns in which each changed. The largest change is first.
fn confusions(columns: &[Comparison]) -> Vec<[String; 4]> {
    let mut counts: BTreeMap<_, (usize, usize)> = BTreeMap::new();
    for change in columns.iter().flat_map(|column| &column.confusions) {
        let (before, after) = counts
            .entry((&change.expected, &change.selected))
            .or_default();
        *before += change.before;
        *after += change.after;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, (before, after))| Reverse(before.abs_diff(*after)));
    let row = |((expected, selected), (before, after)): (_, (usize, usize))| {
        [
            tool_or_none(expected),
            tool_or_none(selected),
            before.to_string(),
            after.to_string(),
        ]
    };
    counts.into_iter().take(CONFUSIONS).map(row).collect()
}
