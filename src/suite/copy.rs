//! Copies of the servers' projects, in which their code can run as it was and as it is.

use std::collections::BTreeSet;
use std::io::{Error, ErrorKind, Result as IoResult};
use std::path::{Component, Path, PathBuf};

use super::edit::{Contents, Edit, MOST_BYTES, MOST_BYTES_OF_TEXT};
use super::{Suite, reach};
use crate::config::Past;
use crate::failure::{Failure, Result};
use crate::files;

/// So that a great many small files reach the bound too.
const LEAST_BYTES_A_FILE: u64 = 20_000;

impl Edit {
    /// Makes two copies of today's projects in the new folder `root`. The old code gets today's data,
    /// and the new code that of the start, or none where that was not kept. So neither data that came
    /// back nor data that the old code no longer fits can pass for a gain.
    pub fn copies(&self, suite: &Suite, root: &Path) -> Result<[Past; 2]> {
        let mut all = reach::projects_of_servers(suite);
        let folders = self.files().into_iter().filter_map(|path| path.parent());
        all.extend(folders.map(reach::project_of));
        let is_outermost =
            |own: &&PathBuf| !own.ancestors().skip(1).any(|outer| all.contains(outer));
        let imported =
            BTreeSet::from_iter(self.files().into_iter().flat_map(|own| python_root(own)));
        let make = |name: &str, code: &Contents, data: &BTreeSet<PathBuf>| -> Result<Past> {
            let root = root.join(name);
            let projects = all.iter().filter(is_outermost);
            let places = projects.map(|own| (own.clone(), within(&root, own)));
            let mut copy = Copier {
                past: Past {
                    copies: places.collect(),
                    python_path: imported.iter().map(|own| within(&root, own)).collect(),
                    words: false,
                },
                left_out: self.code[1].keys().chain(data).cloned().collect(),
                root,
                bytes: 0,
            };
            copy.make(code).map_err(|error| {
                Failure::config(format!("the project cannot be copied: {error}"))
            })?;
            Ok(copy.past)
        };
        let mut new = self.old_data.clone();
        new.extend(self.code[1].clone());
        Ok([
            make("before", &self.code[0], &BTreeSet::new())?,
            make("after", &new, &self.data)?,
        ])
    }
}

struct Copier {
    left_out: BTreeSet<PathBuf>,
    root: PathBuf,
    past: Past,
    bytes: u64,
}

impl Copier {
    fn make(&mut self, code: &Contents) -> IoResult<()> {
        let projects = Vec::from_iter(self.past.copies.keys().cloned());
        for project in projects.iter().filter(|own| own.exists()) {
            self.folder(project)?;
        }
        let outer = projects.iter().flat_map(|own| own.ancestors().skip(1));
        for packages in BTreeSet::from_iter(outer.map(|own| own.join("node_modules"))) {
            let own = within(&self.root, &packages);
            if packages.is_dir() && !own.exists() {
                link(&packages, &own)?;
            }
        }
        for (real, content) in code {
            self.write(real, content)?;
        }
        Ok(())
    }

    /// Installed packages are linked. What was built is left out, and so is git's store.
    fn folder(&mut self, from: &Path) -> IoResult<()> {
        std::fs::create_dir_all(within(&self.root, from))?;
        for entry in std::fs::read_dir(from)? {
            let entry = entry?;
            let (real, about) = (entry.path(), entry.metadata()?);
            let own = within(&self.root, &real);
            self.bytes += about.len().max(LEAST_BYTES_A_FILE);
            let copied = if self.bytes > MOST_BYTES {
                Err(Error::other(format!(
                    "it is too large, at {}",
                    real.display()
                )))
            } else if self.left_out.contains(&real) {
                Ok(())
            } else if about.is_symlink() && real.exists() {
                link(&self.past.path(&real), &own)
            } else if about.is_file() && about.len() <= MOST_BYTES_OF_TEXT {
                std::fs::read(&real).and_then(|content| self.write(&real, &content))
            } else if about.is_file() {
                std::fs::copy(&real, &own).map(drop)
            } else if about.is_dir() && is_installed(&real) {
                link(&real, &own)
            } else if about.is_dir() && entry.file_name() != ".git" && !files::is_built(&real) {
                self.folder(&real)
            } else {
                Ok(())
            };
            match copied {
                // No server of this user could read it either.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                other => other?,
            }
        }
        Ok(())
    }

    /// Where a text has the path of a project, it gets that of the copy.
    fn write(&self, real: &Path, content: &[u8]) -> IoResult<()> {
        let path = within(&self.root, real);
        // Behind a link is a real file.
        if path
            .ancestors()
            .take_while(|own| *own != self.root)
            .any(Path::is_symlink)
        {
            return Ok(());
        }
        let text = str::from_utf8(content)
            .ok()
            .filter(|text| !text.contains('\0'));
        let moved = text.map(|text| self.past.text(text));
        std::fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        std::fs::write(&path, moved.as_ref().map_or(content, String::as_bytes))?;
        real.metadata().map_or(Ok(()), |now| {
            std::fs::set_permissions(path, now.permissions())
        })
    }
}

