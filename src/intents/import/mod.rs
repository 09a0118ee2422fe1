//! Turns what a team already has into promptfoo tests. Each format has a file here.

mod cases;
mod claude_code;
mod conversation;
mod logs;
mod otlp;
mod questions;
mod rows;
mod spans;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) use cases::intent;

use super::tests_file::Case;
use crate::config::Env;
use crate::expect::Assertion;
use crate::failure::{Failure, Result};
use crate::redact::Secrets;
use crate::syntax::late_vars::NO_LATE_VARS;
use crate::{files, json};

#[derive(Default)]
pub struct Imported {
    pub tests: Vec<Value>,
    /// What was left out, or needs a look.
    pub notes: Vec<String>,
}

/// The tests for these files, in order. `only` chooses rows of results by their id or description.
pub fn read(paths: &[PathBuf], only: Option<&str>) -> Result<Imported> {
    let mut imported = Imported::default();
    let mut ids = HashSet::new();
    let secrets = Secrets::default();
    Env::of_process().tell(&secrets);
    for path in paths {
        for (place, mut case) in cases_in(path, only, &mut imported.notes)? {
            let within = |failure: Failure| failure.within(format!("{}: {place}", path.display()));
            if case.id.as_ref().is_some_and(|id| !ids.insert(id.clone())) {
                return Err(within(
                    Failure::config("an earlier case has the same id")
                        .hint("Give each its own: reports know a test by its id."),
                ));
            }
            let results = case.logged_results.take();
            let mut test = case.into_test();
            // A log has whatever its user or its servers said, and a suite is committed.
            let as_logged = test.clone();
            if let Some(results) = results {
                let all = json!([test, results]);
                secrets.keep_private(secrets.new_in_result("log", &all, &Value::Null));
                secrets.hide_in(&mut test);
            }
            if test != as_logged {
                imported.notes.push(format!(
                    "In {place}, a credential gave way to `[secret:…]`. Write a var there."
                ));
            }
            check_rules(&test["assert"][0]["config"]).map_err(within)?;
            imported.tests.push(test);
        }
    }
    Ok(imported)
}

/// Each case, with its place for errors.
fn cases_in(
    path: &Path,
    only: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vec<(String, Case)>> {
    let text = files::read_text(path)?;
    let is_xml = text.trim_start().starts_with('<');
    let data = if is_xml {
        Value::Null
    } else {
        read_data(path, &text)?
    };
    let cases = if rows::are_in(&data) {
        conversation::cases_of(rows::read(&data, only, notes), notes)
    } else if only.is_some() {
        Err(
            Failure::config("--test chooses among results, and this file has none")
                .hint("Leave --test out."),
        )
    } else if is_xml && text.contains("<qa_pair") {
        questions::read(&text)
    } else if otlp::is_in(&data) {
        conversation::cases_of(Ok(otlp::read(&data, notes)), notes)
    } else if claude_code::is_in(&data) {
        conversation::cases_of(Ok(claude_code::read(&data, notes)), notes)
    } else if logs::are_in(&data) {
        conversation::cases_of(Ok(logs::read(&data)), notes)
    } else if cases::are_in(&data) {
        cases::read(&data)
    } else {
        Err(Failure::config("its format is not supported").hint(
            "`import` reads case and intents files, message logs, Claude Code sessions, OTLP JSON, \
             the results of `promptfoo eval -o`, a trace from `proxy`, and mcp-builder's XML.",
        ))
    };
    cases.map_err(|failure| failure.within(path.display()))
}

/// Null for a file that neither its name nor its start shows to be JSON or YAML, and that is neither.
fn read_data(path: &Path, text: &str) -> Result<Value> {
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let claims_to_be_data = extension.contains("json")
        || ["yaml", "yml"].contains(&&*extension)
        || text.trim_start().starts_with('{')
        || text.trim().is_empty();
    match files::read_data(path) {
        Err(_) if !claims_to_be_data => Ok(Value::Null),
        read => read,
    }
}

fn check_rules(rules: &Value) -> Result<()> {
    let is_off = |value: &Value| *value == json!([]) || *value == false;
    match Assertion::default().rules_of(rules, &NO_LATE_VARS) {
        Ok(_) => Ok(()),
        Err(failure) if json::entries(rules).all(|(_, value)| is_off(value)) => Err(failure.hint(
            "Name a tool in `must_call` or `must_not_call`, or write `expected: {no_calls: true}`.",
        )),
        Err(failure) => Err(failure),
    }
}
