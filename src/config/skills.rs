//! Agent Skills: folders with a SKILL.md, which a model may read and which we never run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Past;
use crate::failure::{Failure, Result};
use crate::{files, json, text};

pub const MAIN: &str = "SKILL.md";

#[derive(Debug, Clone, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// By their paths in its folder, with forward slashes. No other file can be asked for.
    pub files: BTreeMap<String, PathBuf>,
}

impl Skill {
    /// Each entry of `skills` is a skill's folder, or a folder of those.
    pub(super) fn all_in(given: &[PathBuf], base: &Path, past: Option<&Past>) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for given in given {
            let folder = base.join(given.strip_prefix("file://").unwrap_or(given));
            let folder = past.map_or(folder.clone(), |past| past.path(&folder));
            let mut folders = vec![folder.clone()];
            if !folder.join(MAIN).exists() {
                folders = files::matching(&folder, "*").unwrap_or_default();
                folders.retain(|inner| inner.join(MAIN).exists());
            }
            if folders.is_empty() {
                return Err(Failure::config(format!(
                    "`skills`: there is no {MAIN} in {}",
                    folder.display()
                ))
                .hint("Name the skill's folder, relative to the config file."));
            }
            for folder in folders {
                let skill = Self::read(&folder)
                    .map_err(|failure| failure.within(folder.join(MAIN).display()))?;
                if all.iter().any(|other| other.name == skill.name) {
                    return Err(
                        Failure::config(format!("two skills are named `{}`", skill.name))
                            .hint("Rename one, or give each a provider of its own."),
                    );
                }
                all.push(skill);
            }
        }
        Ok(all)
    }

    fn read(folder: &Path) -> Result<Self> {
        let root = dunce::canonicalize(folder).unwrap_or_else(|_| folder.to_owned());
        // A link may lead only to what could be read by its own name: nothing outside, and nothing hidden.
        let listed: BTreeSet<_> = files::under(&root).collect();
        let inside = |path: &PathBuf| {
            let name = path
                .strip_prefix(&root)
                .ok()?
                .to_string_lossy()
                .replace('\\', "/");
            let real = dunce::canonicalize(path).ok()?;
            (listed.contains(&real) && real.is_file()).then_some((name, real))
        };
        let files: BTreeMap<_, _> = listed.iter().filter_map(inside).collect();
        let main = files.get(MAIN).ok_or_else(|| {
            Failure::config("it is a link to a file outside the skill's folder")
                .hint("Put the file itself there.")
        })?;
        let hint =
            "Start it with a line `---`, the keys `name` and `description`, and another `---`.";
        let text = files::read_text(main)?;
        let (head, _) =
            split(&text).ok_or_else(|| Failure::config("it has no front matter").hint(hint))?;
        let head = files::parse_yaml(head).map_err(|why| {
            Failure::config(format!("its front matter is not YAML: {why}")).hint(hint)
        })?;
        let [name, description] =
            ["name", "description"].map(|key| json::str_of(&head[key]).trim().to_owned());
        if description.is_empty() || !text::regex(r"^[\w-]+$").is_match(&name) {
            return Err(Failure::config(
                "it needs a `description`, and a `name` of letters, digits and `-`",
            )
            .hint(hint));
        }
        Ok(Self {
            name,
            description,
            files,
        })
    }

    /// What the model reads: a file, or the skill's own text with a list of those. So is the error.
    pub fn load(&self, file: Option<&str>) -> Result<String, String> {
        let others = text::list(self.files.keys().filter(|name| *name != MAIN), 100);
        let path = self.files.get(file.unwrap_or(MAIN));
        let path = path.ok_or_else(|| {
            format!(
                "The skill has no such file. It has: {}.",
                text::list(self.files.keys(), 100)
            )
        })?;
        let text = files::read_text(path).map_err(|_| "That file is not text.")?;
        let body = split(&text)
            .filter(|_| file.is_none())
            .map_or(&*text, |(_, body)| body.trim());
        Ok(match file {
            None if self.files.len() > 1 => format!("{body}\n\nIts other files: {others}"),
            _ => body.to_owned(),
        })
    }

    /// The file that a path names, unless that is the skill's own text.
    pub fn file_named(path: &str) -> Option<&str> {
        Some(path.trim().trim_start_matches("./")).filter(|own| !own.is_empty() && *own != MAIN)
    }

    /// Its SKILL.md for a client, which would act on other keys of the front matter, such as `hooks`.
    pub fn main_for_client(&self) -> Result<String> {
        let text = files::read_text(&self.files[MAIN])?;
        let body = split(&text).map_or("", |(_, body)| body);
        let [name, description] = [&self.name, &self.description].map(json::to_text);
        Ok(format!(
            "---\nname: {name}\ndescription: {description}\n---{body}"
        ))
    }

    /// The same wherever the folder is, and whatever its line ends.
    pub fn digest(&self) -> String {
        let text = |path: &PathBuf| {
            files::read_text(path)
                .unwrap_or_default()
                .replace("\r\n", "\n")
        };
        json::digest(Vec::from_iter(
            self.files.iter().map(|(name, path)| (name, text(path))),
        ))
    }
}

/// The front matter, and the rest.
fn split(text: &str) -> Option<(&str, &str)> {
    text.trim_start().strip_prefix("---")?.split_once("\n---")
}
