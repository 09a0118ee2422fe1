//! Makes a trace from the response of a provider that is not ours, such as a team's own
//! application. What the response leaves out is noted, so that no check passes for lack of it.

use serde::Deserialize;
use serde_json::Value;

use super::messages::{self, Item, LoggedCall, first_of, join_results, user_texts};
use super::{Event, Fact, Outcome, Trace, unread, views};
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
        let logged = messages_in(&metadata["messages"]).or(in_output.clone());
        let mut logged = logged.map(|all| messages::items_of(&all)).transpose()?;
        // promptfoo's simulated user logs what was said, and none of the calls.
        if reply
            .as_ref()
            .is_some_and(|reply| reply.starts_with("User: ") && reply.contains("\n---\n"))
        {
            logged = None;
        }
        let listed = first_of(metadata, "toolCalls tool_calls").and_then(Value::as_array);
        let listed = listed.map(|calls| {
            calls
                .iter()
                .map(LoggedCall::read)
                .collect::<Result<Vec<_>>>()
        });
        let has_messages = logged.is_some();
        let prompt = response.prompt.as_deref().unwrap_or_default();
        let (mut items, history) = after_prompt(prompt, logged.unwrap_or_default())?;
        join_results(&mut items);
        let mut requests = (0..items.len()).filter(|place| matches!(items[*place], Item::User(_)));
        let start = requests.nth(history).map_or(0, |place| place + 1);
        let mut played = items.split_off(start);
        let is_call = |item: &Item| matches!(item, Item::Call(_));

        if let Some(mut listed) = listed.transpose()? {
            let twins = pair_up(&mut played, &mut listed);
            if !has_messages || twins.len() < listed.len() {
                // Nothing shows where the other calls belong among the messages.
                let mut places = 0..;
                played.retain(|item| {
                    let is_twin = twins.contains(&places.next().unwrap_or_default());
                    !is_twin && matches!(item, Item::Call(_) | Item::Assistant(_))
                });
                let lacks_steps = listed.len() > 1 && listed.iter().any(|call| call.step.is_none());
                unreported.push(Fact::Turns);
                unreported
                    .extend((lacks_steps || played.iter().any(is_call)).then_some(Fact::Steps));
                items.extend(in_order(listed));
            }
        } else if !has_messages || (is_one_message && !played.iter().any(is_call)) {
            unreported.extend([Fact::Calls, Fact::Turns]);
        }
        items.extend(played);
        if !unreported.contains(&Fact::Calls) {
            unread::refuse_calls(metadata, "metadata", &items)?;
            unread::refuse_calls(&in_output.into(), "output", &items)?;
        }
        let is_logged = |reply: &str| matches!(items.last(), Some(Item::Assistant(last)) if last.trim() == reply.trim());
        if let Some(reply) = reply.filter(|reply| !reply.is_empty() && !is_logged(reply)) {
            items.push(Item::Assistant(reply.into_owned()));
        }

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

/// The places among the items of the calls that `toolCalls` lists too. Each report of a call gains what
/// the other knows, since OpenAI's messages do not say which results are errors.
fn pair_up(items: &mut [Item], listed: &mut [LoggedCall]) -> Vec<usize> {
    let mut twins = Vec::new();
    for call in listed {
        for (place, item) in items.iter_mut().enumerate() {
            if let Item::Call(twin) = item
                && !twins.contains(&place)
                && twin.may_be(call)
            {
                twin.input = twin.input.take().or(call.input.take());
                twin.result.is_error = twin.result.is_error.or(call.result.is_error);
                twin.result.output = twin.result.output.take().or(call.result.output.take());
                (call.input, call.result) = (twin.input.clone(), twin.result.clone());
                twins.push(place);
                break;
            }
        }
    }
    twins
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
