//! APIs compile a `pattern` with engines other than JavaScript's. Some are reported to refuse every
//! request while one tool has a pattern that theirs cannot read.

use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("pattern-unportable", Aspect::Schema, check);

fn check(subject: &Subject) -> Vec<Finding> {
    let finding = |(path, node): &(String, &serde_json::Value)| {
        let (what, fix) = flaw_of(node["pattern"].as_str()?)?;
        let message =
            format!("inputSchema{path} has a `pattern` with {what}, which some APIs refuse");
        Some(Finding::warning(1, message, fix))
    };
    subject.schemas.iter().filter_map(finding).collect()
}

fn flaw_of(pattern: &str) -> Option<(&'static str, &'static str)> {
    const SIMPLIFY: &str = "Write a simpler pattern, and check the rest in the server.";
    let mut is_in_a_class = false;
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        let looks_around = ["(?=", "(?!", "(?<=", "(?<!"]
            .iter()
            .any(|start| pattern[at..].starts_with(start));
        match character {
            '\\' if matches!(characters.next(), Some((_, '1'..='9'))) && !is_in_a_class => {
                return Some(("a backreference", SIMPLIFY));
            }
            '[' if is_in_a_class => return Some(("a bare `[` in a class", r"Write it as `\[`.")),
            '[' | ']' => is_in_a_class = character == '[',
            '(' if looks_around && !is_in_a_class => {
                return Some(("a lookahead or a lookbehind", SIMPLIFY));
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
super::cases!(
    ["/properties/a has a `pattern` with a lookahead", "a bare `[`", "a backreference"],
    [{"inputSchema": {"properties": {"a": {"pattern": r"^(?!\.).+$"}, "b": {"pattern": r"^[a[\]]$"}, "c": {"pattern": r"^(a)\1$"}}}}],
    [{"inputSchema": {"properties": {"a": {"pattern": r"^(?:a|\(?=)[(?!\[\]][0-9]\\1$"}}}}]
);
