//! Model APIs know only tools, so resources, prompts, skills and the search are tools of ours.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::catalog::{ServerCatalog, Tool, template_as_glob};
use crate::json::{self, str_of};

use crate::text::glob_matches;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Builtin {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
    SearchTools,
    LoadSkill,
}

impl Builtin {
    /// `taken` says whether a server's own tool has a name already.
    pub fn tool(self, choices: &[String], taken: impl Fn(&str) -> bool) -> Tool {
        let text = |description| json!({"type": "string", "description": description});
        let (name, description, properties, required) = match self {
            Self::ListResources => (
                "list_resources",
                "List the resources (documents and data) that can be read, with their URIs.",
                json!({}),
                None,
            ),
            Self::ReadResource => (
                "read_resource",
                "Read a resource by its URI.",
                json!({"uri": text("A listed URI, or a listed URI template with its blanks filled in")}),
                Some("uri"),
            ),
            Self::ListPrompts => (
                "list_prompts",
                "List the prompts (ready-made instructions for tasks), with their arguments.",
                json!({}),
                None,
            ),
            Self::GetPrompt => {
                let arguments = json!({
                    "type": "object",
                    "description": "The prompt's arguments, by name",
                    "additionalProperties": {"type": "string"},
                });
                (
                    "get_prompt",
                    "Get a prompt by its name.",
                    json!({"name": text("A listed prompt's name"), "arguments": arguments}),
                    Some("name"),
                )
            }
            Self::SearchTools => (
                "search_tools",
                "Find tools, and make them callable. These exist, but cannot be called until a search has found them:",
                json!({"query": text("Keywords for what you need, or tools' names")}),
                Some("query"),
            ),
            Self::LoadSkill => (
                "load_skill",
                "Read a skill, which has instructions for a kind of task. Load one before you start a task that it fits. The skills:",
                json!({"name": text("A listed skill's name"), "file": text("One of its other files. Leave it out for the skill's own text.")}),
                Some("name"),
            ),
        };
        let description = choices
            .iter()
            .fold(description.to_owned(), |all, choice| all + "\n- " + choice);
        let name = (0..)
            .map(|n| format!("{}{name}", "mcp_".repeat(n)))
            .find(|name| !taken(name));
        let schema = json!({"type": "object", "properties": properties, "required": Vec::from_iter(required)});
        Tool {
            server: None,
            listed: json!({"name": name, "description": description, "inputSchema": schema}),
        }
    }

    fn items(self, server: &ServerCatalog) -> &[Value] {
        let list = if matches!(self, Self::ListResources | Self::ReadResource) {
            &server.resources
        } else {
            &server.prompts
        };
        list.as_deref().unwrap_or_default()
    }

    /// The URIs and templates, or the prompts' names.
    pub fn names(self, servers: &[Arc<ServerCatalog>]) -> Vec<String> {
        servers
            .iter()
            .flat_map(|server| self.items(server))
            .map(|item| name_of(item).to_owned())
            .collect()
    }

    /// What the model reads when it lists them.
    pub fn listing(self, servers: &[Arc<ServerCatalog>]) -> String {
        let keys = [
            "uri",
            "uriTemplate",
            "name",
            "title",
            "description",
            "mimeType",
            "arguments",
        ];
        let shown = |item| json::pick(item, |key| keys.contains(&key));
        servers
            .iter()
            .flat_map(|server| self.items(server))
            .map(shown)
            .collect::<Value>()
            .to_string()
    }

    /// The server that lists `name`, or a template for it. A link in a result may name a resource
    /// that nobody lists, so the last resort is `recent`, and then the first server.
    pub fn owner(
        self,
        name: &str,
        servers: &[Arc<ServerCatalog>],
        recent: Option<&str>,
    ) -> Option<String> {
        let lists = |server: &&Arc<ServerCatalog>| {
            self.items(server).iter().any(|item| name_of(item) == name)
        };
        let fits = |server: &&Arc<ServerCatalog>| {
            self.items(server)
                .iter()
                .any(|item| glob_matches(&template_as_glob(name_of(item)), name))
        };
        let listed = servers
            .iter()
            .find(lists)
            .or_else(|| servers.iter().find(fits))
            .map(|server| server.server.as_str());
        listed
            .or(recent)
            .or(servers.first().map(|server| server.server.as_str()))
            .map(str::to_owned)
    }
}

fn name_of(item: &Value) -> &str {
    item["uri"]
        .as_str()
        .or(item["uriTemplate"].as_str())
        .unwrap_or(str_of(&item["name"]))
}
