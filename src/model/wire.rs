//! A catalog as one API takes it, and the way back from the model's words to the server's.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::adapt::{self, Adapted};
use super::dialect::{self, Dialect, NAME_LENGTH};
use crate::catalog::{self, Tool};
use crate::content::Arguments;
use crate::failure::{Failure, Result};
use crate::json::Object;
use crate::trace::{Warning, WarningCode};
use crate::{json, text};

#[derive(Debug, Clone)]
pub struct WireTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
    /// As a tool of the `tools` key has it.
    pub strict: Option<bool>,
    /// The server's name for each property that was renamed.
    keys: HashMap<String, String>,
}

impl WireTool {
    /// Puts the model's arguments under the server's own keys.
    pub fn restore_names(&self, arguments: &mut Arguments) {
        if let Arguments::Object(object) = arguments {
            self.map_back_object(object);
        }
    }

    fn map_back_object(&self, object: &mut Object) {
        for (key, mut item) in std::mem::take(object) {
            self.map_back(&mut item);
            object.insert(self.keys.get(&key).cloned().unwrap_or(key), item);
        }
    }
    pub(super) fn map_back(&self, arguments: &mut Value) {
        match arguments {
            _ if self.keys.is_empty() => {}
            Value::Array(items) => {
                for item in items {
                    self.map_back(item);
                }
            }
            Value::Object(object) => self.map_back_object(object),
            _ => {}
        }
    }
}

/// In the order of the tools that it was made from.
#[derive(Debug, Default)]
pub struct WireCatalog {
    pub tools: Vec<WireTool>,
    pub warnings: Vec<Warning>,
    /// The catalog before adapting: what a recording compares.
    pub words: Value,

    unadapted_names: Vec<String>,
}

impl WireCatalog {
    pub fn new(tools: &[Tool], dialect: Dialect) -> Result<Self> {
        if let Some(max) = dialect.max_tools().filter(|max| tools.len() > *max) {
            return Err(too_many(tools, max));
        }
        let mut catalog = Self {
            words: catalog::words(tools),
            ..Self::default()
        };
        for (tool, name) in tools.iter().zip(aliases(tools, dialect)) {
            let Adapted {
                schema,
                keys,
                changes,
            } = adapt::adapt(tool.schema(), dialect).map_err(|why| {
                Failure::server(format!("the schema of `{}` {why}", tool.name()))
                    .hint("Simplify the schema, or leave the tool out with `mcp.exclude_tools`.")
            })?;
            if name != tool.name() {
                let message = format!(
                    "`{}` is shown to the model as `{name}`, so that its name is legal and unique",
                    tool.name()
                );
                catalog
                    .warnings
                    .push(Warning::new(WarningCode::NameAdapted, message));
            }
            if !changes.is_empty() {
                let message = format!(
                    "the schema of `{}` was adapted for this API: {}",
                    tool.name(),
                    text::list(changes, 10)
                );
                catalog
                    .warnings
                    .push(Warning::new(WarningCode::SchemaAdapted, message));
            }
            catalog.unadapted_names.push(tool.name().to_owned());
            catalog.tools.push(WireTool {
                name,
                description: tool.description().to_owned(),
                strict: tool.listed["strict"]
                    .as_bool()
                    .filter(|_| tool.server.is_none()),
                schema,
                keys,
            });
        }
        Ok(catalog)
    }

    /// The tool that the model means. Descriptions still use the names that we replaced, so those
    /// count too.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.tools
            .iter()
            .position(|tool| tool.name == name)
            .or_else(|| {
                let mut named = self
                    .unadapted_names
                    .iter()
                    .enumerate()
                    .filter(|(_, own)| *own == name);
                named
                    .next()
                    .filter(|_| named.next().is_none())
                    .map(|(index, _)| index)
            })
    }

    /// `name` as the API takes it in a request, whether or not it is a tool's.
    pub fn legal_name(&self, name: &str, dialect: Dialect) -> String {
        match self.find(name) {
            Some(index) => self.tools[index].name.clone(),
            None if dialect.accepts_name(name) => name.to_owned(),
            None => dialect::plain(name, true, ""),
        }
    }
}

/// A legal, unique name for each tool. One that is both already is never changed.
fn aliases(tools: &[Tool], dialect: Dialect) -> Vec<String> {
    let mut owners: HashMap<&str, usize> = HashMap::new();
    for tool in tools {
        *owners.entry(tool.name()).or_default() += 1;
    }
    let keeps = |tool: &Tool| owners[tool.name()] == 1 && dialect.accepts_name(tool.name());
    let mut taken: HashSet<String> = owners.keys().map(|name| name.to_string()).collect();
    let mut alias = |tool: &Tool| {
        let full = match &tool.server {
            Some(server) if owners[tool.name()] > 1 => format!("{server}__{}", tool.name()),
            _ => tool.name().to_owned(),
        };
        let whole = (full.chars().count() < NAME_LENGTH).then(|| dialect::plain(&full, true, ""));
        let hashed = (0..).map(|attempt| {
            dialect::plain(
                &full,
                true,
                &format!("_{}", &json::digest((&full, attempt))[..6]),
            )
        });
        whole
            .into_iter()
            .chain(hashed)
            .find(|name| taken.insert(name.clone()))
            .expect("the candidates never end")
    };
    tools
        .iter()
        .map(|tool| {
            if keeps(tool) {
                tool.name().to_owned()
            } else {
                alias(tool)
            }
        })
        .collect()
}

fn too_many(tools: &[Tool], max: usize) -> Failure {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for tool in tools {
        *counts
            .entry(tool.server.as_deref().unwrap_or("`tools`"))
            .or_default() += 1;
    }
    let counts = text::list(
        counts
            .iter()
            .map(|(server, count)| format!("{server}: {count}")),
        20,
    );
    Failure::config(format!(
        "Chat Completions takes at most {max} tools, and there are {} ({counts})",
        tools.len()
    ))
    .hint(
        "Choose among them with `mcp.tools` or `mcp.exclude_tools`, or use \
         `openai:responses:MODEL`.",
    )
}
