//! Looks at a provider's servers without calling a model or a tool.

use std::collections::HashMap;
use std::sync::Arc;

use super::resolved::ResolvedTest;
use super::response::describe;
use super::{Provider, Test};
use crate::catalog::{self, ServerCatalog, Tool};
use crate::config::{Config, Isolation, ModelConfig};
use crate::failure::{Failure, Result};
use crate::json;
use crate::mcp::spec::Spec;
use crate::mcp::{ServerOptions, Servers};
use crate::model::Model;
use crate::recording::Speaker;
use crate::syntax::late_vars::TODAY;
use crate::trace::Warning;

pub struct Survey {
    pub resolved: ResolvedTest,
    pub catalogs: Vec<Arc<ServerCatalog>>,
    pub warnings: Vec<Warning>,
}

impl Survey {
    /// The servers' tools, or the fixed ones when there is no server. Secrets in them are hidden.
    pub fn tools(&self, provider: &Provider) -> Result<Vec<Tool>> {
        let mut tools = match self
            .resolved
            .config
            .tools
            .as_ref()
            .filter(|_| self.catalogs.is_empty())
        {
            Some(fixed) => catalog::read_tools(fixed)?,
            None => self
                .catalogs
                .iter()
                .flat_map(|catalog| catalog.tools.clone())
                .collect(),
        };
        for tool in &mut tools {
            provider.secrets().hide_in(&mut tool.listed);
        }
        Ok(tools)
    }
}

type Listing = (Vec<Arc<ServerCatalog>>, Vec<Warning>);

/// What servers with the same settings have listed before.
pub type SurveyCache = HashMap<String, Result<Listing>>;

impl Provider {
    pub(crate) async fn survey(&self, test: &Test, cache: &mut SurveyCache) -> Result<Survey> {
        self.survey_of(self.resolved(test).await?, test, cache)
            .await
    }

    pub(super) async fn survey_of(
        &self,
        resolved: ResolvedTest,
        test: &Test,
        cache: &mut SurveyCache,
    ) -> Result<Survey> {
        if let Some(name) = resolved.needed_by_servers() {
            return Err(Failure::config(format!(
                "the servers need `{name}` from `setup`, which only a test runs"
            ))
            .hint("Start the server yourself, and give its URL or its command."));
        }
        let config = &resolved.config;
        let specs = self
            .specs(&resolved, test)
            .map_err(|failure| self.hidden(failure))?;
        let mut settings =
            json::to_text((&specs, config.resources, config.prompts, config.is_proxied));
        if let Some(path) = resolved.sandbox_path() {
            settings = settings.replace(&path, "");
        }
        let key = json::digest(settings);
        if !cache.contains_key(&key) {
            cache.insert(key.clone(), self.list(specs, config, test).await);
        }
        let (catalogs, warnings) = cache[&key]
            .clone()
            .map_err(|failure| self.hidden(failure))?;
        Ok(Survey {
            resolved,
            catalogs,
            warnings,
        })
    }

    async fn list(&self, specs: Vec<Arc<Spec>>, config: &Config, test: &Test) -> Result<Listing> {
        let options = ServerOptions {
            isolation: Isolation::Test,
            needs_state: false,
            prestart: false,
            ..ServerOptions::new(config, &test.env, None)
        };
        let mut servers = Servers::new(self.pool.clone(), options);
        let listing = async {
            servers.connect(specs).await?;
            servers.refresh().await?;
            Ok(servers.catalogs().to_vec())
        };
        let listed: Result<_> = listing.await;
        let warnings = servers.close().await;
        Ok((listed?, warnings))
    }

    pub(crate) async fn resolved(&self, test: &Test) -> Result<ResolvedTest> {
        let hidden = |failure| self.hidden(failure);
        let mut resolved = self.resolve(test).await.map_err(hidden)?;
        if let Some(date) = resolved.config.today.date() {
            resolved.late.set(TODAY, date.to_string().into());
            resolved.fill_late_vars(test).map_err(hidden)?;
        }
        Ok(resolved)
    }

    pub(crate) fn model(&self, keys: ModelConfig, test: &Test) -> Result<Model> {
        Model::new(keys, Speaker::Model, self.surroundings(test))
            .map_err(|failure| self.hidden(failure))
    }

    /// The failure as it may be printed.
    pub(crate) fn hidden(&self, failure: Failure) -> Failure {
        Failure {
            message: describe(&failure, &self.pool.secrets),
            hint: None,
            ..failure
        }
    }
}
