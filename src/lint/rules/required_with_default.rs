//! A required parameter's default never applies, so the model must make up a value or ask for one.

use crate::lint::{Aspect, Finding, Rule, Subject, words};

pub const RULE: Rule = Rule::new("required-with-default", Aspect::Schema, check);

fn check(subject: &Subject) -> Vec<Finding> {
    let names: Vec<_> = subject
        .parameters()
        .iter()
        .filter(|p| p.is_required && p.keyword("default").is_some())
        .map(|p| p.name)
        .collect();
    let message = format!(
        "`required` lists {}, so the `default` there never applies and a model must supply a value",
        words::quoted(names.iter().copied())
    );
    Vec::from_iter((!names.is_empty()).then(|| {
        Finding::warning(
            1,
            message,
            "Take it out of `required`, or remove the default.",
        )
    }))
}

#[cfg(test)]
super::cases!(
    ["lists `n`"],
    [{"inputSchema": {"required": ["n"], "properties": {"n": {"default": 3}}}}],
    [{"inputSchema": {"required": ["q"], "properties": {"n": {"default": 3}, "q": {}}}}]
);