/// The folder from which an editable install would import this file.
fn python_root(file: &Path) -> Option<PathBuf> {
    file.extension().filter(|own| *own == "py")?;
    let is_top = |own: &&Path| {
        ["pyproject.toml", "setup.py"]
            .iter()
            .any(|name| own.join(name).exists())
    };
    let top = file.ancestors().find(is_top)?;
    let is_in_src = file.starts_with(top.join("src"));
    Some(if is_in_src {
        top.join("src")
    } else {
        top.into()
    })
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
    if target.is_file() {
        std::os::windows::fs::symlink_file(target, link)
    } else {
        std::os::windows::fs::symlink_dir(target, link)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::process::Program;
    use crate::suite::edit::Original;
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
        link(&base.join("app"), &base.join("node_modules/@own/app")).unwrap();
        for name in names.iter().chain(&["build/CACHEDIR.TAG"]) {
            write(name, "old");
        }
        let suite = Suite::read(&base.join("evals/suite.json")).unwrap();
        let (catalog, out) = (json!([]), base.join("out"));
        let original = Original::of(&suite, &catalog, &out, std::time::SystemTime::now());
        let edit = || original.edit(&suite, [&catalog; 2], &out).unwrap();
        write("data/rows.json", "new");
        assert!(edit().files().is_empty());
        for name in names {
            write(name, "new");
        }
        std::fs::remove_file(base.join("app/gone.py")).unwrap();
        write("app/added.py", "new");
        write("settings.ini", &format!("db={}/data", base.display()));

        let copies = edit().copies(&suite, root.path()).unwrap();
        let [copy, new] = copies.map(|own| own.path(&base));
        let has = |name| [&copy, &new].map(|own| own.join(name).exists());
        assert_eq!(
            [
                "app/gone.py",
                "app/added.py",
                "data/rows.json",
                "evals/suite.json"
            ]
            .map(has),
            [[true, false], [false, true], [true, false], [true, true]]
        );
        let settings = files::read_text(&copy.join("settings.ini")).unwrap();
        assert_eq!(settings, format!("db={}", copy.join("data").display()));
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

    #[test]
    fn in_a_repository_the_new_code_gets_the_old_data_and_local_settings_are_not_code() {
        let [project, root, bin] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let base = dunce::canonicalize(project.path()).unwrap();
        let write = |name: &str, text: &str| {
            files::write_whole(&base.join(name), text, files::Readers::Anyone).unwrap();
        };
        let git = std::process::Command::new("git")
            .arg("init")
            .arg(&base)
            .output();
        assert!(git.unwrap().status.success());
        let server = json!({"command": "python", "args": ["../src/app/main.py"]});
        let provider = json!({"id": reference("Provider"), "config": {"mcp": {"server": server}}});
        write(
            "evals/suite.json",
            &json!({"providers": [provider]}).to_string(),
        );
        write("evals/package.json", "{}");
        write("pyproject.toml", "");
        write(".gitignore", "config.py\nkeys.json\ndist/*");
        let names = [
            "src/app/main.py",
            "dist/tool.js",
            "README.md",
            "config.py",
            "keys.json",
        ];
        let write_all = |text| names.map(|name| write(name, text));
        write_all("old");
        let suite = Suite::read(&base.join("evals/suite.json")).unwrap();
        let (catalog, out) = (json!([]), base.join("out"));
        let original = Original::of(&suite, &catalog, &out, std::time::SystemTime::now());
        write_all("new");

        let edit = original.edit(&suite, [&catalog; 2], &out).unwrap();
        assert_eq!(edit.names(), "tool.js, main.py");
        let [old, new] = edit.copies(&suite, root.path()).unwrap();
        let read = |past: &Past| {
            names.map(|name| files::read_text(&past.path(&base.join(name))).unwrap_or_default())
        };
        assert_eq!(read(&old), ["old", "old", "new", "new", "new"]);
        assert_eq!(read(&new), ["new", "new", "old", "", ""]);

        // Installs that lead to the real project.
        let main = base.join(names[0]);
        std::fs::set_permissions(&main, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        link(&main, &bin.path().join("app")).unwrap();
        let program = Program {
            command: "app".into(),
            env: [("PATH".into(), bin.path().display().to_string())].into(),
            cwd: base.clone(),
            args: Vec::new(),
        };
        let program = program.in_copy(&old);
        assert_eq!(Path::new(&program.command), old.path(&main));
        assert_eq!(
            Path::new(&program.env["PYTHONPATH"]),
            old.path(&base.join("src"))
        );
    }
}
