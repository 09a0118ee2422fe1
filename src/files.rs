//! Reads files as people really save them, and writes them all or nothing.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::{json, text};

/// Windows refuses a file for as long as another test, a dying process or a virus scanner has it open.
pub fn patiently<T>(mut act: impl FnMut() -> std::io::Result<T>) -> std::io::Result<T> {
    const DENIED_OR_IN_USE: [Option<i32>; 2] = [Some(5), Some(32)];
    for _ in 0..100 {
        match act() {
            Err(error) if cfg!(windows) && DENIED_OR_IN_USE.contains(&error.raw_os_error()) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
    act()
}

/// UTF-8 or UTF-16, with or without a byte-order mark; line ends become `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = patiently(|| std::fs::read(path)).map_err(|error| {
        Failure::config(format!("cannot read {}: {error}", path.display())).hint("Check the path.")
    })?;
    decode(bytes).map_err(|failure| failure.within(path.display()))
}

fn decode(bytes: Vec<u8>) -> Result<String> {
    let unreadable = |why: String| Failure::config(why).hint("Save the file as UTF-8.");
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>());
        text.ok().filter(|_| rest.is_empty()).ok_or_else(|| unreadable("it is broken UTF-16".into()))
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            unreadable(format!("line {} is not UTF-8", valid.split(|byte| *byte == b'\n').count()))
        })?,
    };
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    Ok(if text.starts_with('\u{feff}') { text.trim_start_matches('\u{feff}').to_owned() } else { text })
}

/// A JSON, JSON Lines or YAML file. JSON Lines reads as a list.
pub fn read_data(path: &Path) -> Result<Value> {
    let text = read_text(path)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let looks_like_json =
        extension.to_string_lossy().contains("json") || text.trim_start().starts_with(['{', '[']);
    let (form, parsed) = match () {
        _ if text.trim().is_empty() => return Err(Failure::config(format!("{} is empty", path.display()))),
        _ if looks_like_json && extension != "yaml" && extension != "yml" => ("JSON", parse_json(&text)),
        _ => ("YAML", parse_yaml(&text)),
    };
    parsed.map_err(|why| {
        Failure::config(format!("{} is not valid {form}: {why}", path.display())).hint(
            if form == "JSON"
                && text
                    .lines()
                    .any(|line| ["//", "#", "```"].iter().any(|start| line.trim_start().starts_with(start)))
            {
                "JSON cannot have comments or Markdown fences. Remove them."
            } else {
                "Correct the file there."
            },
        )
    })
}

fn parse_json(text: &str) -> Result<Value, String> {
    json::parse(text).or_else(|whole| {
        let lines =
            text.lines().enumerate().map(|(index, line)| (index + 1, line.trim_start_matches('\u{feff}')));
        let mut lines = lines.filter(|(_, line)| !line.trim().is_empty()).peekable();
        if lines.peek().is_none_or(|(_, first)| json::parse(first).is_err()) {
            return Err(whole);
        }
        lines
            .map(|(number, line)| {
                json::parse(line).map_err(|why| why.replace("at line 1 ", &format!("at line {number} ")))
            })
            .collect()
    })
}

pub fn parse_yaml(text: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

/// The files in `folder` whose names match a glob, in order.
pub fn matching(folder: &Path, glob: &str) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries
        .map(|entry| entry.file_name())
        .filter(|name| text::glob_matches(glob, &name.to_string_lossy()))
        .map(|name| folder.join(name))
        .collect();
    paths.sort();
    if paths.is_empty() {
        return Err(Failure::config(format!("no file matches {}", folder.join(glob).display()))
            .hint("Check the path."));
    }
    Ok(paths)
}

/// The file, or the files that it names with a `*`.
pub fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    match (path.parent(), path.file_name().map(|name| name.to_string_lossy())) {
        (Some(folder), Some(name)) if name.contains('*') => matching(folder, &name),
        _ => Ok(vec![path.to_owned()]),
    }
}

/// The file, or the .json files of a folder.
pub fn json_files(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() { matching(path, "*.json") } else { Ok(vec![path.to_owned()]) }
}

/// Who may read a file that we write.
#[derive(Clone, Copy)]
pub enum Readers {
    Anyone,
    Owner,
}

/// Replaces a file in one step, so that no reader or interruption meets half of it.
pub fn write_whole(path: &Path, text: &str, readers: Readers) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new();
        #[cfg(unix)]
        draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(match readers {
            Readers::Anyone => 0o666,
            Readers::Owner => 0o600,
        }));
        #[cfg(not(unix))]
        let _ = readers;
        let mut draft = draft.suffix(".tmp").tempfile_in(folder)?;
        draft.write_all(text.as_bytes())?;
        let draft = draft.into_temp_path().keep()?;
        patiently(|| std::fs::rename(&draft, path)).inspect_err(|_| drop(std::fs::remove_file(&draft)))
    };
    write().map_err(|error| {
        Failure::config(format!("cannot write {}: {error}", path.display()))
            .hint("Check that the folder can be written to.")
    })
}

/// Writes indented JSON with a final newline.
pub fn write_json(path: &Path, value: impl serde::Serialize, readers: Readers) -> Result<()> {
    write_whole(path, &format!("{:#}\n", json::to_value(value)), readers)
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
        let utf16 =
            |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for bytes in [
            text.into(),
            marked.clone().into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(text, u16::to_le_bytes),
        ] {
            assert_eq!(read("cases.jsonl", bytes).unwrap(), json!([{"a": "é"}, {"a": 2}]));
        }
    }

    #[test]
    fn a_bad_file_gets_its_place() {
        assert!(read("a.jsonl", "{}\n\n{\"a\" 1}\n").unwrap_err().message.contains("at line 3 column 6"));
        assert!(read("a.json", b"{\n\"a\": \"\xe9\"}").unwrap_err().message.contains("line 2 is not UTF-8"));
    }

    #[test]
    fn yaml_no_is_a_word() {
        assert_eq!(read("a.yaml", "language: no").unwrap(), json!({"language": "no"}));
    }
}
