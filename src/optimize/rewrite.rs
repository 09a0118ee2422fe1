//! Asks a model for better words, and refuses those that would cheat or bloat.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::evidence::Example;
use crate::catalog::{self, Tool};
use crate::config::{Overlay, ToolOverlay, decode};
use crate::conversation::overlay;
use crate::failure::Result;
use crate::lint::{self, Severity};
use crate::model::Model;
use crate::model::message::Message;
use crate::trace::Usage;
use crate::{json, prompts, text};

const TRIES: usize = 3;
/// This many words in a row from a request is a quotation.
const QUOTATION: usize = 5;
/// A tool may grow to twice its tokens, or by this many.
const GROWTH: usize = 60;

/// What the form of a reply has where words belong.
const BLANK: &str = "...";

/// One change of words.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suggestion {
    pub tool: String,
    /// Absent for the tool's own description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub before: String,
    pub after: String,
    pub reason: String,
}

/// All that the rewriter is told. Nothing here comes from the held-out part.
pub struct Brief<'a> {
    /// In the server's own words.
    pub tools: &'a [Tool],
    pub overlay: &'a Overlay,
    pub focus: &'a [String],
    pub examples: Vec<Example>,
    pub attempts: &'a [Suggestion],
    /// Every training request.
    pub requests: &'a [String],
}

pub fn shown(tools: &[Tool], words: &Overlay) -> Vec<Tool> {
    tools.iter().map(|tool| overlay::apply(words.tools.get(tool.name()), tool)).collect()
}

pub fn tokens(tools: &[Tool]) -> usize {
    catalog::estimate_tokens(&catalog::words(tools).to_string())
}

pub fn lint(tools: Vec<Tool>) -> Result<lint::Report> {
    lint::lint(&lint::Catalog { tools, ..lint::Catalog::default() }, &[])
}

pub fn with(overlay: &Overlay, suggestions: &[Suggestion]) -> Overlay {
    let mut overlay = Overlay { version: Some(1), ..overlay.clone() };
    for Suggestion { tool, parameter, after, .. } in suggestions {
        let entry = overlay.tools.entry(tool.clone()).or_default();
        match parameter {
            Some(name) => drop(entry.parameters.insert(name.clone(), after.clone())),
            None => entry.description = Some(after.clone()),
        }
    }
    overlay
}

/// The suggestions, or why the last try was refused; and what asking used.
pub async fn propose(model: &Model, brief: &Brief<'_>) -> Result<(Result<Vec<Suggestion>, String>, Usage)> {
    let current = shown(brief.tools, brief.overlay);
    let mut messages = vec![Message::user(prompt(brief, &current)?)];
    let (mut usage, mut refusal) = (Usage::default(), String::new());
    for _ in 0..TRIES {
        let (reply, used) = model.complete(&messages).await?;
        usage = usage.plus(used);
        refusal = match read(&reply, brief, &current)
            .and_then(|suggestions| vet(&suggestions, brief).map(|()| suggestions))
        {
            Ok(suggestions) => return Ok((Ok(suggestions), usage)),
            Err(why) => why,
        };
        messages.extend([
            Message::assistant(reply),
            Message::user(format!("That was refused: {refusal}. Reply with a corrected JSON object.")),
        ]);
    }
    Ok((Err(refusal), usage))
}

/// Requests stand under the tool that they are meant for, and the model names what they share before
/// it writes. Given a list of failures instead, a small model only restates the tools' names.
fn prompt(brief: &Brief, current: &[Tool]) -> Result<String> {
    let section = |title: &str, lines: Vec<String>| {
        if lines.is_empty() { String::new() } else { format!("{title}\n{}\n", lines.join("\n")) }
    };
    let examples = |tool: Option<&str>| {
        brief.examples.iter().filter(|one| one.tool.as_deref() == tool).map(|one| one.line.clone()).collect()
    };
    // A miss is often a guess from the tool's name. Listing topics makes the model read the requests.
    // The miss itself is not shown, since a small model copies it.
    let is_retry = brief.attempts.iter().any(|old| brief.focus.contains(&old.tool));
    let topics = if is_retry { prompts::fill(prompts::REWRITE_RETRY, &[]) + "\n" } else { String::new() };
    let (mut others, mut findings) = (Vec::new(), Vec::new());
    let (mut evidence, mut form) = (String::new(), json::Object::new());
    for ((own, tool), graded) in brief.tools.iter().zip(current).zip(lint(current.to_vec())?.tools) {
        let name = own.name();
        if !brief.focus.iter().any(|focus| focus == name) {
            others.push(format!(
                "- {}: {}",
                tool.name(),
                text::clip(&text::one_line(tool.description()), 120)
            ));
            continue;
        }
        let about_words = graded.findings.iter().filter(|finding| !finding.rule.starts_with("annotations"));
        findings.extend(about_words.map(|finding| format!("- {name}: {}", finding.message)));
        let (now, requests) = (json::pick(&tool.words(), |key| key != "name"), examples(Some(name)));
        evidence +=
            &format!("## {name}\nNow: {now}\n{}\n", section("Requests that are meant for it:", requests));

        let mut entry = if is_retry { json!({"topics": [BLANK]}) } else { json!({}) };
        json::merge(&mut entry, json!({"subject": BLANK, "description": BLANK}));
        let wrong = brief.examples.iter().flat_map(|one| &one.wrong_arguments);
        for wrong in
            wrong.filter(|wrong| wrong.tool == name && words_of(tool, Some(&wrong.argument)).is_some())
        {
            entry["parameters"][&wrong.argument] = BLANK.into();
        }
        form.insert(name.into(), entry);
    }
    evidence += &section("## Requests that are meant for none of these", examples(None));
    others.truncate(100);
    let background =
        [section("The server's other tools stay as they are:", others), section("A linter found:", findings)];
    let form = json!({"tools": form, "reason": BLANK}).to_string();
    Ok(prompts::fill(
        prompts::REWRITE,
        &[
            ("background", background.concat().trim_end()),
            ("evidence", evidence.trim_end()),
            ("topics", &topics),
            ("form", &form),
        ],
    ))
}

