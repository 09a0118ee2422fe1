//! The file that `intents` and `explore` add to. What the user has written there is never changed.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::tests_file::defuse;
use super::{import, yaml};
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::{json, text};

const HEADER: &str = "# Model-written tests. Read them, and correct what a person would not ask or expect.\n\
    # Running the command again keeps your edits, and adds only what is missing.\n";

pub struct Store {
    path: Option<PathBuf>,
    content: Content,
}

enum Content {
    /// As text, so that comments and layout survive.
    Tests(String),
    Intents(Value),
}

impl Store {
    pub fn open(path: Option<PathBuf>, as_json: bool, server: &str) -> Result<Self> {
        let is_json = as_json
            || path
                .as_ref()
                .is_some_and(|path| path.extension().is_some_and(|ending| ending == "json"));
        if path.as_ref().is_some_and(|path| {
            path.extension()
                .is_some_and(|ending| ending == "jsonl" || ending == "csv")
        }) {
            return Err(Failure::config(
                "--out takes a .yaml file for tests, or a .json file for intents",
            ));
        }
        let content = match (path.as_ref().filter(|path| path.exists()), is_json) {
            (None, true) => Content::Intents(
                json!({"version": 1, "server_name": server, "model_written": true, "intents": []}),
            ),
            (None, false) => Content::Tests(HEADER.into()),
            (Some(path), true) => Content::Intents(files::read_data(path)?),
            (Some(path), false) => Content::Tests(files::read_text(path)?),
        };
        let store = Self { path, content };
        store.items()?;
        // Found out now, before a model is paid: whether a test can be added at the end.
        if let Content::Tests(text) = &store.content {
            Self {
                path: store.path.clone(),
                content: Content::Tests(format!("{text}\n- a: 1\n")),
            }
            .items()?;
        }
        Ok(store)
    }

    pub fn items(&self) -> Result<Vec<Value>> {
        let list = match &self.content {
            Content::Intents(file) => Ok(file["intents"].clone()).and_then(|list| {
                if list.is_null() {
                    Err("it has no `intents`".into())
                } else {
                    Ok(list)
                }
            }),
            Content::Tests(text) => files::parse_yaml(text),
        };
        match list {
            Ok(Value::Null) => Ok(Vec::new()),
            Ok(Value::Array(items)) => Ok(items),
            other => {
                let name = self
                    .path
                    .as_ref()
                    .map_or("the output".into(), |path| path.display().to_string());
                let why = other.err().unwrap_or("it is not a list".into());
                Err(
                    Failure::config(format!("cannot add to {name}: {why}")).hint(
                        "It was left as it is. Make it a plain list with `- ` at the margin, \
                         or choose another --out.",
                    ),
                )
            }
        }
    }

    pub fn ids(&self) -> Result<HashSet<String>> {
        Ok(self
            .items()?
            .iter()
            .filter_map(|item| item.get("id").or(item["metadata"].get("id")))
            .map(|id| json::as_text(id).into())
            .collect())
    }

    pub fn add_intents(&mut self, intents: Vec<Value>) -> Result<()> {
        if let Content::Intents(file) = &mut self.content {
            if let Some(list) = file["intents"].as_array_mut() {
                list.extend(intents);
            }
            return self.save();
        }
        let test = |intent| {
            let mut test = import::intent(intent, &Value::Null)?.into_test();
            // Only the choice is under test, so nothing needs to run.
            test["options"] = json!({"execute": false});
            Ok(test)
        };
        self.add_tests(&intents.iter().map(test).collect::<Result<Vec<_>>>()?)
    }

    pub fn add_tests(&mut self, tests: &[Value]) -> Result<()> {
        self.append(&yaml::block(&tests.into(), 0))
    }

    /// As comments, each of which the file has only once.
    pub fn add_notes(&mut self, notes: impl Iterator<Item = String>) -> Result<()> {
        let comment = |note: String| -> String {
            let line = |line| format!("# {}\n", defuse(&text::one_line(&text::visible(line))));
            note.lines().map(line).collect()
        };
        let known = self.text();
        self.append(
            &notes
                .map(comment)
                .filter(|own| !known.contains(own))
                .collect::<String>(),
        )
    }

    fn append(&mut self, lines: &str) -> Result<()> {
        let Content::Tests(text) = &mut self.content else {
            return Ok(());
        };
        if lines.is_empty() {
            return Ok(());
        }
        // The user may be editing the file while the command runs.
        if let Some(path) = self.path.as_ref().filter(|path| path.exists()) {
            *text = files::read_text(path)?;
        }
        *text = format!("{}\n\n{lines}", text.trim_end_matches('\n'));
        self.save()
    }

    /// At once, so that an interruption loses nothing that was paid for.
    fn save(&self) -> Result<()> {
        self.items()?;
        if let Some(path) = &self.path {
            files::write_whole(path, &self.text(), Readers::Anyone)?;
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        match &self.content {
            Content::Tests(text) => text.clone(),
            Content::Intents(file) => format!("{file:#}\n"),
        }
    }
}
