//! `lock: NAME`. It is a lock on a file, so that it also holds between the processes of `exec`, and
//! between two runs of one suite.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::failure::{Failure, Result};
use crate::json;

/// How often the test that is first in line looks whether another process has let go.
const PATIENCE: Duration = Duration::from_millis(20);

/// The tests of this process wait in line here, which takes no thread and no open file.
static LINES: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());

/// Released when dropped, or when the process ends.
pub struct Lock {
    _file: File,
    _turn: OwnedMutexGuard<()>,
}

impl Lock {
    /// Waits until no other test of the suites in `folder` has the lock.
    pub async fn take(name: &str, folder: &Path) -> Result<Self> {
        let id = json::digest((name, folder.to_string_lossy()));
        let path = std::env::temp_dir().join(format!("mcp-eval-lock-{id}"));
        let line = LINES.lock().entry(id).or_default().clone();
        let _turn = line.lock_owned().await;
        let taking = async {
            let _file = File::options()
                .create(true)
                .read(true)
                .append(true)
                .open(&path)?;
            loop {
                match _file.try_lock() {
                    Ok(()) => return Ok(Self { _file, _turn }),
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(PATIENCE).await,
                    Err(TryLockError::Error(error)) => return Err(error),
                }
            }
        };
        let taken: io::Result<_> = taking.await;
        taken.map_err(|error| {
            Failure::config(format!(
                "cannot take the lock `{name}` at {}: {error}",
                path.display()
            ))
            .hint("Remove that file, or set TMPDIR to a folder of your own.")
        })
    }
}
