//! Finds the files that a path or a glob stands for.

use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::text;

/// The files in `folder` whose names match a glob, in order.
pub fn matching(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(Path::new(".").join(folder))
        .into_iter()
        .flatten()
        .flatten();
    let mut paths: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|name| text::glob_matches(glob, &name.to_string_lossy()))
        .map(|name| folder.join(name))
        .collect();
    paths.sort();
    if paths.is_empty() {
        return Err(
            Failure::config(format!("no file matches {}", folder.join(glob).display()))
                .hint("Check the path."),
        );
    }
    Ok(paths)
}

/// The file, or the files that it names with a `*`.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    match (
        path.parent(),
        path.file_name().map(|name| name.to_string_lossy()),
    ) {
        (Some(folder), Some(name)) if name.contains('*') => matching(folder, &name),
        _ => Ok(vec![path.to_owned()]),
    }
}

/// The file, or the .json files of a folder.
pub fn json_files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        matching(path, "*.json")
    } else {
        Ok(vec![path.to_owned()])
    }
}

/// A project's own files at any depth, without what is hidden, installed or built.
pub fn under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_its_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_named_so =
            name.starts_with('.') || text::is_among("node_modules target venv", &name);
        entry.depth() == 0
            || !(is_named_so || (entry.file_type().is_dir() && is_built(entry.path())))
    };
    let entries = walkdir::WalkDir::new(folder).into_iter();
    entries
        .filter_entry(is_its_own)
        .flatten()
        .map(walkdir::DirEntry::into_path)
}

/// Whether a tool has marked this folder as its own, as Cargo and Python's environments do.
pub fn is_built(folder: &Path) -> bool {
    ["CACHEDIR.TAG", "pyvenv.cfg"]
        .iter()
        .any(|mark| folder.join(mark).exists())
}
