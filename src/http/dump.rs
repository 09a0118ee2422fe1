//! `dump`: what went over the wire, in files, with secrets masked.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::failure::Result;
use crate::files::{self, Readers};
use crate::json;
use crate::redact::{Secrets, names_a_secret};

pub struct DumpFile {
    path: PathBuf,
    secrets: Secrets,
    /// Notifications, which may be the pieces of one text. They are written with the next other line.
    held: Mutex<Vec<Value>>,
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
            secrets: secrets.of_dump(),
            held: Mutex::default(),
        })
    }

    pub fn replace(&self, mut content: Value) -> Result<()> {
        if let Some(Value::Array(events)) = content.pointer_mut("/response/events") {
            self.secrets.hide_across(events);
        }
        self.secrets.hide_in(&mut content);
        files::write_json(&self.path, content, Readers::Owner)
    }

    pub fn add_line(&self, line: Value) {
        let message = &line["received"];
        let is_notification = message["method"].is_string() && message["id"].is_null();
        (self.secrets).keep_private(
            self.secrets
                .new_in_result("received", message, &Value::Null),
        );
        if is_notification {
            self.held.lock().push(line);
        } else {
            self.write_held_and(Some(line));
        }
    }

    /// The folder took this file when it was made. If it stops doing so, the test goes on.
    fn write_held_and(&self, last: Option<Value>) {
        let mut lines = std::mem::take(&mut *self.held.lock());
        lines.extend(last);
        self.secrets.hide_across(&mut lines);
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        if let Ok(mut file) = OpenOptions::new().append(true).open(&self.path) {
            let _ = file.write_all(text.as_bytes());
        }
    }
}

impl Drop for DumpFile {
    fn drop(&mut self) {
        self.write_held_and(None);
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
