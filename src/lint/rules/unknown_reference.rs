//! A model that is told of a tool or a parameter will try it. Such mentions outlive renames.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::lint::{Aspect, Finding, Rule, Subject, words};

pub const RULE: Rule = Rule::new("unknown-reference", Aspect::Description, check);

/// A word in quotes, or one that only a programmer would write.
const NAME: &str = r#"(?:[`'"]([A-Za-z][\w.-]*)[`'"]|\b([a-z]+(?:_[a-z0-9]+|[A-Z][a-z0-9]+)+)\b)"#;

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"{NAME} (?:parameter|argument|param)\b|\b(?:[Pp]arameter|[Aa]rgument) {NAME}|\b(?:[Ss]et|[Pp]ass) {NAME}(?: to\b|=)"
    ))
});
static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"{NAME} tool\b|\btool {NAME}|\b(?:[Uu]se|[Cc]all) the ([a-z]+(?:-[a-z]+)+) tool\b"
    ))
});
/// "Use X" is as often about a value, so X must also start with a verb, or end in a word of this
/// tool's name.
static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\b(?:[Uu]se|[Uu]sing|[Cc]all|[Cc]alling|[Ss]ee|[Pp]refer|from|after) (?:the )?[`'"]?([a-z]+(?:[_-][a-z0-9]+|[A-Z][a-z0-9]+)+)\b"#,
    )
});

/// Names among which a call must choose: "at least one of: port, owner or owner_key".
static ALTERNATIVES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)\b(?:(?:one|any|all|both) of(?: these| the following)?:?|either|requires?:?|provide|specify|give) ((?:[`'"]?\w+[`'"]?(?:,? (?:and/or|or|and) |, ))+[`'"]?\w+[`'"]?)"#,
    )
});

/// Those of each list that are no parameter, where others in it are.
fn odd_ones_out<'a>(prose: &'a str, parameters: &[&str]) -> Vec<&'a str> {
    let mut odd = Vec::new();
    for list in ALTERNATIVES
        .captures_iter(prose)
        .filter_map(|found| found.get(1))
    {
        let items: Vec<_> = list
            .as_str()
            .split([',', ' '])
            .filter(|item| !["", "or", "and", "and/or"].contains(item))
            .collect();
        let unquoted = |item: &'a str| item.trim_matches(['`', '\'', '"']);
        let (known, others): (Vec<_>, Vec<_>) = items
            .iter()
            .copied()
            .partition(|item| parameters.contains(&unquoted(item)));
        // A plain word at the end may only be the start of a phrase, as in "id or a name".
        let ends_sentence = prose[list.end()..]
            .chars()
            .next()
            .is_none_or(|next| ".;)\n".contains(next));
        let is_name = |item: &&str| {
            crate::text::words(item).len() > 1
                || item.starts_with('`')
                || (known.len() > 1 && ends_sentence)
        };
        if !known.is_empty() {
            odd.extend(others.into_iter().filter(is_name).map(unquoted));
        }
    }
    odd
}

/// "Use read-write mode" and "after check-in" are English. Without quotes, such a word is a tool's
/// name only where it ends as another tool's does.
fn is_plain_english(name: &str, prose: &str, subject: &Subject) -> bool {
    let is_quoted = ["`", "'", "\""]
        .iter()
        .any(|quote| prose.contains(&format!("{quote}{name}{quote}")));
    let last_term = |name: &str| words::terms(name.rsplit('-').next().unwrap_or_default()).pop();
    let ends_alike = |other: &&str| {
        other.contains('-') && last_term(other).is_some() && last_term(other) == last_term(name)
    };
    name.contains('-') && !is_quoted && !subject.tool_names.iter().any(ends_alike)
}

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace(r"\b", r"(?-u:\b)")).expect("a valid pattern")
}

fn check(subject: &Subject) -> Vec<Finding> {
    let parameters: Vec<_> = subject
        .parameters()
        .iter()
        .map(|parameter| parameter.name)
        .collect();
    let required = crate::json::strings(&subject.tool.schema()["required"])
        .into_iter()
        .filter(|name| !parameters.contains(name));
    let unlisted = |name| {
        Finding::warning(
            1,
            format!("`required` lists `{name}`, which is not among the properties"),
            "Add the property, or take it out of `required`.",
        )
    };
    let mut found: Vec<_> = required.map(unlisted).collect();
    for (place, prose) in subject.prose() {
        let named = |regex: &'static Regex| {
            regex
                .captures_iter(prose)
                .filter_map(|all| all.iter().skip(1).flatten().next())
                .map(|name| name.as_str())
        };
        let own = words::terms(subject.tool.name());
        let is_tool_like = |name: &&str| {
            let terms = words::terms(name);
            let is_kin = own.len() > 1
                && terms.last().is_some_and(|noun| own.contains(noun))
                && name.contains('-') == subject.tool.name().contains('-');
            (is_kin
                || terms
                    .first()
                    .is_some_and(|verb| words::action_of_word(verb).is_some()))
                && !is_plain_english(name, prose, subject)
        };
        let tools: BTreeSet<_> = named(&TOOL)
            .chain(named(&ADVICE).filter(is_tool_like))
            .filter(|name| !subject.vocabulary.contains(name))
            .collect();
        // Next to another tool's name, a parameter may be that tool's.
        let names_a_tool = named(&TOOL)
            .chain(named(&ADVICE))
            .any(|name| !parameters.contains(&name));
        let is_missing = |name: &&str| {
            !(parameters.contains(name) || names_a_tool && subject.vocabulary.contains(name))
        };
        let odd_ones = odd_ones_out(prose, &parameters)
            .into_iter()
            .filter(|name| !subject.vocabulary.contains(name));
        for (kind, names) in [
            ("tool", tools),
            (
                "parameter",
                named(&PARAMETER)
                    .filter(is_missing)
                    .chain(odd_ones)
                    .collect(),
            ),
        ] {
            let message = format!(
                "{place} mentions the {kind} {}, which does not exist, so a \
                 model may try it in vain",
                words::quoted(names.iter().copied())
            );
            found.extend(
                (!names.is_empty()).then(|| {
                    Finding::warning(1, message, "Correct the name, or remove the mention.")
                }),
            );
        }
    }
    found
}

#[cfg(test)]
super::cases!(
    ["the tool `get_loan`", "the parameter `max_results`", "`cancel-order`, `refund_order`", "`archived_too`", "lists `id`", "the parameter `owner_key`,", "the parameter `host`,", "the tool `list-loans`"],
    [{"description": "For one loan, use get_loan. Set the `max_results` parameter."}, {"name": "get_order", "description": "See refund_order, or use the cancel-order tool. Pass archived_too=true.", "inputSchema": {"required": ["id"]}},
     {"description": "Give at least one of: port, owner, owner_key", "inputSchema": {"properties": {"port": {}, "owner": {"description": "Provide one of port, owner or host."}}}},
     {"name": "renew-loan", "description": "Call list-loans first."}],
    [{"name": "get_loan", "description": "Use get_loan with the 'head' parameter. Use snake_case, and use read-only mode.", "inputSchema": {"properties": {"head": {}}}},
     {"name": "book-room", "description": "Use read-write mode after check-in. See look-alike rooms. Give either id or a name.", "inputSchema": {"properties": {"id": {}}}}]
);
