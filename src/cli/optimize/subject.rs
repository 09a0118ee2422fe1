//! The suite and the server that `optimize` works on.

use std::path::Path;

use crate::cli::page;
use crate::config::{Action, Overlay};
use crate::failure::{Failure, Result};
use crate::host;
use crate::optimize::Words;
use crate::provider::survey::{Survey, Surveys};
use crate::provider::{Provider, Test};
use crate::suite::Suite;

/// As the first provider's first test has it.
pub struct Subject {
    pub provider: Provider,
    pub test: Test,
    pub survey: Survey,
}

pub fn read_suite(path: &Path) -> Result<Suite> {
    let mut suite = Suite::read(path)?;
    // A solution reads no description.
    suite.columns.retain(|column| !column.plays_solution());
    if suite.columns.is_empty() {
        return Err(
            Failure::config("the suite has no model, so no change can be tried")
                .hint("Add a provider with one."),
        );
    }
    if let Some(source) = suite.unread.first() {
        return Err(
            Failure::config(format!("the tests in {source} cannot be split"))
                .hint("Save them as YAML or JSON."),
        );
    }
    suite
        .tests
        .retain(|test| suite.columns.iter().any(|column| column.runs(test)));
    Ok(suite)
}

impl Subject {
    pub fn words(&self) -> Result<Words> {
        let catalogs = self.survey.catalogs.iter();
        Ok(Words {
            tools: self
                .survey
                .tools(&self.provider)?
                .into_iter()
                .map(|tool| tool.listed)
                .collect(),
            instructions: catalogs
                .map(|one| self.provider.secrets().hide(&one.instructions))
                .collect(),
        })
    }

    /// The suite's own.
    pub fn overlay(&self) -> Overlay {
        self.survey
            .resolved
            .config
            .overlay
            .clone()
            .unwrap_or_default()
    }
}

/// `readOnly` does not cover `setup` and `verify`, so every test's
/// are checked here.
pub async fn survey(suite: &Suite, allow_writes: bool) -> Result<Subject> {
    let mut first = None;
    let mut seen = Surveys::new(true);
    let progress = page::progress(suite.columns.len() * suite.tests.len(), "Checking");
    let pairs: Vec<_> = suite
        .columns
        .iter()
        .flat_map(|column| suite.tests.iter().map(move |test| (column, test)))
        .collect();
    for (column, raw) in pairs {
        let provider = Provider::new(column.config.clone());
        let test = column.test(raw);
        let survey = provider.survey(&test, &mut seen).await?;
        for (phase, _, step) in survey.resolved.steps.all().filter(|_| !allow_writes) {
            let (name, is_read_only) = match step.action() {
                Action::Call { tool } => (
                    tool,
                    host::tool_of_step(&survey.catalogs, phase, tool, step)?.is_read_only(),
                ),
                Action::Run { program, .. } => (program, false),
            };
            if !is_read_only {
                return Err(Failure::config(format!(
                    "a `{phase}` step runs `{name}`, which is not read-only"
                ))
                .hint("Pass --allow-writes if the server's data can be lost."));
            }
        }
        first.get_or_insert(Subject {
            provider,
            test,
            survey,
        });
        progress.inc(1);
    }
    first.ok_or_else(|| {
        Failure::config("the suite has no tests").hint("Add some, for example with `explore`.")
    })
}
