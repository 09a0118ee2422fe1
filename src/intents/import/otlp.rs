//! OpenTelemetry's OTLP JSON, in the GenAI and MCP conventions: puts the requests to a model, and the
//! spans of its calls, together as conversations.

use serde_json::Value;

use super::conversation::{Conversations, case_of_items};
use super::spans::{self, Record, SpanCall};
use crate::failure::{Failure, Result};
use crate::json;
use crate::trace::messages::{self, Item, LoggedCall, user_texts};

/// A collector's file exporter writes one export a line.
pub fn is_in(data: &Value) -> bool {
    let is_export =
        |one: &&Value| one["resourceSpans"].is_array() || one["resourceLogs"].is_array();
    json::past_lists(data).iter().any(is_export)
}

pub fn read(data: &Value, notes: &mut Vec<String>) -> Conversations {
    let mut all: Vec<(String, Result<Vec<Item>>)> = Vec::new();
    for (id, records) in grouped(spans::records(data), |record| record.id().0.to_owned()) {
        if !records.iter().any(Record::is_about_a_model) {
            continue;
        }
        let names = records
            .iter()
            .filter_map(|record| record.attributes["gen_ai.conversation.id"].as_str());
        let name = names.into_iter().find(|name| !name.trim().is_empty());
        let place = name.map_or(format!("trace {id}"), |name| format!("conversation {name}"));
        let mut threads = match threads_of(&records, &place, notes) {
            Ok(threads) => threads.into_iter(),
            Err(failure) => {
                all.push((place, Err(failure)));
                continue;
            }
        };
        // Each turn of a conversation may be a trace of its own.
        let mut items = threads.next().unwrap_or_default();
        let goes_on = |(own, earlier): &&mut (String, Result<Vec<Item>>)| match name {
            Some(_) => *own == place,
            None => earlier
                .as_ref()
                .is_ok_and(|earlier| repeats(earlier, &items)),
        };
        match all.iter_mut().rfind(goes_on) {
            Some((_, Ok(earlier))) => {
                items.drain(..start_of_news(earlier, &items));
                earlier.extend(
                    items
                        .into_iter()
                        .filter(|item| !matches!(item, Item::System(_))),
                );
            }
            Some(_) => {}
            None => all.push((place.clone(), Ok(items))),
        }
        all.extend(threads.map(|items| (format!("a side conversation of {place}"), Ok(items))));
    }
    let case_of = |items: Vec<Item>| {
        if user_texts(&items).is_empty() {
            return Err(Failure::config("no span has the user's words, in `gen_ai.input.messages` or a `gen_ai.user.message` event")
                .hint("Export the host's spans and logs too, with the capture of message content turned on."));
        }
        case_of_items(items)
    };
    all.into_iter()
        .map(|(place, items)| (place, items.and_then(case_of)))
        .collect()
}

