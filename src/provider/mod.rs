//! The provider: one test in, one response out. It never fails; a failure is part of the response.

pub mod catalogs;
pub mod plan;
mod response;
pub mod scene;
mod spans;
pub mod survey;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use catalogs::{Kept, Source};
pub use response::{Response, describe};
use scene::Scene;
pub use scene::Test;

use crate::config::{Config, Env, Output};
use crate::conversation::toolbox::Shelf;
use crate::conversation::user::Simulator;
use crate::conversation::{self, Stage};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::json::Object;
use crate::mcp::spec::{Settings, Spec, Timeouts};
use crate::mcp::{Pool, Servers};
use crate::memo::Memo;
use crate::model::{self, Model};
use crate::recording::{Speaker, Tape, prune};
use crate::trace::Trace;

#[derive(Default)]
pub struct Provider {
    config: Object,
    pool: Arc<Pool>,
    models: Arc<model::Shared>,
    /// The environment whose secrets were last learned.
    searched: Memo<Env, ()>,
    specs: Memo<Settings, Vec<Arc<Spec>>>,
    shelf: Shelf,
    kept: Memo<Source, Kept>,
    /// The catalogs' hashes and the servers' instructions that one of our results already carries.
    published: Mutex<HashSet<String>>,
}

/// What a test holds. It outlives the conversation, so that a failure or an abort still finds the trace.
#[derive(Default)]
struct Run {
    trace: Trace,
    definitions: Arc<Vec<Value>>,
    tape: Tape,
    user: Option<Simulator>,
    servers: Option<Servers>,
    scene: Option<Scene>,
}

impl Provider {
    pub fn new(config: Object) -> Self {
        Self { config, ..Self::default() }
    }

    pub async fn call(&self, test: Test, abort: CancellationToken) -> Response {
        let started = Instant::now();
        let mut run = Run { trace: Trace { test_key: test.key(), ..Trace::new() }, ..Run::default() };
        let ended = tokio::select! {
            biased;
            () = abort.cancelled() => Err(Failure::new(Fault::Run, "the test was aborted").stopping(StopReason::Aborted)
                .hint("promptfoo was interrupted, or its `timeoutMs` ran out. The trace so far is kept.")),
            ended = AssertUnwindSafe(Box::pin(self.play(&test, &mut run, started))).catch_unwind() => ended.unwrap_or_else(|panic| Err(bug(&*panic))),
        };
        let latency = started.elapsed();
        let mut response = self.finish(&test, run, ended).await;
        response.latency_ms = Some(latency.as_millis() as u64);
        response
    }

    /// The response for a request that could not even be read.
    pub fn refuse(failure: Failure) -> Response {
        let secrets = crate::secrets::Secrets::default();
        let mut trace = Trace { stop_reason: failure.stop, fault: Some(failure.fault), ..Trace::new() };
        trace.finish(&secrets);
        Response::new(trace, None, Some(failure), &secrets)
    }

