//! A session file of Claude Code: one entry a line, each of which names the one that it follows.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::conversation::{Conversations, case_of_items};
use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;
use crate::json::{self, str_of};
use crate::text;
use crate::trace::messages::{self, first_of};

pub fn is_in(data: &Value) -> bool {
    let is_an_entry =
        |one: &&Value| one["sessionId"].is_string() && one["message"]["role"].is_string();
    json::past_lists(data).iter().any(is_an_entry)
}

pub fn read(data: &Value, notes: &mut Vec<String>) -> Conversations {
    vec![(
        "the session".into(),
        case_of(&json::past_lists(data), notes),
    )]
}

fn case_of(entries: &[&Value], notes: &mut Vec<String>) -> Result<Case> {
    let mut log = Vec::new();
    let (mut servers, mut own_tools) = (BTreeSet::new(), BTreeSet::new());
    for entry in last_branch(entries) {
        let mut message = without_the_clients_words(entry);
        if let Some(blocks) = message.get_mut("content").and_then(Value::as_array_mut) {
            blocks.retain(|block| {
                let Some(name) = block["name"].as_str() else {
                    return true;
                };
                match name
                    .strip_prefix("mcp__")
                    .and_then(|rest| rest.split_once("__"))
                {
                    Some((server, _)) => servers.insert(server.to_owned()),
                    None => own_tools.insert(name.to_owned()),
                };
                name.starts_with("mcp__")
            })
        }
        log.extend(message.is_object().then_some(message));
    }
    if let Some(name) = own_tools
        .iter()
        .find(|name| ["Task", "Agent"].contains(&name.as_str()))
    {
        let message = format!("`{name}` started a subagent, whose calls are in a file of its own");
        if servers.is_empty() {
            return Err(Failure::config(message)
                .hint("Import that file, from the session's `subagents` folder."));
        }
        notes.push(message);
    }
    if !own_tools.is_empty() {
        notes.push(format!(
            "Left out the calls to Claude Code's own tools: {}",
            text::list(own_tools, 9)
        ));
    }
    if servers.len() > 1 {
        let names = text::list(servers, 9);
        notes.push(format!(
            "The calls went to several servers ({names}). Remove those that are not yours."
        ));
    }
    case_of_items(messages::items_of(&log)?)
}

/// The entries that still stand. Going back to an earlier prompt leaves the later ones in the file.
fn last_branch<'a>(entries: &[&'a Value]) -> Vec<&'a Value> {
    let by_id: HashMap<_, _> = entries
        .iter()
        .map(|one| (str_of(&one["uuid"]), *one))
        .collect();
    let parent = |one: &&Value| {
        by_id
            .get(first_of(one, "parentUuid logicalParentUuid")?.as_str()?)
            .copied()
    };
    let back_from = |one: &'a Value| std::iter::successors(Some(one), parent).take(entries.len());
    let is_a_prompt = |one: &&Value| {
        let message = without_the_clients_words(one);
        message["role"] == "user"
            && json::items(&message["content"])
                .iter()
                .any(|block| !messages::is_result(block))
    };
    let mut said: Vec<_> = entries
        .iter()
        .copied()
        .filter(|one| text::is_among("user assistant", str_of(&one["type"])))
        .collect();
    if said.iter().any(|one| one["isSidechain"] != true) {
        said.retain(|one| one["isSidechain"] != true);
    }
    let chain = Vec::from_iter(said.last().into_iter().flat_map(|last| back_from(last)));
    let standing: HashSet<_> = chain.iter().map(|one| &one["uuid"]).collect();
    // Calls that were made at once branch too, so only a prompt off the chain counts as abandoned.
    let is_abandoned = |one: &&'a Value| {
        let way_back: Vec<_> = back_from(one)
            .take_while(|own| !standing.contains(&own["uuid"]))
            .collect();
        way_back.iter().any(is_a_prompt) && way_back.last().and_then(parent).is_some()
    };
    said.retain(|one| !is_abandoned(one));
    said
}

/// The entry's message, as blocks. The client writes reminders, commands and errors there too.
fn without_the_clients_words(entry: &Value) -> Value {
    static OF_THE_CLIENT: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        text::regex(
            r"(?s)^\s*(<[a-z]+[-_][\w-]+>.*</[a-z]+[-_][\w-]+>|\[Request interrupted[^\]]*\])\s*$",
        )
    });
    let message = &entry["message"];
    let is_the_clients = ["isMeta", "isCompactSummary", "isApiErrorMessage"]
        .iter()
        .any(|mark| entry[mark] == true);
    if is_the_clients || !message.is_object() {
        return Value::Null;
    }
    let blocks = json::past_lists(&message["content"]);
    let has_results = blocks.iter().any(|block| messages::is_result(block));
    let is_said = |block: &&Value| match block.as_str().or(block["text"].as_str()) {
        Some(text) if message["role"] == "user" => !has_results && !OF_THE_CLIENT.is_match(text),
        _ => true,
    };
    let blocks = blocks.into_iter().filter(is_said).cloned();
    json::object([
        ("role", message["role"].clone()),
        ("content", blocks.collect()),
    ])
}
