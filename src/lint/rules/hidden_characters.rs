//! A model reads characters that a person reviewing the catalog cannot see.

use crate::lint::{Aspect, Finding, Rule, Subject};
use crate::{json, text};

pub const RULE: Rule = Rule {
    of_catalog: |catalog| {
        Vec::from_iter(find(
            "the server's instructions",
            [catalog.instructions.as_str()],
        ))
    },
    ..Rule::new("hidden-characters", Aspect::Description, check)
};

fn check(Subject { tool, .. }: &Subject) -> Vec<Finding> {
    json::entries(&tool.listed)
        .filter_map(|(key, value)| find(&format!("`{key}`"), json::strings(value)))
        .collect()
}

fn find<'a>(place: &str, texts: impl IntoIterator<Item = &'a str>) -> Option<Finding> {
    texts.into_iter().find_map(|words| {
        // The flags of England, Scotland and Wales are spelt with such characters, and are drawn.
        let tag = |letter: char| char::from_u32(0xe0000 + u32::from(letter)).unwrap_or(letter);
        let flags = ["gbeng", "gbsct", "gbwls"]
            .map(|code| format!("🏴{}\u{e007f}", String::from_iter(code.chars().map(tag))));
        let words = flags
            .iter()
            .fold(words.to_owned(), |words, flag| words.replace(flag, "🏴"));
        let (at, hidden) = words.char_indices().find(|(_, c)| text::is_hidden(*c))?;
        let start = words[..at]
            .char_indices()
            .rev()
            .nth(19)
            .map_or(0, |(start, _)| start);
        let before = &words[start..at];
        let message = format!(
            "{place} has the invisible character U+{:04X} after \"{before}\", which a \
             model reads and a reviewer cannot see",
            u32::from(hidden)
        );
        Some(Finding::error(
            message,
            "Remove it, and find out how it got there.",
        ))
    })
}

#[cfg(test)]
super::cases!(["U+E0041 after \"Lend\""], [{"description": "Lend\u{e0041}"}], [{"description": "Lend\r\n\tbooks 👩\u{200d}💻 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}"}]);
