//! Sets up one test's models, recording and servers, and plays its conversation.

use super::test::{ResolvedTest, Test};
use super::{Provider, ignored};
use crate::config::{Budget, Config, ModelConfig};
use crate::driver::user::SimulatedUser;
use crate::driver::{ModelLoop, conversation};
use crate::failure::{Result, StopReason};
use crate::host::ToolHost;
use crate::json;
use crate::mcp::{ServerOptions, Servers};
use crate::model::{Model, Surroundings};
use crate::recording::{Recorder, Speaker};
use crate::trace::Trace;

/// What a test holds. It outlives the conversation, so that a failure or an abort still finds the
/// trace.
#[derive(Default)]
pub(super) struct TestRun {
    pub trace: Trace,
    pub recorder: Recorder,
    pub user: Option<SimulatedUser>,
    pub servers: Option<Servers>,
    pub resolved: Option<ResolvedTest>,
}

impl TestRun {
    pub fn new(test: &Test) -> Self {
        let mut trace = Trace::new();
        trace.test_key = Some(test.key());
        Self {
            trace,
            ..Self::default()
        }
    }
}

impl Provider {
    pub(super) async fn play(&self, test: &Test, run: &mut TestRun) -> Result<StopReason> {
        let resolved = run.resolved.insert(self.resolve(test).await?);
        let config = &resolved.config;
        run.trace.sandbox = resolved.sandbox_path();
        run.trace.warn(resolved.warnings.clone());
        let opening = resolved.opening(test)?;

        // These come before the recording is opened, so that it knows their secrets.
        let model = self.speaker(Speaker::Model, config.model.clone(), config, test)?;
        ignored::check_instructions(config, &model)?;
        let user = self.user_model(config, test)?;
        let specs = self.specs(resolved, test);
        if let Some(recording) = &config.recording {
            let id = resolved.recording_id(test);
            run.recorder = Recorder::open(
                recording,
                &config.base_path,
                id,
                self.secrets(),
                resolved.sandbox_path(),
            )?;
            run.trace.recording = run.recorder.name();
            run.trace.volatile = recording.volatile.clone();
        }
        if !run.recorder.has_replies() {
            model.ready()?;
            if let Some((model, _)) = &user {
                model
                    .ready()
                    .map_err(|failure| failure.within("the simulated user"))?;
            }
        }
        run.user =
            user.map(|(model, brief)| SimulatedUser::new(model, brief, run.recorder.clone()));

        let options = ServerOptions::new(config, &test.env, test.traceparent.clone());
        let servers = run.servers.insert(Servers::new(
            self.pool.clone(),
            options,
            run.recorder.clone(),
        ));
        // Offline, a server's settings need not even be complete.
        if !run.recorder.is_offline() {
            servers.connect(specs?).await?;
        }

        let caches = &self.caches;
        let mut host = ToolHost::start(
            config,
            &mut run.trace,
            servers,
            self.secrets(),
            &caches.catalog,
        )
        .await?;
        let mut driver = ModelLoop::new(&model, &run.recorder, &caches.wire, &opening, &mut host)?;
        let reason =
            conversation::play(&mut driver, &mut host, &opening, run.user.as_ref()).await?;
        host.finish().await?;
        Ok(reason)
    }

    fn speaker(
        &self,
        speaker: Speaker,
        keys: ModelConfig,
        config: &Config,
        test: &Test,
    ) -> Result<Model> {
        let around = Surroundings {
            budget: config.budget.unwrap_or_default(),
            dump: config.dump.clone(),
            ..self.surroundings(test)
        };
        Model::new(keys, speaker, around)
    }

    /// For a model that is asked outside any test's config.
    pub(super) fn surroundings(&self, test: &Test) -> Surroundings {
        Surroundings {
            budget: Budget::default(),
            dump: test.env.get("MCP_EVAL_DUMP").map(Into::into),
            test: test.title(),
            folder: self
                .config
                .get("basePath")
                .map(json::str_of)
                .unwrap_or_default()
                .into(),
            env: test.env.clone(),
            secrets: self.secrets().clone(),
            shared: self.models.clone(),
        }
    }

    /// The simulated user's model and brief, if one plays in this test.
    fn user_model(&self, config: &Config, test: &Test) -> Result<Option<(Model, String)>> {
        let Some(user) = config.user.as_ref().filter(|_| !config.asks_once()) else {
            return Ok(None);
        };
        let Some(brief) = user.instructions.clone() else {
            return Ok(None);
        };
        let model = self.speaker(
            Speaker::User,
            user.model.or_inherit(&config.model),
            config,
            test,
        );
        Ok(Some((
            model.map_err(|failure| failure.within("`user`"))?,
            brief,
        )))
    }
}
