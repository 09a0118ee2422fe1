//! The files of `promptfoo eval -o`, cut down row by row as they are read.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::row::Row;
use crate::expect::{Selection, WrongArgument};
use crate::failure::{Failure, Result};
use crate::{files, json, text};

/// Several files as one run.
#[derive(Default)]
pub struct Results {
    pub columns: Vec<Column>,
    /// The files in which no test ran.
    pub empty: Vec<String>,
}

/// One provider on one prompt.
#[derive(Default)]
pub struct Column {
    pub provider: String,
    pub prompt: String,
    /// The provider's label, and the prompt's too where the provider has several.
    pub label: String,
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Passed,
    /// An assertion failed, or the model looped or rambled.
    Failed,
    /// The run says nothing about the model. The cause is a fault's name, `check` or `unknown`.
    Lost(&'static str),
}

/// One row of promptfoo's table.
#[derive(Deserialize)]
#[serde(from = "Row")]
pub struct Run {
    /// The same for a test's repeats and runs.
    pub key: String,
    pub name: String,
    pub category: Option<String>,
    pub critical: bool,
    pub known_failure: Option<String>,
    pub verdict: Verdict,
    /// Whether any assertion failed, even where a `threshold` let the test pass.
    pub has_failed_assertion: bool,
    pub user_strayed: bool,
    /// A call was answered with JSON-RPC's "internal error".
    pub server_erred: bool,
    /// The model wrote a call as text. No description can cure that.
    pub wrote_call_as_text: bool,
    pub reason: String,
    /// Kept only for a run that did not pass.
    pub calls: Vec<String>,
    pub selection: Option<Selection>,
    pub wrong_arguments: Vec<WrongArgument>,
    pub steps: Option<u64>,
    pub latency_ms: Option<f64>,
    pub tokens: Option<f64>,
    pub cost: Option<f64>,
    pub definitions: Vec<Value>,
    pub(super) place: Place,
}

pub(super) struct Place {
    pub provider: String,
    pub prompt: String,
    pub prompt_index: Option<usize>,
}

impl Run {
    pub fn is_lost(&self) -> bool {
        matches!(self.verdict, Verdict::Lost(_))
    }
}

/// Of a test's runs in one column, how many passed and how many count.
#[derive(Debug, Default, Clone, Copy)]
pub struct Score {
    pub passed: usize,
    pub judged: usize,
}

pub fn scores<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeMap<&'a str, Score> {
    let mut scores: BTreeMap<&str, Score> = BTreeMap::new();
    for run in runs.into_iter().filter(|run| !run.is_lost()) {
        let score = scores.entry(&run.key).or_default();
        *score = Score {
            passed: score.passed + usize::from(run.verdict == Verdict::Passed),
            judged: score.judged + 1,
        };
    }
    scores
}

impl Results {
    /// A folder stands for the .json files in it.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        let mut seen = Vec::new();
        for path in paths.iter().map(|path| files::json_files(path)).collect::<Result<Vec<_>>>()?.concat() {
            // A file named twice is not twice the evidence.
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if !seen.contains(&real) {
                let table = read_file(&path)?.results;
                results.empty.extend(table.results.is_empty().then(|| path.display().to_string()));
                results.add(table);
                seen.push(real);
            }
        }
        let providers: Vec<_> = results.columns.iter().map(|column| column.provider.clone()).collect();
        for column in &mut results.columns {
            let has_several = providers.iter().filter(|provider| **provider == column.provider).count() > 1;
            column.label = if has_several {
                format!("{} / {}", column.provider, text::clip(&column.prompt, 40))
            } else {
                column.provider.clone()
            };
        }
        Ok(results)
    }

    fn add(&mut self, Table { prompts, mut results }: Table) {
        // A test with a provider of its own still sits in its column. Twins without labels are two columns.
        let name = |(index, heading): (usize, &Heading)| match prompts[..index]
            .iter()
            .filter(|earlier| *earlier == heading)
            .count()
        {
            0 => heading.provider.clone(),
            twins => heading.provider.as_ref().map(|provider| format!("{provider} #{}", twins + 1)),
        };
        let names: Vec<_> = prompts.iter().enumerate().map(name).collect();
        results.sort_by_key(|run| run.place.prompt_index);
        for run in results {
            let provider = run
                .place
                .prompt_index
                .and_then(|index| names.get(index)?.as_ref())
                .unwrap_or(&run.place.provider);
            let index = self
                .columns
                .iter()
                .position(|column| column.provider == *provider && column.prompt == run.place.prompt)
                .unwrap_or_else(|| {
                    self.columns.push(Column {
                        provider: provider.clone(),
                        prompt: run.place.prompt.clone(),
                        ..Column::default()
                    });
                    self.columns.len() - 1
                });
            self.columns[index].runs.push(run);
        }
    }
}

fn read_file(path: &Path) -> Result<File> {
    let streamed = std::fs::File::open(path).ok().and_then(|mut file| {
        let mut first = [0];
        file.read_exact(&mut first).ok()?;
        serde_json::from_reader(BufReader::with_capacity(1 << 16, first.chain(file))).ok()
    });
    // Only a file that was saved oddly, or is broken, is held in memory whole.
    streamed.map_or_else(
        || {
            serde_json::from_str(&json::without_lone_surrogates(&files::read_text(path)?))
                .map_err(|error| foreign(path, &error))
        },
        Ok,
    )
}

fn foreign(path: &Path, error: &serde_json::Error) -> Failure {
    let what = if error.is_eof() { "is cut off" } else { "is not a promptfoo results file" };
    Failure::config(format!("{} {what}: {}", path.display(), text::clip(&error.to_string(), 200)))
        .hint("Write one with `promptfoo eval -o results.json`, and let the run finish.")
}

#[derive(Deserialize)]
struct File {
    results: Table,
}

#[derive(Deserialize)]
#[serde(expecting = "promptfoo's results")]
struct Table {
    #[serde(default)]
    prompts: Vec<Heading>,
    results: Vec<Run>,
}

#[derive(PartialEq, Deserialize)]
struct Heading {
    provider: Option<String>,
    label: Option<String>,
}
