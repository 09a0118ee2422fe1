//! Tells a credential from any other setting.

use std::sync::LazyLock;

use regex::Regex;

pub fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let at_the_end = "(token|secret|passw(or)?d|api.?key|authorization|cookie|credentials?|(^|[_-])(key|pass|pat|auth|sig))$";
        Regex::new(&format!(
            "(?i){at_the_end}|(^|[_-])(token|secret|password|api.?key)[_-]"
        ))
        .expect("a valid pattern")
    });
    let is_about_one = [
        "FILE", "PATH", "DIR", "NAME", "TYPE", "LIMIT", "TTL", "HEADER",
    ]
    .iter()
    .any(|ending| name.to_uppercase().ends_with(ending));
    NAME.is_match(name) && !is_about_one
}

/// A key in base64 can start with a slash too.
pub fn is_a_path(value: &str) -> bool {
    let path = std::path::Path::new(value);
    (value.starts_with(['/', '~']) || path.is_absolute())
        && (path.exists() || !value.contains(|c: char| c.is_ascii_uppercase()))
}

/// Local servers take a word such as `ollama` for a key. Hiding that would mangle ordinary text.
pub fn is_placeholder(value: &str) -> bool {
    value.len() < 6
        || (value.len() < 10 && value.chars().all(|c| c.is_ascii_lowercase()))
        || value == "not-needed"
}
