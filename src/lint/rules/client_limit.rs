//! Each client cuts or drops some of what a server lists, and tells nobody. These are the limits of
//! the versions named. The `clients` command measures those that are installed.

use crate::catalog::{Tool, schema, validate};
use crate::lint::{Aspect, Catalog, Finding, Rule, Subject};
use crate::{json, text};

pub const RULE: Rule = Rule {
    of_catalog,
    ..Rule::new("client-limit", Aspect::Schema, of_tool)
};

const CLAUDE_CODE: &str = "Claude Code 2.1.358";
const CODEX: &str = "Codex 0.177.3";
const GEMINI_CLI: &str = "Gemini CLI 0.72.0";
const OPENCODE: &str = "opencode 1.19.5";
const VS_CODE: &str = "VS Code, by its source in December 2026,";
const CURSOR: &str = "Cursor, by its docs in December 2026,";
const CLAUDE_DESKTOP: &str = "Claude Desktop, by its docs in December 2026,";

/// They take no points off, since a server may never meet that client.
fn warning(message: String, fix: &str) -> Finding {
    Finding::warning(0, message, fix)
}

fn of_tool(subject: &Subject) -> Vec<Finding> {
    let mut findings = Vec::from_iter(of_name(subject.tool));
    findings.extend(of_schema(subject));
    if subject.tool.description().chars().count() > 4_096 {
        findings.push(warning(
            format!("{CLAUDE_CODE} cuts a description at 4,096 characters, or at 16,384 once its model has searched for the tool"),
            "Shorten it, and put what matters first.",
        ));
    }
    findings
}

fn of_name(tool: &Tool) -> Option<Finding> {
    let own = tool.name().chars().count();
    let server = tool.server.as_deref().unwrap_or("server").chars().count();
    let limits = [
        (CURSOR, "refuses", server + own, 60),
        (
            GEMINI_CLI,
            "cuts the middle out of",
            "mcp__".len() + server + own,
            63,
        ),
        (VS_CODE, "cuts", "mcp__".len() + server + own, 64),
        (CLAUDE_DESKTOP, "refuses", own, 64),
        (
            CLAUDE_CODE,
            "drops the tool for",
            "mcp____".len() + server + own,
            128,
        ),
        (CODEX, "cuts", "mcp____".len() + server + own, 128),
    ];
    let passed = limits.iter().filter(|(.., length, limit)| length > limit);
    let said =
        passed.map(|(client, does, _, limit)| format!("{client} {does} a name over {limit}"));
    let said: Vec<_> = said.collect();
    (!said.is_empty()).then(|| {
        let message = format!(
            "with the server's name before it, the name is too long: {}",
            said.join("; ")
        );
        warning(message, "Shorten it.")
    })
}

fn of_schema(Subject { tool, schemas, .. }: &Subject) -> Vec<Finding> {
    let root = tool.schema();
    let is_odd = |name: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        name.is_empty() || name.len() > 64 || !name.chars().all(is_plain)
    };
    let has_bare_array = schemas
        .iter()
        .any(|(_, node)| schema::has_type(node, "array") && node.get("items").is_none());
    let checks = [
        (
            root.is_object() && root["type"] != "object",
            format!(
                "for a schema with no root `type`, {CLAUDE_CODE} drops the tool, and {GEMINI_CLI} and {OPENCODE} drop the whole server"
            ),
            "Add `type: object` at its root.",
        ),
        (
            ["anyOf", "oneOf", "allOf"]
                .iter()
                .any(|union| root.get(union).is_some()),
            format!("{CLAUDE_CODE} flattens a union at the root of a schema"),
            "Say in the description which arguments go together.",
        ),
        (
            tool.parameters().any(|(name, _)| is_odd(name)),
            format!(
                "{CLAUDE_CODE} drops a tool whose parameter's name is not 1 to 64 letters, digits, `_`, `.` and `-`"
            ),
            "Rename the parameter.",
        ),
        (
            root.is_object() && validate(root, &json::Object::new().into()).is_err(),
            format!("{CLAUDE_CODE} drops a tool whose schema is not valid"),
            "Correct the schema.",
        ),
        (
            json::to_text(root).len() > 5_000,
            format!(
                "{CODEX} removes every parameter's description from a schema of over 5,000 bytes"
            ),
            "Make the schema smaller, or split the tool.",
        ),
        (
            has_bare_array,
            format!("{VS_CODE} refuses an array with no `items`"),
            "Add `items`.",
        ),
    ];
    let broken = checks.into_iter().filter(|(is_broken, ..)| *is_broken);
    broken
        .map(|(_, message, fix)| warning(message, fix))
        .collect()
}

fn of_catalog(catalog: &Catalog) -> Vec<Finding> {
    let mut findings = Vec::new();
    let length = catalog.instructions.chars().count();
    if length > 4_096 {
        let message = format!(
            "{CLAUDE_CODE} cuts the instructions at 4,096 characters, and they have {length}"
        );
        findings.push(warning(message, "Shorten them."));
    }
    if length > 250 {
        findings.push(Finding::info(
            0,
            format!("{CODEX} shows at most 250 characters of the instructions until its model has found a tool, and they have {length}"),
            "Open them with what the server is for.",
        ));
    }
    if catalog.tools.len() > 128 {
        let message = format!("{VS_CODE} allows 128 tools");
        findings.push(warning(message, "Offer fewer."));
    }
    let has_bounds = |tool: &&Tool| {
        let mut nodes = schema::walk(tool.schema()).into_iter();
        let keywords = ["minimum", "maximum", "default", "format", "pattern"];
        nodes.any(|(_, node)| keywords.iter().any(|keyword| node.get(keyword).is_some()))
    };
    let bounded: Vec<_> = catalog
        .tools
        .iter()
        .filter(has_bounds)
        .map(Tool::name)
        .collect();
    if !bounded.is_empty() {
        findings.push(Finding::info(
            0,
            format!(
                "{CODEX} removes the bounds, defaults, formats and patterns from the schemas of {}",
                text::list(bounded, 4)
            ),
            "Say them in each parameter's description too.",
        ));
    }
    findings
}

#[cfg(test)]
super::cases!(
    [
        "Gemini CLI 0.72.0 cuts the middle",
        "cuts a description at 4,096",
        "drop the whole server",
        "flattens a union",
        "parameter's name",
        "is not valid",
        "over 5,000 bytes",
        "no `items`",
        "removes the bounds",
    ],
    [
        {"name": "n".repeat(53), "description": "d".repeat(4_097)},
        {"name": "a", "inputSchema": {"type": null, "anyOf": [{"required": ["x"]}]}},
        {"name": "b", "inputSchema": {"properties": {"$top": {"type": "array", "description": "d".repeat(5_000)}}}},
        {"name": "c", "inputSchema": {"properties": {"n": {"type": "int", "maximum": 3}}}},
    ],
    [{"name": "n".repeat(52), "description": "d".repeat(4_096)}]
);
