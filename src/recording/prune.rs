//! Finds the recordings that a run did not use.
//!
//! promptfoo's results do not say which recording a judge used. So `prune` names a log in the run's
//! environment, and each test and each judge adds a line to it.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::format;
use crate::failure::{Failure, Fault, Result};
use crate::json::Object;
use crate::{files, json, text};

pub const LOG_VARIABLE: &str = "MCP_EVAL_RECORDING_LOG";

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub recording: Option<PathBuf>,
    /// Why the test broke.
    pub error: Option<String>,
    /// The folder of the test's config.
    pub folder: PathBuf,
    pub run: Place,
    /// The recording of the same test's next repeat, if there is one.
    pub next_repeat: Option<PathBuf>,
}

/// Where a run stands in its suite.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub label: Option<String>,
    pub model: Option<String>,
    pub template: Option<String>,
    pub description: Option<String>,
    pub vars: Object,
}

pub fn log(file: &Path, mut line: Line) -> Result<()> {
    line.recording = line.recording.and_then(|path| path.canonicalize().ok());
    let line = format!("{}\n", json::to_value(line));
    // One write in append mode, so that the lines of concurrent tests stay whole.
    let written = std::fs::File::options()
        .append(true)
        .open(file)
        .and_then(|mut file| file.write_all(line.as_bytes()));
    written.map_err(|error| {
        Failure::new(
            Fault::Recording,
            format!("cannot write to {}: {error}", file.display()),
        )
        .hint(format!("Only `prune` should set {LOG_VARIABLE}."))
    })
}

pub fn read_log(log: &Path) -> Result<Vec<Line>> {
    serde_json::Deserializer::from_str(&files::read_text(log)?)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| Failure::config(format!("the log of the run cannot be read: {error}")))
}

/// The recordings in `folder` that are not in the log, then the catalogs that only they refer to.
pub fn unused(folder: &Path, lines: &[Line]) -> Result<Vec<PathBuf>> {
    let broken: Vec<_> = lines
        .iter()
        .filter_map(|line| line.error.as_ref())
        .collect();
    if let Some(first) = broken.first() {
        let tests = text::count(broken.len(), "test");
        return Err(Failure::config(format!(
            "{tests} broke, so the run may not have reached all that it uses: {first}"
        ))
        .hint("Prune once the suite runs with no error."));
    }
    let used: HashSet<_> = lines
        .iter()
        .filter_map(|line| line.recording.clone())
        .collect();
    let is_used = |path: &PathBuf| path.canonicalize().is_ok_and(|path| used.contains(&path));
    let (kept, mut unused): (Vec<_>, Vec<_>) = ours_in(folder).into_iter().partition(is_used);
    if kept.is_empty() {
        return Err(
            Failure::config(format!("the run used no recording in {}", folder.display())).hint(
                "Name the folder in the suite's `recording.dir`, and check that \
                 recording is not off.",
            ),
        );
    }
    if let Some(next) = lines
        .iter()
        .filter_map(|line| line.next_repeat.as_ref())
        .find(|next| !is_used(next))
    {
        return Err(Failure::config(format!(
            "{} is a repeat of a test that still runs",
            next.display()
        ))
        .hint(
            "Run with the `--repeat` that was recorded. To keep fewer, record the folder anew.",
        ));
    }
    // A file that this release cannot read is not ours to judge.
    for path in &unused {
        format::catalogs_of(path)?;
    }
    let needed = kept
        .iter()
        .map(|path| format::catalogs_of(path))
        .collect::<Result<Vec<_>>>()?
        .concat();
    unused.extend(
        ours_in(&folder.join(format::CATALOGS))
            .into_iter()
            .filter(|path| !needed.contains(path)),
    );
    Ok(unused)
}

/// The JSON files whose names end in a digest.
fn ours_in(folder: &Path) -> Vec<PathBuf> {
    let has_digest = |path: &PathBuf| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        stem.rsplit('-')
            .next()
            .is_some_and(|end| end.len() == 16 && end.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    files::matching(folder, "*.json")
        .unwrap_or_default()
        .into_iter()
        .filter(has_digest)
        .collect()
}
