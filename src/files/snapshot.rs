//! Files as they were at one time, and a way to run them among the other files as those are now.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Result as IoResult;
use std::path::{Component, Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::find::is_built;
use crate::failure::{Failure, Result};

/// Encoded, so that no search finds their text. A file in the base folder is named from there.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    /// Of those `paths` that are files, and can be read.
    pub fn of(base: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let entry = |path: PathBuf| {
            let name = path.strip_prefix(base).unwrap_or(&path).to_str()?;
            Some((name.into(), encoded(&path)?))
        };
        Self(paths.into_iter().filter_map(entry).collect())
    }

    pub fn has_changed(&self, base: &Path) -> bool {
        (self.0.iter()).any(|(name, was)| encoded(&base.join(name)).as_ref() != Some(was))
    }

    /// Writes each file into `folder`, which should be private.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        for (name, text) in &self.0 {
            write(&folder.join(name), text).map_err(|error| cannot_restore(folder, error))?;
        }
        Ok(())
    }

    /// Makes `root` stand for the whole disk. It gets these files, their folders and `folders`.
    /// All else in those is a link to the real thing, so data and packages are today's.
    pub fn mirror(&self, base: &Path, folders: &BTreeSet<PathBuf>, root: &Path) -> Result<()> {
        let files = Vec::from_iter(self.0.iter().map(|(name, text)| (base.join(name), text)));
        let inner = files.iter().filter_map(|(path, _)| path.parent());
        let inner = inner.chain(folders.iter().map(PathBuf::as_path));
        let folders = BTreeSet::from_iter(inner.flat_map(Path::ancestors));
        let make = || -> IoResult<()> {
            for folder in &folders {
                std::fs::create_dir_all(within(root, folder))?;
            }
            for (real, text) in &files {
                write(&within(root, real), text)?;
                if let Ok(now) = real.metadata() {
                    std::fs::set_permissions(within(root, real), now.permissions())?;
                }
            }
            let entries = folders.iter().flat_map(std::fs::read_dir).flatten();
            for real in entries.flatten().map(|entry| entry.path()) {
                // A command such as `uv run` would build the old code into the user's own environment.
                if !within(root, &real).exists() && !is_built(&real) {
                    link(&real, &within(root, &real))?;
                }
            }
            Ok(())
        };
        make().map_err(|error| cannot_restore(root, error))
    }
}

/// The copy of a file or folder in the mirror at `root`, unless that has only a link to it.
pub fn mirrored(root: &Path, path: &Path) -> Option<PathBuf> {
    let real = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let copy = dunce::canonicalize(within(root, &real)).ok()?;
    Some(copy).filter(|copy| dunce::canonicalize(root).is_ok_and(|root| copy.starts_with(root)))
}

fn within(root: &Path, path: &Path) -> PathBuf {
    let is_a_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    root.components()
        .chain(path.components().filter(is_a_step))
        .collect()
}

fn encoded(path: &Path) -> Option<String> {
    Some(BASE64_STANDARD.encode(std::fs::read(path).ok()?))
}

fn write(path: &Path, encoded: &str) -> IoResult<()> {
    let bytes = BASE64_STANDARD.decode(encoded);
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::write(path, bytes.map_err(std::io::Error::other)?)
}

#[cfg(unix)]
fn link(real: &Path, link: &Path) -> IoResult<()> {
    std::os::unix::fs::symlink(real, link)
}

#[cfg(windows)]
fn link(real: &Path, link: &Path) -> IoResult<()> {
    if real.is_dir() {
        std::os::windows::fs::symlink_dir(real, link)
    } else {
        std::os::windows::fs::symlink_file(real, link)
    }
}

fn cannot_restore(folder: &Path, error: std::io::Error) -> Failure {
    Failure::config(format!(
        "cannot restore stored files in {}: {error}",
        folder.display()
    ))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::files::{Readers, read_text, write_whole};

    #[test]
    fn a_mirror_has_the_old_code_and_todays_data_and_its_removal_loses_nothing() {
        let [project, root] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let base = dunce::canonicalize(project.path()).unwrap();
        let write = |name: &str, text| write_whole(&base.join(name), text, Readers::Anyone);
        let names = ["src/main.js", "src/gone.js", "src/db.json", "data/rows"];
        for name in names.iter().chain(&[".venv/pyvenv.cfg", "evals/suite"]) {
            write(name, "old").unwrap();
        }
        let snapshot = Snapshot::of(&base, names[..2].iter().map(|name| base.join(name)));
        assert!(!snapshot.has_changed(&base));
        for name in names {
            write(name, "new").unwrap();
        }
        std::fs::remove_file(base.join("src/gone.js")).unwrap();
        assert!(snapshot.has_changed(&base));

        let folders = BTreeSet::from([base.join("evals")]);
        snapshot.mirror(&base, &folders, root.path()).unwrap();
        let copy = |name: &str| mirrored(root.path(), &base.join(name));
        let read = |name| read_text(&copy("evals").unwrap().join("..").join(name)).unwrap();
        assert_eq!(names.map(read), ["old", "old", "new", "new"]);
        assert_eq!(
            names.map(|name| copy(name).is_some()),
            [true, true, false, false]
        );
        assert!(!copy(".").unwrap().join(".venv").exists());

        root.close().unwrap();
        assert_eq!(read_text(&base.join("data/rows")).unwrap(), "new");
    }
}
