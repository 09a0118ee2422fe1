//! A finished test as promptfoo's `ProviderResponse`.

use serde_json::{Value, json};

use crate::config::Output;
use crate::failure::{Failure, StopReason};
use crate::secrets::Secrets;
use crate::trace::Trace;
use crate::{json, text};

const ERROR_CHARS: usize = 4_000;

/// `output` is `None` for "the calls if there are any, else the text".
pub fn build(trace: &Trace, output: Option<Output>, failure: Option<Failure>, secrets: &Secrets) -> Value {
    let usage = trace.usage.model.plus(trace.usage.user);
    let mut response = json!({
        "output": match output {
            Some(Output::Transcript) => trace.transcript.as_str().into(),
            Some(Output::Calls) => calls(trace),
            None if !trace.tool_calls.is_empty() => calls(trace),
            _ => trace.last_reply().into(),
        },
        "tokenUsage": {
            "prompt": usage.prompt,
            "completion": usage.completion,
            "total": usage.total,
            "cached": usage.cached,
            "numRequests": usage.num_requests,
            "completionDetails": {
                "reasoning": usage.reasoning,
                "cacheReadInputTokens": usage.cached,
                "cacheCreationInputTokens": usage.cache_write,
            },
        },
        "metadata": trace,
    });
    let finish_reason = match trace.stop_reason {
        StopReason::Answered | StopReason::UserDone | StopReason::MaxTurns => "stop",
        StopReason::Selected | StopReason::MaxSteps => "tool_calls",
        StopReason::Refused => "content_filter",
        StopReason::MaxTokens => "length",
        StopReason::Budget | StopReason::Aborted | StopReason::Failed => "error",
    };
    response["finishReason"] = finish_reason.into();
    usage.cost.into_iter().for_each(|cost| response["cost"] = cost.into());
    if usage.num_requests > 0 && usage.replayed == usage.num_requests {
        response["cached"] = true.into();
    }
    if let Some(failure) = failure {
        response["error"] = describe(&failure, secrets).into();
        // Otherwise promptfoo takes an error that mentions a rate limit as cause to pause, or to run the test again.
        response["metadata"]["rateLimitRetryable"] = false.into();
    }
    response
}

/// A failure as it may be shown and stored: no secrets, no terminal codes, and not too long.
pub fn describe(failure: &Failure, secrets: &Secrets) -> String {
    let message = text::clip(&secrets.hide(&failure.message), ERROR_CHARS).into_owned();
    text::visible(
        &Failure { message, hint: failure.hint.as_ref().map(|hint| secrets.hide(hint)), ..failure.clone() }
            .to_string(),
    )
}

fn calls(trace: &Trace) -> Value {
    let call = |call: &crate::trace::Call| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json::as_text(&call.input)}});
    trace.tool_calls.iter().map(call).collect()
}
