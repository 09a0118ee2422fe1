//! What a suite says, and promptfoo does not hand over: it fills in placeholders before we see them,
//! and shows a provider no other provider.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Test;
use crate::config::Steps;
use crate::failure::Result;
use crate::json::{self, Object};
use crate::syntax::template::{self, Scope, Unknown};
use crate::{files, text};

const PHASES: [&str; 3] = ["setup", "verify", "teardown"];

/// Of the suites in the config's folder.
#[derive(Default)]
pub struct Written {
    /// Each `apiKeyEnvar`, of any column or grader.
    pub key_variables: Vec<String>,
    /// The texts in steps and vars that have a placeholder for an environment variable.
    with_env: Vec<String>,
}

impl Written {
    pub fn read(folder: &Path) -> Self {
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r#"apiKeyEnvar["']?\s*:\s*["']?(\w+)"#));
        let mut written = Self::default();
        let paths = ["*.yaml", "*.yml", "promptfooconfig*.json"]
            .iter()
            .flat_map(|glob| files::matching(folder, glob).unwrap_or_default());
        for path in paths {
            let text = files::read_text(&path).unwrap_or_default();
            let keys = KEY.captures_iter(&text).map(|found| found[1].to_owned());
            written.key_variables.extend(keys);
            if template::uses(&text, "env") {
                written.note_steps(&files::read_data(&path).unwrap_or_default());
            }
        }
        written
    }

    fn note_steps(&mut self, value: &Value) {
        for item in json::items(value) {
            self.note_steps(item);
        }
        for (key, inner) in json::entries(value) {
            if key == "vars" || PHASES.contains(&key.as_str()) {
                let texts = json::strings(inner).into_iter();
                let own = texts.filter(|text| template::uses(text, "env"));
                self.with_env.extend(own.map(str::to_owned));
            } else {
                self.note_steps(inner);
            }
        }
    }

    /// promptfoo turns `data/{{env.JOB}}` into `data/` when the variable is set and empty.
    pub fn refuse_empty_variables(&self, steps: &Steps, test: &Test) -> Result<()> {
        let env = |name: &str| {
            let found = test.env.iter().find(|(own, _)| *own == name);
            found.map(|(_, value)| value.to_owned())
        };
        let scope = Scope::new(&test.vars, &env, Unknown::Keep);
        for written in &self.with_env {
            let Err(failure) = scope.refuse_empty(&written.as_str().into()) else {
                continue;
            };
            let filled = scope.fill_text(written).unwrap_or_default();
            for (phase, _, step) in steps.all() {
                if json::strings(&json::to_value(step)).contains(&filled.as_str()) {
                    return Err(failure.within(format!("`{phase}`")));
                }
            }
        }
        Ok(())
    }
}

/// promptfoo does the same to a var that is made of another, as `data/{{job}}` is.
pub fn refuse_empty_parts_of_vars(raw: &Object, test: &Test, scope: Scope) -> Result<()> {
    for phase in PHASES {
        let mut due: Vec<_> = raw.get(phase).into_iter().collect();
        let mut seen = BTreeSet::new();
        while let Some(value) = due.pop() {
            let names = json::strings(value)
                .into_iter()
                .flat_map(template::names_in);
            for name in names.filter(|name| seen.insert(*name)) {
                let Some(written) = test.written_vars.get(name) else {
                    continue;
                };
                let checked = scope.refuse_empty(written);
                checked.map_err(|failure| failure.within(format!("`{phase}`: `{name}`")))?;
                due.push(written);
            }
        }
    }
    Ok(())
}
