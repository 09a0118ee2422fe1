//! Whether a run was all that uses a folder of recordings. Only then is a file that it left alone stale.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{Column, Suite};
use crate::failure::{Failure, Result};
use crate::recording::prune::{Line, Place};
use crate::{files, json};

/// The suites are those in and under the working directory and the folders of the configs that ran.
pub fn check(recordings: &Path, lines: &[Line]) -> Result<()> {
    let here = std::env::current_dir().unwrap_or_default();
    let folders = BTreeSet::from_iter(lines.iter().map(|line| &line.folder).chain([&here]));
    let paths = BTreeSet::from_iter(folders.into_iter().flat_map(|folder| files::under(folder)));
    let is_the_folder = |suite: &Suite, dir: &Value| {
        let real = |path: &Path| path.canonicalize().ok();
        dir.as_str()
            .is_some_and(|dir| real(&suite.folder.join(dir)) == real(recordings))
    };
    let mut has_a_suite = false;
    for path in paths.into_iter().filter(|path| super::is_data(path)) {
        let Ok(suite) = Suite::read(&path) else {
            continue;
        };
        let holders = (suite
            .columns
            .iter()
            .map(|column| json::to_value(&column.config)))
        .chain(suite.tests.iter().map(|test| test["options"].clone()));
        let holders: Vec<_> = holders.collect();
        let dirs = holders
            .iter()
            .flat_map(json::leaves)
            .filter(|(key, _)| *key == "dir");
        if dirs.into_iter().any(|(_, dir)| is_the_folder(&suite, dir)) {
            has_a_suite = true;
            check_suite(&suite, lines).map_err(|failure| failure.within(path.display()))?;
        }
    }
    if has_a_suite {
        return Ok(());
    }
    Err(Failure::config(
        "no suite in YAML or JSON names that folder, so nothing shows that every test ran",
    )
    .hint("Read the list that `prune` gives without --delete, and remove those files yourself."))
}

fn check_suite(suite: &Suite, lines: &[Line]) -> Result<()> {
    if let Some(source) = suite.unread.first() {
        return Err(Failure::config(format!(
            "only promptfoo can read {source}, so nothing shows that every test ran"
        ))
        .hint(
            "Read the list that `prune` gives without --delete, and remove those files yourself.",
        ));
    }
    let prompts = suite.prompts().len();
    for column in &suite.columns {
        let runs: Vec<_> = lines
            .iter()
            .map(|line| &line.run)
            .filter(|run| is_in(column, run))
            .collect();
        let is_for_it = |test: &&Value| column.runs(test);
        for (number, test) in (1..).zip(&suite.tests).filter(|(_, test)| is_for_it(test)) {
            let is_limited = [&test["prompts"], &column.entry["prompts"]]
                .iter()
                .any(|only| !only.is_null());
            let twins = suite.tests.iter().filter(is_for_it).filter(|other| {
                ["description", "vars"]
                    .iter()
                    .all(|key| other[key] == test[key])
            });
            let own: Vec<_> = runs.iter().filter(|run| is_of(test, run)).collect();
            let templates = BTreeSet::from_iter(own.iter().map(|run| &run.template));
            let wanted = if is_limited { 1 } else { prompts };
            if templates.len() < wanted || own.len() < wanted * twins.count() {
                return Err(Failure::config(format!("test {number} did not run on every prompt of {}, and may still need its recordings", column.label))
                    .hint("Run every suite that uses the folder, with no filter."));
            }
        }
    }
    Ok(())
}

fn is_in(column: &Column, run: &Place) -> bool {
    let model = column.config.get("model").and_then(Value::as_str);
    model == run.model.as_deref()
        && (column.entry["label"].is_null() || run.label.as_ref() == Some(&column.label))
}

/// promptfoo renders a var, loads it from a file, or makes a test of each item in it.
fn is_of(test: &Value, run: &Place) -> bool {
    let may_become = |(name, given): (&String, &Value)| {
        let is_as_written = given
            .as_str()
            .is_some_and(|text| !text.contains('{') && !text.starts_with("file://"));
        let is_same = |own: &Value| json::as_text(own).trim() == json::as_text(given).trim();
        !(is_as_written || given.is_number()) || run.vars.get(name).is_some_and(is_same)
    };
    test["description"]
        .as_str()
        .is_none_or(|own| run.description.as_deref() == Some(own))
        && json::entries(&test["vars"]).all(may_become)
}
