//! Small helpers for words that people will read.

use std::borrow::Cow;

/// How a path's slashes may be written: either way round, and escaped for JSON or for JSON inside JSON.
const SLASHES: [&str; 6] = ["/", r"\", r"\\", r"\\\\", r"\/", r"\\/"];

/// Each spelling of a path, with the text that stands in for it.
pub struct PathMask([(String, String); SLASHES.len()]);

impl PathMask {
    /// `path` has forward slashes. `stand_in` is given the slash of each spelling.
    pub fn new(path: &str, stand_in: impl Fn(&str) -> String) -> Self {
        Self(SLASHES.map(|slash| (path.replace('/', slash), stand_in(slash))))
    }

    /// `None` when the text does not have the path.
    pub fn hidden(&self, text: &str) -> Option<String> {
        self.0.iter().fold(None, |changed: Option<String>, (path, stand_in)| {
            let text = changed.as_deref().unwrap_or(text);
            text.contains(path).then(|| text.replace(path, stand_in)).or(changed)
        })
    }

    pub fn restore(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (path, stand_in)| text.replace(stand_in, path))
    }
}

/// At most `max` characters, ending in an ellipsis when cut.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let word = fold(word);
    let allowed = match word.chars().count() {
        0..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "Did you mean `x`?", or the choices when none is near.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(word, candidates.clone()) {
        Some(candidate) => format!("Did you mean `{candidate}`?"),
        None => format!("The choices are: {}.", list(candidates, 60)),
    }
}

/// The first `max` items with commas between them, and a count of the rest.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>, max: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(max).map(|item| item.as_ref().to_owned()).collect();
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

/// Whether `text` has `name` whole, not as part of a longer word or identifier.
pub fn mentions(text: &str, name: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    !name.is_empty()
        && text
            .match_indices(name)
            .any(|(at, _)| !text[..at].ends_with(joins) && !text[at + name.len()..].starts_with(joins))
}

/// Lower-case words, with `camelCase` and `snake_case` taken apart.
pub fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::with_capacity(text.len()), false);
    for c in text.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The text with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Some local models write their reasoning into the reply, ahead of the answer.
pub fn after_thinking(reply: &str) -> &str {
    reply.rsplit("</think>").next().unwrap_or_default().trim()
}

/// `*` stands for any run of characters, and `?` for one.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    pattern == name || (pattern.contains(['*', '?']) && wildmatch::WildMatch::new(pattern).matches(name))
}

/// Characters that draw nothing, or that a terminal would obey.
pub fn is_hidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t' | '\r'))
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Spells out hidden characters, so that foreign text cannot drive a terminal.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_hidden(c) || c == '\r' { out.extend(c.escape_unicode()) } else { out.push(c) }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let keys = ["maxSteps", "model", "mcp"];
        assert_eq!(nearest("max_steps", keys), Some("maxSteps"));
        assert_eq!(nearest("modle", keys), Some("model"));
        assert_eq!(nearest("map", keys), None);
    }

    #[test]
    fn a_name_inside_a_longer_one_is_no_mention() {
        assert!(mentions("Use `search-books`.", "search-books"));
        assert!(!mentions("Use search-books-v2", "search-books"));
    }

    #[test]
    fn clips_by_characters_and_spells_out_escapes() {
        assert_eq!(clip("ééé", 2), "éé…");
        assert_eq!(visible("a\x1b[2J\r\nb\r"), "a\\u{1b}[2J\nb\\u{d}");
    }
}
