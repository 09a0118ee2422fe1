//! Puts other words in place of a server's own.

use serde_json::Value;

use crate::catalog::{Tool, schema};
use crate::config::{Overlay, ToolOverlay};
use crate::failure::{Failure, Result};
use crate::{json, text};

/// Refuses an entry that matches nothing, and a new name that is taken.
pub fn check(overlay: &Overlay, tools: &[&Tool]) -> Result<()> {
    for (name, entry) in &overlay.tools {
        let named: Vec<_> = tools.iter().filter(|tool| tool.name() == name).collect();
        if named.is_empty() {
            return Err(Failure::config(format!(
                "the overlay names the tool `{name}`, which is not in the catalog"
            ))
            .hint(text::suggest(name, tools.iter().map(|tool| tool.name()))));
        }
        if let Some(parameter) = entry.parameters.keys().find(|path| {
            named
                .iter()
                .all(|tool| place_of(tool.schema(), path).is_none())
        }) {
            return Err(Failure::config(format!(
                "the overlay names the parameter `{parameter}`, which `{name}` does not have"
            ))
            .hint(text::suggest(
                parameter,
                json::entries(&named[0].schema()["properties"]).map(|(key, _)| key.as_str()),
            )));
        }
        let Some(new) = &entry.name else { continue };
        let shown = |tool: &Tool| {
            overlay
                .tools
                .get(tool.name())
                .and_then(|entry| entry.name.clone())
                .unwrap_or_else(|| tool.name().into())
        };
        if new.trim().is_empty()
            || tools
                .iter()
                .any(|tool| tool.name() != name && shown(tool) == *new)
        {
            return Err(
                Failure::config(format!("the overlay cannot rename `{name}` to `{new}`"))
                    .hint("Choose a name that no other tool has."),
            );
        }
    }
    Ok(())
}

/// The tool as the model reads it.
pub fn apply(entry: Option<&ToolOverlay>, tool: &Tool) -> Tool {
    let mut shown = tool.clone();
    let Some(entry) = entry else { return shown };
    for (key, words) in [("name", &entry.name), ("description", &entry.description)] {
        if let Some(words) = words {
            shown.listed[key] = words.as_str().into();
        }
    }
    for (path, words) in &entry.parameters {
        if let Some(property) = place_of(tool.schema(), path)
            .and_then(|pointer| shown.listed["inputSchema"].pointer_mut(&pointer))
        {
            json::merge(property, serde_json::json!({"description": words}));
        }
    }
    shown
}

/// The JSON pointer to a parameter. A dot steps into an object, through arrays, unions and `$ref`s.
pub fn place_of(root: &Value, path: &str) -> Option<String> {
    fn find<'a>(
        root: &'a Value,
        node: &'a Value,
        path: &str,
        seen: &mut Vec<(*const Value, usize)>,
    ) -> Option<&'a Value> {
        if seen.contains(&(node, path.len())) {
            return None;
        }
        seen.push((node, path.len()));
        let nested = path
            .split_once('.')
            .and_then(|(first, rest)| Some((node["properties"].get(first)?, rest)));
        let target = node["$ref"]
            .as_str()
            .and_then(|reference| schema::resolve(root, reference));
        let branches = schema::UNIONS
            .iter()
            .flat_map(|keyword| json::items(&node[keyword]));
        let inner = target
            .into_iter()
            .chain(node.get("items"))
            .chain(branches)
            .map(|inner| (inner, path));
        node["properties"].get(path).or_else(|| {
            nested
                .into_iter()
                .chain(inner)
                .find_map(|(inner, path)| find(root, inner, path, seen))
        })
    }
    let property = find(root, root, path, &mut Vec::new())?;
    schema::walk(root)
        .into_iter()
        .find(|(_, node)| std::ptr::eq(*node, property))
        .map(|(pointer, _)| pointer)
}
