//! What every codec needs to read a reply.

use serde_json::Value;

use crate::content::Arguments;
use crate::json;
use crate::model::dialect::Dialect;
use crate::model::message::{Ids, ToolCall};
use crate::model::wire::WireCatalog;
use crate::trace::{Usage, Warning, WarningCode};

/// Reads the calls of one reply, and mends in place what the API would refuse to get back.
pub struct Reader<'a> {
    pub ids: &'a mut Ids,
    pub catalog: &'a WireCatalog,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
}

/// Where an API keeps the parts of a call.
pub struct CallShape {
    pub id: &'static str,
    /// The object that holds the name and the arguments, when it is not the call itself.
    pub inner: Option<&'static str>,
    pub arguments: &'static str,
    pub arguments_are_text: bool,
}

const CUT_OFF: &str = "the reply reached its token limit before they were complete";

impl Reader<'_> {
    /// `doubt` says why even arguments that look complete cannot be trusted.
    pub fn call(&mut self, raw: &mut Value, shape: &CallShape, doubt: Option<&str>) -> ToolCall {
        if !raw.is_object() {
            *raw = json::Object::new().into();
        }
        let id = self.ids.claim(json::str_of(&raw[shape.id]));
        raw[shape.id] = id.clone().into();
        let function = match shape.inner {
            Some(key) if raw[key].is_object() => &mut raw[key],
            Some(key) => {
                raw[key] = json::Object::new().into();
                &mut raw[key]
            }
            None => raw,
        };
        let name = json::str_of(&function["name"]).to_owned();
        function["name"] = self.catalog.legal_name(&name, self.dialect).into();

        let delivered = &function[shape.arguments];
        let is_object_text = |text: &str| serde_json::from_str::<json::Object>(text).is_ok();
        let complete = delivered.as_str().is_some_and(is_object_text);
        let (mut arguments, quoted_twice) = Arguments::read(delivered);
        if let Some(why) = doubt.filter(|_| !complete) {
            arguments = Arguments::Invalid {
                raw: json::as_text(delivered).into_owned(),
                why: why.into(),
            };
        } else if quoted_twice {
            let message = format!(
                "the arguments for `{name}` were a JSON string that held the \
                 object; it was unwrapped"
            );
            self.warnings
                .push(Warning::new(WarningCode::ArgumentsUnwrapped, message));
        }
        if !shape.arguments_are_text {
            function[shape.arguments] = arguments.replayed();
        } else if !complete {
            function[shape.arguments] = arguments.replayed().to_string().into();
        }
        ToolCall {
            id,
            name,
            arguments,
        }
    }

    /// Reads a list of calls. A reply that was cut off was cut in its last one.
    pub fn calls<'v>(
        &mut self,
        raw: impl Iterator<Item = &'v mut Value>,
        shape: &CallShape,
        cut_off: bool,
    ) -> Vec<ToolCall> {
        let raw: Vec<_> = raw.collect();
        let last = raw.len().saturating_sub(1);
        raw.into_iter()
            .enumerate()
            .map(|(i, call)| self.call(call, shape, (cut_off && i == last).then_some(CUT_OFF)))
            .collect()
    }
}

/// Usage from JSON pointers to the prompt, completion, cached, cache-write and reasoning counts.
pub fn usage(reply: &Value, pointers: [&str; 5]) -> Usage {
    let [prompt, completion, cached, cache_write, reasoning] =
        pointers.map(|pointer| reply.pointer(pointer).and_then(Value::as_u64).unwrap_or(0));
    Usage {
        prompt,
        completion,
        cached,
        cache_write,
        reasoning,
        cost: charge(&reply["usage"]),
        ..Usage::default()
    }
}

/// What xAI or OpenRouter says that it charged. With the user's own key at OpenRouter, the vendor
/// charges too.
fn charge(usage: &Value) -> Option<f64> {
    if let Some(ticks) = usage["cost_in_usd_ticks"].as_u64() {
        return Some(ticks as f64 / 1e10);
    }
    let own = usage["cost"].as_f64().filter(|cost| *cost >= 0.0)?;
    if usage["is_byok"] == true {
        return Some(own + usage["cost_details"]["upstream_inference_cost"].as_f64()?);
    }
    Some(own)
}

/// The `text` of the blocks whose type is `kind`.
pub fn text_of_blocks(blocks: &Value, kind: &str) -> String {
    json::items(blocks)
        .iter()
        .filter(|block| block["type"] == kind)
        .map(|block| json::str_of(&block["text"]))
        .collect()
}
