//! The spans and log records of OTLP JSON: what each says was said, and which calls they show.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::json::{self, str_of};
use crate::trace::messages::{LoggedCall, LoggedResult, first_of};

/// A span or a log record, with the attributes of its events.
pub struct Record<'a> {
    raw: &'a Value,
    pub attributes: Value,
    /// In version 1.36 of the conventions, each message is an event: its name, and its fields.
    events: Vec<(String, Value)>,
}

/// A call, by the name that the model used, and by its server's own.
pub struct SpanCall {
    pub call: LoggedCall,
    pub own_name: String,
}

/// In order of time. A log record that is one message joins the others of its span.
pub fn records(data: &Value) -> Vec<Record<'_>> {
    let paths = [
        "resourceSpans.scopeSpans.spans",
        "resourceLogs.scopeLogs.logRecords",
    ];
    let exports = json::past_lists(data).into_iter();
    let lists = exports.flat_map(|export| paths.map(|path| json::values_at(export, path)).concat());
    let mut all: Vec<_> = lists.flat_map(json::items).map(Record::new).collect();
    all.sort_by_key(Record::start);
    let mut records: Vec<Record> = Vec::new();
    let mut places = HashMap::new();
    for record in all {
        let place = *places.entry(record.id()).or_insert(records.len());
        let is_a_message = record.raw["body"].is_object() && !record.events.is_empty();
        match records.get_mut(place).filter(|_| is_a_message) {
            Some(first) => first.events.extend(record.events),
            None => records.push(record),
        }
    }
    records
}

/// A call may have a span from the host, and under that from its MCP client and from the server.
pub fn calls(records: &[Record]) -> Vec<SpanCall> {
    let by_id: HashMap<_, _> = records
        .iter()
        .map(|record| (record.id().1, record))
        .collect();
    let parent = |record: &&Record| {
        by_id
            .get(
                record.raw["parentSpanId"]
                    .as_str()
                    .filter(|id| !id.is_empty())?,
            )
            .copied()
    };
    let mut calls: Vec<(&Record, SpanCall)> = Vec::new();
    for record in records {
        let Some(call) = record.call() else {
            continue;
        };
        // An agent may be a tool too, and the calls under that are its own.
        let above = std::iter::successors(parent(&record), parent).take(records.len());
        let outermost = above
            .take_while(|own| !own.is_an_agent())
            .filter(|own| own.call().is_some())
            .last();
        let is_its =
            |(first, _): &&mut (&Record, _)| outermost.is_some_and(|own| std::ptr::eq(own, *first));
        match calls.iter_mut().rfind(is_its) {
            Some((_, outer)) => {
                outer.call.input = outer.call.input.take().or(call.input);
                outer.call.result.is_error = outer.call.result.is_error.max(call.result.is_error);
                outer.own_name = call.name;
            }
            None => calls.push((
                record,
                SpanCall {
                    own_name: call.name.clone(),
                    call,
                },
            )),
        }
    }
    calls.into_iter().map(|(_, call)| call).collect()
}

impl<'a> Record<'a> {
    fn new(raw: &'a Value) -> Self {
        let fields =
            |holder: &Value| Value::from_iter(json::items(&holder["attributes"]).iter().map(entry));
        let holders = json::items(&raw["events"]).iter().chain([raw]);
        let attributes: Value = holders
            .flat_map(|own| json::items(&own["attributes"]))
            .map(entry)
            .collect();
        let of_span = json::items(&raw["events"])
            .iter()
            .map(|event| (&event["name"], fields(event)));
        let of_log = (
            raw.get("eventName").unwrap_or(&attributes["event.name"]),
            parsed(&plain(&raw["body"])),
        );
        let events = of_span.chain([of_log]).filter_map(|(name, fields)| {
            let kind = name.as_str()?.strip_prefix("gen_ai.")?;
            Some((
                kind.strip_suffix(".message")
                    .or((kind == "choice").then_some(kind))?
                    .to_owned(),
                fields,
            ))
        });
        Self {
            raw,
            events: events.collect(),
            attributes,
        }
    }

    /// Of its trace, and its own.
    pub fn id(&self) -> (&'a str, &'a str) {
        (str_of(&self.raw["traceId"]), str_of(&self.raw["spanId"]))
    }

    pub fn is_about_a_model(&self) -> bool {
        let is_ours =
            |(key, _): (&String, _)| key.starts_with("gen_ai.") || key.starts_with("mcp.");
        !self.events.is_empty() || json::entries(&self.attributes).any(is_ours)
    }

    pub fn is_an_agent(&self) -> bool {
        self.attributes["gen_ai.operation.name"] == "invoke_agent"
    }

    fn start(&self) -> u128 {
        let time = first_of(
            self.raw,
            "startTimeUnixNano timeUnixNano observedTimeUnixNano",
        );
        time.and_then(|time| json::as_text(time).parse().ok())
            .unwrap_or_default()
    }

    /// What a model was sent and what it answered, if this is a request.
    pub fn messages(&self) -> Vec<Value> {
        let list = |key: &str| json::items(&parsed(&self.attributes[key])).to_vec();
        let sent = list("gen_ai.input.messages");
        if self.call().is_some() {
            return Vec::new();
        } else if sent.is_empty() {
            return self
                .events
                .iter()
                .map(|(kind, fields)| message_of(kind, fields))
                .collect();
        }
        let system = json!({"role": "system", "parts": list("gen_ai.system_instructions")});
        let reply = list("gen_ai.output.messages").into_iter().take(1);
        [system].into_iter().chain(sent).chain(reply).collect()
    }

    fn call(&self) -> Option<LoggedCall> {
        let own = &self.attributes;
        if own["gen_ai.operation.name"] != "execute_tool" && own["mcp.method.name"] != "tools/call"
        {
            return None;
        }
        // Such a span's name ends in the tool's.
        let in_span_name = || Some(self.raw["name"].as_str()?.rsplit_once(' ')?.1);
        let name = own["gen_ai.tool.name"].as_str().or_else(in_span_name)?;
        let has_failed = !own["error.type"].is_null()
            || ["2", "STATUS_CODE_ERROR"].contains(&&*json::as_text(&self.raw["status"]["code"]));
        let input = own.get("gen_ai.tool.call.arguments").map(parsed);
        let call = json!({"id": own["gen_ai.tool.call.id"], "name": name, "input": input});
        let result = LoggedResult {
            output: None,
            is_error: Some(has_failed),
        };
        Some(LoggedCall {
            result,
            ..LoggedCall::read(&call).ok()?
        })
    }
}

/// `kind` is a role, or `choice` for the reply.
fn message_of(kind: &str, fields: &Value) -> Value {
    let (role, mut message) = match parsed(&fields["message"]) {
        inner if kind == "choice" && inner.is_object() => ("assistant", inner),
        content if kind == "choice" => ("assistant", json!({"content": content})),
        _ => (kind, json::pick(fields, |_| true)),
    };
    let blocks = parsed(&message["content"]);
    message["content"] = if blocks[0].is_object() {
        blocks
    } else {
        message["content"].take()
    };
    message["tool_calls"] = parsed(&message["tool_calls"]);
    message["role"] = role.into();
    message
}

/// An attribute that holds a structure may have it as JSON text.
fn parsed(value: &Value) -> Value {
    let inside = value.as_str().and_then(|text| json::parse(text).ok());
    inside
        .filter(|own| own.is_array() || own.is_object())
        .unwrap_or_else(|| value.clone())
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
        "intValue" => json::parse(&json::as_text(value)).unwrap_or_default(),
        _ => value.clone(),
    }
}
