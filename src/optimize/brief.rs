//! What the rewriter is told, in two steps.
//!
//! First it says what each tool's requests are about, without seeing the tools. Then it writes from
//! that. Shown names and requests together, a small model goes by the names, which are what misled.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::evidence::{Example, Mistake};
use super::words::{self, Suggestion};
use crate::catalog::Tool;
use crate::config::Overlay;
use crate::failure::Result;
use crate::{json, model::prompts, text};

/// What the form of a reply has where words belong.
pub const BLANK: &str = "...";

/// This many words in a row from a request is a quotation.
const QUOTATION: usize = 5;

/// Nothing here comes from the held-out part.
pub struct Brief<'a> {
    /// In the server's own words.
    pub tools: &'a [Tool],
    pub overlay: &'a Overlay,
    pub focus: &'a [String],
    pub examples: Vec<Example>,
    pub attempts: &'a [Suggestion],
    pub is_second_try: bool,
    /// Every training request.
    pub requests: &'a [String],
}

/// A run of words that `text` shares with one of the requests, and that is not among the `known` ones.
pub fn quotation(text: &str, requests: &[String], known: &[String]) -> Option<String> {
    let words = text::words(text);
    let has = |words: &[String], run: &[String]| words.windows(run.len()).any(|own| own == run);
    let requests = requests.iter().map(|request| text::words(request));
    requests
        .filter(|request| request.len() >= 3)
        .find_map(|request| {
            let mut runs = request.windows(QUOTATION.min(request.len()));
            runs.find(|run| has(&words, run) && !has(known, run))
                .map(|run| run.join(" "))
        })
}

impl Brief<'_> {
    fn meant_for(&self, tool: Option<&str>) -> impl Iterator<Item = &Example> {
        self.examples
            .iter()
            .filter(move |one| one.tool.as_deref() == tool)
    }

    /// A letter for each tool in focus that has requests, and for those that are meant for none of
    /// them.
    fn groups(&self) -> impl Iterator<Item = (char, Option<&str>)> {
        let tools = self
            .focus
            .iter()
            .map(|name| Some(name.as_str()))
            .chain([None]);
        ('A'..).zip(tools.filter(|tool| self.meant_for(*tool).next().is_some()))
    }

    /// The first step, which only a wrong choice of tool calls for.
    pub fn groups_prompt(&self) -> Option<String> {
        self.examples
            .iter()
            .find(|one| matches!(one.mistake, Some(Mistake::Choice(_))))?;
        let listing = |(letter, tool)| {
            section(
                &format!("Group {letter}:"),
                self.meant_for(tool).map(|one| format!("- {}", one.request)),
            )
        };
        let groups = self.groups().map(listing).collect::<Vec<_>>().join("\n");
        Some(prompts::fill(
            prompts::REWRITE_GROUPS,
            &[("groups", groups.trim_end())],
        ))
    }

    /// What is known of the requests for `tool`. `found` is the answer to the first step.
    fn evidence(&self, tool: Option<&str>, found: &str) -> String {
        let group = self.groups().find(|(_, own)| *own == tool);
        let summary = group
            .and_then(|(letter, _)| said_of(letter, found))
            .map(|said| {
                // It would be copied into the rewrite, and get that refused.
                let is_own = |phrase: &&str| quotation(phrase, self.requests, &[]).is_none();
                text::one_line(
                    &said
                        .split_inclusive([',', ';', '\n'])
                        .filter(is_own)
                        .collect::<String>(),
                )
            });
        let summary = summary.filter(|summary| !summary.is_empty());
        // A miss itself is not shown, since a small model copies it. A second try gets more to go
        // on instead.
        let is_shown = |one: &&Example| {
            summary.is_none() || self.is_second_try || matches!(one.mistake, Some(Mistake::Use(_)))
        };
        let requests = section(
            "Requests:",
            self.meant_for(tool).filter(is_shown).map(Example::line),
        );
        requests + &section("Its requests are about:", summary)
    }

    /// The second step.
    pub fn rewrite_prompt(&self, current: &[Tool], found: &str) -> Result<String> {
        let mut others = Vec::new();
        let mut findings = Vec::new();
        let mut evidence = String::new();
        let mut form = json::Object::new();
        for ((own, tool), graded) in self
            .tools
            .iter()
            .zip(current)
            .zip(words::lint(current.to_vec())?.tools)
        {
            let name = own.name();
            if !self.focus.iter().any(|focus| focus == name) {
                // In the server's words: a small model copies an earlier rewrite onto the wrong
                // tool.
                let description = text::one_line(own.description());
                others.push(format!(
                    "- {}: {}",
                    tool.name(),
                    text::clip(&description, 120)
                ));
                continue;
            }
            let about_words = graded
                .findings
                .iter()
                .filter(|finding| !finding.rule.starts_with("annotations"));
            findings.extend(about_words.map(|finding| format!("- {name}: {}", finding.message)));
            let now = json::pick(&tool.words(), |key| key != "name");
            evidence += &format!(
                "## {name}\nNow: {now}\n{}",
                self.evidence(Some(name), found)
            );
            if let Some(sibling) = self.focus.iter().find(|other| *other != name) {
                evidence += &format!("It is mistaken for {sibling}, so it must point there.\n");
            }
            evidence += "\n";

            let mut entry = json!({"description": BLANK});
            for wrong in self.examples.iter().flat_map(|one| &one.wrong_arguments) {
                if wrong.tool == name && words::of(tool, Some(&wrong.argument)).is_some() {
                    entry["parameters"][&wrong.argument] = BLANK.into();
                }
            }
            form.insert(name.into(), entry);
        }
        if self.meant_for(None).next().is_some() {
            evidence += &format!("## Meant for none of these\n{}", self.evidence(None, found));
        }
        others.truncate(100);
        let background = section("The server's other tools stay as they are:", others)
            + &section("A linter found:", findings);
        let form = json!({"tools": form, "reason": BLANK}).to_string();
        let parts = [
            ("background", background.trim_end()),
            ("evidence", evidence.trim_end()),
            ("form", &form),
        ];
        Ok(prompts::fill(prompts::REWRITE, &parts))
    }
}

/// What follows a group's heading. The answer is prose, since a small model's is poorer in JSON.
fn said_of(letter: char, answer: &str) -> Option<String> {
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"(?m)^[\W\d]*Group ([A-Z])\b[\s:*.–—-]*"));
    let mut parts = HEADING
        .captures_iter(answer)
        .zip(HEADING.split(answer).skip(1));
    let (_, said) = parts.find(|(heading, _)| heading[1].starts_with(letter))?;
    Some(text::clip(said.trim(), 600).into_owned()).filter(|said| !said.is_empty())
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: Vec<_> = lines.into_iter().collect();
    if lines.is_empty() {
        String::new()
    } else {
        format!("{title}\n{}\n", lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::said_of;

    #[test]
    fn a_group_is_found_however_its_heading_is_dressed() {
        for answer in [
            "Group A:\nMoney\n\nGroup B:\nVisits, unlike Group A",
            "Here goes.\r\n- **Group A:** Money\r\n- **Group B:** Visits, unlike Group A\r\n",
            "1. Group A — Money\n2. Group B — Visits, unlike Group A",
        ] {
            let said = ['A', 'B', 'C'].map(|letter| said_of(letter, answer));
            assert_eq!(
                said,
                [
                    Some("Money".into()),
                    Some("Visits, unlike Group A".into()),
                    None
                ]
            );
        }
    }
}