/// In the order that each group first appears.
fn grouped<T>(all: Vec<T>, key_of: impl Fn(&T) -> String) -> Vec<(String, Vec<T>)> {
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for one in all {
        let key = key_of(&one);
        let place = *places.entry(key.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[place].1.push(one);
    }
    groups
}

/// Whether `items` are a later turn, which was sent all of `earlier` as its history.
fn repeats(earlier: &[Item], items: &[Item]) -> bool {
    let marks = |items: &[Item]| {
        let mark = |item: &Item| match item {
            Item::User(text) | Item::Assistant(text) => Some(text.trim().to_owned()),
            Item::Call(call) => Some(call.id.clone()),
            _ => None,
        };
        Vec::from_iter(items.iter().filter_map(mark))
    };
    (1..user_texts(items).len()).contains(&user_texts(earlier).len())
        && marks(items).starts_with(&marks(earlier))
}

/// Most APIs are sent the whole history with each turn. This is where that ends.
fn start_of_news(earlier: &[Item], items: &[Item]) -> usize {
    let known = messages::user_texts(earlier);
    if !messages::user_texts(items).starts_with(&known) {
        return 0;
    }
    let mut users = (0..items.len()).filter(|at| matches!(items[*at], Item::User(_)));
    users.nth(known.len()).unwrap_or(0)
}

/// The conversations of one trace, the main one first. A host may ask a model for other things on the
/// side, such as a title.
fn threads_of(records: &[Record], place: &str, notes: &mut Vec<String>) -> Result<Vec<Vec<Item>>> {
    let mut requests: Vec<_> = records
        .iter()
        .map(|own| (own.is_an_agent(), own.messages()))
        .collect();
    requests.retain(|(_, messages)| !messages.is_empty());
    // An agent's span only sums up the requests under it.
    let has_details = requests.iter().any(|(is_an_agent, _)| !is_an_agent);
    let mut threads: Vec<Vec<Item>> = Vec::new();
    for (_, request) in requests
        .iter()
        .filter(|(is_an_agent, _)| !(*is_an_agent && has_details))
    {
        let items = messages::items_of(request)?;
        let said = user_texts(&items);
        // An API that keeps the history is sent only the results.
        let is_news = said.is_empty();
        match threads
            .iter()
            .rposition(|earlier| is_news || said.starts_with(&user_texts(earlier)))
        {
            Some(at) if is_news => threads[at].extend(
                items
                    .into_iter()
                    .filter(|item| !matches!(item, Item::System(_))),
            ),
            Some(at) if items.len() >= threads[at].len() => threads[at] = items,
            Some(_) => {}
            None => threads.push(items),
        }
    }
    let has_calls = |items: &Vec<Item>| items.iter().any(|item| matches!(item, Item::Call(_)));
    let (mut kept, mut others): (Vec<_>, Vec<_>) = threads.into_iter().partition(has_calls);
    if kept.is_empty() {
        kept.push(if others.is_empty() {
            Vec::new()
        } else {
            others.remove(0)
        });
    }
    for items in &others {
        let asked = crate::text::clip(user_texts(items).last().copied().unwrap_or_default(), 60);
        notes.push(format!(
            "Left out a side request of {place}, which made no call: {asked:?}"
        ));
    }
    for items in &mut kept {
        messages::join_results(items);
    }
    for call in spans::calls(records) {
        add_call(call, &mut kept);
    }
    Ok(kept)
}

/// Gives a call in the messages what its span knows, or adds the call if only a span shows it.
fn add_call(SpanCall { call, own_name }: SpanCall, threads: &mut [Vec<Item>]) {
    let is_by_id = |listed: &LoggedCall| !call.id.is_empty() && listed.id == call.id;
    // A host may put its own name for the server in front.
    let is_alike = |listed: &LoggedCall| {
        let is_prefixed = listed
            .name
            .strip_suffix(&call.name)
            .is_some_and(|start| start.ends_with(['_', '-', '.']));
        listed.may_be(&call) || (is_prefixed && call.input.is_none() && call.id.is_empty())
    };
    let places = (0..threads.len())
        .flat_map(|thread| (0..threads[thread].len()).map(move |at| (thread, at)));
    let that = |is_it: &dyn Fn(&LoggedCall) -> bool| {
        places
            .clone()
            .rfind(|(thread, at)| matches!(&threads[*thread][*at], Item::Call(own) if is_it(own)))
    };
    let found = that(&is_by_id).or_else(|| that(&is_alike));
    match found.map(|(thread, at)| &mut threads[thread][at]) {
        Some(Item::Call(listed)) => {
            // Without arguments or an id, a span may be of another try.
            if call.input.is_some() || !call.id.is_empty() {
                listed.result.is_error = call.result.is_error;
            }
            listed.input = listed.input.take().or(call.input);
            listed.name = own_name;
        }
        _ => threads[0].push(Item::Call(LoggedCall {
            name: own_name,
            ..call
        })),
    }
}
