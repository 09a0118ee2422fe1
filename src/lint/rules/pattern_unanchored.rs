//! llama.cpp refuses every request while one tool has a `pattern` without both anchors.

use crate::catalog::schema;
use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("pattern-unanchored", Aspect::Schema, check);

fn check(subject: &Subject) -> Vec<Finding> {
    let mut found = Vec::new();
    for (path, node) in &subject.schemas {
        if schema::has_unanchored_pattern(node) {
            found.push(Finding::warning(
                1,
                format!("inputSchema{path} has a `pattern` without both anchors, which llama.cpp refuses"),
                "Start it with ^ and end it with $, with .* where anything may stand.",
            ));
        }
    }
    found
}

#[cfg(test)]
super::cases!(
    ["/properties/a has a `pattern`", "/properties/b/items has"],
    [{"inputSchema": {"properties": {"a": {"pattern": "^[a-z]+"}, "b": {"items": {"pattern": "x$"}}}}}],
    [{"inputSchema": {"properties": {"pattern": {"pattern": "^[a-z]+$"}}}}]
);
