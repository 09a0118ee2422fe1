//! Tells which files have changed, without keeping what they held.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A digest of each file, by its path from a base folder. `None` is for one that may change.
#[derive(Serialize, Deserialize)]
pub struct Watch(BTreeMap<String, Option<String>>);

impl Watch {
    /// A file that was written since `began`, while tests ran, is their state and may change.
    pub fn of(base: &Path, paths: impl IntoIterator<Item = PathBuf>, began: SystemTime) -> Self {
        let entry = |path: PathBuf| {
            let modified = path.metadata().and_then(|own| own.modified());
            let is_state = modified.is_ok_and(|at| (began..=SystemTime::now()).contains(&at));
            Some((name(base, &path)?, (!is_state).then(|| digest(&path))))
        };
        Self(paths.into_iter().filter_map(entry).collect())
    }

    /// The name of one that has changed, or is gone.
    pub fn first_changed(&self, base: &Path) -> Option<String> {
        let mut all = self.0.iter();
        let (name, _) = all.find(|(name, known)| differs(known, &base.join(name)))?;
        Some(name.clone())
    }

    pub fn has(&self, base: &Path, path: &Path) -> bool {
        name(base, path).is_some_and(|name| self.0.contains_key(&name))
    }

    pub fn is_new_or_changed(&self, base: &Path, path: &Path) -> bool {
        let known = name(base, path).and_then(|name| self.0.get(&name));
        known.is_none_or(|known| differs(known, path))
    }
}

fn name(base: &Path, path: &Path) -> Option<String> {
    Some(pathdiff::diff_paths(path, base)?.to_str()?.to_owned())
}

fn differs(known: &Option<String>, path: &Path) -> bool {
    known.as_ref().is_some_and(|own| *own != digest(path))
}

/// Empty for a file that cannot be read.
fn digest(path: &Path) -> String {
    let mut hash = Sha256::new();
    let read = std::fs::File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hash));
    read.map(|_| BASE64_STANDARD.encode(hash.finalize()))
        .unwrap_or_default()
}
