//! The host as a real client meets it: one MCP server for each of the test's, and calls by name.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CallRequest, CallTarget, ToolHost};
use crate::catalog::Tool;
use crate::content::Arguments;
use crate::json;
use crate::text::glob_matches;
use crate::trace::Primitive;

/// The server that a client finds the tools of the `tools` key on.
pub const FIXED_TOOLS: &str = "tools";

/// What one server offers, after the filters and the overlay.
#[derive(Default, Clone, PartialEq)]
pub struct Served {
    pub name: String,
    /// The server's own answer to `initialize`.
    pub info: Value,
    pub instructions: String,
    pub tools: Vec<Value>,
    /// With their templates.
    pub resources: Vec<Value>,
    pub prompts: Vec<Value>,
}

/// A call as it comes over MCP.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedCall {
    pub primitive: Primitive,
    pub server: String,
    /// A tool's name under the overlay, a prompt's name, or a resource's URI.
    pub name: String,
    pub arguments: Value,
}

impl ToolHost<'_> {
    pub fn served(&self) -> Vec<Served> {
        let mut all: Vec<_> = self
            .servers
            .catalogs()
            .iter()
            .map(|catalog| Served {
                name: catalog.server.clone(),
                info: self.servers.info(&catalog.server),
                instructions: catalog.instructions.clone(),
                tools: Vec::new(),
                resources: catalog.resources.clone().unwrap_or_default(),
                prompts: catalog.prompts.clone().unwrap_or_default(),
            })
            .collect();
        let has_fixed_tools = self.catalog.shown.iter().any(|tool| tool.server.is_none());
        if has_fixed_tools && all.iter().all(|served| served.name != FIXED_TOOLS) {
            all.push(Served {
                name: FIXED_TOOLS.into(),
                ..Served::default()
            });
        }
        let overlay = self.config.overlay.as_ref();
        let mut replacement = overlay.and_then(|overlay| overlay.instructions.clone());
        for served in &mut all {
            // It stands for the instructions of all the servers, so only the first has it.
            if let Some(instructions) = &mut replacement {
                served.instructions = std::mem::take(instructions);
            }
            let own = self.tools_on(&served.name);
            served.tools = own.map(|(index, _)| self.listing_of(index)).collect();
        }
        all
    }

    pub fn request_for(&self, call: &NamedCall, id: String, step: u32) -> CallRequest {
        // A recording may have the fixed tools on its first server.
        let own = || {
            self.tools_on(&call.server)
                .chain(self.tools_on(FIXED_TOOLS))
        };
        let target = if call.primitive != Primitive::Tool {
            CallTarget::Read {
                primitive: call.primitive,
                server: call.server.clone(),
                // A replay gives the arguments this run's ids, and leaves the name as it was.
                name: match call.primitive {
                    Primitive::Resource => json::str_of(&call.arguments["uri"]).to_owned(),
                    _ => call.name.clone(),
                },
            }
        } else if let Some((index, _)) = own().find(|(_, tool)| tool.name() == call.name) {
            CallTarget::Listed(index)
        } else {
            CallTarget::Unknown {
                name: call.name.clone(),
                known: own().map(|(_, tool)| tool.name().to_owned()).collect(),
            }
        };
        CallRequest {
            id,
            target,
            arguments: Arguments::read(&call.arguments).0,
            step,
        }
    }

    /// Each with its index in the catalog's `shown`.
    fn tools_on(&self, server: &str) -> impl Iterator<Item = (usize, &Tool)> {
        let shown = self.catalog.shown.iter().enumerate();
        shown.filter(move |(_, tool)| tool.server.as_deref().unwrap_or(FIXED_TOOLS) == server)
    }

    fn listing_of(&self, index: usize) -> Value {
        let tool = &self.catalog.shown[index];
        let own_name = self.catalog.own_name(index);
        let mut stubs = self.config.stubs.iter();
        let is_stubbed = stubs.any(|stub| glob_matches(&stub.tool, own_name));
        let mut listed = json::pick(&tool.listed, |key| match key {
            // A client would reject a stub's answer for having no data.
            "outputSchema" => !is_stubbed,
            // The host runs the task, and the client gets its result as that of a plain call.
            "execution" => !tool.requires_task(),
            _ => true,
        });
        if tool.server.is_none() && tool.schema().is_null() {
            listed["inputSchema"] = json!({"type": "object"});
        }
        listed
    }
}
