//! Which files a suite's tests and its servers rest on: those that the suite names, and those that
//! such code names in turn.
//!
//! No language is parsed. A word counts if a file has that name, so this may find a file too many.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Suite;
use crate::config::Role;
use crate::files::{self, git};
use crate::{json, text};

const CODE: &str = "js cjs mjs jsx ts cts mts tsx py rb sh go rs java kt cs php swift";
/// What an import may leave off a file's name.
const ENDINGS: &str = ".js .cjs .mjs .jsx .ts .tsx .json .rb /index.js /index.ts";
/// What marks the top of a project.
const MARKS: &str = "package.json pyproject.toml requirements.txt .mcp.json .git";
/// A bound on the search, for a suite that lies in a folder such as the user's home.
const MOST_FILES: usize = 20_000;

/// What the tests lead to, with their sandboxes' files, less the server's own code.
pub fn files_of_tests(suite: &Suite) -> BTreeSet<PathBuf> {
    let (folder, layers) = (&suite.folder, layers(suite));
    let server = named_by(&settings_of_servers(suite), folder);
    let is_of_tests = |key: &str| !is_of_server(key) && !Role::Plumbing.is_of(key);
    let settings = Value::from_iter(layers.iter().map(|own| json::pick(own, is_of_tests)));
    let tests = Value::from_iter(
        suite
            .tests
            .iter()
            .map(|test| json::pick(test, |key| key != "options")),
    );
    let rest = json::pick(&suite.raw, |key| {
        text::is_among("prompts extensions nunjucksFilters", key)
    });
    let named = named_by(&json!([settings, tests, rest]), folder);

    // The server's code may mention a check, and that does not make the check its own.
    let of_server = followed(server.clone(), folder, &(&named - &server));
    let mut all = followed(named, folder, &BTreeSet::new());
    all.extend(files_under(folder, sandboxes(&layers)));
    &all - &of_server
}

/// The code in the servers' projects, all that their commands lead to, and the skills. Data is left
/// out. So are local settings, a program from elsewhere, such as `node`, and what `verify` runs, which
/// is a check.
pub fn code_of_servers(suite: &Suite) -> BTreeSet<PathBuf> {
    let (settings, projects) = (settings_of_servers(suite), projects_of_servers(suite));
    let layers = layers(suite);
    let verify = Value::from_iter(layers.iter().map(|own| own["verify"].clone()));
    // A check's command may run any file that is near.
    let mut code = if has_key(&verify, "command") {
        BTreeSet::new()
    } else {
        files_of_projects(suite)
    };
    code.retain(|path| is_code(path));
    let mut local = BTreeSet::from_iter(projects.iter().flat_map(|own| git::kept_local(own)));
    for folder in projects.iter().chain([&suite.folder]) {
        let named = named_by(&settings, folder);
        local.retain(|path| !named.contains(path));
        let is_a_program = |path: &&PathBuf| {
            projects.iter().any(|own| path.starts_with(own)) && which::which(path).is_ok()
        };
        code.extend(named.iter().filter(is_a_program).cloned());
        let reached = followed(named, folder, &BTreeSet::new());
        code.extend(reached.into_iter().filter(|path| is_code(path)));
    }
    let checks = followed(
        named_by(&verify, &suite.folder),
        &suite.folder,
        &BTreeSet::new(),
    );
    let starts_one = starts_a_server(suite);
    code.retain(|path| starts_one && !checks.contains(path) && !local.contains(path));
    let skills = layers.iter().flat_map(|own| json::strings(&own["skills"]));
    code.extend(files_under(&suite.folder, skills));
    code
}

