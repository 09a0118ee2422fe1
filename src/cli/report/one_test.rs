//! `report --test`: how one test went on each provider.

use std::collections::BTreeSet;

use super::overview::Overview;
use super::wording;
use crate::cli::page::Page;
use crate::failure::Result;
use crate::record::{self, Verdict};
use crate::report::results::Results;
use crate::report::run::Run;
use crate::{json, text};

const LINE_CHARS: usize = 300;
const TRANSCRIPT_LINES: usize = 40;

/// A part of a name is enough, if only one test has it.
pub fn keep_only(results: &mut Results, wanted: &str) -> Result<()> {
    let name = record::test_called(wanted, results.runs().map(|run| run.test.name.as_str()))?;
    for column in &mut results.columns {
        column.runs.retain(|run| run.test.name == name);
    }
    results.columns.retain(|column| !column.runs.is_empty());
    Ok(())
}

pub fn write(page: &mut Page, overview: &Overview) {
    let name = overview
        .results
        .runs()
        .next()
        .map_or("", |run| &run.test.name);
    page.heading(format!("{name}: {}", wording::verdict(overview)));
    let blames = overview.suspects.iter().map(|suspect| {
        format!(
            "Blame: {}, since {}",
            json::name_of(suspect.blame),
            suspect.evidence
        )
    });
    let known: BTreeSet<_> = overview
        .results
        .runs()
        .flat_map(|run| &run.test.known_failure)
        .collect();
    let known = known.iter().map(|why| format!("Known failure: {why}"));
    page.list(blames.chain(known).chain(wording::warnings(overview, 1)));
    for column in &overview.results.columns {
        for (run, count) in alike_runs(&column.runs) {
            let verdict = match run.verdict() {
                Verdict::Passed => "passed".into(),
                Verdict::Failed => "failed".into(),
                Verdict::Unchecked => "not checked".into(),
                Verdict::Lost(loss) => format!("error ({})", loss.name()),
            };
            let of_all = match column.runs.len() {
                1 => String::new(),
                all => format!(", {count} of {all} runs"),
            };
            page.entry(format!("{}: {verdict}{of_all}", column.label), story(run));
        }
    }
}

/// The first of the repeats that ended the same way, and how many did. Failures come first.
fn alike_runs(runs: &[Run]) -> Vec<(&Run, usize)> {
    let mut groups: Vec<(&Run, usize)> = Vec::new();
    for run in runs {
        let ended_alike =
            |first: &Run| (first.verdict(), &first.reason) == (run.verdict(), &run.reason);
        match groups.iter_mut().find(|(first, _)| ended_alike(first)) {
            Some((_, count)) => *count += 1,
            None => groups.push((run, 1)),
        }
    }
    groups.sort_by_key(|(run, _)| run.verdict() == Verdict::Passed);
    groups
}

/// Why it did not pass, and its conversation.
fn story(run: &Run) -> String {
    let transcript = run.transcript.as_deref().unwrap_or_default();
    let mut conversation: Vec<_> = transcript
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| format!("| {}", text::clip(line, LINE_CHARS)))
        .collect();
    // Another provider has calls and no transcript.
    if conversation.is_empty() {
        conversation.extend(run.calls.iter().map(|call| format!("| Tool call: {call}")));
    }
    if conversation.len() > TRANSCRIPT_LINES {
        conversation.truncate(TRANSCRIPT_LINES);
        conversation.push("`promptfoo view` has the rest.".into());
    }
    let reason = run.reason.lines().map(str::to_owned);
    reason.chain(conversation).collect::<Vec<_>>().join("\n")
}
