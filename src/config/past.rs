//! `recording.past`, which only `optimize` sets, for a control run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Past {
    /// Each project, with the copy that servers, steps and skills come from in its place.
    pub copies: BTreeMap<PathBuf, PathBuf>,
    /// Where Python must look first, since an editable install leads to the real project.
    pub python_path: Vec<PathBuf>,
    /// The live tools have their recorded descriptions.
    pub words: bool,
}

impl Past {
    /// For a control that runs in the real project, with no copy.
    pub fn in_place(words: bool) -> Self {
        Self {
            words,
            ..Self::default()
        }
    }

    /// Where this is in the copy. A path outside the projects stays where it is.
    pub fn path(&self, path: &Path) -> PathBuf {
        let real = dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let mut all = self.copies.iter();
        let copy =
            all.find_map(|(project, copy)| Some(copy.join(real.strip_prefix(project).ok()?)));
        copy.unwrap_or(real)
    }

    /// For a text that may have paths anywhere in it.
    pub fn text(&self, word: &str) -> String {
        let mut word = word.to_owned();
        for (project, copy) in &self.copies {
            let project = project.to_string_lossy();
            if !word.contains(&*project) {
                continue;
            }
            let project = regex::escape(&project);
            let whole = text::regex(&format!(r"(^|[^\w./-]|://){project}($|[^\w.-])"));
            let moved =
                |found: &regex::Captures| format!("{}{}{}", &found[1], copy.display(), &found[2]);
            word = whole.replace_all(&word, moved).into_owned();
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_path_is_moved() {
        let past = Past {
            copies: [("/app".into(), "/$1/app".into())].into(),
            ..Past::default()
        };
        assert_eq!(
            past.text("cd /app && run file:///app/a --in=/app /apps /srv/app ./app"),
            "cd /$1/app && run file:///$1/app/a --in=/$1/app /apps /srv/app ./app"
        );
    }
}
