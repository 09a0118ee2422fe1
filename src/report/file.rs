//! One file of `promptfoo eval -o`. It may be larger than memory, so each row is cut down as soon as
//! it is read.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::listed::SuiteConfig;
use super::reader::{PlacedRun, RowReader};
use crate::failure::{Failure, Result};
use crate::{files, json, text};

#[derive(Default)]
pub struct ResultsFile {
    pub config: Option<SuiteConfig>,
    pub headings: Vec<Heading>,
    pub rows: Vec<PlacedRun>,
    /// The settings of the run, such as `repeat`.
    pub options: Value,
    eval_id: Value,
    timestamp: Value,
}

#[derive(PartialEq, Deserialize)]
pub struct Heading {
    pub provider: Option<String>,
    label: Option<String>,
}

impl ResultsFile {
    pub fn read(path: &Path, reader: &mut RowReader) -> Result<Self> {
        if let Ok(stream) = std::fs::File::open(path) {
            let stream = BufReader::with_capacity(1 << 16, stream);
            if let Ok(file) = Self::parse(serde_json::Deserializer::from_reader(stream), reader) {
                return Ok(file);
            }
        }
        // Only a file that was saved oddly, or is broken, is held in memory whole.
        let text = files::read_text(path)?;
        let text = json::without_lone_surrogates(&text);
        Self::parse(serde_json::Deserializer::from_str(&text), reader)
            .map_err(|error| foreign(path, &error))
    }

    fn parse<'de>(
        mut source: serde_json::Deserializer<impl serde_json::de::Read<'de>>,
        reader: &mut RowReader,
    ) -> serde_json::Result<Self> {
        let mut file = Self::default();
        let part = Part {
            level: Level::File,
            file: &mut file,
            reader,
        };
        part.deserialize(&mut source)?;
        source.end()?;
        Ok(file)
    }

    /// The same however the file was saved or exported.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.eval_id, &self.timestamp).hash(&mut hasher);
        for placed in &self.rows {
            let run = &placed.run;
            (&placed.row_id, &placed.provider, &placed.prompt).hash(&mut hasher);
            let verdict = std::mem::discriminant(&run.verdict());
            let latency = run.latency_ms.map(f64::to_bits);
            (&run.test.id, verdict, &run.reason, latency).hash(&mut hasher);
        }
        hasher.finish()
    }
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

/// The rows are in `{results: {results: [ROW]}}`.
#[derive(Clone, Copy)]
enum Level {
    File,
    Table,
    Rows,
}

/// Reads one level into `file`. A derived `Deserialize` could not carry the reader down to the rows.
struct Part<'a> {
    level: Level,
    file: &'a mut ResultsFile,
    reader: &'a mut RowReader,
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        match self.level {
            Level::File | Level::Table => source.deserialize_map(self),
            Level::Rows => source.deserialize_seq(self),
        }
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("promptfoo's results")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut has_results = false;
        while let Some(key) = map.next_key::<String>()? {
            match (self.level, key.as_str()) {
                (Level::File, "config") => self.file.config = map.next_value()?,
                (Level::File, "runtimeOptions") => self.file.options = map.next_value()?,
                (Level::File, "evalId") => self.file.eval_id = map.next_value()?,
                (Level::Table, "prompts") => self.file.headings = map.next_value()?,
                (Level::Table, "timestamp") => self.file.timestamp = map.next_value()?,
                (outer, "results") => {
                    has_results = true;
                    map.next_value_seed(Part {
                        level: match outer {
                            Level::File => Level::Table,
                            _ => Level::Rows,
                        },
                        file: self.file,
                        reader: self.reader,
                    })?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if !has_results {
            return Err(A::Error::missing_field("results"));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        while let Some(row) = rows.next_element()? {
            self.file.rows.push(self.reader.read(row));
        }
        Ok(())
    }
}
