//! The provider: one test in, one response out. It never fails; a failure is part of the response.

mod catalogs;
mod finish;
mod fixtures;
mod idle;
mod ignored;
mod late;
mod lock;
mod old_output;
pub(crate) mod plan;
mod play;
pub(crate) mod proxied;
mod resolved;
mod response;
mod run;
mod solution;
mod spans;
pub(crate) mod survey;
mod test;
mod written;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use catalogs::MaskedCatalogCache;
use resolved::ResolvedTest;
pub use response::Response;
pub use test::Test;
use written::Written;

use crate::catalog::ServerCatalog;
use crate::config::{Env, RecordingMode};
use crate::driver::WireCache;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::host::CatalogCache;
use crate::json::{self, Object};
use crate::mcp::Pool;
use crate::mcp::spec::{Settings, Spec};
use crate::model;
use crate::redact::Secrets;
use crate::runtime::cache::Cache;
use crate::trace::Trace;

/// How long an abort waits for a step of `setup`.
const STEP_GRACE: Duration = Duration::from_secs(3);

static RUNNING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

#[derive(Default)]
pub struct Provider {
    config: Object,
    pool: Arc<Pool>,
    models: Arc<model::Shared>,
    caches: Caches,
    /// The catalogs' hashes and the servers' instructions that one of our results already carries.
    published: Mutex<HashSet<String>>,
    /// Of the results that hide something of their own, by a digest of their test and transcript.
    private: Mutex<HashMap<String, Secrets>>,
}

/// Work that the next test nearly always wants again.
#[derive(Default)]
struct Caches {
    /// The environment whose secrets were last learned.
    searched_env: Cache<Env, ()>,
    written: OnceLock<Written>,
    specs: Cache<Settings, Vec<Arc<Spec>>>,
    checked_listing: Cache<Arc<ServerCatalog>, ()>,
    catalog: CatalogCache,
    wire: WireCache,
    masked_catalog: MaskedCatalogCache,
}

impl Provider {
    pub fn new(config: Object) -> Self {
        Self {
            config,
            ..Self::default()
        }
    }

    pub async fn call(&self, test: Test, abort: CancellationToken) -> Response {
        let _running = RUNNING.token();
        let (response, must_start_over) = self.run(&test, None, &abort).await;
        if must_start_over {
            return self.run(&test, Some(RecordingMode::Record), &abort).await.0;
        }
        response
    }

    /// The response, and whether the recording asks for the test to be run again.
    async fn run(
        &self,
        test: &Test,
        mode: Option<RecordingMode>,
        abort: &CancellationToken,
    ) -> (Response, bool) {
        let mut trace = Trace::new();
        trace.test_key = Some(test.key());
        let mut run = match unless_stopped(self.resolve(test), abort.cancelled()).await {
            Ok(resolved) => self.new_run(test, resolved, trace),
            Err(failure) => return (self.finish_unread(test, trace, failure), false),
        };
        if let Some((recording, mode)) = run.resolved.config.recording.as_mut().zip(mode) {
            recording.mode = mode;
        }
        let step_under_way = run.step_under_way.clone();
        let stopped = async {
            abort.cancelled().await;
            let _ = tokio::time::timeout(STEP_GRACE, step_under_way.lock()).await;
        };
        let ended = unless_stopped(self.play(test, &mut run), stopped).await;
        let latency_ms = run.trace.elapsed_ms() - run.waited_for_lock_ms;
        let ended = unless_stopped(
            self.tear_down(test, &mut run, ended),
            std::future::pending(),
        )
        .await;
        let must_start_over = run.recorder.must_start_over() && !abort.is_cancelled();
        let mut response = self.finish(test, run, ended).await;
        response.latency_ms = Some(latency_ms);
        (response, must_start_over)
    }

    /// The response for a request that could not even be read.
    pub fn refuse(failure: Failure) -> Response {
        Response::of_failure(Trace::new(), failure, &Secrets::default())
    }

    /// Stops the shared servers. The provider can still be used afterwards.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// The credentials that this provider has come across.
    pub fn secrets(&self) -> &Secrets {
        &self.pool.secrets
    }

    /// Those, and what else is hidden in this result of ours.
    pub fn secrets_of(&self, metadata: &serde_json::Value) -> Secrets {
        let key = json::digest((&metadata["testKey"], &metadata["transcript"]));
        self.private
            .lock()
            .get(&key)
            .unwrap_or(self.secrets())
            .clone()
    }

    /// Waits for the tests that are still running, as they may be in their `teardown`. For the end of
    /// the process, once they have been aborted.
    pub fn wait_for_tests() {
        for waited in (0..).take_while(|_| !RUNNING.is_empty()) {
            if waited == 100 {
                eprintln!("mcp-eval is waiting for `teardown`. Press Ctrl-C to leave it undone.");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    async fn resolve(&self, test: &Test) -> Result<ResolvedTest> {
        self.resolve_under(&self.config, test).await
    }

    async fn resolve_under(&self, config: &Object, test: &Test) -> Result<ResolvedTest> {
        let folder = Path::new(config.get("basePath").map_or("", json::str_of));
        let written = self.caches.written.get_or_init(|| Written::read(folder));
        self.caches.searched_env.get(test.env.clone(), |env| {
            env.tell(self.secrets());
            for name in &written.key_variables {
                self.secrets().add(name, env.get(name).unwrap_or_default());
            }
        });
        ResolvedTest::new(config, test, written).await
    }

    fn specs(&self, resolved: &ResolvedTest, test: &Test) -> Result<Vec<Arc<Spec>>> {
        let Some(settings) = resolved.servers(&test.env) else {
            return Ok(Vec::new());
        };
        self.caches
            .specs
            .try_get(settings, |settings| Spec::all(settings, self.secrets()))
    }
}

/// The work's result. Being stopped and a panic are failures like any other.
async fn unless_stopped<T>(
    work: impl Future<Output = Result<T>>,
    stopped: impl Future<Output = ()>,
) -> Result<T> {
    let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
    tokio::select! {
        biased;
        () = stopped => Err(aborted()),
        ended = work => ended.unwrap_or_else(|panic| Err(panicked(&*panic))),
    }
}

fn aborted() -> Failure {
    Failure::new(Fault::Run, "the test was aborted")
        .stopping(StopReason::Aborted)
        .hint("promptfoo was interrupted, or its `timeoutMs` ran out. The trace so far is kept.")
}

fn panicked(panic: &(dyn std::any::Any + Send)) -> Failure {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    Failure::bug(formatted.or(literal).unwrap_or("a panic"))
}
