//! The whole catalog is paid for on every request.

use std::collections::HashSet;

use crate::catalog::schema::{self, DEFINITIONS};
use crate::json;
use crate::lint::{Aspect, Finding, Rule, Subject, words};

pub const RULE: Rule = Rule::new("token-waste", Aspect::Schema, check);

const LONG_DESCRIPTION: usize = 2_000;

fn check(subject: &Subject) -> Vec<Finding> {
    let mut found = Vec::new();
    let unused = unused_definitions(subject.tool.schema());
    if !unused.is_empty() {
        found.push(Finding::warning(
            1,
            format!(
                "nothing refers to the definitions {}, yet they are sent with every request",
                words::quoted(unused)
            ),
            "Remove them.",
        ));
    }
    let repeats_name = |p: &&words::Parameter| {
        p.keyword("title").is_some_and(|title| {
            crate::text::words(json::str_of(title)) == crate::text::words(p.name)
        })
    };
    let titles = subject.parameters().iter().filter(repeats_name).count();
    if titles >= 4 {
        found.push(Finding::info(
            0,
            format!("{titles} properties have a `title` that only repeats their name"),
            "Remove the titles.",
        ));
    }
    let length = subject.tool.description().chars().count();
    if length > LONG_DESCRIPTION {
        let fix = "Keep what helps to choose the tool, and move what is about a \
             parameter to that parameter.";
        found.push(Finding::info(
            1,
            format!("the description has {length} characters, which every request pays for"),
            fix,
        ));
    }
    found
}

/// Those that cannot be reached from the root, even through one another.
fn unused_definitions(root: &serde_json::Value) -> Vec<&str> {
    let mut reached = HashSet::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        if reached.insert(std::ptr::from_ref(node)) {
            let inner = schema::children(node)
                .into_iter()
                .filter(|(path, _)| !DEFINITIONS.iter().any(|keyword| path.starts_with(keyword)));
            pending.extend(
                inner.map(|(_, child)| child).chain(
                    node["$ref"]
                        .as_str()
                        .and_then(|to| schema::resolve(root, to)),
                ),
            );
        }
    }
    let is_unused = |definition: &serde_json::Value| {
        schema::walk(definition)
            .iter()
            .all(|(_, node)| !reached.contains(&std::ptr::from_ref(*node)))
    };
    DEFINITIONS
        .iter()
        .flat_map(|keyword| json::entries(&root[keyword]))
        .filter(|(_, definition)| is_unused(definition))
        .map(|(name, _)| name.as_str())
        .collect()
}

#[cfg(test)]
super::cases!(
    ["definitions `A`, `B`,"],
    [{"inputSchema": {"$defs": {"A": {"$ref": "#/$defs/B"}, "B": {}}}}],
    [{"inputSchema": {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"items": {"$ref": "#/$defs/B"}}, "B": {}}}}]
);
