//! A server's words, and what an overlay changes in them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::{self, Tool};
use crate::config::Overlay;
use crate::failure::Result;
use crate::host::overlay;
use crate::{json, lint};

/// With secrets hidden. As tools.json, it is a catalog that other commands read.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Words {
    /// As they are listed.
    pub tools: Vec<Value>,
    /// Those of each server.
    #[serde(rename = "serverInstructions")]
    pub instructions: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Suggestion {
    /// Absent for the server's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Absent for the tool's own description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub before: String,
    pub after: String,
    pub reason: String,
}

impl Words {
    pub fn tools(&self) -> Vec<Tool> {
        self.tools
            .iter()
            .map(|listed| Tool {
                server: None,
                listed: listed.clone(),
            })
            .collect()
    }

    pub fn all_instructions(&self) -> String {
        self.instructions.join("\n\n").trim().to_owned()
    }

    /// As the model reads them.
    pub fn under(&self, words: &Overlay) -> Self {
        let shown = |tool: &Tool| overlay::apply(words.tools.get(tool.name()), tool).listed;
        Self {
            tools: self.tools().iter().map(shown).collect(),
            instructions: words
                .instructions
                .clone()
                .map_or_else(|| self.instructions.clone(), |own| vec![own]),
        }
    }

    pub fn check(&self, words: &Overlay) -> Result<()> {
        overlay::check(words, &Vec::from_iter(&self.tools()))
    }

    /// What a model reads, and nothing else.
    pub fn catalog(&self) -> Value {
        serde_json::json!({"tools": catalog::words(&self.tools()), "instructions": self.instructions})
    }

    pub fn text(&self) -> String {
        json::strings(&self.catalog()).join("\n")
    }

    pub fn tokens(&self) -> usize {
        catalog::estimate_tokens(
            &(catalog::words(&self.tools()).to_string() + &self.all_instructions()),
        )
    }

    pub fn lint(&self) -> Result<lint::Report> {
        lint::lint(
            &lint::Catalog {
                tools: self.tools(),
                instructions: self.all_instructions(),
                ..lint::Catalog::default()
            },
            &[],
        )
    }

    /// Each text that the overlay replaces. The instructions come last.
    pub fn changes(&self, words: &Overlay, reason: &str) -> Vec<Suggestion> {
        let mut changes = Vec::new();
        let mut add =
            |tool: Option<&str>, parameter: Option<&String>, before: &str, after: &String| {
                let (before, after, reason) = (before.to_owned(), after.clone(), reason.to_owned());
                changes.extend((before != after).then(|| Suggestion {
                    tool: tool.map(str::to_owned),
                    parameter: parameter.cloned(),
                    before,
                    after,
                    reason,
                }));
            };
        for tool in self.tools() {
            let Some(entry) = words.tools.get(tool.name()) else {
                continue;
            };
            if let Some(after) = &entry.description {
                add(Some(tool.name()), None, tool.description(), after);
            }
            for (path, after) in &entry.parameters {
                let property = overlay::place_of(tool.schema(), path)
                    .and_then(|place| tool.schema().pointer(&place));
                add(
                    Some(tool.name()),
                    Some(path),
                    property.map_or("", |own| json::str_of(&own["description"])),
                    after,
                );
            }
        }
        if let Some(after) = &words.instructions {
            add(None, None, &self.all_instructions(), after);
        }
        changes
    }
}

pub fn place_of(tool: &Option<String>, parameter: &Option<String>) -> String {
    match (tool, parameter) {
        (Some(tool), Some(parameter)) => format!("{tool}, parameter {parameter}"),
        (Some(tool), None) => tool.into(),
        (None, _) => "The server's instructions".into(),
    }
}
