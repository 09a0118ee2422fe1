//! The files of `promptfoo eval -o`, cut down row by row as they are read.

use std::collections::HashSet;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use super::row::PlacedRun;
use super::run::Run;
use crate::failure::{Failure, Result};
use crate::{files, json, text};
use serde::Deserialize;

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
    /// The hashes of the catalogs whose words one of `runs` has.
    catalogs: HashSet<String>,
}

impl Results {
    /// A folder stands for the .json files in it.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        let mut seen = Vec::new();
        for path in paths
            .iter()
            .map(|path| files::json_files(path))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            // A file named twice is not twice the evidence.
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if !seen.contains(&real) {
                let table = read_file(&path)?.results;
                if table.results.is_empty() {
                    results.empty.push(path.display().to_string());
                }
                results.add(table);
                seen.push(real);
            }
        }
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

    fn add(
        &mut self,
        Table {
            prompts,
            mut results,
        }: Table,
    ) {
        let names = column_names(&prompts);
        results.sort_by_key(|placed| placed.prompt_index);
        for PlacedRun {
            mut run,
            provider,
            prompt,
            prompt_index,
            catalog_hash,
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
}

#[derive(Deserialize)]
#[serde(expecting = "promptfoo's results")]
struct Table {
    #[serde(default)]
    prompts: Vec<Heading>,
    results: Vec<PlacedRun>,
}

#[derive(PartialEq, Deserialize)]
struct Heading {
    provider: Option<String>,
    label: Option<String>,
}
