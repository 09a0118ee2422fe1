//! When two tools read alike, a model needs a word on which is for what.

use std::sync::LazyLock;

use regex::Regex;

use crate::lint::{Aspect, Finding, Rule, Subject, words};
use crate::text;
use crate::text::mentions;

pub const RULE: Rule = Rule::new("sibling-boundary", Aspect::Description, check);

fn check(Subject { tool, siblings, .. }: &Subject) -> Vec<Finding> {
    static BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"(?i)\b(instead|rather than|unlike|not for|(do not|don't|never) use|only (use|for|when|if)|use (this|it) only|deprecated)\b",
        )
    });
    let unmarked = siblings.iter().filter(|other| {
        !mentions(tool.description(), other.name()) && !mentions(other.description(), tool.name())
    });
    let names: Vec<_> = unmarked.map(|other| other.name()).collect();
    if names.is_empty() || BOUNDARY.is_match(tool.description()) {
        return Vec::new();
    }
    let message = format!(
        "the description reads much like that of {}, and does not say when not to use this tool",
        words::quoted(names.iter().copied())
    );
    vec![Finding::warning(
        1,
        message,
        format!(
            "Add a sentence such as \"For ..., use {} instead.\"",
            names[0]
        ),
    )]
}

#[cfg(test)]
super::cases!(
    ["much like that of `find_books`"],
    [{"name": "search_books", "description": "Search the book catalog."}, {"name": "find_books", "description": "Find books in the catalog."}],
    [
        {"name": "search_books", "description": "Search the book catalog. See find_books."},
        {"name": "find_books", "description": "Find books in the catalog."},
        {"name": "delete_books", "description": "Delete books in the catalog."},
        {"name": "namespaces_list", "description": "List all the Kubernetes namespaces in the current cluster"},
        {"name": "pods_list_in_namespace", "description": "List all the Kubernetes pods in the specified namespace in the current cluster"}
    ]
);
