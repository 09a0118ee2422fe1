//! A folder of one test's own.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::failure::{Failure, Result};
use crate::process::reaper;

/// Removed when dropped.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    /// A copy of `source`, or an empty folder.
    pub async fn new(source: Option<PathBuf>) -> Result<Self> {
        let name = source.as_ref().map_or("an empty folder".into(), |source| {
            source.display().to_string()
        });
        let make = move || {
            let folder = tempfile::Builder::new()
                .prefix("test-")
                .tempdir_in(reaper::folder()?)?;
            if let Some(source) = source.map(fs::canonicalize).transpose()? {
                copy_folder(&source, folder.path(), &source, &mut Vec::new())?;
            }
            Ok(Self(folder))
        };
        tokio::task::spawn_blocking(make)
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)))
            .map_err(|error| {
                Failure::config(format!("cannot make the sandbox from {name}: {error}"))
                    .hint("`sandbox` is a folder, relative to the config file.")
            })
    }

    /// With forward slashes, which Windows takes too, and which need no escape in JSON or a
    /// pattern.
    pub fn path(&self) -> String {
        self.0
            .path()
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    }
}

pub(super) fn mentions_one(text: &str) -> bool {
    text.contains(reaper::FOLDER_PREFIX)
}

/// A link is kept when it stays inside the sandbox. Any other is replaced by a copy of its target,
/// so that no test can write through it.
#[cfg_attr(
    windows,
    expect(clippy::only_used_in_recursion, reason = "no link is kept there")
)]
fn copy_folder(from: &Path, to: &Path, root: &Path, open: &mut Vec<PathBuf>) -> io::Result<()> {
    let real = from.canonicalize()?;
    if open.contains(&real) || to.starts_with(&real) {
        return Err(io::Error::other(format!(
            "{} contains itself",
            from.display()
        )));
    }
    open.push(real);
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let source = entry.path();
        let copy = to.join(entry.file_name());
        #[cfg(unix)]
        if let Ok(target) = fs::read_link(&source)
            && stays_inside(
                &target,
                from.strip_prefix(root)
                    .map_or(0, |inner| inner.components().count()),
            )
        {
            std::os::unix::fs::symlink(target, &copy)?;
            continue;
        }
        if source.is_dir() {
            fs::create_dir(&copy)?;
            copy_folder(&source, &copy, root, open)?;
        } else if source.is_file() {
            fs::copy(&source, &copy)?;
        }
    }
    open.pop();
    Ok(())
}

#[cfg(unix)]
fn stays_inside(target: &Path, depth: usize) -> bool {
    use std::path::Component;
    let step = |depth: usize, component| match component {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        _ => None,
    };
    target.components().try_fold(depth, step).is_some()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[tokio::test]
    async fn no_link_leads_out_of_the_copy() {
        let outer = tempfile::tempdir().unwrap();
        let source = outer.path().join("source");
        fs::create_dir(&source).unwrap();
        fs::write(outer.path().join("outside"), "kept").unwrap();
        fs::write(source.join("file"), "kept").unwrap();
        for (target, name) in [
            ("../outside".into(), "up"),
            (source.join("file"), "absolute"),
            ("file".into(), "inside"),
        ] {
            symlink(target, source.join(name)).unwrap();
        }
        let sandbox = Sandbox::new(Some(source.clone())).await.unwrap();
        for name in ["up", "absolute", "inside"] {
            fs::write(sandbox.0.path().join(name), "changed").unwrap();
            assert_eq!(fs::read_to_string(source.join(name)).unwrap(), "kept");
        }
        assert_eq!(
            fs::read_to_string(sandbox.0.path().join("file")).unwrap(),
            "changed"
        );
    }
}
