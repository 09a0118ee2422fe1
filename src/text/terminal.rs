//! Makes text from a server or a model safe to print.

/// Characters that draw nothing, or that a terminal would obey.
pub fn is_hidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t' | '\r'))
        || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Spells out hidden characters, so that foreign text cannot drive a terminal.
pub fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_hidden(c) || c == '\r' {
            out.extend(c.escape_unicode())
        } else {
            out.push(c)
        }
    }
    out
}
