//! Whether a server's new descriptions come from an edit. It may also make them from live data, and
//! then they change when an outage ends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Suite, reach};
use crate::{files, text};

/// This many words in a row are a phrase.
const PHRASE: usize = 3;

/// Whether a file that is newer than `start` has a phrase that is new in the catalog. The files in
/// `output` quote the server.
pub fn is_edited(suite: &Suite, [old, new]: [String; 2], start: &Path, output: &Path) -> bool {
    if old == new {
        return false;
    }
    let [old, new] = [old, new].map(|own| text::words(&own));
    let known: HashSet<_> = old.windows(PHRASE).collect();
    let fresh: HashSet<_> = new
        .windows(PHRASE)
        .filter(|own| !known.contains(own))
        .collect();
    let modified = |path: &Path| path.metadata().and_then(|own| own.modified()).ok();
    let (began, output) = (
        modified(start),
        dunce::canonicalize(output).unwrap_or_else(|_| output.into()),
    );
    let has_one = |path: &PathBuf| {
        let words = text::words(&files::read_text(path).unwrap_or_default());
        words.windows(PHRASE).any(|own| fresh.contains(own))
    };
    let mut all = reach::code_of_servers(suite);
    all.extend(reach::files_of_projects(suite));
    all.iter()
        .filter(|path| !path.starts_with(&output) && modified(path) > began)
        .any(has_one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_catalog_that_reads_the_same_is_no_evidence_of_an_edit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("suite.json");
        files::write_whole(&path, r#"{"providers": ["echo"]}"#, files::Readers::Anyone).unwrap();
        let suite = Suite::read_with_any_providers(&path).unwrap();
        let same = ["Gets a paper.".to_owned(), "Gets a paper.".to_owned()];
        assert!(!is_edited(&suite, same, &path, &folder.path().join("out")));
    }
}
