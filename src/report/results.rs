//! The files of `promptfoo eval -o`, as columns of runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::file::{Heading, ResultsFile};
use super::listed::Listed;
use super::reader::RowReader;
use super::run::Run;

pub use super::reader::ReadOptions;
pub use super::run::Column;
use crate::failure::Result;
use crate::{files, text};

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
        Self::read_with(paths, ReadOptions::default())
    }

    pub fn read_with(paths: &[PathBuf], options: ReadOptions) -> Result<Self> {
        let mut reader = RowReader::new(options);
        let mut results = Self::default();
        let mut seen = HashSet::new();
        for path in paths
            .iter()
            .map(|path| files::json_files(path))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            let file = ResultsFile::read(&path, &mut reader)?;
            if file.rows.is_empty() {
                results.empty.push(path.display().to_string());
            }
            // A copy of a file is not twice the evidence.
            if seen.insert(file.fingerprint()) {
                results.add(file);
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
        results.share_what_solutions_show();
        Ok(results)
    }

    /// Where even the solution fails, a model's failure says nothing of the model or of the words.
    fn share_what_solutions_show(&mut self) {
        let mut solutions: HashMap<_, Vec<&Run>> = HashMap::new();
        for run in self.runs().filter(|run| run.setting.is_solution) {
            solutions.entry(run.test.id.clone()).or_default().push(run);
        }
        let has_failed = |run: &Run| run.has_passed() == Some(false);
        let failed: HashMap<_, _> = (solutions.into_iter())
            .filter(|(_, runs)| runs.iter().all(|run| has_failed(run)))
            .map(|(test, runs)| (test, runs[0].diagnosis.clone()))
            .collect();
        let runs = self.columns.iter_mut().flat_map(|column| &mut column.runs);
        for run in runs.filter(|run| has_failed(run) && !run.setting.is_solution) {
            if let Some(of_solution) = failed.get(&run.test.id) {
                run.diagnosis.causes = of_solution.causes.clone();
                run.diagnosis.quote = of_solution.quote.clone();
            }
        }
    }

    /// A digest of each set of descriptions that a model read.
    pub fn words(&self) -> BTreeSet<&str> {
        self.runs().map(|run| &*run.setting.words).collect()
    }

    /// Those of every column.
    pub fn runs(&self) -> impl Iterator<Item = &Run> + Clone {
        self.columns.iter().flat_map(|column| &column.runs)
    }

    fn add(&mut self, mut file: ResultsFile) {
        let names = column_names(&file.headings);
        file.rows.sort_by_key(|placed| placed.prompt_index);
        let mut due = HashMap::new();
        for placed in file.rows {
            // A test with a provider of its own still sits in its column.
            let of_column = placed
                .prompt_index
                .and_then(|index| names.get(index)?.clone());
            let index = self.column(of_column.unwrap_or(placed.provider), placed.prompt);
            let repeat = placed
                .repeat
                .or(file.options["repeat"].as_u64())
                .unwrap_or(1) as usize;
            let rest = due
                .entry((index, placed.run.test.id.clone()))
                .or_insert(repeat);
            *rest = rest.saturating_sub(1);
            self.columns[index].runs.push(placed.run);
        }
        let columns: BTreeSet<_> = due.keys().map(|(index, _)| *index).collect();
        self.listed.add(&file.config.unwrap_or_default(), columns);
        for ((index, test), rest) in due.into_iter().filter(|(_, rest)| *rest > 0) {
            *self.columns[index].absent.entry(test).or_default() += rest;
        }
    }

    /// Its index. It is added if it is new.
    fn column(&mut self, provider: String, prompt: String) -> usize {
        let found = self
            .columns
            .iter()
            .position(|column| column.provider == provider && column.prompt == prompt);
        found.unwrap_or_else(|| {
            self.columns.push(Column {
                provider,
                prompt,
                ..Column::default()
            });
            self.columns.len() - 1
        })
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
