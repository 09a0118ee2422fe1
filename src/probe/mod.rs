//! Finds out what a client does to a server's words and to results, from the requests that it sends to a model.

mod findings;
mod requests;
pub mod results;
mod schema_diff;
mod stand_in;

pub use findings::{Finding, Kind, Verdict};
pub use stand_in::StandIn;

use std::sync::Arc;

use crate::catalog::{ServerCatalog, Tool};
use crate::host::FIXED_TOOLS;

/// A server in its own words.
pub struct Original {
    name: String,
    instructions: String,
    tools: Vec<Tool>,
}

impl Original {
    /// With no server, the tools are those of a file.
    pub fn all(catalogs: &[Arc<ServerCatalog>], tools: Vec<Tool>) -> Vec<Self> {
        if catalogs.is_empty() {
            return vec![Self {
                name: FIXED_TOOLS.into(),
                instructions: String::new(),
                tools,
            }];
        }
        let original = |catalog: &Arc<ServerCatalog>| Self {
            name: catalog.server.clone(),
            instructions: catalog.instructions.clone(),
            tools: catalog.tools.clone(),
        };
        catalogs.iter().map(original).collect()
    }
}