/// Those of the suite, of each `cwd` and of the skills, and each that a command names or has code in.
pub fn projects_of_servers(suite: &Suite) -> BTreeSet<PathBuf> {
    let settings = settings_of_servers(suite);
    let named = json::leaves(&settings)
        .into_iter()
        .filter_map(|(key, name)| {
            let folder = suite
                .folder
                .join(name.as_str()?.trim_start_matches("file://"));
            Some(folder).filter(|own| text::is_among("cwd skills", key) || is_a_project(own))
        });
    let scripts = named_by(&settings, &suite.folder);
    let of_scripts =
        (scripts.iter().filter(|path| is_code(path))).filter_map(|path| project_above(path));
    let all = named
        .chain(of_scripts.map(Path::to_owned))
        .chain([suite.folder.clone()])
        .flat_map(dunce::canonicalize);
    all.map(|folder| project_of(&folder)).collect()
}

/// The nearest that has this folder in it, or else the folder itself.
pub fn project_of(folder: &Path) -> PathBuf {
    project_above(folder).unwrap_or(folder).to_owned()
}

fn project_above(path: &Path) -> Option<&Path> {
    path.ancestors().find(|own| is_a_project(own))
}

fn is_a_project(folder: &Path) -> bool {
    MARKS.split(' ').any(|mark| folder.join(mark).exists())
        && dirs::home_dir().as_deref() != Some(folder)
}

pub fn files_of_projects(suite: &Suite) -> BTreeSet<PathBuf> {
    let projects = projects_of_servers(suite);
    let all = projects
        .iter()
        .flat_map(|own| files::under(own).take(MOST_FILES));
    real_files(all).into_iter().collect()
}

fn has_key(value: &Value, keys: &str) -> bool {
    json::leaves(value)
        .iter()
        .any(|(key, _)| text::is_among(keys, key))
}

/// Whether a server has a command, and not a URL.
pub fn starts_a_server(suite: &Suite) -> bool {
    has_key(&settings_of_servers(suite), "command path")
}

pub fn has_servers(suite: &Suite) -> bool {
    layers(suite).iter().any(|own| own["mcp"].is_object())
}

/// Each provider's config, and each test's options.
fn layers(suite: &Suite) -> Vec<Value> {
    let configs = suite.columns.iter().map(|own| own.config.clone().into());
    configs
        .chain(suite.tests.iter().map(|test| test["options"].clone()))
        .collect()
}

fn sandboxes(layers: &[Value]) -> impl Iterator<Item = &str> {
    layers.iter().filter_map(|own| own["sandbox"].as_str())
}

fn is_of_server(key: &str) -> bool {
    text::is_among("mcp tools skills", key)
}

fn settings_of_servers(suite: &Suite) -> Value {
    let (folder, layers) = (&suite.folder, layers(suite));
    let mut server = Vec::from_iter(layers.iter().map(|own| json::pick(own, is_of_server)));
    // The server may be named only in a client's config, or as `npm start`.
    let configs = layers.iter().filter_map(|own| own["mcp"]["from"].as_str());
    server.extend(configs.flat_map(|name| files::read_settings(&folder.join(name))));
    let package = files::read_data(&folder.join("package.json")).unwrap_or_default();
    server.push(json!([
        package["main"],
        package["bin"],
        package["scripts"]["start"]
    ]));
    let mut server = Value::from(server);
    json::rewrite_strings(&mut server, &mut |text| {
        Some(text.replace("{{sandbox}}", sandboxes(&layers).next()?))
    });
    server
}

fn files_under<'a>(base: &Path, folders: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
    let folders = BTreeSet::from_iter(folders.map(|name| name.trim_start_matches("file://")));
    real_files(
        folders
            .iter()
            .flat_map(|name| files::under(&base.join(name))),
    )
}

/// Whether this says which packages a project needs.
pub fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    text::is_among(MARKS, &name) || name.ends_with(".lock") || name.contains("-lock.")
}

pub fn is_code(path: &Path) -> bool {
    text::is_among(
        CODE,
        &path.extension().unwrap_or_default().to_string_lossy(),
    )
}

fn named_by(settings: &Value, folder: &Path) -> BTreeSet<PathBuf> {
    let all = json::strings(settings);
    let modules = all
        .windows(2)
        .filter(|pair| pair[0] == "-m")
        .map(|pair| pair.join(" "));
    let texts = BTreeSet::from_iter(modules.chain(all.iter().map(|own| (*own).to_owned())));
    texts
        .iter()
        .flat_map(|text| named_in(text, folder))
        .collect()
}

