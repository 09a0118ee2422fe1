//! Each model API as a pair of pure functions, encode and decode.

mod anthropic;
mod chat;
mod ollama;
mod responses;

use serde_json::Value;

use super::dialect::{Api, Dialect};
use super::message::{Arguments, Ids, Message, Reply, ToolCall};
use super::wire::{WireCatalog, WireTool};
use crate::json;
use crate::trace::{Usage, Warning};

#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub catalog: &'a WireCatalog,
}

pub struct Codec {
    /// The body without the model's name, the settings and the tools.
    pub encode: fn(Prompt) -> Value,
    pub tool: fn(&WireTool) -> Value,
    /// The error says why this is no reply at all.
    pub decode: fn(&Value, &mut Reader) -> Result<Reply, String>,
    /// The keys of a reply that `decode` reads, and so all that a recording keeps.
    pub keys: &'static [&'static str],
}

pub fn of(api: Api) -> &'static Codec {
    match api {
        Api::Chat => &chat::CODEC,
        Api::Responses => &responses::CODEC,
        Api::Anthropic => &anthropic::CODEC,
        Api::Ollama => &ollama::CODEC,
    }
}

/// Reads the calls of one reply, and mends in place what the API would refuse to get back.
pub struct Reader<'a> {
    pub ids: &'a mut Ids,
    pub catalog: &'a WireCatalog,
    pub dialect: Dialect,
    pub warnings: Vec<Warning>,
}

/// Where an API keeps the parts of a call.
struct CallShape {
    id: &'static str,
    /// The object that holds the name and the arguments, when it is not the call itself.
    inner: Option<&'static str>,
    arguments: &'static str,
    arguments_are_text: bool,
}

const CUT_OFF: &str = "the reply reached its token limit before they were complete";

impl Reader<'_> {
    /// `doubt` says why even arguments that look complete cannot be trusted.
    fn call(&mut self, raw: &mut Value, shape: &CallShape, doubt: Option<&str>) -> ToolCall {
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
            arguments = Arguments::Invalid { raw: json::as_text(delivered).into_owned(), why: why.into() };
        } else if quoted_twice {
            let message = format!(
                "the arguments for `{name}` were a JSON string that held the object; it was unwrapped"
            );
            self.warnings.push(Warning::new("arguments_unwrapped", message));
        }
        if !shape.arguments_are_text {
            function[shape.arguments] = arguments.replayed();
        } else if !complete {
            function[shape.arguments] = arguments.replayed().to_string().into();
        }
        ToolCall { id, name, arguments }
    }

    /// Reads a list of calls. A reply that was cut off was cut in its last one.
    fn calls<'v>(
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
fn usage(reply: &Value, pointers: [&str; 5]) -> Usage {
    let [prompt, completion, cached, cache_write, reasoning] =
        pointers.map(|pointer| reply.pointer(pointer).and_then(Value::as_u64).unwrap_or(0));
    Usage { prompt, completion, cached, cache_write, reasoning, ..Usage::default() }
}

/// The `text` of the blocks whose type is `kind`.
fn text_of_blocks(blocks: &Value, kind: &str) -> String {
    json::items(blocks)
        .iter()
        .filter(|block| block["type"] == kind)
        .map(|block| json::str_of(&block["text"]))
        .collect()
}
