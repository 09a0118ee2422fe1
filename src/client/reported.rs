//! A call as a client reports it over ACP. Each client leaves out other fields, and names tools its
//! own way.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::names::{self, ToolName};
use crate::config::skills::MAIN;
use crate::host::Served;
use crate::json::{self, Object, str_of};
use crate::text;

pub struct ReportedCall {
    pub id: String,
    pub step: u32,
    /// Its request has come to the proxy.
    pub has_arrived: bool,
    pub has_ended: bool,
    /// Of all its updates so far.
    fields: Value,
}

impl ReportedCall {
    pub fn new(id: String, step: u32) -> Self {
        Self {
            id,
            step,
            has_arrived: false,
            has_ended: false,
            fields: Object::new().into(),
        }
    }

    pub fn update(&mut self, update: &Value) {
        for (key, value) in json::entries(update).filter(|(_, value)| !value.is_null()) {
            match key.as_str() {
                "_meta" => json::merge(&mut self.fields[key], value.clone()),
                // A later title may describe the result, and no longer name the tool.
                "title" if self.fields.get(key).is_some() => {}
                _ => self.fields[key] = value.clone(),
            }
        }
    }

    pub fn is_over(&self) -> bool {
        self.has_failed() || self.has_completed()
    }

    pub fn has_failed(&self) -> bool {
        self.fields["status"] == "failed"
    }

    /// Whether it says that it runs a command, touches a file or goes to the web.
    pub fn has_a_kind(&self) -> bool {
        !["", "other"].contains(&str_of(&self.fields["kind"]))
    }

    /// Codex reports a call to a server as `{server, tool, arguments}`.
    fn wrapped(&self) -> Option<&Value> {
        (self.fields["_meta"]["is_mcp_tool_call"] == true).then(|| &self.fields["rawInput"])
    }

    /// `None` when the client does not tell, as Gemini CLI never does.
    pub fn arguments(&self) -> Option<&Value> {
        match self.wrapped() {
            Some(wrapped) => wrapped.get("arguments"),
            None => self.fields.get("rawInput"),
        }
    }

    pub fn label(&self) -> &str {
        let name = self.fields["name"].as_str();
        let title = self.fields["title"].as_str();
        name.or(title).or(self.name_in_id()).unwrap_or(&self.id)
    }

    /// Gemini CLI's ids are `NAME__ID`, and of a call that it refuses they are all that we get.
    fn name_in_id(&self) -> Option<&str> {
        let (name, _) = self.id.rsplit_once("__")?;
        name.starts_with("mcp_").then_some(name)
    }

    /// `None` for one of the client's own tools, or of a server that is not the test's.
    pub fn tool(&self, served: &[Served]) -> Option<ToolName> {
        if let Some(wrapped) = self.wrapped() {
            let label = format!(
                "{}: {}",
                str_of(&wrapped["server"]),
                str_of(&wrapped["tool"])
            );
            return names::resolve(&label, served).filter(|tool| tool.is_listed);
        }
        if let Some(name) = self.name_in_id() {
            return names::resolve(name, served);
        }
        let label = self.label();
        // The title of a shell command is the model's own text, which may read like a tool's name.
        if self.has_a_kind() {
            let is_plain = label.starts_with("mcp") && !label.contains(char::is_whitespace);
            return names::resolve(label, served).filter(|tool| is_plain && tool.is_listed);
        }
        let first_word = label.split([' ', '(']).next().unwrap_or_default();
        names::resolve(label, served)
            .filter(|tool| tool.is_listed)
            .or_else(|| names::resolve_bare(label, served))
            .or_else(|| names::resolve(first_word, served))
            .or_else(|| names::resolve_bare(first_word, served))
    }

    /// For an agent whose way of naming calls we do not know: a tool that this could be a call to.
    pub fn possible_tool<'a>(&self, served: &'a [Served]) -> Option<&'a str> {
        let keys = || self.arguments().into_iter().flat_map(json::entries);
        let could_be = |tool: &&Value| {
            let takes = |(key, _)| {
                tool["inputSchema"]["properties"]
                    .get::<&String>(key)
                    .is_some()
            };
            text::mentions(self.label(), str_of(&tool["name"]))
                || (keys().next().is_some() && keys().all(takes))
        };
        let mut tools = served.iter().flat_map(|served| &served.tools);
        let tool = tools
            .find(could_be)
            .filter(|_| self.fields["kind"] != "execute")?;
        tool["name"].as_str()
    }

    /// Whether the client lost its way to the proxy, as against refusing the call.
    pub fn met_a_broken_connection(&self) -> bool {
        static BROKEN: LazyLock<Regex> = LazyLock::new(|| {
            text::regex(
                r"(?i)MCP error -3200[01]\b|(connection|transport) (is |was )?(closed|refused|reset|error)|not connected|fetch failed|ECONN",
            )
        });
        self.has_failed() && BROKEN.is_match(&self.output())
    }

    pub fn has_completed(&self) -> bool {
        self.fields["status"] == "completed"
    }

    /// Whether the model named a tool that the client does not have either.
    pub fn is_to_no_tool(&self) -> bool {
        static NO_TOOL: LazyLock<Regex> = LazyLock::new(|| {
            text::regex(r"(?i)(no such|unavailable|unknown) tool|tool \S+ not found")
        });
        self.has_failed() && !self.has_a_kind() && NO_TOOL.is_match(&self.output())
    }

    /// The skill that it asks for, if it is a call to the client's tool for those.
    pub fn skill(&self) -> Option<&str> {
        if self.id.starts_with("activate_skill__") {
            return self.label().split('"').nth(1);
        }
        let arguments = self
            .arguments()
            .filter(|_| self.label().eq_ignore_ascii_case("skill"))?;
        arguments["skill"].as_str().or(arguments["name"].as_str())
    }

    pub fn files_read(&self) -> Vec<String> {
        let places = json::items(&self.fields["locations"])
            .iter()
            .filter(|_| self.fields["kind"] == "read");
        let skill = self.skill().map(|name| format!("skills/{name}/{MAIN}"));
        places
            .map(|place| str_of(&place["path"]).to_owned())
            .chain(skill)
            .collect()
    }

    pub fn output(&self) -> String {
        if let Some(printed) = self.fields["_meta"]["terminal_output_delta"]["data"].as_str() {
            return printed.into();
        }
        let raw = &self.fields["rawOutput"];
        let blocks = json::items(&self.fields["content"]).iter();
        let texts: Vec<_> = blocks
            .filter_map(|block| block["content"]["text"].as_str())
            .collect();
        if raw.is_string() || (texts.is_empty() && !raw.is_null()) {
            json::as_text(raw).into_owned()
        } else {
            texts.join("\n")
        }
    }
}
