//! The catalogs that runs were offered. Thousands of runs share one, and only the first of them may
//! carry its words.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::json;
use crate::trace::{ToolDefinition, Trace};

#[derive(Default)]
pub struct Catalog {
    pub names: Vec<String>,
    /// Those of `names` that are of the user's other servers.
    pub neighbours: Vec<String>,
    definitions: OnceLock<Arc<Vec<ToolDefinition>>>,
}

impl Catalog {
    /// None when the row that had them is not among the results.
    pub fn definitions(&self) -> &[ToolDefinition] {
        self.definitions.get().map_or(&[], |all| all.as_slice())
    }

    pub fn definition(&self, tool: &str) -> Option<&ToolDefinition> {
        self.definitions().iter().find(|one| one.name == tool)
    }
}

#[derive(Default)]
pub struct Catalogs(HashMap<String, Arc<Catalog>>);

impl Catalogs {
    pub fn of(&mut self, trace: &Trace) -> Arc<Catalog> {
        let key = match &*trace.catalog.hash {
            "" => json::digest((&trace.catalog.tools, &trace.tool_definitions)),
            hash => hash.to_owned(),
        };
        let catalog = self.0.entry(key).or_insert_with(|| {
            Arc::new(Catalog {
                names: trace.catalog.tools.clone(),
                neighbours: trace.catalog.neighbours.clone(),
                definitions: OnceLock::new(),
            })
        });
        if let Some(definitions) = &trace.tool_definitions {
            catalog.definitions.get_or_init(|| definitions.clone());
        }
        catalog.clone()
    }
}

/// Each catalog once, in the order of first use.
pub fn distinct<'a>(catalogs: impl IntoIterator<Item = &'a Arc<Catalog>>) -> Vec<&'a Catalog> {
    let mut seen = std::collections::HashSet::new();
    catalogs
        .into_iter()
        .filter(|catalog| seen.insert(Arc::as_ptr(catalog)))
        .map(Arc::as_ref)
        .collect()
}
