//! Which file holds a conversation's recording.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::masks::Masks;
use super::volatile::Volatile;
use crate::json;

pub struct RecordingId {
    /// For people: the start of the file's name.
    pub title: String,
    /// The same without what the test forbids to show, for a file that is not there yet.
    pub new_title: String,
    /// All that tells this conversation from the suite's others.
    pub identity: Value,
    pub grading: Option<GradingId>,
}

/// For a grader whose prompt has volatile values, and so cannot be its identity as it is.
pub struct GradingId {
    pub title: String,
    pub identity: Value,
    /// What is asked, when `identity` does not name that.
    pub prompt: Value,
    /// The patterns of the test that is graded.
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
        let masks = &masks.without_private();
        let named = |title: &str, identity: Value| {
            let title = &masks.secrets.hide(title);
            let path = folder.join(format!("{}-{}.json", slug(title), json::digest(identity)));
            (title.to_owned(), path)
        };
        let [first, new] =
            [&self.title, &self.new_title].map(|title| named(title, masks.hidden(&self.identity)));
        let exact = if first.1.exists() {
            (new.0, first.1)
        } else {
            new
        };
        let Some(grading) = self.grading.as_ref().filter(|_| !exact.1.exists()) else {
            return exact;
        };
        // A short id cannot be told from other numbers, so the name depends on none of them. The
        // replay still compares them all.
        let mut prompt = volatile.blanked(&masks.hidden(&grading.prompt));
        json::rewrite_strings(&mut prompt, &mut |text| {
            Some(text.replace(|c: char| c.is_ascii_digit(), ""))
        });
        named(
            &grading.title,
            json!([masks.hidden(&grading.identity), prompt]),
        )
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
