//! The ways in which one text can be written inside JSON, a URL or HTML.

use regex::RegexBuilder;

/// A regular expression for the text. Encoders disagree on which characters to escape and on the
/// case of hex digits, so each character may be in any form, and escaped more than once.
pub fn pattern(text: &str) -> String {
    text.chars().map(of_character).collect()
}

/// The same in any case, and with any other marks between its words. A long one with a digit may also be
/// in groups, as a card's number or an amount is written.
pub fn loose_pattern(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let spaced = |word: &&str| Vec::from_iter(word.chars().map(String::from)).join(r"[\s,.'*-]?");
    let regrouped = match text.contains(|c: char| c.is_ascii_digit()) {
        _ if words.concat().chars().count() < 6 => return format!("(?i:{})", pattern(text)),
        true => Vec::from_iter(words.iter().map(spaced)).join(r"[\W_]{0,4}"),
        false => words.join(r"[\W_]{1,4}"),
    };
    format!("(?i:{}|{regrouped})", pattern(text))
}

/// With room for a private key or a long token.
pub fn builder(pattern: &str) -> RegexBuilder {
    let mut builder = RegexBuilder::new(pattern);
    builder.size_limit(usize::MAX);
    builder
}

fn of_character(c: char) -> String {
    let plain = regex::escape(&c.to_string());
    if c.is_ascii_alphanumeric() {
        return plain;
    }
    let in_json: String = c
        .encode_utf16(&mut [0; 2])
        .iter()
        .map(|unit| format!(r"\\+u{unit:04x}"))
        .collect();
    let in_url: String = c
        .encode_utf8(&mut [0; 4])
        .bytes()
        .map(|byte| format!("%(?:25)*{byte:02x}"))
        .collect();
    let code = u32::from(c);
    let short = match c {
        '\n' => r"|\\+n",
        '\r' => r"|\\+r",
        '\t' => r"|\\+t",
        ' ' => r"|\+",
        '&' => "|&amp;",
        '<' => "|&lt;",
        '>' => "|&gt;",
        '"' => "|&quot;",
        _ => "",
    };
    format!(r"(?:(?i-u:{in_json}|{in_url}|&#x0*{code:x};|&#0*{code};){short}|\\*{plain})")
}
