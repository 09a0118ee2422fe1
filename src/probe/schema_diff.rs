//! Says what a client has changed in a tool's schema, in words that fit every tool with that change.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::catalog::schema;
use crate::{json, text};

/// No model acts on these.
const UNREAD: &str = "$schema $id $comment";
/// What is inside these is compared in its own right, or only through a `$ref`.
const HOLDERS: &str = "properties $defs definitions";

#[derive(Default)]
struct Changes {
    removed_keywords: BTreeSet<String>,
    changed_keywords: BTreeSet<String>,
    added_keywords: BTreeSet<String>,
    removed_arguments: Vec<String>,
    added_arguments: Vec<String>,
    lost_descriptions: usize,
    descriptions: usize,
}

pub fn between(old: &Value, new: &Value) -> Vec<String> {
    // A tool with no arguments needs no schema.
    let is_bare = json::entries(old).all(|entry| entry.0 == "type" || !says_something(entry));
    if new.is_null() && is_bare && json::entries(&old["properties"]).count() == 0 {
        return Vec::new();
    }
    let mut changes = Changes::default();
    changes.compare(old, new);
    let mut messages = Vec::new();
    for (what, names) in [
        ("the schema loses", Vec::from_iter(changes.removed_keywords)),
        (
            "the schema changes",
            Vec::from_iter(changes.changed_keywords),
        ),
        ("the schema gains", Vec::from_iter(changes.added_keywords)),
        ("it loses the argument", changes.removed_arguments),
        ("it gains the argument", changes.added_arguments),
    ] {
        if !names.is_empty() {
            let names = names.iter().map(|name| format!("`{name}`"));
            messages.push(format!("{what} {}", text::list(names, 20)));
        }
    }
    match changes.lost_descriptions {
        0 => {}
        all if all == changes.descriptions => {
            messages.push("every description in its schema is removed or cut".into());
        }
        some => messages.push(format!(
            "{some} of the {} descriptions in its schema are removed or cut",
            changes.descriptions
        )),
    }
    messages
}

impl Changes {
    fn compare(&mut self, old: &Value, new: &Value) {
        let (old_children, new_children) = (schema::children(old), schema::children(new));
        let holds_schemas = |keyword: &str| {
            let is_inside = |(path, _): &(String, _)| path.split('/').next() == Some(keyword);
            old_children.iter().any(is_inside) && new_children.iter().any(is_inside)
        };
        for (keyword, value) in json::entries(old).filter(|entry| says_something(*entry)) {
            match new.get(keyword) {
                now if keyword == "description" => {
                    let now = now.map(json::str_of).unwrap_or_default();
                    self.descriptions += 1;
                    self.lost_descriptions +=
                        usize::from(!now.contains(json::str_of(value).trim()));
                }
                None => drop(self.removed_keywords.insert(keyword.clone())),
                Some(now) if holds_schemas(keyword) || is_same(value, now) => {}
                Some(_) => drop(self.changed_keywords.insert(keyword.clone())),
            }
        }
        for (keyword, value) in json::entries(new).filter(|entry| says_something(*entry)) {
            if old.get(keyword).is_none() && keyword != "description" {
                self.added_keywords.insert(match value {
                    Value::Bool(is_on) => format!("{keyword}: {is_on}"),
                    _ => keyword.clone(),
                });
            }
        }
        self.removed_arguments.extend(arguments_only_in(old, new));
        self.added_arguments.extend(arguments_only_in(new, old));
        for (path, child) in &old_children {
            if let Some((_, twin)) = new_children.iter().find(|(own, _)| own == path) {
                self.compare(child, twin);
            }
        }
    }
}

fn says_something((keyword, value): (&String, &Value)) -> bool {
    let is_empty = keyword == "required" && json::items(value).is_empty();
    !is_empty && !text::is_among(UNREAD, keyword) && !text::is_among(HOLDERS, keyword)
}

/// Google's API spells the types in capitals.
fn is_same(old: &Value, new: &Value) -> bool {
    let is_type = |name: &str| name.eq_ignore_ascii_case(json::str_of(old));
    json::equal(old, new) || new.as_str().is_some_and(is_type)
}

fn arguments_only_in(one: &Value, other: &Value) -> Vec<String> {
    let names = json::entries(&one["properties"]).map(|(name, _)| name.clone());
    names
        .filter(|name| other["properties"].get(name).is_none())
        .collect()
}
