//! `lock: NAME`. It is a lock on a file, so that it also holds between the processes of `exec`, and
//! between two runs of one suite.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::failure::{Failure, Result};
use crate::json;

/// Released when dropped, or when the process ends.
pub struct Lock(#[expect(dead_code, reason = "it is only held")] File);

impl Lock {
    /// Waits until no other test of the suites in `folder` has the lock.
    pub async fn take(name: &str, folder: &Path) -> Result<Self> {
        let id = json::digest((name, folder.to_string_lossy()));
        let path = std::env::temp_dir().join(format!("mcp-eval-lock-{id}"));
        let opened = File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(&path);
        let waiting = tokio::task::spawn_blocking(move || {
            let file = opened?;
            file.lock()?;
            Ok(Self(file))
        });
        let taken = waiting
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)));
        taken.map_err(|error| {
            Failure::config(format!(
                "cannot take the lock `{name}` at {}: {error}",
                path.display()
            ))
            .hint("Remove that file, or set TMPDIR to a folder of your own.")
        })
    }
}
