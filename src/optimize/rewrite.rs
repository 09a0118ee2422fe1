//! Asks a model for better words, and refuses those that would cheat or bloat.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::brief::{BLANK, Brief, quotation};
use super::words::{self, Suggestion, lint, shown, tokens, with};
use crate::catalog::{self, Tool};
use crate::config::{ToolOverlay, decode};
use crate::failure::Result;
use crate::lint::Severity;
use crate::model::Model;
use crate::model::message::Message;
use crate::trace::Usage;
use crate::{json, text};

const TRIES: usize = 3;
/// Words may grow to twice their tokens, or by this many.
const GROWTH: usize = 60;

/// What was accepted, or why the last try was refused.
pub type Answer<T> = Result<T, String>;

pub async fn propose(model: &Model, brief: &Brief<'_>) -> Result<(Answer<Vec<Suggestion>>, Usage)> {
    let current = shown(brief.tools, brief.overlay);
    let (groups, for_groups) = match brief.groups_prompt() {
        Some(prompt) => model.complete(&[Message::user(prompt)]).await?,
        None => Default::default(),
    };
    let (answer, usage) = ask(model, brief.rewrite_prompt(&current, &groups)?, |reply| {
        let suggestions = read(reply, brief, &current)?;
        vet(&suggestions, brief).map(|()| suggestions)
    })
    .await?;
    Ok((answer, for_groups.plus(usage)))
}

/// Asks until `accept` takes a reply, and tells the model each refusal.
pub async fn ask<T>(
    model: &Model,
    prompt: String,
    accept: impl Fn(&str) -> Answer<T>,
) -> Result<(Answer<T>, Usage)> {
    let mut messages = vec![Message::user(prompt)];
    let mut usage = Usage::default();
    let mut refusal = String::new();
    for _ in 0..TRIES {
        let (reply, used) = model.complete(&messages).await?;
        usage = usage.plus(used);
        refusal = match accept(&reply) {
            Ok(accepted) => return Ok((Ok(accepted), usage)),
            Err(why) => why,
        };
        messages.extend([
            Message::assistant(reply),
            Message::user(format!(
                "That was refused: {refusal}. Reply with a corrected JSON object."
            )),
        ]);
    }
    Ok((Err(refusal), usage))
}

/// The text that a server has already, which a rewrite may repeat.
pub struct Known(String);

impl Known {
    pub fn new<'a>(tools: impl Iterator<Item = &'a Tool>, instructions: &str) -> Self {
        let words = catalog::words(tools);
        Self(format!(
            "{}\n{instructions}",
            json::strings(&words).join("\n")
        ))
    }

    /// Refuses new words that quote a request, or name what does not exist.
    pub fn vet(&self, new: &str, owner: &str, requests: &[String]) -> Answer<()> {
        static IDENTIFIER: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r"`([A-Za-z][\w.-]*)`|\b([a-z]+(?:_[a-z0-9]+)+)\b"));
        if let Some(run) = quotation(new, requests, &text::words(&self.0)) {
            return Err(format!("{owner} quote a test request (\"{run}\")"));
        }
        let mut names = IDENTIFIER
            .captures_iter(new)
            .filter_map(|found| found.get(1).or(found.get(2)))
            .map(|name| name.as_str());
        match names.find(|name| !text::mentions(&self.0, name)) {
            Some(name) => Err(format!("{owner} name `{name}`, which does not exist")),
            None => Ok(()),
        }
    }
}

pub fn vet_growth(owner: &str, [was, is]: [usize; 2]) -> Answer<()> {
    let most = was + was.max(GROWTH);
    if is > most {
        return Err(format!(
            "it bloats {owner} from {was} tokens to {is}; stay under {most}"
        ));
    }
    Ok(())
}

