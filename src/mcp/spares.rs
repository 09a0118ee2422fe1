//! Server processes started ahead of their tests, so that a test need not wait for one.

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
pub struct Spares(Mutex<HashMap<String, Line>>);

#[derive(Default)]
struct Line {
    /// The settings of the last test, and so of every spare.
    key: String,
    waiting: VecDeque<Spare>,
    in_use: Vec<Weak<Connection>>,
    /// The program that `twins` is about.
    family: String,
    twins: Twins,
}

/// Whether two of the server can run at once. One that holds a port or a lock cannot, and its spare
/// would lock out another provider's test.
#[derive(Default, PartialEq)]
enum Twins {
    #[default]
    Untried,
    Unproven,
    Proven,
}

impl Spares {
    /// A connection that no test has used. Once two tests in a row have had the same settings, more
    /// are opened for the next ones.
    pub async fn take<Opening>(&self, spec: &Spec, open: impl Fn() -> Opening) -> Result<Arc<Connection>>
    where
        Opening: Future<Output = Result<Arc<Connection>>> + Send + 'static,
    {
        let is_repeat =
            self.line(spec, |line| std::mem::replace(&mut line.key, spec.key.clone()) == spec.key);
        if !is_repeat {
            self.line(spec, |line| {
                if std::mem::replace(&mut line.family, spec.family()) != line.family {
                    line.twins = Twins::Untried;
                }
            });
            self.dismiss(spec).await;
            return open().await;
        }
        let spare = match self.line(spec, |line| line.waiting.pop_front()) {
            Some(spare) => started(spare).await.filter(|connection| connection.spec.key == spec.key),
            None => None,
        };
        let asked = Instant::now();
        let connection = match spare {
            Some(connection) => connection,
            None => open().await?,
        };

        let start = || AbortOnDropHandle::new(tokio::spawn(open()));
        let is_trial = self.line(spec, |line| {
            line.in_use.retain(|connection| connection.strong_count() > 0);
            line.in_use.push(Arc::downgrade(&connection));
            while line.twins == Twins::Proven && line.waiting.len() < line.in_use.len().min(MOST) {
                line.waiting.push_back(start());
            }
            let is_trial = line.twins == Twins::Untried;
            if is_trial {
                line.twins = Twins::Unproven;
            }
            is_trial
        });
        if !is_trial {
            return Ok(connection);
        }
        // The first spare must come up while this test's own server runs, and with nothing new to say.
        match timeout(asked.elapsed() * 2 + GRACE, started(start())).await.ok().flatten() {
            // The new one ended the old one.
            Some(twin) if !connection.is_usable() => return Ok(twin),
            Some(twin) if log_of(&twin) != log_of(&connection) => release(twin).await,
            Some(twin) => self.line(spec, |line| {
                line.waiting.push_back(AbortOnDropHandle::new(tokio::spawn(async { Ok(twin) })));
                line.twins = Twins::Proven;
            }),
            None => {}
        }
        Ok(connection)
    }

    /// Stops this server's spares.
    pub async fn dismiss(&self, spec: &Spec) {
        stop(self.line(spec, |line| std::mem::take(&mut line.waiting))).await;
    }

    pub async fn close(&self) {
        let all: Vec<_> = self.0.lock().drain().flat_map(|(_, line)| line.waiting).collect();
        stop(all).await;
    }

    fn line<T>(&self, spec: &Spec, change: impl FnOnce(&mut Line) -> T) -> T {
        change(self.0.lock().entry(spec.name.clone()).or_default())
    }
}

/// A server's stderr, without its times and process ids.
fn log_of(connection: &Connection) -> String {
    connection.last_words().replace(|c: char| c.is_ascii_digit(), "")
}

/// A spare that failed, or died while it waited, is no test's fault.
async fn started(spare: Spare) -> Option<Arc<Connection>> {
    spare.await.ok()?.ok().filter(|connection| connection.is_usable())
}

async fn stop(spares: impl IntoIterator<Item = Spare>) {
    let stop = async |spare| {
        if let Ok(Some(connection)) = timeout(GRACE, started(spare)).await {
            release(connection).await;
        }
    };
    futures::future::join_all(spares.into_iter().map(stop)).await;
}
