//! Which files a suite's settings lead to: those that they name, and those that such code names in turn.
//!
//! No language is parsed. A word counts if a file has that name, so this may find a file too many.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{files, json, text};

const CODE: &str = "js cjs mjs ts cts mts py rb sh";
/// What an import may leave off a file's name.
const ENDINGS: &str = ".js .cjs .mjs .ts .json .rb /index.js /index.ts";

pub fn files_from(settings: &Value, folder: &Path) -> BTreeSet<PathBuf> {
    let texts = json::strings(settings).into_iter();
    let mut pending: Vec<_> = texts.flat_map(|text| named_in(text, folder)).collect();
    let mut found = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        if found.insert(path.clone()) && text::is_among(CODE, &ending) {
            let code = files::read_text(&path).unwrap_or_default();
            for base in path.parent().into_iter().chain([folder]) {
                pending.extend(named_in(&code, base));
            }
        }
    }
    found
}

fn named_in(text: &str, folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    // A name with a space is the whole text. promptfoo's `check.js:name` names a function of a file.
    let whole = text.strip_prefix("file://").unwrap_or(text);
    names.extend(whole.split(':').take(1).chain([whole]).map(String::from));
    for line in text.lines() {
        let words = line.split(|c: char| c.is_whitespace() || "\"'`()[]{},;:=".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let is_an_import = |word: &&str| text::is_among("import require require_relative", word);
        for word in &words {
            names.extend(word.contains(['.', '/']).then(|| (*word).to_owned()));
            if word.starts_with('.') || words.iter().any(is_an_import) {
                let stem = word.strip_suffix(".js").unwrap_or(word);
                names.extend(ENDINGS.split(' ').map(|ending| format!("{stem}{ending}")));
            }
        }
        names.extend(python_modules(&words));
    }
    let paths = names.iter().flat_map(|name| match whole == name {
        true => files::expand(&folder.join(name)).unwrap_or_default(),
        false => vec![folder.join(name)],
    });
    let is_a_package = |path: &PathBuf| path.iter().any(|part| part == "node_modules");
    (paths.filter_map(|path| dunce::canonicalize(path).ok()))
        .filter(|path| path.is_file() && !is_a_package(path))
        .collect()
}

/// The files that `import a.b` or `from ..a import b` may mean.
fn python_modules(words: &[&str]) -> Vec<String> {
    let as_path = |name: &str| {
        let rest = name.trim_start_matches('.');
        let up = "../".repeat((name.len() - rest.len()).saturating_sub(1));
        format!("./{up}{}", rest.replace('.', "/"))
    };
    let modules: Vec<_> = match words {
        ["import", names @ ..] => names.iter().map(|name| as_path(name)).collect(),
        ["from", package, "import", names @ ..] => {
            let inner = names
                .iter()
                .map(|name| format!("{}/{name}", as_path(package)));
            inner.chain([as_path(package)]).collect()
        }
        _ => Vec::new(),
    };
    let files = |module: &String| [format!("{module}.py"), format!("{module}/__init__.py")];
    modules.iter().flat_map(files).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn imports_and_named_data_are_followed() {
        let folder = tempfile::tempdir().unwrap();
        let folder = dunce::canonicalize(folder.path()).unwrap();
        let reached = [
            (
                "checks/a b.js",
                "import {x} from './typed.js';\nconst y = require(\"../lib\");",
            ),
            ("checks/typed.ts", "read('answers.json'); import 'zod';"),
            ("lib/index.js", "import '../checks/typed.js';"),
            ("answers.json", r#"["notes.txt"]"#),
            (
                "verify.py",
                "# Asks the server.\nfrom pkg import inner as i\nimport os, top",
            ),
            ("pkg/__init__.py", ""),
            ("pkg/inner.py", "from ..up import thing"),
            ("top.py", ""),
            ("up.py", ""),
            ("prompts/one.txt", ""),
        ];
        let others = [("server.py", ""), ("notes.txt", "")];
        for (name, text) in reached.iter().chain(&others) {
            files::write_whole(&folder.join(name), text, files::Readers::Anyone).unwrap();
        }
        let settings = json!([
            {"value": "file://checks/a b.js:check"},
            {"command": "python verify.py --strict"},
            "file://prompts/*.txt",
            "Is the server up?",
        ]);
        let expected = reached.iter().map(|(name, _)| folder.join(name));
        assert_eq!(files_from(&settings, &folder), expected.collect());
    }
}
