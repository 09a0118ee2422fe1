//! YAML for people to read: a value stands on one line where it fits.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{json, text};

const WIDTH: usize = 120;

/// A map or a list that is not empty, with `indent` spaces before each line.
pub fn block(value: &Value, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let mut lines = String::new();
    for item in json::items(value) {
        lines += &match on_one_line(item, indent + 2).filter(|_| indent > 0) {
            Some(line) => format!("{margin}- {line}\n"),
            None => format!("{margin}- {}", block(item, indent + 2).trim_start()),
        };
    }
    for (key, item) in json::entries(value) {
        let key = flow(&key.as_str().into());
        lines += &match on_one_line(item, indent + key.len() + 2) {
            Some(line) => format!("{margin}{key}: {line}\n"),
            None => format!("{margin}{key}:\n{}", block(item, indent + 2)),
        };
    }
    lines
}

fn on_one_line(value: &Value, column: usize) -> Option<String> {
    let can_be_broken = !json::items(value).is_empty() || json::entries(value).next().is_some();
    Some(flow(value)).filter(|line| !can_be_broken || column + line.chars().count() <= WIDTH)
}

/// Text has quotes unless it is plain words, so that none is read as a date, a number or an alias.
fn flow(value: &Value) -> String {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"^[A-Za-z$][A-Za-z0-9_./ -]*[A-Za-z0-9_.]$"));
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(flow).collect())),
        Value::Object(map) if !map.is_empty() => {
            let entry = |(key, item): (&String, _)| {
                format!("{}: {}", flow(&key.as_str().into()), flow(item))
            };
            format!("{{ {} }}", joined(map.iter().map(entry).collect()))
        }
        Value::String(text)
            if PLAIN.is_match(text)
                && !text::is_among(
                    "true false yes no on off null nan inf infinity",
                    &text.to_lowercase(),
                ) =>
        {
            text.clone()
        }
        Value::String(text) => {
            let options =
                serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
            let quoted = serde_saphyr::to_string_with_options(text, options);
            quoted
                .expect("any text can be quoted")
                .trim_end()
                .to_owned()
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back_the_same() {
        let texts = [
            "No",
            "2027-01-04",
            "1e3",
            "*a",
            "a: b",
            "a #b",
            "it's\n\u{85}\u{2028}\u{7f}",
            "",
            " a",
            "<<",
        ];
        let long = "word ".repeat(60);
        let tests = json!([{"a": {"texts": texts, "$b": [[long], {"<<": {}, "1": [], "n": 1.5}]}}, {"c": null}]);
        let written = block(&tests, 0);
        assert_eq!(crate::files::parse_yaml(&written), Ok(tests), "{written}");
        assert_eq!(
            block(&json!([{"one": {"tool": "get_it"}}]), 0),
            "- one: { tool: get_it }\n"
        );
    }
}
