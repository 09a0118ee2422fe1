//! Writes a file whole or not at all.

use std::io::Write;
use std::path::Path;

use super::retry_while_locked;
use crate::failure::{Failure, Result};
use crate::json;

/// Who may read a file that we write.
#[derive(Clone, Copy)]
pub enum Readers {
    Anyone,
    Owner,
}

/// Replaces a file in one step, so that no reader or interruption meets half of it.
pub fn write_whole(path: &Path, text: &str, readers: Readers) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new();
        #[cfg(unix)]
        draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(
            match readers {
                Readers::Anyone => 0o666,
                Readers::Owner => 0o600,
            },
        ));
        #[cfg(not(unix))]
        let _ = readers;
        let mut draft = draft.suffix(".tmp").tempfile_in(folder)?;
        draft.write_all(text.as_bytes())?;
        let draft = draft.into_temp_path().keep()?;
        retry_while_locked(|| std::fs::rename(&draft, path))
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))
    };
    write().map_err(|error| {
        Failure::config(format!("cannot write {}: {error}", path.display()))
            .hint("Check that the folder can be written to.")
    })
}

/// A new one, which only its owner may open.
pub fn make_private_folder(path: &Path) -> Result<()> {
    let builder = &mut std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    let made = builder.create(path);
    made.map_err(|error| Failure::config(format!("cannot make {}: {error}", path.display())))
}

/// With all that is in it, if it is there.
pub fn remove_folder(path: &Path) -> Result<()> {
    match retry_while_locked(|| std::fs::remove_dir_all(path)) {
        Err(error) if path.exists() => Err(Failure::config(format!(
            "cannot remove {}: {error}",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// For an output that the user names. `is_ours` is asked about the text of a file that is there already.
pub fn refuse_to_replace(path: &Path, what: &str, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    let is_empty = |text: &str| text.trim().is_empty();
    if !path.exists()
        || super::read::read_text(path).is_ok_and(|text| is_empty(&text) || is_ours(&text))
    {
        return Ok(());
    }
    Err(Failure::config(format!(
        "{} is there already and is not {what}, so nothing was written",
        path.display()
    ))
    .hint("Choose another place, or remove that file."))
}

/// Writes indented JSON with a final newline.
pub fn write_json(path: &Path, value: impl serde::Serialize, readers: Readers) -> Result<()> {
    write_whole(path, &format!("{:#}\n", json::to_value(value)), readers)
}
