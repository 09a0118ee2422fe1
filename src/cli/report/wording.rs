//! The sentences that the text and the page share.

use std::collections::BTreeSet;

use super::overview::Overview;
use crate::cli::page::{or_dash, percent};
use crate::record::Verdict;
use crate::report::blame::Blame;
use crate::report::fixes::{Fix, Words};
use crate::report::notices::Notice;
use crate::report::run::NoticeKind;
use crate::report::server::{CountedError, ToolFigures};
use crate::report::summary::{Figures, ServerSide, by_category};
use crate::text::{self, count};

/// Of a name in a list. A test's description can be a paragraph.
const NAME_CHARS: usize = 50;

/// A name of several words is quoted, or it would read as a part of the sentence.
pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let quoted = names.into_iter().map(|name| {
        let name = text::clip(name.as_ref(), NAME_CHARS);
        let quote = if name.contains(' ') { "\"" } else { "" };
        format!("{quote}{name}{quote}")
    });
    text::list(quoted, most)
}

pub fn verdict(overview: &Overview) -> String {
    let Figures {
        passed,
        failed,
        errors: lost,
        unchecked,
        ..
    } = overview.figures;
    let all = count(passed + failed + lost + unchecked, "run");
    let verdict = match (failed, lost) {
        _ if passed + failed + lost + unchecked == 0 => return "No test ran".into(),
        (0, 0) => format!("{passed} of {all} passed"),
        (_, 0) => format!("{failed} of {all} failed"),
        (0, _) => format!("{lost} of {all} ended in an error"),
        _ => format!("{failed} of {all} failed, and {lost} ended in an error"),
    };
    match overview.server.every_call_failed {
        true if failed + lost == 0 => format!("{verdict}, but every call to a tool failed"),
        true => format!("{verdict}. Every call to a tool failed"),
        false => verdict,
    }
}

/// What the verdict and the pass rates hide, the gravest first.
pub fn warnings(overview: &Overview, most_names: usize) -> Vec<String> {
    let Overview {
        results, providers, ..
    } = overview;
    let mut warnings = Vec::new();
    let critical: BTreeSet<_> = results
        .runs()
        .filter(|run| run.test.critical && !run.passed_every_check())
        .map(|run| &run.test.name)
        .collect();
    if !critical.is_empty() {
        warnings.push(format!(
            "{} did not pass: {}",
            count(critical.len(), "critical test"),
            names(critical, most_names)
        ));
    }
    let mut dead = providers
        .iter()
        .filter(|one| one.server.every_call_failed)
        .peekable();
    if dead.peek().is_some() && !overview.server.every_call_failed {
        let labels = names(dead.map(|one| one.label), most_names);
        warnings.push(format!("Every call to a tool failed in {labels}"));
    }
    if !results.empty.is_empty() && !providers.is_empty() {
        warnings.push(format!(
            "No test ran in {}",
            text::list(&results.empty, most_names)
        ));
    }
    warnings.extend(order_effects(overview, most_names));
    for Notice {
        kind,
        runs,
        tests,
        tools,
    } in &overview.server.notices
    {
        let what = match kind {
            NoticeKind::PassedThoughEveryCallFailed if *runs > 1 => {
                "passed though every call in them failed"
            }
            NoticeKind::PassedThoughEveryCallFailed => "passed though every call in it failed",
            NoticeKind::PassedWithNoCall => "passed with no call",
            NoticeKind::PassedWithNoCheck => "had no check, and so no part in a rate",
            NoticeKind::PassedWithBrokenCheck => {
                "passed by a threshold or weight, with a broken check"
            }
            NoticeKind::Refused => "met a refusal by the model",
            NoticeKind::MaxTurns => "hit maxTurns before the user was done",
            NoticeKind::ChoseAnotherServer => "chose a tool of another server",
            NoticeKind::MissedBySearch => "searched for a needed tool in vain",
            NoticeKind::ResultCutByClient => "had a result that some clients cut",
            NoticeKind::ResultViewsDiffer => {
                "had a result whose text and structuredContent differ, and most clients show only one"
            }
        };
        let with_details = |(tool, details): (&&str, &BTreeSet<&str>)| match kind {
            _ if details.is_empty() => (*tool).to_owned(),
            NoticeKind::MissedBySearch => format!(
                "{tool} (by {})",
                text::list(
                    details
                        .iter()
                        .map(|query| format!("{:?}", text::clip(query, NAME_CHARS))),
                    most_names
                )
            ),
            NoticeKind::ResultViewsDiffer => format!("{tool} ({})", text::list(details, 1)),
            _ => format!("{tool} ({})", text::list(details, 4)),
        };
        let which = if tools.is_empty() {
            names(tests, most_names)
        } else {
            text::list(tools.iter().map(with_details), most_names)
        };
        warnings.push(format!("{} {what}: {which}", count(*runs, "run")));
    }
    warnings
}

/// One sentence for the tests with too many runs for chance, and one for the rest.
fn order_effects(overview: &Overview, most_names: usize) -> Vec<String> {
    let tests = |is_significant| -> BTreeSet<_> {
        let effects = overview.order_effects.iter();
        let chosen = effects.filter(|effect| effect.is_significant == is_significant);
        chosen.map(|effect| effect.test).collect()
    };
    let (sure, unsure) = (tests(true), tests(false));
    let mut sentences = Vec::new();
    if !sure.is_empty() {
        sentences.push(format!(
            "The order of the tools changes the result of {}: {}",
            count(sure.len(), "test"),
            names(sure, most_names)
        ));
    }
    if !unsure.is_empty() {
        sentences.push(format!(
            "{} passed in one order of the tools and failed in another: {}. \
             Unless the temperature is 0, so few runs may differ by chance",
            count(unsure.len(), "test"),
            names(unsure, most_names)
        ));
    }
    sentences
}

