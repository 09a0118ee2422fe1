//! Finds a server's tool behind the name that a client gives it, such as `mcp__library__renew_loan`.

use crate::host::Served;
use crate::json::str_of;

/// No client cuts a name to fewer characters at its start.
const KEPT_WHEN_CUT: usize = 20;

#[derive(Debug, Clone, PartialEq)]
pub struct ToolName {
    pub server: String,
    pub name: String,
    /// `false` for a name that the model made up.
    pub is_listed: bool,
}

/// A server's name as clients are given it. Their permissions would not match any other sign.
pub fn for_client(server: &str) -> String {
    server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// `None` unless the name starts with a server's.
pub fn resolve(label: &str, served: &[Served]) -> Option<ToolName> {
    let on_server = |served: &Served| {
        let rest = after_server(label, &served.name)?;
        let listed = closest(rest, served);
        Some(ToolName {
            server: served.name.clone(),
            name: listed.unwrap_or(rest).to_owned(),
            is_listed: listed.is_some(),
        })
    };
    // `files_admin_read` may be of `files` or of `files_admin`.
    let found = served.iter().filter_map(on_server);
    found.max_by_key(|tool| (tool.is_listed, tool.server.len()))
}

/// The tool that has just this name or title.
pub fn resolve_bare(label: &str, served: &[Served]) -> Option<ToolName> {
    served.iter().find_map(|served| {
        let is_it = |tool: &&serde_json::Value| tool["name"] == label || tool["title"] == label;
        Some(ToolName {
            server: served.name.clone(),
            name: str_of(&served.tools.iter().find(is_it)?["name"]).to_owned(),
            is_listed: true,
        })
    })
}

/// What follows the server's name, with or without `mcp` before it.
pub fn after_server<'a>(label: &'a str, server: &str) -> Option<&'a str> {
    let starts = ["mcp__", "mcp_", "mcp.", "mcp:", ""];
    starts.iter().find_map(|start| {
        let rest = label.strip_prefix(start)?;
        let (end, _) = rest.char_indices().nth(server.chars().count())?;
        let (name, rest) = rest.split_at(end);
        let separators = ["__", ": ", "_", ".", "/", ":"];
        let rest = separators.iter().find_map(|one| rest.strip_prefix(one));
        rest.filter(|_| plain(name) == plain(server))
    })
}

fn closest<'a>(label: &str, served: &'a Served) -> Option<&'a str> {
    let names = || served.tools.iter().map(|tool| str_of(&tool["name"]));
    let cut = || {
        let best = names().max_by_key(|name| shared_ends(label, name))?;
        let is_cut = label.len() < best.len() && shared_ends(label, best) >= KEPT_WHEN_CUT;
        is_cut.then_some(best)
    };
    names()
        .find(|name| *name == label)
        .or_else(|| names().find(|name| plain(name) == plain(label)))
        .or_else(cut)
}

/// How many characters two names share at their starts and at their ends.
pub fn shared_ends(a: &str, b: &str) -> usize {
    let (a, b) = (plain(a), plain(b));
    let is_same = |(a, b): &(u8, u8)| a == b;
    let start = a.bytes().zip(b.bytes()).take_while(is_same).count();
    let end = a
        .bytes()
        .rev()
        .zip(b.bytes().rev())
        .take_while(is_same)
        .count();
    (start + end).min(a.len()).min(b.len())
}

/// Clients differ in which characters they replace by `_`.
pub fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_clients_spelling_leads_to_the_tool() {
        let long = format!("list_{}_of_a_member", "loans_".repeat(12));
        let server = |name: &str, tools: &[&str]| Served {
            name: name.into(),
            tools: tools.iter().map(|name| json!({"name": name})).collect(),
            ..Served::default()
        };
        let served = [
            server("my.lib", &["renew-loan", "a.b", "a_b", "_hidden", &long]),
            server("my.lib_admin", &["purge"]),
        ];
        for (label, expected) in [
            ("mcp__my_lib__renew-loan", Some(("renew-loan", true))),
            ("mcp__my_lib__renew_loan", Some(("renew-loan", true))),
            ("my_lib_a_b", Some(("a_b", true))),
            ("mcp_my.lib_a.b", Some(("a.b", true))),
            ("mcp__my_lib___hidden", Some(("_hidden", true))),
            ("my_lib_admin_purge", Some(("purge", true))),
            (
                "mcp_my.lib_list_loans_loans_loa...ns_of_a_member",
                Some((&long, true)),
            ),
            ("mcp__my_lib__renew", Some(("renew", false))),
            ("mcp__other__renew-loan", None),
            ("my.lib renew-loan; rm -r .", None),
        ] {
            let found = resolve(label, &served);
            let found = found.as_ref().map(|tool| (&*tool.name, tool.is_listed));
            assert_eq!(found, expected, "{label}");
        }
    }
}
