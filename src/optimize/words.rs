//! A catalog's words under an overlay, and changes to them.

use serde::{Deserialize, Serialize};

use crate::catalog::{self, Tool};
use crate::config::Overlay;
use crate::failure::Result;
use crate::host::overlay;
use crate::{json, lint};

/// One change of words.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suggestion {
    pub tool: String,
    /// Absent for the tool's own description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub before: String,
    pub after: String,
    pub reason: String,
}

pub fn shown(tools: &[Tool], words: &Overlay) -> Vec<Tool> {
    tools
        .iter()
        .map(|tool| overlay::apply(words.tools.get(tool.name()), tool))
        .collect()
}

pub fn tokens(tools: &[Tool]) -> usize {
    catalog::estimate_tokens(&catalog::words(tools).to_string())
}

pub fn lint(tools: Vec<Tool>) -> Result<lint::Report> {
    lint::lint(
        &lint::Catalog {
            tools,
            ..lint::Catalog::default()
        },
        &[],
    )
}

pub fn with(overlay: &Overlay, suggestions: &[Suggestion]) -> Overlay {
    let mut overlay = Overlay {
        version: Some(1),
        ..overlay.clone()
    };
    for Suggestion {
        tool,
        parameter,
        after,
        ..
    } in suggestions
    {
        let entry = overlay.tools.entry(tool.clone()).or_default();
        match parameter {
            Some(name) => {
                entry.parameters.insert(name.clone(), after.clone());
            }
            None => entry.description = Some(after.clone()),
        }
    }
    overlay
}

/// The description of a tool or of one of its parameters. `None` when there is no such parameter.
pub fn of<'a>(tool: &'a Tool, parameter: Option<&str>) -> Option<&'a str> {
    let Some(path) = parameter else {
        return Some(tool.description());
    };
    tool.schema()
        .pointer(&overlay::place_of(tool.schema(), path)?)
        .map(|property| json::str_of(&property["description"]))
}

/// The last words for each place, beside the server's own.
pub fn net_changes(kept: &[Suggestion], tools: &[Tool]) -> Vec<Suggestion> {
    let mut changes: Vec<Suggestion> = Vec::new();
    for one in kept {
        changes
            .retain(|earlier| (&earlier.tool, &earlier.parameter) != (&one.tool, &one.parameter));
        let tool = tools.iter().find(|tool| tool.name() == one.tool);
        let own = tool.and_then(|tool| of(tool, one.parameter.as_deref()));
        changes.push(Suggestion {
            before: own.unwrap_or_default().to_owned(),
            ..one.clone()
        });
    }
    changes
}
