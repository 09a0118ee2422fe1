//! A range or a set of choices that is only in words cannot be enforced, by a strict mode or by a
//! check of the arguments.

use std::sync::LazyLock;

use regex::Regex;

use crate::lint::words::{self, Parameter};
use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("constraint-in-prose", Aspect::Schema, check);

static SIGNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"\b(between \d+ and \d+|\d{1,3} ?(-|to) ?\d+|(max(imum)?|at most|up to)( of| is|:)? \d+)",
        r"\bdefault(s to| is|:|s:)? ?[`'\x22]?(\d+|true|false)\b|\bdefault(s to| is|:) ?[`'\x22]|\bif omitted, \d",
        r"\b(one of:? [`'\x22]?\w+[`'\x22]?(,| or) |either [`'\x22]\w+[`'\x22] or|(valid|allowed|possible) values|options:|(can|must) be [`'\x22]\w+[`'\x22](,| or) )|(^|[ (])\w+\|\w+\|\w+|: \w+(, \w+)* or \w+\.?$|^\w+ \(\w+(, \w+){2,}\)\.?$",
    ]
    .map(|sign| Regex::new(&format!("(?i-u){sign}")).expect("a valid pattern"))
});

/// What the words give, the keywords for it, the cost, its sign, and whether a parameter lacks the
/// keywords.
type Kind<'a> = (
    &'a str,
    &'a str,
    u8,
    &'a Regex,
    &'a dyn Fn(&Parameter) -> bool,
);

fn check(subject: &Subject) -> Vec<Finding> {
    let parameters = subject.parameters();
    let lacks = |parameter: &Parameter, keywords: &[&str]| {
        keywords
            .iter()
            .all(|keyword| parameter.keyword(keyword).is_none())
    };
    let [range, default, choices] = &*SIGNS;
    let kinds: [Kind; 3] = [
        ("a range", "`minimum` and `maximum`", 1, range, &|p| {
            (p.has_type("integer") || p.has_type("number"))
                && lacks(p, &["maximum", "exclusiveMaximum", "enum"])
        }),
        ("choices", "`enum`", 1, choices, &|p| {
            p.has_type("string") && lacks(p, &["enum", "const", "pattern"])
        }),
        ("a default", "`default`", 0, default, &|p| {
            !p.is_required && lacks(p, &["default"])
        }),
    ];
    let finding = |(what, keywords, cost, sign, is_bare): Kind| {
        let names: Vec<_> = parameters
            .iter()
            .filter(|p| is_bare(p) && sign.is_match(p.description()))
            .map(|p| p.name)
            .collect();
        let message = format!(
            "the description of {} gives {what} that the schema does not, so \
             no client can apply it",
            words::quoted(names.iter().copied())
        );
        let new = if cost > 0 {
            Finding::warning
        } else {
            Finding::info
        };
        (!names.is_empty()).then(|| {
            new(
                cost,
                message,
                format!("Add {keywords}, and keep the words."),
            )
        })
    };
    kinds.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
super::cases!(
    ["`n` gives a range", "`n` gives a default", "`s` gives choices"],
    [{"inputSchema": {"properties": {"n": {"type": "integer", "description": "1 to 6 (default 3)"}, "s": {"type": "string", "description": "One of: new, old"}}}}],
    [{"inputSchema": {"properties": {"n": {"type": "integer", "maximum": 6, "description": "1-6"}, "d": {"type": "string", "description": "One of the days, like 2026-01-01"}}}}]
);
