//! Wording for messages that people will read.

mod names;
mod terminal;
mod whole_words;

use std::borrow::Cow;

pub use names::{folded, glob_matches, has_typo_of, is_typo_of, mentions, nearest, suggest, words};
pub use terminal::{is_hidden, visible};
pub use whole_words::whole_words;

/// Whether `word` is one of `words`, which have spaces between them.
pub fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

/// A pattern of our own.
pub fn regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}

/// Whether a key or an argument is named as an id is, such as `id` or `orderIds`.
pub fn names_an_id(name: &str) -> bool {
    let last = words(name).pop().unwrap_or_default();
    is_among("id ids uuid uuids guid", &last)
}

/// Whether a number under a name that ends in this word is no id.
pub fn is_quantity(word: &str) -> bool {
    const QUANTITIES: &str = "amount price total cost sum quantity qty count limit max min size page offset \
        days hours minutes seconds priority rating score percent";
    is_among(QUANTITIES, word)
}

/// At most `max` characters, ending in an ellipsis when cut.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The first `max` items with commas between them, and a count of the rest.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>, max: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items
        .by_ref()
        .take(max)
        .map(|item| item.as_ref().to_owned())
        .collect();
    match (shown.is_empty(), items.count()) {
        (true, _) => "(none)".into(),
        (_, 0) => shown.join(", "),
        (_, rest) => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// "1 tool", "2 tools".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The text with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clips_by_characters_and_spells_out_escapes() {
        assert_eq!(clip("ééé", 2), "éé…");
        assert_eq!(visible("a\x1b[2J\r\nb\r"), "a\\u{1b}[2J\nb\\u{d}");
    }
}
