//! A copy of the servers' projects, in which their earlier code can run and harm no real file.

use std::collections::BTreeSet;
use std::io::{Error, Result as IoResult};
use std::path::{Component, Path, PathBuf};

use super::{Suite, reach};
use crate::config::Past;
use crate::failure::{Failure, Result};
use crate::files::{self, Snapshot};

const MOST_BYTES: u64 = 2 << 30;
/// So that a great many small files reach the bound too.
const LEAST_BYTES_A_FILE: u64 = 20_000;

type Code = Vec<(PathBuf, Vec<u8>)>;

/// An edit to the code of a suite's servers.
pub struct Edit {
    pub before: Code,
    /// The same files, as far as they are still there.
    pub after: Code,
    /// None is inside another.
    projects: BTreeSet<PathBuf>,
}

impl Edit {
    /// `None` if no file of `code` has changed.
    pub fn since(code: &Snapshot, suite: &Suite) -> Result<Option<Self>> {
        let before = code.files(&suite.real_folder())?;
        let (mut after, mut changed) = (Vec::new(), Vec::new());
        for (path, was) in &before {
            let now = std::fs::read(path).ok();
            changed.extend(path.parent().filter(|_| now.as_ref() != Some(was)));
            after.extend(now.map(|now| (path.clone(), now)));
        }
        if changed.is_empty() {
            return Ok(None);
        }
        let mut all = reach::projects_of_servers(suite);
        all.extend(changed.into_iter().map(reach::project_of));
        let is_outermost =
            |own: &&PathBuf| !own.ancestors().skip(1).any(|outer| all.contains(outer));
        let projects = all.iter().filter(is_outermost).cloned().collect();
        Ok(Some(Self {
            before,
            after,
            projects,
        }))
    }

    /// Copies today's projects into the new folder `root`, and lays `code` over them.
    pub fn copy_with(&self, code: &Code, root: &Path) -> Result<Past> {
        let make = || -> IoResult<()> {
            let mut bytes = 0;
            for project in self.projects.iter().filter(|own| own.exists()) {
                copy(project, &within(root, project), &mut bytes)?;
            }
            let outer = self.projects.iter().flat_map(|own| own.ancestors().skip(1));
            for packages in BTreeSet::from_iter(outer.map(|own| own.join("node_modules"))) {
                if packages.is_dir() && !within(root, &packages).exists() {
                    link(&packages, &within(root, &packages))?;
                }
            }
            for (real, content) in code {
                let path = within(root, real);
                // Behind a link is a real file.
                if path
                    .ancestors()
                    .take_while(|own| *own != root)
                    .all(|own| !own.is_symlink())
                {
                    std::fs::create_dir_all(path.parent().unwrap_or(root))?;
                    // The copy may be read-only, as the real one is.
                    let _ = std::fs::remove_file(&path);
                    std::fs::write(&path, content)?;
                    if let Ok(now) = real.metadata() {
                        std::fs::set_permissions(path, now.permissions())?;
                    }
                }
            }
            Ok(())
        };
        make()
            .map_err(|error| Failure::config(format!("the project cannot be copied: {error}")))?;
        let places = self
            .projects
            .iter()
            .map(|own| (own.clone(), within(root, own)));
        Ok(Past(places.collect()))
    }
}

/// Installed packages are linked. What was built is left out, and so is git's store.
fn copy(from: &Path, to: &Path, bytes: &mut u64) -> IoResult<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let (real, own, about) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        *bytes += about.len().max(LEAST_BYTES_A_FILE);
        if *bytes > MOST_BYTES {
            return Err(Error::other(format!(
                "it is too large, at {}",
                real.display()
            )));
        } else if about.is_symlink() {
            // A relative one then leads to the copy, as a workspace's package must.
            link(&std::fs::read_link(&real)?, &own)?;
        } else if about.is_file() {
            std::fs::copy(&real, &own)?;
        } else if about.is_dir() && is_installed(&real) {
            link(&real, &own)?;
        } else if about.is_dir() && entry.file_name() != ".git" && !files::is_built(&real) {
            copy(&real, &own, bytes)?;
        }
    }
    Ok(())
}

/// A Python environment, or one package of Node's, which may be in a scope.
fn is_installed(folder: &Path) -> bool {
    let is_a_scope = folder
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with('@'));
    let mut outer = folder.ancestors().skip(1).take(2);
    folder.join("pyvenv.cfg").exists()
        || (!is_a_scope && outer.any(|own| own.ends_with("node_modules")))
}

/// `root` stands for the whole disk, so that a path from one project to another still holds.
fn within(root: &Path, path: &Path) -> PathBuf {
    let steps = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    root.components().chain(steps).collect()
}

#[cfg(unix)]
fn link(target: &Path, link: &Path) -> IoResult<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(windows)]
fn link(target: &Path, link: &Path) -> IoResult<()> {
    if link.with_file_name(target).is_file() {
        std::os::windows::fs::symlink_file(target, link)
    } else {
        std::os::windows::fs::symlink_dir(target, link)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::suite::reference;

    #[test]
    fn a_copy_has_the_old_code_and_todays_data_and_shares_only_packages() {
        let [project, root] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let base = dunce::canonicalize(project.path()).unwrap();
        let write = |name: &str, text: &str| {
            files::write_whole(&base.join(name), text, files::Readers::Anyone).unwrap();
        };
        let server = json!({"command": "python", "args": ["-m", "app"], "cwd": ".."});
        let provider = json!({"id": reference("Provider"), "config": {"mcp": {"server": server}}});
        write(
            "evals/suite.json",
            &json!({"providers": [provider]}).to_string(),
        );
        let names = [
            "app/gone.py",
            "app/view.tsx",
            "node_modules/@own/app/view.tsx",
            "data/rows.json",
            "node_modules/@other/lib/index.js",
            ".venv/pyvenv.cfg",
        ];
        std::fs::create_dir_all(base.join("node_modules/@own")).unwrap();
        link(Path::new("../../app"), &base.join("node_modules/@own/app")).unwrap();
        for name in names.iter().chain(&["build/CACHEDIR.TAG"]) {
            write(name, "old");
        }
        let suite = Suite::read(&base.join("evals/suite.json")).unwrap();
        let code = Snapshot::of(&suite.real_folder(), reach::code_of_servers(&suite));
        write("data/rows.json", "new");
        assert!(Edit::since(&code, &suite).unwrap().is_none());
        for name in names {
            write(name, "new");
        }
        std::fs::remove_file(base.join("app/gone.py")).unwrap();

        let edit = Edit::since(&code, &suite).unwrap().unwrap();
        let copy = edit
            .copy_with(&edit.before, root.path())
            .unwrap()
            .path(&base);
        let read = |name| files::read_text(&copy.join(name)).unwrap();
        assert_eq!(names.map(read), ["old", "old", "old", "new", "new", "new"]);
        let is_shared = |name| {
            dunce::canonicalize(copy.join(name))
                .unwrap()
                .starts_with(&base)
        };
        assert_eq!(
            names.map(is_shared),
            [false, false, false, false, true, true]
        );
        assert!(!copy.join("build").exists());

        root.close().unwrap();
        assert!(
            names[1..]
                .iter()
                .all(|name| files::read_text(&base.join(name)).unwrap() == "new")
        );
    }
}
