//! The APIs refuse two tools of one name. Between servers, each client renames or drops one in its
//! own way.

use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("name-duplicate", Aspect::Schema, check);

fn check(
    Subject {
        tool, namesakes, ..
    }: &Subject,
) -> Vec<Finding> {
    let fix = "Give each tool its own name.";
    match namesakes
        .iter()
        .filter(|other| other.server == tool.server)
        .take(2)
        .count()
    {
        2 => vec![Finding::error(
            "another tool has the same name, which the APIs refuse",
            fix,
        )],
        _ if namesakes.len() > 1 => vec![Finding::warning(
            1,
            "another server has a tool of this name, so a client must rename or drop one",
            fix,
        )],
        _ => Vec::new(),
    }
}

#[cfg(test)]
super::cases!(["the same name"], [{}, {}], [{}, {"name": "other"}]);
