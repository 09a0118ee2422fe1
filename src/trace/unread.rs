//! Looks through another provider's response for a call that we did not read. To skip one would be
//! to say that it was never made.

use serde_json::Value;

use super::messages::{self, Item, LoggedCall, first_of};
use crate::failure::{Failure, Result};
use crate::json;
use crate::text;

/// An error if `value`, which is at `path`, has what may be a call that is not among the `items`.
pub fn refuse_calls(value: &Value, path: &str, items: &[Item]) -> Result<()> {
    let key = path.rsplit('.').next().unwrap_or_default();
    for item in json::items(value) {
        refuse_calls(item, path, items)?;
    }
    if messages::is_result(value) {
        return Ok(());
    }
    let Some(call) = call_in(value, key) else {
        for (key, own) in json::entries(value).filter(|(_, own)| own.is_array() || own.is_object())
        {
            refuse_calls(own, &format!("{path}.{key}"), items)?;
        }
        return Ok(());
    };
    if items
        .iter()
        .any(|item| matches!(item, Item::Call(own) if own.may_be(&call)))
    {
        return Ok(());
    }
    Err(Failure::config(format!(
        "`{path}` may hold a call to {} that is reported nowhere else",
        text::clip(&call.name, 60)
    ))
    .hint("List every call in `metadata.toolCalls`, or leave that field out."))
}

/// A name with arguments, or any name under a key that speaks of calls. A definition is no call.
fn call_in(value: &Value, key: &str) -> Option<LoggedCall> {
    let call = LoggedCall::read(value).ok()?;
    let inner = first_of(value, "function").unwrap_or(value);
    let is_definition =
        first_of(inner, "description inputSchema input_schema").is_some() || key == "tools";
    let is_named =
        messages::speaks_of_calls(key) || first_of(value, "toolName tool_name tool").is_some();
    (call.input.is_some() || (is_named && !is_definition)).then_some(call)
}
