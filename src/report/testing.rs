//! Made-up rows of promptfoo's export, for unit tests.

use serde::Deserialize;
use serde_json::{Value, json};

use super::reader::RowReader;
use super::results::{ReadOptions, Results};
use super::row::Row;
use super::run::Run;
use crate::json;

/// A run of the test `id` in the column `m`, with `more` laid over it.
pub fn row(id: &str, success: bool, more: Value) -> Value {
    let mut row = json!({"success": success, "provider": {"label": "m"}, "metadata": {"id": id}});
    json::merge(&mut row, more);
    row
}

/// Runs of one test in one column: `+` passed, `-` failed, `?` was lost to the server, and `!` to the model's API.
pub fn repeats(label: &str, id: &str, outcomes: &str) -> Vec<Value> {
    let one = |outcome| {
        let mut row = row(id, outcome == '+', json!({"provider": {"label": label}}));
        match outcome {
            '?' => row["response"] = json!({"metadata": {"fault": "server"}}),
            '!' => row["response"] = json!({"metadata": {"fault": "api"}}),
            _ => {}
        }
        row
    };
    outcomes.chars().map(one).collect()
}

pub fn run(row: Value) -> Run {
    let row = Row::deserialize(row).unwrap();
    RowReader::new(ReadOptions::default()).read(row).run
}

pub fn results(rows: impl IntoIterator<Item = Vec<Value>>) -> Results {
    results_of_suite(json!({}), rows)
}

/// With promptfoo's copy of the suite's config.
pub fn results_of_suite(config: Value, rows: impl IntoIterator<Item = Vec<Value>>) -> Results {
    let rows: Vec<_> = rows.into_iter().flatten().collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!({"results": {"results": rows}, "config": config}).to_string(),
    )
    .unwrap();
    let options = ReadOptions {
        counts_tokens: true,
        ..ReadOptions::default()
    };
    Results::read_with(&[file.path().to_owned()], options).unwrap()
}
