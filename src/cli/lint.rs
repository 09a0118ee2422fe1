use std::collections::BTreeMap;

use super::Status;
use super::page::{Format, Page};
use super::source::Source;
use crate::failure::Result;
use crate::lint::{self, Finding, Report, Severity};
use crate::{json, text};

const SIBLINGS_SHOWN: usize = 15;

/// Score each tool's description and schema, with no model; exit with 1 on any error
#[derive(clap::Args)]
#[command(after_help = format!("Examples:
  promptfoo-mcp-eval lint -- node server.js
  promptfoo-mcp-eval lint tools --off annotations-missing,token-waste

Rules: {}", text::list(lint::rule_ids(), 99)))]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Format,
    /// Rules to switch off
    #[arg(
        long,
        visible_alias = "disable",
        value_name = "RULE",
        value_delimiter = ','
    )]
    off: Vec<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let report = lint::lint(&self.source.catalog().await?, &self.off)?;
        self.output.print(&report, |page| write(page, &report))?;
        Ok(Status::of(report.count(Severity::Error) == 0))
    }
}

fn write(page: &mut Page, report: &Report) {
    let word = |value| json::as_text(&value).into_owned();
    let scores = report.tools.iter().map(|tool| {
        [
            vec![tool.name.clone()],
            tool.scores.values().map(u8::to_string).collect(),
            vec![format!("{:.2}", tool.overall)],
        ]
        .concat()
    });
    page.table(
        &[
            "Tool",
            "Description",
            "Parameters",
            "Schema",
            "Annotations",
            "Overall",
        ],
        scores,
    );
    if !report.siblings.is_empty() {
        page.heading("Tools that read alike");
        let pair = |pair: &lint::siblings::Pair| {
            [
                pair.a.clone(),
                pair.b.clone(),
                format!("{:.2}", pair.overlap),
                word(json::to_value(pair.risk)),
            ]
        };
        page.table(
            &["Tool", "Sibling", "Overlap", "Risk"],
            report.siblings.iter().take(SIBLINGS_SHOWN).map(pair),
        );
        page.more(report.siblings.len(), SIBLINGS_SHOWN);
    }

    // One heading for each rule and fix, and one line for the tools that share a message.
    let mut groups: BTreeMap<_, Vec<(&Finding, Vec<&str>)>> = BTreeMap::new();
    let of_tools = report.tools.iter().flat_map(|tool| {
        tool.findings
            .iter()
            .map(|finding| (tool.name.as_str(), finding))
    });
    for (name, finding) in report
        .findings
        .iter()
        .map(|finding| ("(server)", finding))
        .chain(of_tools)
    {
        let group = groups.entry((finding.severity, finding.rule)).or_default();
        match group
            .iter_mut()
            .take(50)
            .find(|(known, _)| (&known.message, &known.fix) == (&finding.message, &finding.fix))
        {
            Some((_, names)) => names.push(name),
            None => group.push((finding, vec![name])),
        }
    }
    if !groups.is_empty() {
        page.heading("Findings");
    }
    for ((severity, rule), mut group) in groups {
        group.sort_by_key(|(finding, _)| &finding.fix);
        let mut lines = Vec::new();
        for alike in group.chunk_by(|a, b| a.0.fix == b.0.fix) {
            lines.extend(alike.iter().map(|(finding, names)| {
                text::one_line(&format!("{}: {}", text::list(names, 6), finding.message))
            }));
            lines.push(text::one_line(&format!("Fix: {}", alike[0].0.fix)));
        }
        page.entry(
            format!("{} {rule}", word(json::to_value(severity))),
            lines.join("\n"),
        );
    }
    let mean =
        crate::report::stats::mean(report.tools.iter().map(|tool| tool.overall)).unwrap_or(0.0);
    let [errors, warnings, notes] = [
        (Severity::Error, "error"),
        (Severity::Warning, "warning"),
        (Severity::Info, "note"),
    ]
    .map(|(severity, noun)| text::count(report.count(severity), noun));
    page.say(format!(
        "{}, mean score {mean:.2} of 3: {errors}, {warnings}, {notes}.",
        text::count(report.tools.len(), "tool")
    ));
}
