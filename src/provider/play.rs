//! Sets up one test's models, recording and servers, and plays its conversation.

use std::sync::Arc;

use super::resolved::ResolvedTest;
use super::run::TestRun;
use super::solution::{self, SolutionLoop};
use super::test::Test;
use super::{Provider, ignored};
use crate::client::Launch;
use crate::config::{self, Budget, Config, ModelConfig, RecordingMode, Today};
use crate::driver::user::SimulatedUser;
use crate::driver::{ClientLoop, ModelLoop, conversation};
use crate::expect::Bans;
use crate::failure::{Result, StopReason};
use crate::host::{Commands, ToolHost};
use crate::json;
use crate::mcp::{ServerOptions, Servers};
use crate::model::{Model, Surroundings};
use crate::recording::{Convention, Recorder, Speaker};
use crate::syntax::late_vars::TODAY;
use crate::trace::Trace;

/// Who plays the assistant.
enum Assistant {
    Model(Box<Model>),
    Client(Box<Launch>),
    Solution,
}

struct Models {
    under_test: Assistant,
    /// The simulated user's, if one plays.
    user: Option<Model>,
}

impl Provider {
    /// A run in which nothing has been opened or started yet.
    pub(super) fn new_run(&self, test: &Test, resolved: ResolvedTest, mut trace: Trace) -> TestRun {
        trace.sandbox = resolved.sandbox_path();
        trace.warn(resolved.warnings.clone());
        let options = ServerOptions::new(&resolved.config, &test.env, test.traceparent.clone());
        TestRun {
            servers: Servers::new(self.pool.clone(), options),
            recorder: Recorder::default(),
            commands: Commands::default(),
            user: None,
            lock: None,
            waited_for_lock_ms: 0,
            set_up: None,
            secrets: self.secrets().of_test(test.as_written()),
            step_under_way: Arc::default(),
            resolved,
            trace,
        }
    }

    /// All of a test but its `teardown`.
    pub(super) async fn play(&self, test: &Test, run: &mut TestRun) -> Result<StopReason> {
        // The models come before the recording is opened, so that it knows their secrets.
        let models = self.models(test, &run.resolved)?;
        self.open_recording(test, run)?;
        self.use_lists_as_recorded(test, run).await?;
        if let Some(models) = models.as_ref().filter(|_| !run.recorder.has_replies()) {
            match &models.under_test {
                Assistant::Model(model) => model.ready()?,
                Assistant::Client(launch) => launch.ready()?,
                Assistant::Solution => {}
            }
            if let Some(user) = &models.user {
                user.ready()
                    .map_err(|failure| failure.within("the simulated user"))?;
            }
        }
        set_today(run);
        self.set_up(test, run).await?;
        let reason = match models {
            Some(models) => self.converse(models, test, run).await?,
            None => StopReason::StepsOnly,
        };
        self.verify(run).await?;
        ignored::check_failed_steps(test, &run.trace.verify)?;
        Ok(reason)
    }

    async fn converse(&self, models: Models, test: &Test, run: &mut TestRun) -> Result<StopReason> {
        let config = &run.resolved.config;
        let as_recorded = test.as_recorded(&run.recorder);
        let opening = run.resolved.opening(as_recorded.as_ref().unwrap_or(test))?;
        let solution = (config.plays_solution()).then(|| {
            test.with_scope(&run.resolved.late, |scope| {
                solution::prepare(config, &opening, scope)
            })
        });
        let (turns, own_config) = solution.transpose()?.unzip();
        let config = own_config.as_ref().unwrap_or(config);
        let brief = config
            .user
            .as_ref()
            .and_then(|user| user.instructions.clone());
        run.user = models.user.zip(brief).map(|(model, brief)| {
            SimulatedUser::new(model, brief, run.trace.today.clone(), run.recorder.clone())
        });
        let bans = Bans::of(&test.expects(), &run.resolved.late);
        let forbids = |trace: &Trace, seq| bans.forbid(trace, seq);
        let caches = &self.caches;
        let mut host = ToolHost::new(
            config,
            &mut run.trace,
            &mut run.servers,
            &run.secrets,
            &caches.catalog,
        );
        host.forbids = &forbids;
        host.offer_tools()?;
        let (recorder, user) = (&run.recorder, run.user.as_ref());
        match &models.under_test {
            Assistant::Model(model) => {
                host.trace.settings_hash = model.settings_hash();
                let mut driver =
                    ModelLoop::new(model, recorder, &caches.wire, &opening, &mut host)?;
                conversation::play(&mut driver, &mut host, &opening, user).await
            }
            Assistant::Client(launch) => {
                let ledger = &self.models.ledger;
                let mut driver =
                    ClientLoop::start(launch, recorder, ledger, &opening, &mut host).await?;
                let ended = conversation::play(&mut driver, &mut host, &opening, user).await;
                driver.close().await;
                ended
            }
            Assistant::Solution => {
                host.trace.solution = true;
                let late = run.resolved.late.clone();
                let mut driver = SolutionLoop::new(turns.unwrap_or_default(), test, &bans, late);
                conversation::play(&mut driver, &mut host, &opening, None).await
            }
        }
    }

