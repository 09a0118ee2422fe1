//! A wrong annotation is worse than none: a client may run a destructive tool without asking.

use crate::lint::words::{self, Action};
use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("annotations-contradict", Aspect::Annotations, check);

fn check(Subject { tool, .. }: &Subject) -> Vec<Finding> {
    let action = words::action(tool.name());
    let message = match (tool.is_read_only(), tool.hint("destructiveHint"), action) {
        (true, Some(true), _) => "`readOnlyHint` and `destructiveHint` are both true",
        (true, _, Some(Action::Create | Action::Change | Action::Destroy)) => {
            "`readOnlyHint` is true, but the name says that the tool writes"
        }
        (false, Some(false), Some(Action::Destroy)) => {
            "`destructiveHint` is false, but the name says that the tool deletes"
        }
        _ => return Vec::new(),
    };
    vec![Finding::warning(
        3,
        format!("{message}, so a client may run it without asking"),
        "Correct the annotation, or the name.",
    )]
}

#[cfg(test)]
super::cases!(
    ["both true", "says that the tool writes"],
    [{"annotations": {"readOnlyHint": true, "destructiveHint": true}}, {"name": "book_delete", "annotations": {"readOnlyHint": true}}],
    [{"name": "post_get", "annotations": {"readOnlyHint": true, "destructiveHint": false}}]
);
