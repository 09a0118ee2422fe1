//! Without a description, a model guesses a parameter's meaning and format from its name.

use crate::lint::{Aspect, Finding, Rule, Subject, words};
use crate::text::mentions;

pub const RULE: Rule = Rule::new("parameter-undescribed", Aspect::Parameters, check);

fn check(subject: &Subject) -> Vec<Finding> {
    let own: Vec<_> = subject
        .parameters()
        .into_iter()
        .filter(|parameter| parameter.is_top_level)
        .collect();
    let is_explained = |name: &str| {
        ["`", "'", "\""]
            .iter()
            .any(|quote| mentions(subject.tool.description(), &format!("{quote}{name}{quote}")))
            || mentions(subject.tool.description(), &format!("{name}:"))
    };
    // A list of described objects speaks for itself.
    let has_fields = |parameter: &words::Parameter| {
        parameter
            .keyword("items")
            .is_some_and(|items| items["properties"].is_object() || items["$ref"].is_string())
    };
    let bare: Vec<_> = own
        .iter()
        .filter(|p| p.description().is_empty() && !has_fields(p) && !is_explained(p.name))
        .map(|p| p.name)
        .collect();
    let cost = if bare.len() == own.len() {
        3
    } else if bare.len() * 2 >= own.len() {
        2
    } else {
        1
    };
    let message = format!(
        "nothing describes {}, so a model must guess the meaning and format",
        words::quoted(bare.iter().copied())
    );
    Vec::from_iter((!bare.is_empty()).then(|| {
        Finding::warning(
            cost,
            message,
            "Give each parameter a `description`, with an example where the format matters.",
        )
    }))
}

#[cfg(test)]
super::cases!(
    ["nothing describes `q`,"],
    [{"inputSchema": {"properties": {"q": {}, "n": {"description": "How many"}}}}],
    [{"description": "`q` is a title.", "inputSchema": {"properties": {"q": {}, "f": {"$ref": "#/$defs/F"}}, "$defs": {"F": {"description": "A filter"}}}}]
);
