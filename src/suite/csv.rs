//! Reads a CSV file of tests as promptfoo does: a row is a test, and a column is a var unless its
//! name starts with two underscores.

use std::path::Path;

use serde_json::{Value, json};

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::files;

pub fn read_tests(path: &Path, env: &Env) -> Result<Vec<Value>> {
    let text = files::read_text(path)?;
    let delimiter = env
        .iter()
        .find(|(name, _)| *name == "PROMPTFOO_CSV_DELIMITER")
        .and_then(|(_, value)| value.bytes().next());
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .from_reader(text.as_bytes());
    let invalid = |why: String| {
        Failure::config(format!("{} is not CSV that promptfoo can read: {why}", path.display()))
            .hint("The first line names the columns, and each row needs all of them. For another separator than a comma, set PROMPTFOO_CSV_DELIMITER.")
    };
    let columns = reader
        .headers()
        .map_err(|error| invalid(error.to_string()))?
        .clone();
    if columns.len() == 1 && columns[0].contains([';', '\t']) {
        return Err(invalid(format!("it has the one column `{}`", &columns[0])));
    }

    let mut tests = Vec::new();
    for row in reader.records() {
        let row = row.map_err(|error| invalid(error.to_string()))?;
        tests.push(test_of(columns.iter().map(str::trim).zip(&row)));
    }
    Ok(tests)
}

fn test_of<'a>(cells: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let mut test = json!({"vars": {}});
    let mut assertions = Vec::new();
    for (column, cell) in cells {
        if !column.starts_with("__") {
            test["vars"][column] = cell.into();
        } else if cell.trim().is_empty() {
            continue;
        } else if column == "__description" {
            test["description"] = cell.into();
        } else if column.starts_with("__expected") {
            assertions.push(assertion_of(cell.trim()));
        } else if let Some(key) = column.strip_prefix("__metadata:") {
            test["metadata"][key.trim_end_matches("[]")] = cell.into();
        }
    }
    test["assert"] = assertions.into();
    test
}

/// `TYPE: VALUE`, or a value that the output must equal.
fn assertion_of(cell: &str) -> Value {
    let is_type = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-().".contains(c))
    };
    let (kind, value) = match cell.split_once(':') {
        Some(("fn" | "eval", code)) => ("javascript", code),
        Some(("file", _)) => ("javascript", cell),
        Some((kind, value)) if is_type(kind) => (kind, value),
        _ => ("equals", cell),
    };
    json!({"type": kind, "value": value.trim()})
}