fn read(reply: &str, brief: &Brief, current: &[Tool]) -> Result<Vec<Suggestion>, String> {
    let answer = json::objects_in(reply)
        .pop()
        .filter(|answer| answer["tools"].is_object())
        .ok_or("it has no JSON object with `tools`")?;
    let words = |(name, entry): (&String, _)| {
        (name.clone(), json::pick(entry, |key| !["topics", "subject"].contains(&key)))
    };
    let entries: BTreeMap<String, ToolOverlay> =
        decode("tools", json::entries(&answer["tools"]).map(words).collect())
            .map_err(|failure| failure.message)?;
    let mut suggestions = Vec::new();
    for (name, entry) in entries {
        let index =
            brief.tools.iter().position(|tool| tool.name() == name).filter(|_| brief.focus.contains(&name));
        let tool = &current[index
            .ok_or_else(|| format!("only {} may change, and not {name}", brief.focus.join(" and ")))?];
        let parameters = entry.parameters.into_iter().map(|(parameter, words)| (Some(parameter), words));
        for (parameter, after) in entry.description.map(|words| (None, words)).into_iter().chain(parameters) {
            let before = words_of(tool, parameter.as_deref()).ok_or_else(|| {
                format!("{name} has no parameter {}", parameter.as_deref().unwrap_or_default())
            })?;
            let (after, reason) = (after.trim().to_owned(), json::str_of(&answer["reason"]).to_owned());
            suggestions.extend((after != before && after != BLANK).then(|| Suggestion {
                tool: name.clone(),
                parameter,
                before: before.to_owned(),
                after,
                reason,
            }));
        }
    }
    if suggestions.is_empty() { Err("it changes nothing".into()) } else { Ok(suggestions) }
}

/// The description of a tool or of one of its parameters. `None` when there is no such parameter.
pub fn words_of<'a>(tool: &'a Tool, parameter: Option<&str>) -> Option<&'a str> {
    let Some(path) = parameter else { return Some(tool.description()) };
    tool.schema()
        .pointer(&overlay::place_of(tool.schema(), path)?)
        .map(|property| json::str_of(&property["description"]))
}

fn vet(suggestions: &[Suggestion], brief: &Brief) -> Result<(), String> {
    static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"`([A-Za-z][\w.-]*)`|\b([a-z]+(?:_[a-z0-9]+)+)\b").expect("a valid pattern")
    });
    let was_tried = |new: &Suggestion| {
        brief
            .attempts
            .iter()
            .any(|old| (&old.tool, &old.parameter, &old.after) == (&new.tool, &new.parameter, &new.after))
    };
    if suggestions.iter().all(was_tried) {
        return Err("those words were tried, and did not help".into());
    }
    let (old, new) =
        (shown(brief.tools, brief.overlay), shown(brief.tools, &with(brief.overlay, suggestions)));
    let known: Value = catalog::words(brief.tools.iter().chain(&old));
    let known = json::strings(&known).join("\n");
    let known_words = text::words(&known);
    for Suggestion { tool, after, .. } in suggestions {
        let words = text::words(after);
        let has = |words: &[String], run: &[String]| words.windows(run.len()).any(|own| own == run);
        for request in
            brief.requests.iter().map(|request| text::words(request)).filter(|request| request.len() >= 3)
        {
            if let Some(run) = request
                .windows(QUOTATION.min(request.len()))
                .find(|run| has(&words, run) && !has(&known_words, run))
            {
                return Err(format!("the words for {tool} quote a test request (\"{}\")", run.join(" ")));
            }
        }
        let mut names = IDENTIFIER
            .captures_iter(after)
            .filter_map(|found| found.get(1).or(found.get(2)))
            .map(|name| name.as_str());
        if let Some(name) = names.find(|name| !text::mentions(&known, name)) {
            return Err(format!("the words for {tool} name `{name}`, which does not exist"));
        }
    }
    for (original, rewritten) in
        brief.tools.iter().zip(&new).filter(|(tool, _)| brief.focus.iter().any(|name| name == tool.name()))
    {
        let [was, is] = [original, rewritten].map(|tool| tokens(std::slice::from_ref(tool)));
        if is > was + was.max(GROWTH) {
            return Err(format!(
                "it bloats {} from {was} tokens to {is}; stay under {}",
                original.name(),
                was + was.max(GROWTH)
            ));
        }
    }
    let grave = |tools| {
        let findings =
            lint(tools).map_err(|failure| failure.message)?.tools.into_iter().flat_map(|tool| tool.findings);
        Ok::<HashSet<_>, String>(
            findings
                .filter(|f| f.severity == Severity::Error || f.rule == "unknown-reference")
                .map(|f| f.message)
                .collect(),
        )
    };
    grave(new)?.difference(&grave(old)?).min().map_or(Ok(()), |finding| Err(finding.clone()))
}
