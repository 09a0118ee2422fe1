//! The servers in an MCP client's config file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::client_filter;
use super::decode::decode;
use super::mcp::Server;
use super::merge::merged;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::{files, text};

/// The keys that say how to reach a server: each client's name, and ours.
const KEYS: [(&str, &str); 8] = [
    ("command", "command"),
    ("args", "args"),
    ("env environment", "env"),
    ("url serverUrl httpUrl", "url"),
    ("headers http_headers", "headers"),
    ("env_http_headers", "headersEnvar"),
    ("cwd", "cwd"),
    ("bearer_token_env_var", "auth"),
];
/// Lists and maps that are about the client's own behaviour. Any other might limit the tools.
const IGNORED_KEYS: &str = "autoApprove alwaysAllow oauth auth scopes dev env_vars watchPaths";
/// These decide what the server is sent, so it would be wrong to leave them out.
const UNSUPPORTED_KEYS: &str = "headersHelper authProviderType";

/// The entries by name, if this is the content of such a file.
pub fn entries_in(data: &Value) -> Option<&Object> {
    let named = [
        &data["mcpServers"],
        &data["servers"],
        &data["mcp_servers"],
        &data["mcp"]["servers"],
    ];
    // opencode has them right under `mcp`, and a plugin's file has nothing else.
    let is_an_entry = |entry: &Value| entry.get("command").or(entry.get("url")).is_some();
    let bare = [&data["mcp"], data].into_iter();
    let bare = bare.filter(|all| {
        json::entries(all).all(|(_, own)| own.is_object())
            && json::entries(all).any(|(_, own)| is_an_entry(own))
    });
    named.into_iter().chain(bare).find_map(Value::as_object)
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
    let data = files::read_settings(path)?;
    let entries = entries_in(&data).ok_or_else(|| {
        Failure::config("it has no `mcpServers` or `servers`")
            .hint("Name a client's config file, such as .mcp.json or .vscode/mcp.json.")
    })?;
    if let Some(name) = only.filter(|name| !entries.contains_key(*name)) {
        return Err(Failure::config(format!("it has no server named `{name}`"))
            .hint(text::suggest(name, entries.keys().map(String::as_str))));
    }
    let mut servers = Vec::new();
    for (name, entry) in entries {
        let is_on = entry["disabled"] != true
            && entry["enabled"] != false
            && client_filter::has_server(&data, name);
        if only.map_or(is_on, |only| only == name) {
            let within = |failure: Failure| failure.within(format!("the server `{name}`"));
            let mut server = server_of(name, entry, path).map_err(within)?;
            server["clientFilter"] = json!(client_filter::of_server(&data, name, entry)?);
            servers.push(server);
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
    if [".vscode", ".cursor", ".gemini", ".codex", ".opencode"]
        .iter()
        .any(|name| folder.ends_with(name))
    {
        folder.pop();
    }
    folder
}

fn server_of(name: &str, entry: &Value, file: &Path) -> Result<Value> {
    let project = project_of(file);
    let mut entry = entry.clone();
    json::rewrite_strings(&mut entry, &mut |text| Some(with_paths(text, &project)));
    // Gemini CLI alone fills in a variable that has no braces.
    if file.ends_with("settings.json") {
        let bare = text::regex(r"\$([A-Za-z_]\w*)");
        json::rewrite_strings(&mut entry, &mut |text| {
            Some(bare.replace_all(text, "$${$1}").into())
        });
    }
    let mut server = json!({"name": name});
    for (key, value) in json::entries(&entry).filter(|(_, value)| !value.is_null()) {
        let is_known = text::is_among(IGNORED_KEYS, key) || client_filter::reads(key, value);
        if let Some((_, ours)) = KEYS.iter().find(|(theirs, _)| text::is_among(theirs, key)) {
            server[ours] = value.clone();
        } else if text::is_among(UNSUPPORTED_KEYS, key)
            || (!is_known && (value.is_array() || value.is_object()))
        {
            return Err(Failure::config(format!("`{key}` is not supported, and may decide what the server is sent"))
                .hint("Write this server under `mcp.server`, with `auth`, `headersEnvar` or `exclude_tools`."));
        }
    }
    if let [program, args @ ..] = json::items(&entry["command"]) {
        json::merge(&mut server, json!({"command": program, "args": args}));
    }
    if let Some(variable) = server.get_mut("auth") {
        *variable = json!({"type": "bearer", "tokenEnvar": variable});
    }
    server["cwd"] = json::to_value(project.join(json::str_of(&entry["cwd"])).to_string_lossy());
    if let Some(file) = entry["envFile"].as_str() {
        server["clientEnv"] = Value::from_iter(files::read_env_file(&project.join(file))?);
    }
    // VS Code takes null for a variable that is not set.
    server["env"] = json::pick(&server["env"], |key| !server["env"][key].is_null());
    if let Some(text) = json::strings(&server)
        .into_iter()
        .find(|text| text.contains("{file:"))
    {
        return Err(
            Failure::config(format!("`{text}` reads a file, which is not supported"))
                .hint("Write `{env:NAME}` there."),
        );
    }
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
        ("${CLAUDE_PLUGIN_ROOT}", project),
        ("${userHome}", &home),
        ("${pathSeparator}", separator),
        ("${/}", separator),
    ];
    known.iter().fold(text.to_owned(), |text, (name, path)| {
        text.replace(name, &path.to_string_lossy())
    })
}