    /// Stops the shared servers. The provider can still be used afterwards.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    async fn read(&self, test: &Test) -> Result<Scene> {
        self.searched.get(test.env.clone(), |env| {
            let long = env.iter().filter(|(_, value)| value.len() >= 8);
            long.for_each(|(name, value)| self.pool.secrets.add_named(name, value));
        });
        Scene::new(&self.config, test).await
    }

    fn specs(&self, scene: &Scene, test: &Test) -> Result<Vec<Arc<Spec>>> {
        let Some(settings) = scene.servers(&test.env) else { return Ok(Vec::new()) };
        self.specs.try_get(settings, |settings| Spec::all(settings, &self.pool.secrets))
    }

    async fn play(&self, test: &Test, run: &mut Run, started: Instant) -> Result<StopReason> {
        let secrets = &self.pool.secrets;
        let scene = run.scene.insert(self.read(test).await?);
        let config = &scene.config;
        run.trace.sandbox = scene.sandbox_path();
        let opening = scene.opening(test)?;

        let new_model =
            |keys, speaker| Model::new(keys, speaker, config.budget, &test.env, secrets, self.models.clone());
        let model = new_model(config.model.clone(), Speaker::Model)?;
        let user = config
            .user
            .as_ref()
            .and_then(|user| Some((user, user.instructions.clone()?)))
            .filter(|_| config.execute != Some(false));
        let user = user.map(|(user, brief)| {
            new_model(user.model.or_inherit(&config.model), Speaker::User).map(|model| (model, brief))
        });
        let user = user.transpose().map_err(|failure| failure.within("`user`"))?;
        // Read before the recording is opened, so that it knows their secrets. Offline needs none of them.
        let specs = self.specs(scene, test);
        if let Some(recording) = &config.recording {
            run.tape =
                Tape::open(recording, &config.base_path, scene.subject(test), secrets, scene.sandbox_path())?;
            run.trace.recording = run.tape.name();
        }
        if !run.tape.has_replies() {
            model.ready()?;
            user.iter()
                .try_for_each(|(model, _)| model.ready())
                .map_err(|failure| failure.within("the simulated user"))?;
        }
        run.user = user.map(|(model, brief)| Simulator::new(model, brief));

        let timeouts = Timeouts::new(&config.mcp.clone().unwrap_or_default(), &test.env);
        let servers = run.servers.insert(Servers::new(
            self.pool.clone(),
            config.isolation,
            timeouts,
            test.traceparent.clone(),
        ));
        servers.needs_state = !config.setup.is_empty() || !config.verify.is_empty();
        // A server that resets its data as it starts would undo what those steps rely on.
        servers.prestart = !servers.needs_state && config.mcp.iter().all(|mcp| mcp.prestart != Some(false));
        if !run.tape.is_offline() {
            servers.connect(specs?).await?;
        }
        let (user, tape) = (run.user.as_ref(), &run.tape);
        let stage = Stage {
            config,
            model: &model,
            user,
            servers,
            tape,
            secrets,
            shelf: &self.shelf,
            trace: &mut run.trace,
            definitions: &mut run.definitions,
            started,
        };
        conversation::run(stage, opening).await
    }

    async fn finish(&self, test: &Test, run: Run, ended: Result<StopReason>) -> Response {
        let Run { mut trace, definitions, tape, user, servers, scene } = run;
        let secrets = &self.pool.secrets;
        if let Some(servers) = servers {
            servers.close().await.into_iter().for_each(|warning| trace.warn(warning));
        }
        let output = scene.as_ref().and_then(|scene| output_of(&scene.config, user.is_some()));
        let model = scene.as_ref().and_then(|scene| scene.config.model.model.clone()).unwrap_or_default();
        let fault = ended.as_ref().err().map(|failure| failure.fault);
        let recording = tape.path();
        let saved = match tape.is_on() || trace.sandbox.is_some() {
            false => Ok(()),
            true => {
                let on_disk = tokio::task::spawn_blocking(move || {
                    drop(scene);
                    tape.save(fault)
                });
                on_disk.await.unwrap_or_else(|error| Err(bug(&error.to_string())))
            }
        };
        let mut ended = ended.and_then(|stop| saved.map(|()| stop));
        if let Some(log) = test.env.get(prune::LOG_VARIABLE) {
            let broke = ended.as_ref().err().filter(|failure| failure.fault != Fault::Model);
            ended = prune::log(log.as_ref(), recording, broke.map(|failure| describe(failure, secrets)))
                .and(ended);
        }

        trace.stop_reason = ended.as_ref().map_or_else(|failure| failure.stop, |stop| *stop);
        trace.fault = ended.as_ref().err().map(|failure| failure.fault);
        if let Some(user) = user {
            (trace.usage.user, trace.user_instructions) = (user.usage(), Some(user.brief));
        }
        let source = Source::new(definitions, secrets, trace.sandbox.clone());
        let Kept { hash, definitions } = self.kept.get(source, |source| source.keep(secrets));
        trace.catalog.hash = hash;
        trace.finish(secrets);

        let is_new = |words: &str| {
            let mut published = self.published.lock();
            !published.contains(words) && published.insert(words.to_owned())
        };
        let has_new_tools = !trace.catalog.tools.is_empty() && is_new(&trace.catalog.hash);
        let instructions = trace.instructions().filter(|text| is_new(text)).map(str::to_owned);
        let spans = test.traceparent.as_ref().map(|_| spans::of(&trace, &model));
        let mut response = Response::new(trace, output, ended.err(), secrets);
        response.spans = spans;
        response.tools = test.wants_tools.then(|| catalogs::for_promptfoo(&definitions));
        response.metadata.tool_definitions = has_new_tools.then_some(definitions);
        response.metadata.server_instructions = instructions;
        response
    }
}

fn output_of(config: &Config, has_simulator: bool) -> Option<Output> {
    let has_script =
        config.user.as_ref().is_some_and(|user| !user.turns.is_empty()) && config.execute != Some(false);
    match config.output {
        Some(output) => Some(output),
        None if has_simulator || has_script => Some(Output::Transcript),
        None => config.executes().then_some(Output::Text),
    }
}

fn bug(panic: &(dyn std::any::Any + Send)) -> Failure {
    let said =
        panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Failure::new(Fault::Run, format!("promptfoo-mcp-eval itself failed: {}", said.unwrap_or("a panic")))
        .hint("This is a bug of ours, not of the model or the server. Please report it.")
}
