//! Each model API as pure functions: one builds the whole request, and one reads the reply.

mod anthropic;
mod chat;
mod ollama;
mod reader;
mod request;
mod responses;
mod stream;
mod tool_choice;

use serde_json::Value;

pub use chat::join_choices;
pub use reader::Reader;
pub use request::{Encoded, Prompt, Request, RequestContext};
pub use tool_choice::ToolChoice;

use super::dialect::Api;
use super::message::Reply;
use crate::failure::Result;

pub struct Codec {
    pub encode: fn(&Request) -> Result<Encoded>,
    /// The error says why this is no reply at all.
    pub decode: fn(&Value, &mut Reader) -> Result<Reply, String>,
    /// The keys of a reply that `decode` reads, and so all that a recording keeps.
    pub keys: &'static [&'static str],
    pub framing: Framing,
    /// The whole reply from the events of its stream, or `None` if they end too early.
    pub assemble: fn(&[Value]) -> Option<Value>,
}

/// How a stream separates its events.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    ServerSentEvents,
    Lines,
}

/// The whole reply from the events of a stream of any API.
pub fn assemble(events: &[Value]) -> Option<Value> {
    let apis = [Api::Responses, Api::Anthropic, Api::Ollama, Api::Chat];
    apis.into_iter().find_map(|api| (of(api).assemble)(events))
}

pub fn of(api: Api) -> &'static Codec {
    match api {
        Api::Chat => &chat::CODEC,
        Api::Responses => &responses::CODEC,
        Api::Anthropic => &anthropic::CODEC,
        Api::Ollama => &ollama::CODEC,
    }
}
