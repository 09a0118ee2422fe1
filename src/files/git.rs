//! What git makes of a folder's files. Outside a repository, each list is empty.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Those that are committed, or would be. Their owner holds them to be no secret.
pub fn shared(folder: &Path) -> BTreeSet<PathBuf> {
    list(folder, &["--cached"])
}

/// Those that are ignored one by one, as local settings are, and not with their folder, as a build is.
pub fn kept_local(folder: &Path) -> BTreeSet<PathBuf> {
    let all = list(folder, &["--ignored", "--directory"]);
    let is_alone = |path: &&PathBuf| !path.ancestors().skip(1).any(|own| all.contains(own));
    let files = all.iter().filter(|path| path.is_file());
    files.filter(is_alone).cloned().collect()
}

fn list(folder: &Path, flags: &[&str]) -> BTreeSet<PathBuf> {
    let ran = Command::new("git")
        .args(["ls-files", "-z", "--others", "--exclude-standard"])
        .args(flags)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output();
    let names = ran.map(|own| own.stdout).unwrap_or_default();
    let names = String::from_utf8_lossy(&names);
    let paths = names.split_terminator('\0').map(|name| folder.join(name));
    paths.collect()
}
