//! Without a description, a model guesses a parameter's meaning and format from its name.

use crate::lint::words::{self, Parameter};
use crate::lint::{Aspect, Finding, Rule, Subject};
use crate::text::{self, mentions};

pub const RULE: Rule = Rule::new("parameter-undescribed", Aspect::Parameters, check);

const FIX: &str = "Give each parameter a `description`, with an example where the format matters.";

fn check(subject: &Subject) -> Vec<Finding> {
    let all = subject.parameters();
    let (own, nested): (Vec<_>, Vec<_>) = all.iter().partition(|parameter| parameter.is_top_level);
    let mut found = Vec::new();

    let bare = undescribed(&own, subject.tool.description());
    if !bare.is_empty() {
        let cost = if bare.len() == own.len() {
            3
        } else if bare.len() * 2 >= own.len() {
            2
        } else {
            1
        };
        let message = format!(
            "nothing describes {}, so a model must guess the meaning and format",
            words::quoted(bare)
        );
        found.push(Finding::warning(cost, message, FIX));
    }

    // The description of a list or a map often explains its fields.
    let holders = all
        .iter()
        .filter(|parameter| parameter.has_type("array") || parameter.has_type("object"));
    let around: Vec<_> = holders
        .map(Parameter::description)
        .chain([subject.tool.description()])
        .collect();
    let bare = undescribed(&nested, &around.join("\n"));
    if !bare.is_empty() {
        let message = format!(
            "nothing describes the nested {}, so a model must guess the meaning and format",
            words::quoted(bare)
        );
        found.push(Finding::warning(1, message, FIX));
    }
    found
}

fn undescribed<'a>(parameters: &[&Parameter<'a>], prose: &str) -> Vec<&'a str> {
    // A list of objects is described by their fields, and a constant by its value.
    let speaks_for_itself = |parameter: &Parameter| {
        let has_fields = parameter
            .keyword("items")
            .is_some_and(|items| items["properties"].is_object() || items["$ref"].is_string());
        has_fields
            || (!parameter.is_top_level
                && ["const", "enum", "properties"]
                    .iter()
                    .any(|keyword| parameter.keyword(keyword).is_some()))
    };
    let mut names = Vec::new();
    for parameter in parameters {
        let name = parameter.name;
        if parameter.description().is_empty()
            && !speaks_for_itself(parameter)
            && !explains(prose, name)
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}

/// Whether the prose speaks of the name as a name. "Search by title" does not explain `title`.
fn explains(prose: &str, name: &str) -> bool {
    if !mentions(prose, name) {
        return false;
    }
    if text::words(name).len() > 1 {
        return true;
    }
    let before = [
        "`",
        "'",
        "\"",
        "**",
        "param ",
        "parameter ",
        "argument ",
        "set ",
        "pass ",
        "use ",
        "give ",
        "provide ",
        "specify ",
        "optional ",
    ];
    let after = [
        ":",
        "=",
        " (",
        " - ",
        " – ",
        " — ",
        " is ",
        " must ",
        " should ",
        " can ",
        " may ",
        " takes ",
        " sets ",
        " limits ",
        " defaults ",
        " controls ",
        " specifies ",
        " selects ",
        " filters ",
        " parameter",
        " argument",
    ];
    prose.match_indices(name).any(|(at, _)| {
        let (start, end) = (prose[..at].to_lowercase(), &prose[at + name.len()..]);
        let is_whole =
            !start.ends_with(char::is_alphanumeric) && !end.starts_with(char::is_alphanumeric);
        is_whole
            && (before.iter().any(|sign| start.ends_with(sign))
                || after.iter().any(|sign| end.starts_with(sign)))
    })
}

#[cfg(test)]
super::cases!(
    ["nothing describes `q`, `title`,", "the nested `sku`,"],
    [{"description": "Search by title.", "inputSchema": {"properties": {
        "q": {}, "title": {}, "n": {"description": "How many"},
        "lines": {"type": "array", "items": {"properties": {"sku": {}, "kind": {"enum": ["a"]}}}},
    }}}],
    [{"description": "`q` is a title, and port is the TCP port. Give owner_key to filter.\n  depth (int): How far", "inputSchema": {
        "properties": {
            "q": {}, "port": {}, "owner_key": {}, "depth": {}, "f": {"$ref": "#/$defs/F"},
            "lines": {"type": "array", "description": "Each has `sku`.", "items": {"properties": {"sku": {}}}},
        },
        "$defs": {"F": {"description": "A filter"}},
    }}]
);
