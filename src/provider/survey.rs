//! Looks at a provider's servers without calling a model or a tool.

use std::collections::HashMap;
use std::sync::Arc;

use super::resolved::ResolvedTest;
use super::response::describe;
use super::{Provider, Test};
use crate::catalog::{self, ServerCatalog, Tool};
use crate::config::{Isolation, ModelConfig};
use crate::failure::{Failure, Result, StopReason};
use crate::json;
use crate::mcp::{ServerOptions, Servers};
use crate::model::Model;
use crate::recording::Speaker;
use crate::syntax::late_vars::TODAY;
use crate::trace::{Trace, Warning};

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
pub struct Surveys {
    listings: HashMap<String, Result<Listing>>,
    runs_setup: bool,
}

impl Surveys {
    pub fn new(runs_setup: bool) -> Self {
        Self {
            listings: HashMap::new(),
            runs_setup,
        }
    }

    /// Whether a command that would come before the servers is not run.
    pub(super) fn skips_setup_of(&self, resolved: &ResolvedTest) -> bool {
        !self.runs_setup && !resolved.steps.before_servers().is_empty()
    }
}

impl Provider {
    pub(crate) async fn survey(&self, test: &Test, cache: &mut Surveys) -> Result<Survey> {
        self.survey_of(self.resolved(test).await?, test, cache)
            .await
    }

    pub(super) async fn survey_of(
        &self,
        resolved: ResolvedTest,
        test: &Test,
        cache: &mut Surveys,
    ) -> Result<Survey> {
        let (config, opening) = (&resolved.config, resolved.steps.before_servers());
        let mut settings = format!(
            "{:?}",
            (
                &config.mcp,
                opening,
                config.resources,
                config.prompts,
                config.is_proxied
            )
        );
        settings += &json::digest(test.env.without(&[]));
        if let Some(path) = resolved.sandbox_path() {
            settings = settings.replace(&path, "");
        }
        if !cache.listings.contains_key(&settings) {
            let listing = match resolved.needed_by_servers() {
                _ if cache.runs_setup && !opening.is_empty() => self.list_after_setup(test).await,
                Some(name) => Err(Failure::config(format!(
                    "the servers need `{name}` from `setup`"
                ))),
                None => self.list(&resolved, test).await,
            };
            cache.listings.insert(settings.clone(), listing);
        }
        let (catalogs, warnings) = cache.listings[&settings].clone().map_err(|mut failure| {
            if cache.skips_setup_of(&resolved) {
                failure = failure.hint("The commands that open `setup` were skipped. To run them, and `teardown` after, pass --setup.");
            }
            self.hidden(failure)
        })?;
        Ok(Survey {
            resolved,
            catalogs,
            warnings,
        })
    }

    async fn list_after_setup(&self, test: &Test) -> Result<Listing> {
        let mut run = self.new_run(test, self.resolved(test).await?, Trace::new());
        let ended = self
            .set_up(test, &mut run)
            .await
            .map(|()| StopReason::StepsOnly);
        let catalogs = run.servers.catalogs().to_vec();
        let ended = self.tear_down(test, &mut run, ended).await;
        let warnings = run.servers.close().await;
        ended.map(|_| (catalogs, warnings))
    }

    async fn list(&self, resolved: &ResolvedTest, test: &Test) -> Result<Listing> {
        let (config, specs) = (&resolved.config, self.specs(resolved, test)?);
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
