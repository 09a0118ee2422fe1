//! Masks a sandbox's path, which differs on every run, however its slashes are written.

use super::replacer::Replacer;

/// Either way round, and escaped for JSON or for JSON inside JSON.
const SLASHES: [&str; 6] = ["/", r"\", r"\\", r"\\\\", r"\/", r"\\/"];

pub struct PathMask(Replacer);

impl PathMask {
    /// `path` has forward slashes. `marker` is given the slash of each spelling.
    pub fn new(path: &str, marker: impl Fn(&str) -> String) -> Self {
        Self(Replacer::new(
            SLASHES.map(|slash| (path.replace('/', slash), marker(slash))),
        ))
    }

    /// `None` when the text does not have the path.
    pub fn hidden(&self, text: &str) -> Option<String> {
        self.0.hidden(text)
    }

    pub fn restore(&self, text: &str) -> String {
        self.0.revealed(text).unwrap_or_else(|| text.to_owned())
    }
}
