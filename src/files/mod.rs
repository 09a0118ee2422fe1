//! Reads files as people really save them, and writes them all or nothing.

mod find;
pub mod git;
mod read;
mod snapshot;
mod watch;
mod write;

use std::time::Duration;

pub use find::{expand, is_built, json_files, matching, under};
pub use read::{parse_yaml, read_data, read_env_file, read_settings, read_text};
pub use snapshot::Snapshot;
pub use watch::Watch;
pub use write::{
    Readers, make_private_folder, refuse_to_replace, remove_folder, write_json, write_whole,
};

/// Windows refuses a file for as long as another test, a dying process or a virus scanner has it
/// open.
pub fn retry_while_locked<T>(mut act: impl FnMut() -> std::io::Result<T>) -> std::io::Result<T> {
    const DENIED_OR_IN_USE: [Option<i32>; 2] = [Some(5), Some(32)];
    for _ in 0..100 {
        match act() {
            Err(error) if cfg!(windows) && DENIED_OR_IN_USE.contains(&error.raw_os_error()) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
    act()
}