/// These files, and those that their code leads to.
fn followed(
    start: BTreeSet<PathBuf>,
    folder: &Path,
    except: &BTreeSet<PathBuf>,
) -> BTreeSet<PathBuf> {
    let (mut pending, mut found) = (Vec::from_iter(start), BTreeSet::new());
    while let Some(path) = pending.pop() {
        if !except.contains(&path) && found.insert(path.clone()) && is_code(&path) {
            let code = files::read_text(&path).unwrap_or_default();
            for base in path.parent().into_iter().chain([folder]) {
                pending.extend(named_in(&code, base));
            }
        }
    }
    found
}

fn real_files(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let is_a_package = |path: &PathBuf| path.iter().any(|part| part == "node_modules");
    let real = paths.filter_map(|path| dunce::canonicalize(path).ok());
    real.filter(|path| path.is_file() && !is_a_package(path))
        .collect()
}

fn named_in(text: &str, folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    // A name with a space is the whole text. promptfoo's `check.js:name` names a function of a file.
    let whole = text.strip_prefix("file://").unwrap_or(text);
    names.extend(whole.split(':').next().map(String::from));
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
        for pair in words.windows(2).filter(|pair| pair[0] == "-m") {
            names.extend(python_modules(&["from", pair[1], "import", "__main__"]));
        }
    }
    let of_glob = files::expand(&folder.join(whole)).unwrap_or_default();
    real_files(names.iter().map(|name| folder.join(name)).chain(of_glob))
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
    use super::*;
    use crate::suite::reference;

    #[test]
    fn imports_and_named_data_are_followed_and_the_servers_code_is_left_out() {
        let folder = tempfile::tempdir().unwrap();
        let folder = dunce::canonicalize(folder.path()).unwrap();
        let reached = [
            (
                "checks/a b.js",
                "import {x} from './typed.js';\nconst y = require(\"../lib\");",
            ),
            ("checks/typed.ts", "read('answers.json'); import 'zod';"),
            (
                "lib/index.js",
                "import '../checks/typed.js'; import '../shared.js';",
            ),
            ("answers.json", r#"["notes.txt"]"#),
            (
                "verify.py",
                "# Asks the server.\nfrom pkg import inner as i\nimport os, top",
            ),
            ("pkg/__init__.py", ""),
            ("pkg/inner.py", "from ..up import thing"),
            ("top.py", ""),
            ("audit/__main__.py", ""),
            ("data/seed.db", ""),
            ("up.py", ""),
            ("prompts/one.txt", ""),
        ];
        let suite = json!({
            "prompts": ["file://prompts/*.txt"],
            "providers": [{"id": reference("Provider"), "config": {"sandbox": "data", "mcp": {"from": ".mcp.json"}}}],
            "tests": [{
                "vars": {"message": "Is the server up?"},
                "assert": [{"value": "file://checks/a b.js:check"}],
                "options": {"verify": [{"command": ["sh", "-c", "python verify.py --strict"]}, {"command": ["python", "-m", "audit"]}]},
            }],
        });
        let others = [
            ("suite.json", &*suite.to_string()),
            (
                ".mcp.json",
                r#"{"mcpServers": {"own": {"command": "node", "args": ["main.js"]}}}"#,
            ),
            ("main.js", "import './shared.js'; // Tested by verify.py"),
            ("shared.js", ""),
            ("server.py", ""),
            ("notes.txt", ""),
        ];
        for (name, text) in reached.iter().chain(&others) {
            files::write_whole(&folder.join(name), text, files::Readers::Anyone).unwrap();
        }
        let suite = Suite::read(&folder.join("suite.json")).unwrap();
        let expected = reached.iter().map(|(name, _)| folder.join(name));
        assert_eq!(files_of_tests(&suite), expected.collect());
        let code = ["main.js", "shared.js"].map(|name| folder.join(name));
        assert_eq!(code_of_servers(&suite), code.into());
    }
}
