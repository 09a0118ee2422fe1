//! Some files as they were at one time.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

/// Each file's name and content, encoded so that no search finds them. A file in the base folder is
/// named from there.
#[derive(Serialize, Deserialize)]
pub struct Snapshot(Vec<[String; 2]>);

impl Snapshot {
    /// Of those `paths` that are files, and can be read.
    pub fn of(base: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let entry = |path: PathBuf| {
            let name = path.strip_prefix(base).unwrap_or(&path).to_str()?;
            let content = std::fs::read(&path).ok()?;
            Some([name.as_bytes(), &content].map(|own| BASE64_STANDARD.encode(own)))
        };
        Self(paths.into_iter().filter_map(entry).collect())
    }

    /// Each file's path and content.
    pub fn files(&self, base: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let file = |entry: &[String; 2]| {
            let [name, content] = entry.each_ref().map(|own| BASE64_STANDARD.decode(own).ok());
            Some((base.join(String::from_utf8(name?).ok()?), content?))
        };
        let all: Option<_> = self.0.iter().map(file).collect();
        all.ok_or_else(|| {
            Failure::config("a stored file is damaged").hint("Start in another folder.")
        })
    }

    /// Writes files of text into `folder`.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        for (path, content) in self.files(folder)? {
            super::write_whole(
                &path,
                &String::from_utf8_lossy(&content),
                super::Readers::Anyone,
            )?;
        }
        Ok(())
    }
}
