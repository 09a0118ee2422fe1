//! The provider: one test in, one response out. It never fails; a failure is part of the response.

pub mod catalogs;
mod finish;
mod ignored;
mod old_output;
pub(crate) mod plan;
mod play;
mod response;
mod spans;
pub(crate) mod survey;
mod test;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use catalogs::MaskedCatalogCache;
use play::TestRun;
pub use response::Response;
use test::ResolvedTest;
pub use test::Test;

use crate::config::Env;
use crate::driver::WireCache;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::host::CatalogCache;
use crate::json::Object;
use crate::mcp::Pool;
use crate::mcp::spec::{Settings, Spec};
use crate::model;
use crate::redact::Secrets;
use crate::runtime::cache::Cache;
use crate::trace::Trace;

#[derive(Default)]
pub struct Provider {
    config: Object,
    pool: Arc<Pool>,
    models: Arc<model::Shared>,
    caches: Caches,
    /// The catalogs' hashes and the servers' instructions that one of our results already carries.
    published: Mutex<HashSet<String>>,
}

/// Work that the next test nearly always wants again.
#[derive(Default)]
struct Caches {
    /// The environment whose secrets were last learned.
    searched_env: Cache<Env, ()>,
    specs: Cache<Settings, Vec<Arc<Spec>>>,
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
        let mut run = TestRun::new(&test);
        let playing = AssertUnwindSafe(Box::pin(self.play(&test, &mut run))).catch_unwind();
        let ended = tokio::select! {
            biased;
            () = abort.cancelled() => Err(aborted()),
            ended = playing => ended.unwrap_or_else(|panic| Err(panicked(&*panic))),
        };
        let latency_ms = run.trace.elapsed_ms();
        let mut response = self.finish(&test, run, ended).await;
        response.latency_ms = Some(latency_ms);
        response
    }

    /// The response for a request that could not even be read.
    pub fn refuse(failure: Failure) -> Response {
        let secrets = Secrets::default();
        let mut trace = Trace::new();
        trace.stop_reason = failure.stop;
        trace.fault = Some(failure.fault);
        trace.finish(&secrets);
        Response::new(trace, None, Some(failure), &secrets)
    }

    /// Stops the shared servers. The provider can still be used afterwards.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// The credentials that this provider has come across.
    pub fn secrets(&self) -> &Secrets {
        &self.pool.secrets
    }

    async fn resolve(&self, test: &Test) -> Result<ResolvedTest> {
        self.caches.searched_env.get(test.env.clone(), |env| {
            for (name, value) in env.iter() {
                self.secrets().add_named(name, value);
            }
        });
        ResolvedTest::new(&self.config, test).await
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
