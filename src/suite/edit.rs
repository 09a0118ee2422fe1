//! Tells an edit to a suite's servers from a change in their data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wording::Wording;
use super::{Suite, reach};
use crate::failure::Result;
use crate::files::{Snapshot, Watch, git};
use crate::text;

/// A larger project is not copied.
pub(super) const MOST_BYTES: u64 = 2 << 30;
/// A file up to this size may be settings or code.
pub(super) const MOST_BYTES_OF_TEXT: u64 = 1 << 20;
/// For each kind of file that is kept beside the code. Recordings and results may be many.
const MOST_BYTES_KEPT: u64 = 16 << 20;

pub(super) type Contents = BTreeMap<PathBuf, Vec<u8>>;

/// The servers' projects before an edit. Of data that may be secret, it has only digests.
#[derive(Serialize, Deserialize)]
pub struct Original {
    code: Snapshot,
    /// The other files that have a description.
    sources: Snapshot,
    /// The rest of what git would commit.
    shared: Snapshot,
    files: Watch,
}

pub struct Edit {
    /// What has to be put back to undo it, before and after: the code, and each file that a new
    /// description was written in.
    pub(super) code: [Contents; 2],
    /// The other files that are new or have changed. They may be data that came back.
    pub(super) data: BTreeSet<PathBuf>,
    /// What those held, as far as that was kept.
    pub(super) old_data: Contents,
    /// The catalog differs in nothing but descriptions that were rewritten in the code.
    pub is_rewording: bool,
}

impl Original {
    /// Tests have run since `began`. `output` is a folder of ours.
    pub fn of(suite: &Suite, catalog: &Value, output: &Path, began: SystemTime) -> Self {
        let (base, code) = (suite.real_folder(), reach::code_of_servers(suite));
        let (all, wording) = (own_files(suite, output), Wording::of([catalog; 2]));
        let is_a_source = |path: &&PathBuf| {
            let found = wording.in_files(&small_file(path));
            (found.into_iter()).any(|text| reach::is_code(path) || Wording::is_telling(text))
        };
        let rest = &all - &code;
        let sources = smallest(rest.iter().filter(is_a_source).cloned(), MOST_BYTES_KEPT);
        let projects = reach::projects_of_servers(suite);
        let shared = projects.iter().flat_map(|own| git::shared(own));
        let shared = shared.filter(|path| rest.contains(path) && !sources.contains(path));
        Self {
            shared: Snapshot::of(&base, smallest(shared, MOST_BYTES_KEPT)),
            sources: Snapshot::of(&base, sources),
            code: Snapshot::of(&base, code),
            files: Watch::of(&base, all, began),
        }
    }

    /// `catalogs` are the servers' own, then and now.
    pub fn edit(&self, suite: &Suite, catalogs: [&Value; 2], output: &Path) -> Result<Edit> {
        let (base, wording) = (suite.real_folder(), Wording::of(catalogs));
        let mut before = Contents::from_iter(self.code.files(&base)?);
        let sources = Contents::from_iter(self.sources.files(&base)?);
        let mut paths = reach::code_of_servers(suite);
        paths.extend(before.keys().cloned());
        let mut after = read(&paths);
        let mut data = &own_files(suite, output) - &paths;
        data.retain(|path| self.files.is_new_or_changed(&base, path) && !reach::is_manifest(path));

        // In any language, and whether or not the suite starts that code.
        let is_code = |path: &&PathBuf| reach::is_code(path);
        let mut old_code = before.clone();
        old_code.extend(sources.clone());
        old_code.retain(|path, _| reach::is_code(path));
        let all = paths.iter().chain(sources.keys()).chain(&data);
        let new_code = read(all.filter(is_code));
        let [old, new] = [old_code, new_code].map(|own| wording.in_files(own.values()));
        let is_rewording = wording.was_rewritten(&old, &new);

        let in_code = wording.in_files(after.values());
        let is_from_elsewhere = |text: &&str| {
            Wording::is_telling(text) && wording.is_new(text) && !in_code.contains(text)
        };
        for path in data
            .clone()
            .iter()
            .filter(|_| reach::starts_a_server(suite))
        {
            let (then, now) = (sources.get(path), small_file(path));
            let (had, has) = (wording.in_files(then), wording.in_files(&now));
            let can_be_undone = then.is_some() || !self.files.has(&base, path);
            let is_written = |text: &&str| is_from_elsewhere(text) && !had.contains(text);
            if can_be_undone && has.iter().any(is_written) {
                data.remove(path);
                before.extend(then.map(|own| (path.clone(), own.clone())));
                after.extend(now.map(|own| (path.clone(), own)));
            }
        }
        let mut old_data = sources.clone();
        old_data.extend(self.shared.files(&base)?);
        old_data.retain(|path, _| data.contains(path));
        // A file that the descriptions were moved out of.
        if before != after {
            before.extend(sources.into_iter().filter(|(path, _)| !path.exists()));
        }
        Ok(Edit {
            code: [before, after],
            data,
            old_data,
            is_rewording,
        })
    }
}

