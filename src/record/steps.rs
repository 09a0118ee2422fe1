//! A call that was made, as a step that makes it again.

use serde_json::{Value, json};

use crate::json;
use crate::syntax::template::escape;
use crate::trace::{Call, Trace};

/// A new run has a sandbox and named results of its own, so their old values become placeholders.
pub fn as_step(call: &Call, trace: &Trace) -> Value {
    let mut named = Vec::new();
    let mut pending = Vec::from_iter(
        trace
            .fixtures
            .iter()
            .map(|(name, value)| (name.clone(), value)),
    );
    while let Some((path, value)) = pending.pop() {
        let is_a_name =
            |(key, _): &(&String, _)| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let fields = json::entries(value).filter(is_a_name);
        pending.extend(fields.map(|(key, inner)| (format!("{path}.{key}"), inner)));
        pending.extend(
            (0..)
                .zip(json::items(value))
                .map(|(index, item)| (format!("{path}[{index}]"), item)),
        );
        named.push((value, format!("{{{{{path}}}}}")));
    }
    let mut args = call.input.clone();
    json::for_each_leaf(&mut args, &mut |leaf| {
        if let Some((_, placeholder)) = named.iter().find(|(value, _)| *value == leaf) {
            *leaf = placeholder.as_str().into();
        } else if let Value::String(text) = leaf {
            *text = escape(text);
            if let Some(sandbox) = &trace.sandbox {
                *text = text.replace(sandbox, "{{sandbox}}");
            }
        }
    });
    json!({"tool": call.name, "server": call.server, "args": args})
}