/// The categories that have failures, the lowest rate first.
pub fn weak_categories(overview: &Overview, most: usize) -> Option<String> {
    let categories = by_category(overview.results.runs());
    let has_several = categories.len() > 1;
    let mut weak: Vec<_> = categories
        .into_iter()
        .filter(|(_, runs)| has_several && runs.iter().any(|run| run.verdict() == Verdict::Failed))
        .map(|(name, runs)| (name, Figures::of(runs).pass_rate.unwrap_or_default()))
        .collect();
    weak.sort_by(|a, b| a.1.total_cmp(&b.1));
    let rates = weak
        .iter()
        .map(|(name, rate)| format!("{} {}", text::clip(name, NAME_CHARS), percent(Some(*rate))));
    (!weak.is_empty())
        .then(|| format!("Lowest pass rates by category: {}", text::list(rates, most)))
}

pub fn interval(figures: &Figures) -> String {
    let [low, high] = figures.interval.map(|bound| bound * 100.0);
    or_dash(figures.pass_rate, |_| format!("{low:.0}-{high:.0}%"))
}

/// How far a cause reaches, and whose fault it is.
pub fn reach(fix: &Fix, overview: &Overview) -> String {
    let runs = count(fix.runs, if fix.lost { "error" } else { "failure" });
    let known = match fix.known_failures {
        0 => String::new(),
        known => format!(" ({known} known)"),
    };
    let columns = match overview.providers.len() {
        1 => String::new(),
        all if all == fix.providers.len() => ", on every provider".into(),
        _ => format!(", on {}", names(&fix.providers, 3)),
    };
    let blame = match fix.blame {
        None => "",
        Some(Blame::Description) => " Blame: description.",
        Some(Blame::Model) => " Blame: model.",
        Some(Blame::Server) => " Blame: server.",
        Some(Blame::User) => " Blame: the simulated user.",
        Some(Blame::Flaky) => " Blame: flaky, since repeats disagree.",
        Some(Blame::Unknown) => " Blame: unknown.",
    };
    let steps = fix.steps.map_or(String::new(), |steps| {
        format!(" It cost {}.", count(steps, "step"))
    });
    format!(
        "{runs}{known} of {}{columns}.{steps}{blame}",
        count(fix.tests.len(), "test")
    )
}

/// "lend says", and the like.
pub fn whose_words(words: &Words) -> String {
    let owner = match words.parameter {
        Some(parameter) => format!("`{parameter}` of {}", words.tool),
        None => words.tool.to_owned(),
    };
    match words {
        Words {
            call: Some(call), ..
        } => format!("{} answered", text::clip(call, 100)),
        Words { text: "", .. } => format!("{owner} has no description"),
        _ => format!("{owner} says"),
    }
}

/// "And 3 more causes, for 4 runs."
pub fn other_causes(rest: &[Fix]) -> Option<String> {
    let runs = count(rest.iter().map(|fix| fix.runs).sum(), "run");
    (!rest.is_empty()).then(|| format!("And {}, for {runs}.", count(rest.len(), "more cause")))
}

/// The tool's share of the tokens of all results.
pub fn share(tool: &ToolFigures, server: &ServerSide) -> Option<f64> {
    let all: u64 = server.tools.iter().map(|one| one.result_tokens.total).sum();
    (all > 0 && tool.result_tokens.max.is_some())
        .then(|| tool.result_tokens.total as f64 / all as f64)
}

pub fn latency(tool: &ToolFigures) -> String {
    match (tool.latency_ms.p50, tool.latency_ms.p95) {
        (Some(p50), Some(p95)) => format!("{p50} / {p95} ms"),
        _ => "-".into(),
    }
}

pub fn error_source(error: &CountedError) -> String {
    let mark = if error.stubbed { " (stub)" } else { "" };
    format!("{}{mark}", error.tool)
}

/// What no test exercised, as a title and a list.
pub fn gaps(server: &ServerSide, most: usize) -> Vec<(String, String)> {
    let coverage = &server.coverage;
    let of_all = |tools: &[&str]| format!("{} of {}", tools.len(), count(coverage.offered, "tool"));
    // A tool that was never called is already named.
    let unchecked: Vec<_> = (coverage.never_expected.iter().copied())
        .filter(|tool| !coverage.never_called.contains(tool))
        .collect();
    let mut parameters = Vec::new();
    for (tool, paths) in &coverage.unused_parameters {
        parameters.extend(paths.iter().map(|path| format!("{tool}.{path}")));
    }
    let mut gaps = Vec::new();
    if !coverage.never_called.is_empty() {
        let title = format!("Never called, {}", of_all(&coverage.never_called));
        gaps.push((title, names(&coverage.never_called, most)));
    }
    if !unchecked.is_empty() {
        let title = format!(
            "Called, but named by no rule or solution, {}",
            of_all(&unchecked)
        );
        gaps.push((title, names(&unchecked, most)));
    }
    if !parameters.is_empty() {
        let title = format!("Never sent, {}", count(parameters.len(), "parameter"));
        gaps.push((title, names(&parameters, most)));
    }
    gaps
}