impl Edit {
    /// The files that undoing it puts back, or takes away.
    pub fn files(&self) -> BTreeSet<&PathBuf> {
        let [before, after] = &self.code;
        let all = before.keys().chain(after.keys());
        all.filter(|path| before.get(*path) != after.get(*path))
            .collect()
    }

    /// Those files, for a message. A proof is for all that changed in them.
    pub fn names(&self) -> String {
        names(self.files())
    }

    /// What to say when the new code does not gain in its copy.
    pub fn why_no_gain(&self) -> String {
        let names = names(&self.data);
        if self.data.is_empty() {
            "the new code does not gain in a copy of the project".into()
        } else {
            format!("the new code does not gain without the data that changed too: {names}")
        }
    }
}

fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let names = paths.into_iter().filter_map(|path| path.file_name());
    text::list(names.map(|name| name.to_string_lossy()), 10)
}

fn own_files(suite: &Suite, output: &Path) -> BTreeSet<PathBuf> {
    let output = dunce::canonicalize(output).unwrap_or_else(|_| output.into());
    let all = reach::files_of_projects(suite).into_iter();
    smallest(all.filter(|path| !path.starts_with(&output)), MOST_BYTES)
}

/// As many as fit.
fn smallest(paths: impl Iterator<Item = PathBuf>, bytes: u64) -> BTreeSet<PathBuf> {
    let sized = paths.filter_map(|path| Some((path.metadata().ok()?.len(), path)));
    let fitting = BTreeSet::from_iter(sized)
        .into_iter()
        .scan(bytes, |left, (size, path)| {
            *left = left.checked_sub(size)?;
            Some(path)
        });
    fitting.collect()
}

fn small_file(path: &Path) -> Option<Vec<u8>> {
    let is_small = path.metadata().ok()?.len() <= MOST_BYTES_OF_TEXT;
    is_small.then(|| std::fs::read(path).ok())?
}

fn read<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Contents {
    let entry = |path: &PathBuf| Some((path.clone(), std::fs::read(path).ok()?));
    paths.into_iter().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::files;
    use crate::suite::reference;

    #[test]
    fn only_code_and_files_with_a_new_description_are_the_edit() {
        let project = tempfile::tempdir().unwrap();
        let base = dunce::canonicalize(project.path()).unwrap();
        let write = |all: &[(&str, &str)]| {
            for (name, text) in all {
                files::write_whole(&base.join(name), text, files::Readers::Anyone).unwrap();
            }
        };
        let config = json!({"mcp": {"server": {"command": "node", "args": ["main.js"]}}});
        let suite = json!({"providers": [{"id": reference("Provider"), "config": config}]});
        write(&[
            ("suite.json", &suite.to_string()),
            ("main.js", ""),
            ("package.json", "{}"),
            ("tools.yaml", "Finds the book."),
            ("state.json", "Finds the book. down"),
            ("rows.json", "[]"),
            ("same.json", "a password"),
        ]);
        let suite = Suite::read(&base.join("suite.json")).unwrap();
        let old = json!([{"description": "Finds the book."}]);
        let texts = ["Finds it by title.", "The book's number", "Lends the book."];
        let new = json!(texts.map(|own| json!({"description": own})));
        let out = base.join("out");
        let original = Original::of(&suite, &old, &out, SystemTime::now());
        assert_eq!(original.sources.files(&base).unwrap().len(), 2);

        write(&[
            ("main.js", "The book's number"),
            ("package.json", "{ }"),
            ("tools.yaml", "Finds it by title."),
            ("lend.md", "Lends the book."),
            ("state.json", "Finds the book. up"),
            ("rows.json", "Lends the book."),
            ("new.csv", "The book's number"),
            ("same.json", "a password"),
            ("out/evidence.md", "Lends the book."),
        ]);
        let edit = original.edit(&suite, [&old, &new], &out).unwrap();
        let paths = |names: [&str; 3]| BTreeSet::from(names.map(|name| base.join(name)));
        let undone = paths(["main.js", "tools.yaml", "lend.md"]);
        assert_eq!(edit.files(), undone.iter().collect());
        assert_eq!(edit.data, paths(["state.json", "rows.json", "new.csv"]));
    }
}
