//! The tool host: one test's servers as a single list of tools, and the calls to them.
//!
//! It applies the filters, the overlay, stubs and `readOnly`, checks arguments, runs the steps
//! of `setup` and the like, and enters every call in the trace. It knows no model, so any driver can use it.

mod calls;
mod catalog;
mod command;
mod elicitation;
mod helpers;
pub mod overlay;
mod primitives;
mod read_only;
mod results;
mod search;
mod send;
mod served;
mod steps;
mod stubs;

use std::sync::Arc;

pub use calls::{CallRequest, CallTarget, PendingCall};
pub use catalog::{CatalogCache, CatalogInputs, ToolCatalog};
pub use command::Commands;
pub use elicitation::FormFiller;
pub use results::CallResult;
pub use served::{FIXED_TOOLS, NamedCall, Served};
pub use steps::{check_arguments_of_step, tool_of_step};

use serde_json::Value;

use crate::config::Config;
use crate::content::text_of;
use crate::failure::Result;
use crate::mcp::Servers;
use crate::recording::Convention;
use crate::redact::Secrets;
use crate::trace::{CatalogNames, Trace};

/// The servers and the trace are borrowed, so that the caller still has them after an abort.
pub struct ToolHost<'a> {
    pub config: &'a Config,
    pub trace: &'a mut Trace,
    servers: &'a mut Servers,
    secrets: &'a Secrets,
    cache: &'a CatalogCache,
    catalog: Arc<ToolCatalog>,
    /// A search has come since the catalog was made.
    has_searched: bool,
    /// Whether the test forbids the call with this `seq`.
    pub forbids: &'a (dyn Fn(&Trace, u32) -> bool + Sync),
}

impl<'a> ToolHost<'a> {
    /// It can run steps at once, and take a driver's calls after [`Self::offer_tools`].
    pub fn new(
        config: &'a Config,
        trace: &'a mut Trace,
        servers: &'a mut Servers,
        secrets: &'a Secrets,
        cache: &'a CatalogCache,
    ) -> Self {
        Self {
            config,
            trace,
            servers,
            secrets,
            cache,
            catalog: Arc::default(),
            has_searched: false,
            forbids: &|_, _| false,
        }
    }

    /// Makes the first catalog.
    pub fn offer_tools(&mut self) -> Result<()> {
        let inputs = CatalogInputs::first(self.config, self.servers.catalogs());
        self.use_catalog(inputs.cached(self.cache)?);
        check_against(self.config, &self.catalog)
    }

    /// The catalog as it was last listed.
    pub fn catalog(&self) -> Arc<ToolCatalog> {
        self.catalog.clone()
    }

    /// Returns the new catalog if a server's lists have changed, or a search may have added to it.
    pub async fn list(&mut self) -> Result<Option<Arc<ToolCatalog>>> {
        let has_searched = std::mem::take(&mut self.has_searched);
        if !self.servers.refresh().await? && !has_searched {
            return Ok(None);
        }
        let inputs =
            CatalogInputs::later(self.config, self.servers.catalogs(), &self.trace.searches);
        self.use_catalog(inputs.cached(self.cache)?);
        Ok(Some(self.catalog()))
    }

    /// Before the result is cut, stored or shown.
    fn learn_secrets(&self, name: &str, result: &CallResult, sent: &Value) {
        let mut found = self
            .secrets
            .new_in_result(name, &text_of(&result.parts).into(), sent);
        found.extend(
            (result.structured.iter())
                .flat_map(|data| self.secrets.new_in_result(name, data, sent)),
        );
        // A person types their own password into a real client. A recording could not give it back.
        if self.config.is_proxied && !self.servers.recorder.is_on() {
            found.extend(self.secrets.new_in_result(name, sent, &Value::Null));
        }
        if !found.is_empty() && self.servers.recorder.follows(Convention::PrivateValues) {
            self.secrets.keep_private(found);
        }
    }

    /// The trace keeps every tool that was ever on offer, in the words that were read first.
    fn use_catalog(&mut self, catalog: Arc<ToolCatalog>) {
        let seen = self
            .trace
            .tool_definitions
            .get_or_insert_with(|| catalog.definitions.clone());
        if !Arc::ptr_eq(seen, &catalog.definitions) {
            for definition in catalog.definitions.iter() {
                if !seen.iter().any(|known| known.name == definition.name) {
                    Arc::make_mut(seen).push(definition.clone());
                }
            }
        }
        let tools = seen
            .iter()
            .map(|definition| definition.name.clone())
            .collect();
        self.trace.catalog = CatalogNames {
            tools,
            ..catalog.names.clone()
        };
        let outcomes = self.trace.possible_outcomes.get_or_insert_default();
        outcomes.0.extend(catalog.possible_outcomes(self.config).0);
        self.trace.warn(catalog.warnings.clone());
        self.catalog = catalog;
    }
}

/// Checks what the config says about the model's calls: the stubs, and what `readOnly` allows.
pub fn check_against(config: &Config, catalog: &ToolCatalog) -> Result<()> {
    stubs::check(&config.stubs, catalog.tools())?;
    read_only::check(&config.allowed, catalog.tools())
}

#[cfg(test)]
pub mod testing;
