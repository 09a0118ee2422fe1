//! Reads a trace back from a response's metadata.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::upgrade::upgrade;
use super::{Call, Event, Fact, Outcome, Primitive, ToolSchema, Trace, VERSION, views};
use crate::failure::{Failure, Result};
use crate::json;

impl Trace {
    /// Whether one of our providers wrote this metadata.
    pub fn is_in(metadata: &Value) -> bool {
        metadata["traceVersion"].is_u64()
    }

    pub fn read(metadata: &Value) -> Result<Self> {
        let Some(version) = metadata["traceVersion"].as_u64() else {
            return Err(Failure::config("the response has no trace")
                .hint("This assertion needs the provider `package:promptfoo-mcp-eval:Provider`."));
        };
        if version > VERSION.into() {
            return Err(Failure::config(format!("the trace has version {version}"))
                .hint("Upgrade promptfoo-mcp-eval."));
        }
        let unreadable = |error| Failure::config(format!("the trace cannot be read: {error}"));
        let mut trace = Self::deserialize(metadata).map_err(unreadable)?;
        if version < VERSION.into() {
            upgrade(&mut trace, metadata.get("events").is_some()).map_err(unreadable)?;
        }
        for call in trace.every_call_mut() {
            if let Some(exact) = call.input_text.take() {
                call.input = json::parse(&exact)
                    .map_err(|why| Failure::config(format!("the trace cannot be read: {why}")))?;
            }
        }
        // A proxy that was killed in a long session has its last calls in `toolCalls` alone.
        let primitive = Primitive::Tool;
        let is_of_a_tool = |event: &&Event| {
            matches!(
                event,
                Event::Call {
                    primitive: Primitive::Tool,
                    ..
                }
            )
        };
        let later = trace.events.iter().filter(is_of_a_tool).count()..trace.tool_calls.len();
        if !later.is_empty() && trace.lacks(Fact::Request) {
            (trace.events).extend(later.map(|index| Event::Call { primitive, index }));
            trace.transcript = views::transcript(&trace);
        }
        Ok(trace)
    }

    /// What can be had from any provider's metadata, which may use our keys in its own way.
    pub fn read_partly(metadata: &Value) -> Self {
        let mut trace = Self {
            test_key: or_default(&metadata["testKey"]),
            fault: or_default(&metadata["fault"]),
            stop_reason: or_default(&metadata["stopReason"]),
            catalog: or_default(&metadata["catalog"]),
            tool_calls: json::items(&metadata["toolCalls"])
                .iter()
                .map(partial_call)
                .collect(),
            usage: or_default(&metadata["usage"]),
            tool_definitions: or_default(&metadata["toolDefinitions"]),
            warnings: or_default(&metadata["warnings"]),
            ..Self::default()
        };
        trace.recover_typed_fields();
        trace
    }

    /// From the text of the calls' results and schema errors.
    pub(super) fn recover_typed_fields(&mut self) {
        for call in &mut self.tool_calls {
            call.error_code = call.stated_error_code();
            call.invalid_arguments = call
                .schema_errors
                .iter()
                .filter_map(|error| argument_of(error))
                .collect();
        }
    }

    /// A result without `toolSchemas` may still have the whole definitions.
    pub fn derive_missing_schemas(&mut self) {
        if let (None, Some(definitions)) = (&self.tool_schemas, &self.tool_definitions) {
            self.tool_schemas = Some(Arc::new(definitions.iter().map(ToolSchema::from).collect()));
        }
    }
}

fn or_default<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

fn partial_call(call: &Value) -> Call {
    let is_error = call["is_error"] == true;
    let likely = if is_error {
        Outcome::ToolError
    } else {
        Outcome::Ok
    };
    Call {
        name: json::str_of(&call["name"]).to_owned(),
        input: call["input"].clone(),
        output: match &call["output"] {
            Value::Null => String::new(),
            output => json::as_text(output).into_owned(),
        },
        outcome: Outcome::deserialize(&call["outcome"]).unwrap_or(likely),
        schema_errors: or_default(&call["schemaErrors"]),
        is_error,
        ..Call::default()
    }
}

/// A schema error starts with the argument's path, or quotes the argument that is missing.
fn argument_of(error: &str) -> Option<String> {
    match error.strip_prefix('/') {
        Some(rest) => Some(rest.split(": ").next()?.replace('/', ".")),
        None => Some(
            error
                .strip_suffix(" is a required property")?
                .trim_matches('"')
                .to_owned(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::redact::Secrets;

    #[test]
    fn events_come_back_as_written_and_the_views_are_not_read() {
        let mut trace = Trace::new();
        trace.events.push(Event::User {
            text: "Hi".into(),
            turn: 1,
        });
        trace.finish(&Secrets::default());
        let mut metadata = json::to_value(&trace);
        metadata["messages"] = "not JSON".into();
        assert_eq!(Trace::read(&metadata).unwrap().events, trace.events);
    }

    #[test]
    fn a_trace_without_events_gains_the_typed_fields() {
        let messages = json!([
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": "Renew", "turn": 1},
            {"role": "assistant", "content": "Tool call: renew {}"},
            {"role": "assistant", "content": "Done", "turn": 1},
        ]);
        let trace = Trace::read(&json!({
            "traceVersion": 1,
            "messages": messages.to_string(),
            "toolDefinitions": [{"name": "renew", "inputSchema": {"type": "object"}}],
            "toolCalls": [{
                "name": "renew",
                "turn": 1,
                "outcome": "tool_error",
                "output": "MCP error -32602: bad",
                "schemaErrors": ["/filter/year: no integer", "\"card\" is a required property"],
            }],
        }))
        .unwrap();
        let said = [
            Event::User {
                text: "Renew".into(),
                turn: 1,
            },
            Event::Call {
                primitive: Primitive::Tool,
                index: 0,
            },
            Event::assistant("Done", 1),
        ];
        assert_eq!(trace.events, said);
        assert_eq!(trace.tool_calls[0].error_code, Some(-32602));
        assert_eq!(
            trace.tool_calls[0].invalid_arguments,
            ["filter.year", "card"]
        );
        assert_eq!(trace.tool_schemas.unwrap()[0].name, "renew");
    }

    #[test]
    fn what_is_no_trace_of_ours_is_refused() {
        for (metadata, says) in [
            (json!({"toolCalls": []}), "has no trace"),
            (json!({"traceVersion": 3}), "has version 3"),
            (
                json!({"traceVersion": 1, "messages": "["}),
                "cannot be read",
            ),
            (
                json!({"traceVersion": 1, "events": [{"type": "song"}]}),
                "cannot be read",
            ),
        ] {
            assert!(
                Trace::read(&metadata).unwrap_err().message.contains(says),
                "{metadata}"
            );
        }
    }
}