    fn open_recording(&self, test: &Test, run: &mut TestRun) -> Result<()> {
        let resolved = &run.resolved;
        let config = &resolved.config;
        // With no model, `replay` has nothing to take from a recording.
        let has_a_model = !config.is_steps_only() && !config.plays_solution();
        let is_needed = |mode| has_a_model || mode != RecordingMode::Replay;
        let Some(recording) = config.recording.as_ref().filter(|own| is_needed(own.mode)) else {
            return Ok(());
        };
        // Only to learn the servers' secrets. What is wrong with them is reported as they start.
        let _ = self.specs(resolved, test);
        run.recorder = Recorder::open(
            recording,
            &config.base_path,
            resolved.recording_id(test),
            &run.secrets,
            resolved.sandbox_path(),
        )?;
        if config.client.is_some() {
            run.recorder.note_client();
        }
        run.servers.recorder = run.recorder.clone();
        run.trace.recording = run.recorder.name();
        run.trace.offline = run.recorder.is_offline();
        run.trace.volatile = recording.volatile.clone();
        for (name, value) in test.grading.iter().flat_map(|grading| &grading.fixtures) {
            run.recorder.note_fixture(name, value);
        }
        Ok(())
    }

    /// An older recording may have been made with a test's lists in place of its provider's.
    async fn use_lists_as_recorded(&self, test: &Test, run: &mut TestRun) -> Result<()> {
        let shared = config::shared_lists(&self.config, &test.options);
        if shared.is_empty() || run.recorder.follows(Convention::AddedLists) {
            return Ok(());
        }
        let mut config = self.config.clone();
        config.retain(|key, _| !shared.contains(&key.as_str()));
        run.resolved = self.resolve_under(&config, test).await?;
        run.trace.sandbox = run.resolved.sandbox_path();
        self.open_recording(test, run)?;
        run.recorder.version(Convention::AddedLists);
        Ok(())
    }

    /// `None` for `model: none`.
    fn models(&self, test: &Test, resolved: &ResolvedTest) -> Result<Option<Models>> {
        let config = &resolved.config;
        if config.is_steps_only() {
            return Ok(None);
        }
        // A prompt that cannot be read should stop the test before anything is started.
        let opening = resolved.opening(test)?;
        if config.plays_solution() {
            test.with_scope(&resolved.late, |scope| config.solution(scope))?;
            return Ok(Some(Models {
                under_test: Assistant::Solution,
                user: None,
            }));
        }
        let under_test = if let Some(keys) = &config.client {
            ClientLoop::first_message(&opening)?;
            let launch = Launch::new(keys, config, &test.env, self.secrets())?;
            Assistant::Client(launch.into())
        } else {
            let model = self.speaker(Speaker::Model, config.model.clone(), config, test)?;
            ignored::check_instructions(config, &model)?;
            Assistant::Model(model.into())
        };
        let simulated = config.user.as_ref().filter(|_| config.has_simulated_user());
        let user = simulated.map(|user| {
            self.speaker(
                Speaker::User,
                user.model.or_inherit(&config.model),
                config,
                test,
            )
        });
        Ok(Some(Models {
            under_test,
            user: user
                .transpose()
                .map_err(|failure| failure.within("`user`"))?,
        }))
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
}

fn set_today(run: &mut TestRun) {
    let today = run.resolved.config.today;
    let Some(mut date) = today.date().map(|date| date.to_string()) else {
        return;
    };
    if today == Today::Real {
        date = run.recorder.today(date);
    }
    run.resolved.late.set(TODAY, date.as_str().into());
    run.trace.today = Some(date);
}
