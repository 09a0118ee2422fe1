//! A trace as OpenTelemetry spans, by the GenAI and MCP conventions, for promptfoo's
//! `trajectory:*`.
//!
//! promptfoo takes any span with `tool` as a segment of an attribute's key for a tool call, so only
//! tool calls may have one.

use serde_json::{Value, json};

use crate::json;
use crate::trace::{Call, ModelRequest, Primitive, Trace};

/// `[{name, startMs, endMs, error, attributes}]`, with times from the start of the test.
pub fn of(trace: &Trace, model: &str) -> Value {
    let requests = trace.requests.iter().map(
        |ModelRequest {
             start_ms,
             end_ms,
             usage,
         }| {
            let attributes = json!({
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": model,
                "gen_ai.usage.input_tokens": usage.prompt,
                "gen_ai.usage.output_tokens": usage.completion,
            });
            span(
                &format!("chat {model}"),
                *start_ms,
                *end_ms,
                false,
                attributes,
            )
        },
    );
    // promptfoo orders spans by their start, to the millisecond, so no two calls may share one.
    let mut earliest = 0;
    let calls = trace.all_calls().into_iter().map(|(primitive, call)| {
        let start = call.start_ms.max(earliest);
        earliest = start + 1;
        let (name, mut attributes) = describe(primitive, call);
        if call.is_error {
            attributes["error.type"] = json::to_value(call.outcome);
        }
        span(
            &name,
            start,
            start + call.latency_ms,
            call.is_error,
            attributes,
        )
    });
    requests.chain(calls).collect()
}

fn span(name: &str, start_ms: u64, end_ms: u64, is_error: bool, attributes: Value) -> Value {
    json!({
        "name": name,
        "startMs": start_ms,
        "endMs": end_ms,
        "error": is_error,
        "attributes": attributes,
    })
}

fn describe(primitive: Primitive, call: &Call) -> (String, Value) {
    let Call {
        name,
        id,
        output,
        is_error,
        ..
    } = call;
    match primitive {
        Primitive::Resource => (
            "resources/read".into(),
            json!({"mcp.method.name": "resources/read", "mcp.resource.uri": name}),
        ),
        Primitive::Prompt => (
            format!("prompts/get {name}"),
            json!({"mcp.method.name": "prompts/get", "gen_ai.prompt.name": name}),
        ),
        Primitive::Tool => {
            let arguments = json::as_text(&call.input);
            let attributes = json!({
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.call.id": id,
                "gen_ai.tool.call.arguments": arguments,
                "mcp.method.name": "tools/call",
                "tool.name": name,
                "tool.arguments": arguments,
                "tool.output": output,
                "tool.is_error": is_error,
            });
            (format!("execute_tool {name}"), attributes)
        }
    }
}
