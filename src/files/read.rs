//! Reads text, JSON and YAML files as people really save them.

use std::path::Path;

use serde_json::Value;

use super::retry_while_locked;
use crate::failure::{Failure, Result};
use crate::{json, limits};

/// UTF-8, or UTF-16 with a byte-order mark. Line ends become `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = retry_while_locked(|| std::fs::read(path)).map_err(|error| {
        Failure::config(format!("cannot read {}: {error}", path.display())).hint("Check the path.")
    })?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let readable = text
            .chars()
            .take_while(|c| *c != char::REPLACEMENT_CHARACTER);
        let line = readable.filter(|c| *c == '\n').count() + 1;
        let message = format!("{}: line {line} is not {}", path.display(), encoding.name());
        return Err(Failure::config(message).hint("Save the file as UTF-8."));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A JSON, JSON Lines or YAML file. JSON Lines reads as a list.
pub fn read_data(path: &Path) -> Result<Value> {
    let text = read_text(path)?;
    if text.trim().is_empty() {
        return Err(Failure::config(format!("{} is empty", path.display())));
    }
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_json = match extension.as_str() {
        "yaml" | "yml" => false,
        other => other.contains("json") || text.trim_start().starts_with(['{', '[']),
    };
    let invalid = |format: &str, why: String| {
        Failure::config(format!("{} is not valid {format}: {why}", path.display()))
            .hint("Correct the file there.")
    };
    if !is_json {
        return parse_yaml(&text).map_err(|why| {
            if !why.contains("budget") && !why.contains("limit exceeded") {
                return invalid("YAML", why);
            }
            let limit = limits::YAML_VALUES;
            Failure::config(format!(
                "{} is past a limit for YAML, such as {limit} values with aliases expanded: {why}",
                path.display()
            ))
            .hint("Split it into several files.")
        });
    }
    parse_json(&text).map_err(|why| {
        let failure = invalid("JSON", why);
        if text.lines().any(is_comment_or_fence) {
            failure.hint("JSON cannot have comments or Markdown fences. Remove them.")
        } else {
            failure
        }
    })
}

/// A program's settings: TOML, or JSON with comments and trailing commas.
pub fn read_settings(path: &Path) -> Result<Value> {
    let text = read_text(path)?;
    let parsed = if path
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
    {
        // Its whole message would quote the line, which may be a secret.
        toml::from_str(&text).map_err(|why| {
            let line = text[..why.span().unwrap_or_default().start]
                .split('\n')
                .count();
            format!("TOML: {} on line {line}", why.message())
        })
    } else {
        jsonc_parser::parse_to_serde_value(&text, &Default::default())
            .map_err(|why| format!("JSON: {why}"))
    };
    parsed.map_err(|why| {
        Failure::config(format!("{} is not valid {why}", path.display()))
            .hint("Correct the file there.")
    })
}

/// A `.env` file as Node and the editors read it: `$` is plain text, which no crate for them allows.
pub fn read_env_file(path: &Path) -> Result<Vec<(String, String)>> {
    let line = crate::text::regex(
        r#"(?m)^[ \t]*(?:export +)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\"|[^"])*)"|'([^']*)'|`([^`]*)`|([^#\n]*))"#,
    );
    let variable = |found: regex::Captures| {
        let (_, [name, value]) = found.extract();
        let value = match (found.get(2), found.get(5)) {
            (Some(_), _) => value.replace("\\n", "\n"),
            (_, Some(_)) => value.trim().into(),
            _ => value.into(),
        };
        (name.to_owned(), value)
    };
    Ok(line
        .captures_iter(&read_text(path)?)
        .map(variable)
        .collect())
}

fn is_comment_or_fence(line: &str) -> bool {
    ["//", "#", "```"]
        .iter()
        .any(|start| line.trim_start().starts_with(start))
}

fn parse_json(text: &str) -> Result<Value, String> {
    json::parse(text).or_else(|whole| {
        let lines = text
            .lines()
            .enumerate()
            .map(|(index, line)| (index + 1, line.trim_start_matches('\u{feff}')));
        let mut lines = lines.filter(|(_, line)| !line.trim().is_empty()).peekable();
        if lines
            .peek()
            .is_none_or(|(_, first)| json::parse(first).is_err())
        {
            return Err(whole);
        }
        lines
            .map(|(number, line)| {
                json::parse(line)
                    .map_err(|why| why.replace("at line 1 ", &format!("at line {number} ")))
            })
            .collect()
    })
}

pub fn parse_yaml(text: &str) -> Result<Value, String> {
    // The library's own limits suit a small config, not a suite.
    let most = limits::YAML_VALUES;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: most,
            max_events: 2 * most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_recorded_anchor_events: 2 * most,
            max_total_scalar_bytes: 128 * most,
            max_recorded_anchor_bytes: 128 * most,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 2 * most },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Value> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        read_data(&folder.path().join(name))
    }

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let text = "{\"a\": \"é\"}\r\n\r\n{\"a\": 2}\r\n";
        let marked = format!("\u{feff}{text}");
        let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        for bytes in [
            text.into(),
            marked.clone().into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            assert_eq!(
                read("cases.jsonl", bytes).unwrap(),
                json!([{"a": "é"}, {"a": 2}])
            );
        }
    }

    #[test]
    fn a_bad_file_gets_its_place() {
        assert!(
            read("a.jsonl", "{}\n\n{\"a\" 1}\n")
                .unwrap_err()
                .message
                .contains("at line 3 column 6")
        );
        assert!(
            read("a.json", b"{\n\"a\": \"\xe9\"}")
                .unwrap_err()
                .message
                .contains("line 2 is not UTF-8")
        );
    }

    #[test]
    fn yaml_has_room_for_a_large_suite() {
        let tests = "- {<<: *a, vars: {a: 1, b: 2, c: 3}, options: *a}\n".repeat(13_000);
        let suite = read("a.yaml", format!("- &a {{x: 1, y: [2, 3]}}\n{tests}")).unwrap();
        assert_eq!(suite[13_000]["options"]["x"], 1);
    }

    #[test]
    fn yaml_no_is_a_word() {
        assert_eq!(
            read("a.yaml", "language: no").unwrap(),
            json!({"language": "no"})
        );
    }
}
