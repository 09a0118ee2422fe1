//! MCP allows dots and long names. OpenAI and Anthropic refuse every request that has one.

use crate::lint::{Aspect, Finding, Rule, Subject};
use crate::model::dialect::{self, Api, Dialect};

pub const RULE: Rule = Rule::new("name-refused", Aspect::Schema, check);

fn check(Subject { tool, .. }: &Subject) -> Vec<Finding> {
    let why =
        "OpenAI and Anthropic refuse the name: they take 1 to 64 letters, digits, `_` and `-`";
    let fix = || {
        format!(
            "Rename it, for example to `{}`.",
            dialect::plain(tool.name(), true, "")
        )
    };
    Vec::from_iter(
        (!Dialect::of(Api::Chat).accepts_name(tool.name())).then(|| Finding::error(why, fix())),
    )
}

#[cfg(test)]
super::cases!(["refuse the name"], [{"name": "shelf.find"}], [{"name": "shelf-find_2"}]);
