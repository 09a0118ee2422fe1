//! OpenTelemetry's OTLP JSON, in the GenAI and MCP conventions. What was said is in
//! `gen_ai.input.messages` and `gen_ai.output.messages`, and calls may also be spans of their own.

use serde_json::{Value, json};

use super::conversation::{Conversations, case_with_system};
use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;
use crate::json::{self, str_of};
use crate::trace::Trace;
use crate::trace::messages::{self, Item, LoggedCall, LoggedResult};

/// A span or a log record, with the attributes of its events.
struct Record<'a> {
    raw: &'a Value,
    attributes: Value,
}

/// A collector's file exporter writes one export a line.
pub fn is_in(data: &Value) -> bool {
    let is_export =
        |one: &&Value| one["resourceSpans"].is_array() || one["resourceLogs"].is_array();
    json::past_lists(data).iter().any(is_export)
}

pub fn read(data: &Value) -> Conversations {
    let mut records: Vec<_> = json::past_lists(data)
        .into_iter()
        .flat_map(|export| {
            let spans = json::values_at(export, "resourceSpans.scopeSpans.spans");
            [
                spans,
                json::values_at(export, "resourceLogs.scopeLogs.logRecords"),
            ]
            .concat()
        })
        .flat_map(json::items)
        .map(Record::new)
        .collect();
    records.sort_by_key(Record::start);
    records.retain(|record| {
        json::entries(&record.attributes)
            .any(|(key, _)| key.starts_with("gen_ai.") || key.starts_with("mcp."))
    });
    let traces = grouped(records, |record| str_of(&record.raw["traceId"]).to_owned());
    // Each turn of a conversation may be a trace of its own.
    let conversations = grouped(traces, |(id, records)| {
        let named = records
            .iter()
            .find_map(|record| record.attributes["gen_ai.conversation.id"].as_str());
        named.map_or_else(
            || format!("trace {id}"),
            |name| format!("conversation {name}"),
        )
    });
    conversations
        .into_iter()
        .map(|(place, traces)| (place, case_of(&traces)))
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

fn case_of(traces: &[(String, Vec<Record>)]) -> Result<Case> {
    let mut all = Vec::new();
    for (_, records) in traces {
        let mut items = items_of(records)?;
        if !all.is_empty() {
            items.drain(..start_of_news(&all, &items));
            items.retain(|item| !matches!(item, Item::System(_)));
        }
        all.extend(items);
    }
    if messages::user_texts(&all).is_empty() {
        return Err(
            Failure::config("no span has the user's words in `gen_ai.input.messages`").hint(
                "Export the host's spans too, with the capture of message content turned on.",
            ),
        );
    }
    case_with_system(&Trace::of_items(all, 0))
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

/// The conversation as its longest request has it, and the calls that only spans show.
fn items_of(records: &[Record]) -> Result<Vec<Item>> {
    let longest = records.iter().map(Record::messages).max_by_key(Vec::len);
    let mut items = messages::items_of(&longest.unwrap_or_default())?;
    messages::join_results(&mut items);
    let last_turn = items
        .iter()
        .rposition(|item| matches!(item, Item::User(_)))
        .unwrap_or(0);
    let mut unlisted = Vec::new();
    // A call may have a span from the host, from its MCP client and from the server.
    for call in records.iter().filter_map(Record::call) {
        let is_same = |other: &&mut LoggedCall| {
            other.name == call.name
                && (call.input.is_none()
                    || other.input.is_none()
                    || arguments_of(other) == arguments_of(&call))
        };
        let listed = items[last_turn..].iter_mut().filter_map(|item| match item {
            Item::Call(listed) => Some(listed),
            _ => None,
        });
        match listed.chain(&mut unlisted).find(is_same) {
            // A later span of an equal call may be the try that succeeded.
            Some(same) => {
                if call.input.is_some() {
                    same.result.is_error = call.result.is_error;
                }
                same.input = same.input.take().or(call.input);
            }
            None => unlisted.push(call),
        }
    }
    items.extend(unlisted.into_iter().map(Item::Call));
    Ok(items)
}

fn arguments_of(call: &LoggedCall) -> Option<Value> {
    call.input.as_ref().map(parsed)
}

/// An attribute that holds a structure may have it as JSON text.
fn parsed(value: &Value) -> Value {
    let inside = value.as_str().and_then(|text| json::parse(text).ok());
    inside.unwrap_or_else(|| value.clone())
}

impl<'a> Record<'a> {
    fn new(raw: &'a Value) -> Self {
        let holders = json::items(&raw["events"]).iter().chain([raw]);
        let attributes = holders.flat_map(|holder| json::items(&holder["attributes"]));
        Self {
            raw,
            attributes: attributes.map(entry).collect(),
        }
    }

    fn start(&self) -> u128 {
        let time = self
            .raw
            .get("startTimeUnixNano")
            .unwrap_or(&self.raw["timeUnixNano"]);
        json::as_text(time).parse().unwrap_or_default()
    }

    fn messages(&self) -> Vec<Value> {
        let list = |key: &str| json::items(&parsed(&self.attributes[key])).to_vec();
        let mut all = list("gen_ai.input.messages");
        if all.is_empty() {
            return all;
        }
        all.insert(
            0,
            json!({"role": "system", "parts": list("gen_ai.system_instructions")}),
        );
        all.extend(list("gen_ai.output.messages").into_iter().take(1));
        all
    }

    fn call(&self) -> Option<LoggedCall> {
        let own = &self.attributes;
        if own["gen_ai.operation.name"] != "execute_tool" && own["mcp.method.name"] != "tools/call"
        {
            return None;
        }
        // Such a span is named `tools/call NAME`.
        let in_span_name = || Some(self.raw["name"].as_str()?.split_once(' ')?.1);
        let name = own["gen_ai.tool.name"].as_str().or_else(in_span_name)?;
        let has_failed = !own["error.type"].is_null()
            || ["2", "STATUS_CODE_ERROR"].contains(&&*json::as_text(&self.raw["status"]["code"]));
        Some(LoggedCall {
            result: LoggedResult {
                output: None,
                is_error: Some(has_failed),
            },
            ..LoggedCall::read(&json!({"name": name, "input": own["gen_ai.tool.call.arguments"]}))
                .ok()?
        })
    }
}

/// OTLP's `{key, value}`.
fn entry(pair: &Value) -> (String, Value) {
    (str_of(&pair["key"]).to_owned(), plain(&pair["value"]))
}

/// OTLP's `{stringValue: "a"}` and the like, as JSON.
fn plain(any: &Value) -> Value {
    let Some((kind, value)) = json::entries(any).next() else {
        return Value::Null;
    };
    match kind.as_str() {
        "arrayValue" => json::items(&value["values"]).iter().map(plain).collect(),
        "kvlistValue" => json::items(&value["values"]).iter().map(entry).collect(),
        "intValue" => parsed(value),
        _ => value.clone(),
    }
}
