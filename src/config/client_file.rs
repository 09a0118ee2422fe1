//! The servers in an MCP client's config file: .mcp.json, claude_desktop_config.json, or the
//! mcp.json of VS Code or Cursor.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::decode::decode;
use super::mcp::Server;
use super::merge::merged;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::{files, text};

/// The keys that say how to reach a server. The others are about the client's own behaviour.
const KEYS: &str = "command args env cwd url serverUrl httpUrl headers";
/// These decide what the server is sent, so it would be wrong to leave them out.
const UNSUPPORTED_KEYS: [&str; 2] = ["headersHelper", "authProviderType"];

/// The entries by name, if this is the content of such a file.
pub fn entries_in(data: &Value) -> Option<&Object> {
    [
        &data["mcpServers"],
        &data["servers"],
        &data["mcp"]["servers"],
    ]
    .into_iter()
    .find_map(Value::as_object)
}

/// Replaces `from` and `name` in an `mcp` key by the servers that they stand for.
pub fn expand(mcp: &mut Object, base: &Path) -> Result<()> {
    let name: Option<String> = decode("mcp.name", mcp.shift_remove("name").into())?;
    let from: Option<String> = decode("mcp.from", mcp.shift_remove("from").into())?;
    let Some(from) = from else {
        return name.map_or(Ok(()), |_| {
            Err(
                Failure::config("it is missing, and `mcp.name` chooses one of its servers")
                    .hint("To name a server of your own, put `name` under `server`."),
            )
        });
    };
    let path = base.join(from.trim_start_matches("file://"));
    let servers = read(&path, name.as_deref()).map_err(|failure| failure.within(path.display()))?;
    // As a test's options do, a `server` beside `from` changes the file's, and `servers` replaces them.
    let from_file = Object::from_iter([("servers".into(), servers.into())]);
    *mcp = merged(from_file, std::mem::take(mcp))?;
    Ok(())
}

fn read(path: &Path, only: Option<&str>) -> Result<Vec<Value>> {
    let data = files::read_jsonc(path)?;
    let entries = entries_in(&data).ok_or_else(|| {
        Failure::config("it has no `mcpServers` or `servers`")
            .hint("Name a client's config file, such as .mcp.json or .vscode/mcp.json.")
    })?;
    if let Some(name) = only.filter(|name| !entries.contains_key(*name)) {
        return Err(Failure::config(format!("it has no server named `{name}`"))
            .hint(text::suggest(name, entries.keys().map(String::as_str))));
    }
    let project = project_of(path);
    let mut servers = Vec::new();
    for (name, entry) in entries {
        let is_on = entry["disabled"] != true && entry["enabled"] != false;
        if only.map_or(is_on, |only| only == name) {
            let within = |failure: Failure| failure.within(format!("the server `{name}`"));
            servers.push(server_of(name, entry, &project).map_err(within)?);
        }
    }
    if servers.is_empty() {
        return Err(
            Failure::config("it has no server that is enabled").hint("Add one, or enable one.")
        );
    }
    Ok(servers)
}

/// Clients start a server in the project's folder, which holds the file or its `.vscode`.
fn project_of(file: &Path) -> PathBuf {
    let mut folder = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    folder.pop();
    if [".vscode", ".cursor", ".gemini"]
        .iter()
        .any(|name| folder.ends_with(name))
    {
        folder.pop();
    }
    folder
}

fn server_of(name: &str, entry: &Value, project: &Path) -> Result<Value> {
    if let Some(key) = UNSUPPORTED_KEYS.iter().find(|key| entry.get(key).is_some()) {
        return Err(Failure::config(format!("`{key}` is not supported"))
            .hint("Write this server under `mcp.server`, with `auth` or `headersEnvar`."));
    }
    let mut entry = entry.clone();
    json::rewrite_strings(&mut entry, &mut |text| Some(with_paths(text, project)));
    let mut server = json::pick(&entry, |key| {
        text::is_among(KEYS, key) && !entry[key].is_null()
    });
    server["name"] = name.into();
    server["cwd"] = json::to_value(project.join(json::str_of(&entry["cwd"])).to_string_lossy());
    if let Some(file) = entry["envFile"].as_str() {
        let text = files::read_text(&project.join(file))?;
        // The parser's own message would quote the line, which may be a secret.
        let variables: Result<Value, _> = dotenvy::from_read_iter(text.as_bytes()).collect();
        let mut env = variables.map_err(|_| {
            Failure::config(format!("a line of {file} cannot be read"))
                .hint("Write NAME=VALUE, and quote a value that has a space, a quote, `\\` or `$`.")
        })?;
        json::merge(&mut env, json::pick(&server["env"], |_| true));
        server["env"] = env;
    }
    // VS Code takes null for a variable that is not set.
    server["env"] = json::pick(&server["env"], |key| !server["env"][key].is_null());
    decode::<Server>("", server.clone())?;
    Ok(server)
}

/// Fills in the placeholders that clients have values of their own for. Any other is a variable of
/// the environment, which is read when the server starts.
fn with_paths(text: &str, project: &Path) -> String {
    let home = dirs::home_dir().unwrap_or_default();
    let separator = Path::new(std::path::MAIN_SEPARATOR_STR);
    let known = [
        ("${workspaceFolder}", project),
        (
            "${workspaceFolderBasename}",
            Path::new(project.file_name().unwrap_or_default()),
        ),
        ("${CLAUDE_PROJECT_DIR}", project),
        ("${userHome}", &home),
        ("${pathSeparator}", separator),
        ("${/}", separator),
    ];
    known.iter().fold(text.to_owned(), |text, (name, path)| {
        text.replace(name, &path.to_string_lossy())
    })
}