fn read(reply: &str, brief: &Brief, current: &[Tool]) -> Answer<Vec<Suggestion>> {
    let answer = json::objects_in(reply)
        .pop()
        .filter(|answer| answer["tools"].is_object())
        .ok_or("it has no JSON object with `tools`")?;
    let words = |(name, entry): (&String, _)| {
        (
            name.clone(),
            json::pick(entry, |key| ["description", "parameters"].contains(&key)),
        )
    };
    let entries: BTreeMap<String, ToolOverlay> = decode(
        "tools",
        json::entries(&answer["tools"]).map(words).collect(),
    )
    .map_err(|failure| failure.message)?;
    let mut suggestions = Vec::new();
    for (name, entry) in entries {
        let index = brief
            .tools
            .iter()
            .position(|tool| tool.name() == name)
            .filter(|_| brief.focus.contains(&name));
        let tool = &current[index.ok_or_else(|| {
            format!(
                "only {} may change, and not {name}",
                brief.focus.join(" and ")
            )
        })?];
        let parameters = entry
            .parameters
            .into_iter()
            .map(|(parameter, words)| (Some(parameter), words));
        for (parameter, after) in entry
            .description
            .map(|words| (None, words))
            .into_iter()
            .chain(parameters)
        {
            let before = words::of(tool, parameter.as_deref()).ok_or_else(|| {
                format!(
                    "{name} has no parameter {}",
                    parameter.as_deref().unwrap_or_default()
                )
            })?;
            let after = after.trim().to_owned();
            let reason = json::str_of(&answer["reason"]).to_owned();
            suggestions.extend((after != before && after != BLANK).then(|| Suggestion {
                tool: name.clone(),
                parameter,
                before: before.to_owned(),
                after,
                reason,
            }));
        }
    }
    if suggestions.is_empty() {
        Err("it changes nothing".into())
    } else {
        Ok(suggestions)
    }
}

fn vet(suggestions: &[Suggestion], brief: &Brief) -> Answer<()> {
    let was_tried = |new: &Suggestion| {
        brief.attempts.iter().any(|old| {
            (&old.tool, &old.parameter, &old.after) == (&new.tool, &new.parameter, &new.after)
        })
    };
    if suggestions.iter().all(was_tried) {
        return Err("those words were tried, and did not help".into());
    }
    let old = shown(brief.tools, brief.overlay);
    let new = shown(brief.tools, &with(brief.overlay, suggestions));
    let known = Known::new(brief.tools.iter().chain(&old), "");
    for Suggestion {
        tool,
        before,
        after,
        ..
    } in suggestions
    {
        known.vet(after, &format!("the words for {tool}"), brief.requests)?;
        let sibling = brief
            .focus
            .iter()
            .find(|name| *name != tool && !text::mentions(after, name));
        let is_new_pointer = |name: &&str| {
            let is_a_name = name.contains(['_', '-', '.']) || after.contains(&format!("`{name}`"));
            is_a_name
                && name != tool
                && text::mentions(after, name)
                && !text::mentions(before, name)
        };
        if let Some((sibling, other)) =
            sibling.zip(brief.tools.iter().map(Tool::name).find(is_new_pointer))
        {
            return Err(format!(
                "the words for {tool} point to {other}, but it is confused with {sibling}"
            ));
        }
    }
    for (original, rewritten) in brief
        .tools
        .iter()
        .zip(&new)
        .filter(|(tool, _)| brief.focus.iter().any(|name| name == tool.name()))
    {
        let sizes = [original, rewritten].map(|tool| tokens(std::slice::from_ref(tool)));
        vet_growth(original.name(), sizes)?;
    }
    let grave = |tools| {
        let findings = lint(tools)
            .map_err(|failure| failure.message)?
            .tools
            .into_iter()
            .flat_map(|tool| tool.findings);
        Ok::<HashSet<_>, String>(
            findings
                .filter(|f| f.severity == Severity::Error || f.rule == "unknown-reference")
                .map(|f| f.message)
                .collect(),
        )
    };
    grave(new)?
        .difference(&grave(old)?)
        .min()
        .map_or(Ok(()), |finding| Err(finding.clone()))
}
