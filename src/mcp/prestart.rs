//! `mcp.prestart`: spare server processes, started ahead so that a test need not wait for one.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connection, release};
use super::spec::Spec;
use crate::failure::Result;

const MOST: usize = 4;
/// For a spare that is no longer wanted to finish starting, so that it can be stopped politely.
const GRACE: Duration = Duration::from_secs(2);

type Spare = AbortOnDropHandle<Result<Arc<Connection>>>;

/// By the server's name.
#[derive(Default)]
pub struct PrestartedServers(Mutex<HashMap<String, Queue>>);

#[derive(Default)]
struct Queue {
    /// The settings of the last test, and so of every spare.
    key: String,
    waiting: VecDeque<Spare>,
    in_use: Vec<Weak<Connection>>,
    /// The program that `side_by_side` is about.
    family: String,
    side_by_side: SideBySide,
}

/// Whether two of the server can run at once. One that holds a port or a lock cannot, and its spare
/// would lock out another provider's test.
#[derive(Default, PartialEq)]
enum SideBySide {
    #[default]
    Untried,
    Unproven,
    Proven,
}

impl PrestartedServers {
    /// A connection that no test has used. Once two tests in a row have had the same settings, more
    /// are opened for the next ones.
    pub async fn take<Opening>(
        &self,
        spec: &Spec,
        open: impl Fn() -> Opening,
    ) -> Result<Arc<Connection>>
    where
        Opening: Future<Output = Result<Arc<Connection>>> + Send + 'static,
    {
        let is_repeat = self.queue(spec, |queue| {
            std::mem::replace(&mut queue.key, spec.key.clone()) == spec.key
        });
        if !is_repeat {
            self.queue(spec, |queue| {
                if std::mem::replace(&mut queue.family, spec.family()) != queue.family {
                    queue.side_by_side = SideBySide::Untried;
                }
            });
            self.dismiss(spec).await;
            return open().await;
        }
        let spare = match self.queue(spec, |queue| queue.waiting.pop_front()) {
            Some(spare) => started(spare)
                .await
                .filter(|connection| connection.spec.key == spec.key),
            None => None,
        };
        let asked = Instant::now();
        let connection = match spare {
            Some(connection) => connection,
            None => open().await?,
        };

        let start = || AbortOnDropHandle::new(tokio::spawn(open()));
        let is_trial = self.queue(spec, |queue| {
            queue
                .in_use
                .retain(|connection| connection.strong_count() > 0);
            queue.in_use.push(Arc::downgrade(&connection));
            while queue.side_by_side == SideBySide::Proven
                && queue.waiting.len() < queue.in_use.len().min(MOST)
            {
                queue.waiting.push_back(start());
            }
            let is_trial = queue.side_by_side == SideBySide::Untried;
            if is_trial {
                queue.side_by_side = SideBySide::Unproven;
            }
            is_trial
        });
        if !is_trial {
            return Ok(connection);
        }
        // The first spare must come up while this test's own server runs.
        match timeout(asked.elapsed() * 2 + GRACE, started(start()))
            .await
            .ok()
            .flatten()
        {
            // The new one ended the old one.
            Some(second) if !connection.is_usable() => return Ok(second),

            Some(second) => self.queue(spec, |queue| {
                queue
                    .waiting
                    .push_back(AbortOnDropHandle::new(tokio::spawn(async { Ok(second) })));
                queue.side_by_side = SideBySide::Proven;
            }),
            None => {}
        }
        Ok(connection)
    }

    /// Stops this server's spares.
    pub async fn dismiss(&self, spec: &Spec) {
        stop(self.queue(spec, |queue| std::mem::take(&mut queue.waiting))).await;
    }

    pub async fn close(&self) {
        let all: Vec<_> = self
            .0
            .lock()
            .drain()
            .flat_map(|(_, queue)| queue.waiting)
            .collect();
        stop(all).await;
    }

    fn queue<T>(&self, spec: &Spec, change: impl FnOnce(&mut Queue) -> T) -> T {
        change(self.0.lock().entry(spec.name.clone()).or_default())
    }
}

/// A spare that failed, or died while it waited, is no test's fault.
async fn started(spare: Spare) -> Option<Arc<Connection>> {
    spare
        .await
        .ok()?
        .ok()
        .filter(|connection| connection.is_usable())
}

async fn stop(spares: impl IntoIterator<Item = Spare>) {
    let stop = async |spare| {
        if let Ok(Some(connection)) = timeout(GRACE, started(spare)).await {
            release(connection).await;
        }
    };
    futures::future::join_all(spares.into_iter().map(stop)).await;
}
