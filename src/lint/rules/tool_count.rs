//! Every tool is read on every request, and each is one more to be confused with.

use crate::lint::{Aspect, Catalog, Finding, Rule};

pub const RULE: Rule = Rule {
    of_catalog: check,
    ..Rule::new("tool-count", Aspect::Schema, |_| Vec::new())
};

fn check(catalog: &Catalog) -> Vec<Finding> {
    let redesign =
        "Keep the commonest as tools, and put the rest behind a search tool and an invoke tool.";
    vec![match catalog.tools.len() {
        0 => Finding::error(
            "there are no tools, so there is nothing to check",
            "Check the source, and that the server lists its tools.",
        ),
        1..=15 => return Vec::new(),
        count @ 16..=30 => Finding::warning(
            0,
            format!("{count} tools are more than 15, and small models start to confuse them"),
            "Merge tools that are alike.",
        ),
        count @ 31..=128 => Finding::warning(
            0,
            format!("{count} tools are more than 30, which suggests a search-and-invoke design"),
            redesign,
        ),
        count => Finding::error(
            format!(
                "{count} tools are more than the 128 that Chat Completions takes, and \
                 need a search-and-invoke design"
            ),
            redesign,
        ),
    }]
}

#[cfg(test)]
super::cases!(
    ["16 tools"],
    (vec![serde_json::json!({}); 16]),
    (vec![serde_json::json!({}); 15])
);
