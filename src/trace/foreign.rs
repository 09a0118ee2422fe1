//! Makes a trace from the response of a provider that is not ours, such as a team's own
//! application. What the response leaves out is noted, so that no check passes for lack of it.

use serde::Deserialize;
use serde_json::Value;

use super::messages::{self, Item, LoggedCall, join_results, user_texts};
use super::{Event, Fact, Outcome, Trace, views};
use crate::failure::Result;
use crate::json;

/// The rest of a response, beside its metadata.
#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ForeignResponse {
    /// What the provider was sent.
    pub prompt: Option<String>,
    pub output: Value,
    pub token_usage: Value,
}

impl ForeignResponse {
    pub fn trace_in_output(&self) -> Option<Value> {
        json::parse(&json::as_text(&self.output))
            .ok()
            .filter(Trace::is_in)
    }
}

impl Trace {
    pub fn of_foreign(response: &ForeignResponse, metadata: &Value) -> Result<Self> {
        let mut unreported = Vec::new();
        let in_output = messages_in(&response.output);
        // One message may be the last of many, so it does not show that there was no call.
        let is_one_message = messages_in(&metadata["messages"]).is_none()
            && in_output.as_ref().is_some_and(|all| all.len() == 1);
        let reply = in_output
            .is_none()
            .then(|| json::as_text(&response.output))
            .filter(|_| !response.output.is_null());
        let logged = messages_in(&metadata["messages"]).or(in_output);
        let mut logged = logged.map(|all| messages::items_of(&all)).transpose()?;
        // promptfoo's simulated user logs what was said, and none of the calls.
        if reply
            .as_ref()
            .is_some_and(|reply| reply.starts_with("User: ") && reply.contains("\n---\n"))
        {
            logged = None;
        }
        let listed = metadata["toolCalls"].as_array().map(|calls| {
            calls
                .iter()
                .map(LoggedCall::read)
                .collect::<Result<Vec<_>>>()
        });

        let mut items = match (logged, listed.transpose()?) {
            (Some(logged), None) => {
                if is_one_message && names_among(&logged).is_empty() {
                    unreported.extend([Fact::Calls, Fact::Turns]);
                }
                logged
            }
            (Some(logged), Some(listed)) if has_all(&logged, &listed) => {
                with_results_of(logged, listed)
            }
            (logged, Some(listed)) => {
                unreported.push(Fact::Turns);
                let mut rest = logged.unwrap_or_default();
                join_results(&mut rest);
                // What was said, and any call since the last request that only the messages have.
                let request = rest.iter().rposition(|item| matches!(item, Item::User(_)));
                let mut places = 0..;
                rest.retain(|item| match (places.next(), item) {
                    (place, Item::Call(call)) => {
                        place > request && listed.iter().all(|one| one.name != call.name)
                    }
                    (_, item) => matches!(item, Item::Assistant(_)),
                });
                let lacks_steps = listed.len() > 1 && listed.iter().any(|call| call.step.is_none());
                if lacks_steps || !names_among(&rest).is_empty() {
                    unreported.push(Fact::Steps);
                }
                in_order(listed).chain(rest).collect()
            }
            (None, None) => {
                unreported.extend([Fact::Calls, Fact::Turns]);
                Vec::new()
            }
        };
        let is_logged = |reply: &str| matches!(items.last(), Some(Item::Assistant(last)) if last.trim() == reply.trim());
        if let Some(reply) = reply.filter(|reply| !reply.is_empty() && !is_logged(reply)) {
            items.push(Item::Assistant(reply.into_owned()));
        }

        let (items, history) = after_prompt(response.prompt.as_deref().unwrap_or_default(), items)?;
        let mut trace = Self::of_items(items, history);
        trace.unreported.extend(unreported);
        // A provider that marks its errors has said how the other calls ended.
        if trace
            .tool_calls
            .iter()
            .any(|call| call.outcome == Outcome::ToolError)
            && !trace.lacks(Fact::Results)
        {
            trace.unreported.retain(|fact| *fact != Fact::Outcomes);
        }
        if !matches!(
            trace.events.last(),
            Some(Event::Assistant { turn: 1.., .. })
        ) && response.output != ""
        {
            trace.unreported.push(Fact::Reply);
        }
        trace.usage.model.total = response.token_usage["total"].as_u64().unwrap_or_default();
        if trace.usage.model.total == 0 {
            trace.unreported.push(Fact::Tokens);
        }
        trace.transcript = views::transcript(&trace);
        Ok(trace)
    }
}

/// A list of messages, one message, `{messages}`, or any of those as JSON text.
fn messages_in(value: &Value) -> Option<Vec<Value>> {
    let parsed = value.as_str().and_then(|text| json::parse(text).ok());
    let value = parsed.as_ref().unwrap_or(value);
    let list = value.get("messages").unwrap_or(value);
    let all = list
        .as_array()
        .map_or(std::slice::from_ref(list), Vec::as_slice);
    all.iter().any(messages::is_message).then(|| all.to_vec())
}

fn names_among(items: &[Item]) -> Vec<&str> {
    let calls = items.iter().filter_map(|item| match item {
        Item::Call(call) => Some(call.name.as_str()),
        _ => None,
    });
    calls.collect()
}

/// Whether the messages have each call of `toolCalls`.
fn has_all(logged: &[Item], listed: &[LoggedCall]) -> bool {
    let mut names = names_among(logged);
    listed.iter().all(|call| {
        let twin = names.iter().position(|name| *name == call.name);
        twin.map(|index| names.swap_remove(index)).is_some()
    })
}

/// OpenAI's messages do not say which results are errors, and `toolCalls` may.
fn with_results_of(mut items: Vec<Item>, mut listed: Vec<LoggedCall>) -> Vec<Item> {
    join_results(&mut items);
    // From the end, since the messages may start with a history that has calls of its own.
    for item in items.iter_mut().rev() {
        if let Item::Call(call) = item
            && let Some(twin) = listed.pop_if(|twin| twin.name == call.name)
        {
            call.result.is_error = call.result.is_error.or(twin.result.is_error);
            call.result.output = call.result.output.take().or(twin.result.output);
        }
    }
    items
}

/// Without a `step` of its own, each call is taken to follow the one before.
fn in_order(calls: Vec<LoggedCall>) -> impl Iterator<Item = Item> {
    (1..).zip(calls).map(|(place, call)| {
        Item::Call(LoggedCall {
            step: call.step.or(Some(place)),
            ..call
        })
    })
}

/// The conversation from the prompt on, and how many of its user messages were only a history.
fn after_prompt(prompt: &str, items: Vec<Item>) -> Result<(Vec<Item>, usize)> {
    let mut given = match messages_in(&prompt.into()) {
        Some(all) => messages::items_of(&all)?,
        None => vec![Item::User(prompt.to_owned())],
    };
    if user_texts(&given).is_empty() {
        given.push(Item::User(String::new()));
    }
    let history = user_texts(&given).len() - 1;
    let opens_with_user = items
        .iter()
        .find(|item| !matches!(item, Item::System(_)))
        .is_some_and(|item| matches!(item, Item::User(_)));
    if !opens_with_user {
        given.extend(items);
        return Ok((given, history));
    }
    let repeats_the_prompt = user_texts(&items).starts_with(&user_texts(&given));
    Ok((items, if repeats_the_prompt { history } else { 0 }))
}
