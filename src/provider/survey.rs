//! Looks at a provider's servers without calling a model or a tool.

use std::collections::HashMap;
use std::sync::Arc;

use super::scene::Scene;
use super::{Provider, Test, describe};
use crate::catalog::{self, Tool};
use crate::config::{Isolation, ModelConfig};
use crate::failure::{Failure, Result};
use crate::json;
use crate::mcp::spec::Timeouts;
use crate::mcp::{Offer, Servers, Wanted};
use crate::model::Model;
use crate::recording::{Speaker, Tape};
use crate::trace::Warning;

pub struct Survey {
    pub scene: Scene,
    pub offers: Vec<Arc<Offer>>,
    pub warnings: Vec<Warning>,
}

impl Survey {
    /// The servers' tools, or the fixed ones when there is no server. Secrets in them are hidden.
    pub fn tools(&self, provider: &Provider) -> Result<Vec<Tool>> {
        let mut tools = match self.scene.config.tools.as_ref().filter(|_| self.offers.is_empty()) {
            Some(fixed) => catalog::read_tools(fixed)?,
            None => self.offers.iter().flat_map(|offer| offer.tools.clone()).collect(),
        };
        tools.iter_mut().for_each(|tool| provider.secrets().hide_in(&mut tool.listed));
        Ok(tools)
    }
}

/// What servers with the same settings have offered before.
pub type Seen = HashMap<String, Result<(Vec<Arc<Offer>>, Vec<Warning>)>>;

impl Provider {
    pub async fn survey(&self, test: &Test, seen: &mut Seen) -> Result<Survey> {
        let survey = async {
            let scene = self.scene(test).await?;
            let (config, specs) = (&scene.config, self.specs(&scene, test)?);
            let settings = json::to_text((&specs, config.resources, config.prompts));
            let key = scene
                .sandbox_path()
                .map_or_else(|| json::digest(&settings), |path| json::digest(settings.replace(&path, "")));
            if !seen.contains_key(&key) {
                let mut servers = Servers::new(
                    self.pool.clone(),
                    Isolation::Test,
                    Timeouts::new(&config.mcp.clone().unwrap_or_default(), &test.env),
                    None,
                );
                let wanted = Wanted { resources: config.resources, prompts: config.prompts };
                let listed = async {
                    servers.connect(specs).await?;
                    servers.refresh(wanted, &Tape::default()).await.map(|_| servers.offers().to_vec())
                };
                let listed = listed.await;
                let warnings = servers.close().await;
                seen.insert(key.clone(), listed.map(|offers| (offers, warnings)));
            }
            let (offers, warnings) = seen[&key].clone()?;
            Ok(Survey { scene, offers, warnings })
        };
        survey.await.map_err(|failure| self.hidden(failure))
    }

    pub async fn scene(&self, test: &Test) -> Result<Scene> {
        self.read(test).await.map_err(|failure| self.hidden(failure))
    }

    pub fn model(&self, keys: ModelConfig, test: &Test) -> Result<Model> {
        Model::new(keys, Speaker::Model, None, &test.env, &self.pool.secrets, self.models.clone())
            .map_err(|failure| self.hidden(failure))
    }

    /// The failure as it may be printed.
    pub fn hidden(&self, failure: Failure) -> Failure {
        Failure { message: describe(&failure, &self.pool.secrets), hint: None, ..failure }
    }

    pub fn secrets(&self) -> &crate::secrets::Secrets {
        &self.pool.secrets
    }
}
