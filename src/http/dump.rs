//! `dump`: what went over the wire, in files, with secrets masked.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::failure::Result;
use crate::files::{self, Readers};
use crate::json;
use crate::redact::{Secrets, names_a_secret};

pub struct DumpFile {
    path: PathBuf,
    secrets: Secrets,
}

impl DumpFile {
    /// An empty file whose name ends in `ending`. Names sort in the order that they were made.
    pub fn create(folder: &Path, ending: &str, secrets: &Secrets) -> Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let name = format!(
            "{}-{}-{number:06}-{ending}",
            now.as_millis(),
            std::process::id()
        );
        let path = folder.join(name);
        files::write_whole(&path, "", Readers::Owner)
            .map_err(|failure| failure.within("`dump`"))?;
        Ok(Self {
            path,
            secrets: secrets.clone(),
        })
    }

    pub fn replace(&self, mut content: Value) -> Result<()> {
        self.secrets.hide_in(&mut content);
        files::write_json(&self.path, content, Readers::Owner)
    }

    /// The folder took this file when it was made. If it stops doing so, the test goes on.
    pub fn add_line(&self, mut line: Value) {
        self.secrets.hide_in(&mut line);
        if let Ok(mut file) = OpenOptions::new().append(true).open(&self.path) {
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }
}

/// A header that is named like a credential is masked whether or not we know its value.
pub fn headers(all: &HeaderMap) -> Value {
    let mut shown = json::Object::new();
    for (name, value) in all {
        let text = if names_a_secret(name.as_str()) {
            format!("[secret:{name}]")
        } else {
            String::from_utf8_lossy(value.as_bytes()).into_owned()
        };
        shown.insert(name.to_string(), text.into());
    }
    shown.into()
}

/// JSON as itself, so that it can be read and queried, and anything else as text.
pub fn body(text: &str) -> Value {
    json::parse(text).unwrap_or_else(|_| text.into())
}
