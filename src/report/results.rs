//! The files of `promptfoo eval -o`, cut down row by row as they are read.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::listed::{Listed, SuiteConfig};
use super::row::PlacedRun;

pub use super::run::Column;
use crate::failure::{Failure, Result};
use crate::{files, json, text};

/// Several files as one run.
#[derive(Default)]
pub struct Results {
    pub columns: Vec<Column>,
    /// The files in which no test ran.
    pub empty: Vec<String>,
    pub listed: Listed,
}

impl Results {
    /// A folder stands for the .json files in it.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        let mut seen = HashSet::new();
        for path in paths
            .iter()
            .map(|path| files::json_files(path))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            let file = read_file(&path)?;
            if file.results.results.is_empty() {
                results.empty.push(path.display().to_string());
            }
            // A copy of a file is not twice the evidence.
            if seen.insert(file.fingerprint()) {
                results.listed.add(&file.config.unwrap_or_default());
                results.add(file.results);
            }
        }
        results.number_variants();
        let providers: Vec<_> = results
            .columns
            .iter()
            .map(|column| column.provider.clone())
            .collect();
        for column in &mut results.columns {
            let has_several = providers
                .iter()
                .filter(|provider| **provider == column.provider)
                .count()
                > 1;
            column.label = if has_several {
                format!("{} / {}", column.provider, text::clip(&column.prompt, 40))
            } else {
                column.provider.clone()
            };
        }
        Ok(results)
    }

    /// Tests that differ only in their options or rules would all have one name.
    fn number_variants(&mut self) {
        let mut families: HashMap<String, Vec<String>> = HashMap::new();
        for run in self.columns.iter_mut().flat_map(|column| &mut column.runs) {
            let keys = families.entry(run.family.clone()).or_default();
            let index = keys
                .iter()
                .position(|key| *key == run.key)
                .unwrap_or_else(|| {
                    keys.push(run.key.clone());
                    keys.len() - 1
                });
            if index > 0 {
                run.name += &format!(" #{}", index + 1);
            }
        }
    }

    fn add(&mut self, table: Table) {
        let Table {
            prompts,
            mut results,
            ..
        } = table;
        let names = column_names(&prompts);
        results.sort_by_key(|placed| placed.prompt_index);
        for PlacedRun {
            mut run,
            provider,
            prompt,
            prompt_index,
            catalog_hash,
            ..
        } in results
        {
            // A test with a provider of its own still sits in its column.
            let of_column = prompt_index.and_then(|index| names.get(index)?.clone());
            let column = self.column(of_column.unwrap_or(provider), prompt);
            if run.definitions.is_some()
                && !catalog_hash.is_empty()
                && !column.catalogs.insert(catalog_hash)
            {
                run.definitions = None;
            }
            column.runs.push(run);
        }
    }

    fn column(&mut self, provider: String, prompt: String) -> &mut Column {
        let found = self
            .columns
            .iter()
            .position(|column| column.provider == provider && column.prompt == prompt);
        let index = found.unwrap_or_else(|| {
            self.columns.push(Column {
                provider,
                prompt,
                ..Column::default()
            });
            self.columns.len() - 1
        });
        &mut self.columns[index]
    }
}

/// Each column's provider. Two with the same id and no labels are still two columns.
fn column_names(headings: &[Heading]) -> Vec<Option<String>> {
    let mut names = Vec::new();
    for (index, heading) in headings.iter().enumerate() {
        let earlier = headings[..index]
            .iter()
            .filter(|other| *other == heading)
            .count();
        names.push(match &heading.provider {
            Some(provider) if earlier > 0 => Some(format!("{provider} #{}", earlier + 1)),
            provider => provider.clone(),
        });
    }
    names
}

fn read_file(path: &Path) -> Result<File> {
    let stream = std::fs::File::open(path).map(|file| BufReader::with_capacity(1 << 16, file));
    if let Ok(Ok(file)) = stream.map(serde_json::from_reader) {
        return Ok(file);
    }
    // Only a file that was saved oddly, or is broken, is held in memory whole.
    let text = files::read_text(path)?;
    serde_json::from_str(&json::without_lone_surrogates(&text))
        .map_err(|error| foreign(path, &error))
}

fn foreign(path: &Path, error: &serde_json::Error) -> Failure {
    let what = if error.is_eof() {
        "is cut off"
    } else {
        "is not a promptfoo results file"
    };
    Failure::config(format!(
        "{} {what}: {}",
        path.display(),
        text::clip(&error.to_string(), 200)
    ))
    .hint("Write one with `promptfoo eval -o results.json`, and let the run finish.")
}

#[derive(Deserialize)]
struct File {
    results: Table,
    config: Option<SuiteConfig>,
    #[serde(rename = "evalId", default)]
    eval_id: Value,
}

impl File {
    /// The same however the file was saved or exported.
    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.eval_id, &self.results.timestamp).hash(&mut hasher);
        for PlacedRun {
            run,
            provider,
            prompt,
            row_id,
            ..
        } in &self.results.results
        {
            let verdict = std::mem::discriminant(&run.verdict);
            (
                row_id,
                provider,
                prompt,
                &run.key,
                verdict,
                &run.reason,
                run.latency_ms.map(f64::to_bits),
            )
                .hash(&mut hasher);
        }
        hasher.finish()
    }
}

#[derive(Deserialize)]
#[serde(expecting = "promptfoo's results")]
struct Table {
    #[serde(default)]
    prompts: Vec<Heading>,
    #[serde(default)]
    timestamp: Value,
    results: Vec<PlacedRun>,
}

#[derive(PartialEq, Deserialize)]
struct Heading {
    provider: Option<String>,
    label: Option<String>,
}
