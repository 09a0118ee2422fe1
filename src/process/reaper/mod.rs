//! Sees to it that no server process and no sandbox outlives us.
//!
//! Each server leads a [`Group`], so that whatever a launcher such as npx starts is stopped with
//! it. [`reap_all`] covers an orderly exit. Each system has its own way for a death in which no
//! code of ours runs.

use std::path::PathBuf;

use parking_lot::Mutex;

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::Group;

pub const FOLDER_PREFIX: &str = "mcp-eval-sandboxes-";

static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);

/// The folder that holds this process's sandboxes.
pub fn folder() -> std::io::Result<PathBuf> {
    let mut known = FOLDER.lock();
    if let Some(folder) = &*known {
        return Ok(folder.clone());
    }
    // Servers compare resolved paths. macOS's temporary folder is behind a link, and Windows' may
    // have a short name.
    let folder = dunce::canonicalize(
        tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir()?
            .keep(),
    )?;
    #[cfg(unix)]
    system::remove_at_death(&folder);
    Ok(known.insert(folder).clone())
}

/// Stops every server and removes every sandbox before it returns. For the end of the process.
pub fn reap_all() {
    let folder = FOLDER.lock().take();
    system::reap(folder.as_deref());
}
