//! Which file holds a conversation's recording.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::masks::Masks;
use super::volatile::Volatile;
use crate::json;

pub struct RecordingId {
    /// For people: the start of the file's name.
    pub title: String,
    /// All that tells this conversation from the suite's others.
    pub identity: Value,
    pub grading: Option<GradingId>,
}

/// For a grader whose prompt has volatile values, and so cannot be its identity as it is.
pub struct GradingId {
    pub title: String,
    pub identity: Value,
    /// Those of the test that is graded.
    pub volatile: Vec<String>,
}

impl RecordingId {
    /// The title, and the path in `folder`.
    pub(super) fn locate(
        &self,
        folder: &Path,
        masks: &Masks,
        volatile: &Volatile,
    ) -> (String, PathBuf) {
        let named = |title: &str, identity: Value| {
            let path = folder.join(format!("{}-{}.json", slug(title), json::digest(identity)));
            (title.to_owned(), path)
        };
        let exact = named(&self.title, masks.hidden(&self.identity));
        match &self.grading {
            Some(grading) if !exact.1.exists() => named(
                &grading.title,
                volatile.blanked(&masks.hidden(&grading.identity)),
            ),
            _ => exact,
        }
    }
}

fn slug(title: &str) -> String {
    let words = title
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let slug: String = words
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase()
        .chars()
        .take(60)
        .collect();
    if slug.is_empty() {
        "test".into()
    } else {
        slug.trim_end_matches('-').to_owned()
    }
}
