//! Which servers and tools a client's config file keeps from its model.

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::text::{glob_matches, is_among};

/// An entry's lists of the only tools to offer, and of tools not to.
const ONLY: &str = "includeTools enabled_tools tools";
const NOT: &str = "excludeTools disabled_tools disabledTools";

/// Whether this key of an entry is understood here. Codex's map of `tools` says which need approval.
pub fn reads(key: &str, value: &Value) -> bool {
    let is_about_approval =
        |(_, own): (_, &Value)| json::entries(own).all(|(key, _)| key == "approval_mode");
    (is_among(ONLY, key) || is_among(NOT, key)) && json::entries(value).all(is_about_approval)
}

pub fn has_server(file: &Value, name: &str) -> bool {
    let is_in = |list: &Value| json::items(list).iter().any(|own| own == name);
    let allowed = [&file["mcp"]["allowed"], &file["allowMCPServers"]];
    let excluded = [&file["mcp"]["excluded"], &file["excludeMCPServers"]];
    allowed
        .into_iter()
        .all(|list| !list.is_array() || is_in(list))
        && !excluded.into_iter().any(is_in)
}

/// Globs, each with whether its tools are offered. The last that matches decides.
pub fn of_server(file: &Value, name: &str, entry: &Value) -> Result<Vec<(String, bool)>> {
    // Gemini CLI lets a name be followed by arguments.
    let names = |list: &Value| {
        Vec::from_iter(
            json::items(list)
                .iter()
                .map(|own| str_of(own).split('(').next().unwrap_or_default().to_owned()),
        )
    };
    let mut rules = Vec::new();
    for list in ONLY
        .split(' ')
        .map(|key| &entry[key])
        .filter(|list| list.is_array())
    {
        rules.push(("*".into(), false));
        rules.extend(names(list).into_iter().map(|tool| (tool, true)));
    }
    // opencode's are for all tools, whose names start with their server's. It has its own `write`.
    let overall = json::entries(&file["tools"]).filter(|(_, own)| own.is_boolean());
    for (glob, setting) in overall.chain(json::entries(&file["permission"])) {
        let own = of_a_tool(glob, name).or((glob.starts_with('*')
            || glob_matches(glob, &format!("{name}_")))
        .then(|| glob[glob.find('*').unwrap_or(0)..].to_owned()));
        let is_denied = *setting == false || json::strings(setting).contains(&"deny");
        rules.extend(own.map(|own| (own, !is_denied)));
    }
    let mut excluded: Vec<_> = NOT.split(' ').flat_map(|key| names(&entry[key])).collect();
    for tool in [
        &file["tools"]["exclude"],
        &file["excludeTools"],
        &file["permissions"]["deny"],
    ]
    .into_iter()
    .flat_map(names)
    {
        excluded.push(of_a_tool(&tool, name).unwrap_or(tool));
    }
    rules.extend(excluded.into_iter().map(|tool| (tool, false)));
    for (key, list) in [
        ("tools.core", &file["tools"]["core"]),
        ("coreTools", &file["coreTools"]),
    ] {
        if list.is_array() && !names(list).contains(&"mcp_*".into()) {
            return Err(Failure::config(format!(
                "`{key}` limits the tools in a way that differs between versions of the client"
            ))
            .hint("Add `mcp_*` to that list, or write the server under `mcp.server`."));
        }
    }
    Ok(rules)
}

/// The tool's own name, in one that starts with its server's. The server's alone is all of its tools.
fn of_a_tool(qualified: &str, server: &str) -> Option<String> {
    let forms = [("mcp__", "__"), ("mcp_", "_"), ("", "__"), ("", "_")];
    forms.into_iter().find_map(|(before, after)| {
        match qualified.strip_prefix(before)?.strip_prefix(server)? {
            "" if !before.is_empty() => Some("*".into()),
            rest => rest.strip_prefix(after).map(str::to_owned),
        }
    })
}
