//! The tool host: one test's servers as a single list of tools, and the calls to them.
//!
//! It applies the filters, the overlay, stubs and `readOnly`, checks arguments, runs `setup` and
//! `verify`, and enters every call in the trace. It knows no model, so any driver can use it.

mod calls;
mod catalog;
mod elicitation;
mod fixtures;
pub mod overlay;
mod primitives;
mod results;
mod send;
mod stubs;

use std::sync::Arc;

pub use calls::{CallRequest, CallTarget, PendingCall};
pub use catalog::{CatalogCache, CatalogInputs, ToolCatalog};
pub use elicitation::FormFiller;
pub use fixtures::{Phase, check_step, tool_of_step};
pub use stubs::check as check_stubs;

use crate::config::Config;
use crate::failure::Result;
use crate::mcp::Servers;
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
}

impl<'a> ToolHost<'a> {
    /// Runs `setup`, and makes the first catalog.
    pub async fn start(
        config: &'a Config,
        trace: &'a mut Trace,
        servers: &'a mut Servers,
        secrets: &'a Secrets,
        cache: &'a CatalogCache,
    ) -> Result<Self> {
        let mut host = Self {
            config,
            trace,
            servers,
            secrets,
            cache,
            catalog: Arc::default(),
        };
        host.servers.refresh().await?;
        host.run_setup().await?;
        host.use_catalog(CatalogInputs::first(config, host.servers.catalogs()).cached(cache)?);
        stubs::check(&config.stubs, &host.catalog)?;
        Ok(host)
    }

    /// The catalog as it was last listed.
    pub fn catalog(&self) -> Arc<ToolCatalog> {
        self.catalog.clone()
    }

    /// Asks the servers whether their lists have changed, and returns the new catalog if so.
    pub async fn list(&mut self) -> Result<Option<Arc<ToolCatalog>>> {
        if !self.servers.refresh().await? {
            return Ok(None);
        }
        self.use_catalog(
            CatalogInputs::later(self.config, self.servers.catalogs()).cached(self.cache)?,
        );
        Ok(Some(self.catalog()))
    }

    /// Runs `verify`. A server that has died since its last call breaks the run here.
    pub async fn finish(mut self) -> Result<()> {
        self.run_verify().await?;
        self.servers.check_alive()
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

#[cfg(test)]
pub mod testing;
