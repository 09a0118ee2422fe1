//! The credentials that a provider knows, so that none reaches a trace, an error or a recording.

use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use regex::Regex;
use serde_json::Value;

use crate::json;

/// What every marker starts with: `[secret:MCP_TOKEN]`.
pub const MARKER_START: &str = "[secret:";

/// Pairs of a value and its marker, longest value first.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<(String, String)>>>);

impl Secrets {
    /// Learns a credential, in the spellings that JSON and URLs give it too.
    pub fn add(&self, name: &str, value: &str) {
        if is_placeholder(value) || self.0.read().iter().any(|(known, _)| known == value) {
            return;
        }
        let quoted = Value::from(value).to_string();
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let mut known = self.0.write();
        for (spelling, suffix) in [(value, ""), (&quoted[1..quoted.len() - 1], ":json"), (&in_url, ":url")] {
            if !known.iter().any(|(known, _)| known == spelling) {
                known.push((spelling.to_owned(), format!("{MARKER_START}{name}{suffix}]")));
            }
        }
        known.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    /// Learns the credential in a variable, header, flag or query parameter, if it holds one.
    pub fn add_named(&self, name: &str, value: &str) {
        if let Some(password) = value.contains('@').then(|| url_password(value)).flatten() {
            self.add(name, &password);
        } else if names_a_secret(name) && !value.starts_with(['/', '~']) && !value.contains("://") {
            let scheme = value.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            self.add(
                name,
                scheme.filter(|_| name.to_lowercase().contains("auth")).map_or(value, |(_, rest)| rest),
            );
        }
    }

    /// The text with markers for secrets, or `None` when it has none.
    pub fn hidden(&self, text: &str) -> Option<String> {
        swap(text, self.0.read().iter().map(|(value, marker)| (value, marker)))
    }

    /// The reverse of [`Self::hidden`].
    pub fn revealed(&self, text: &str) -> Option<String> {
        swap(text, self.0.read().iter().map(|(value, marker)| (marker, value)))
    }

    pub fn hide(&self, text: &str) -> String {
        self.hidden(text).unwrap_or_else(|| text.to_owned())
    }

    pub fn hide_in(&self, value: &mut Value) {
        json::rewrite_strings(value, &mut |text| self.hidden(text));
    }
}

fn swap<'a>(text: &str, pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Option<String> {
    pairs.fold(None, |changed: Option<String>, (from, to)| {
        let current = changed.as_deref().unwrap_or(text);
        if current.contains(from.as_str()) { Some(current.replace(from.as_str(), to)) } else { changed }
    })
}

fn url_password(value: &str) -> Option<String> {
    url::Url::parse(value).ok()?.password().map(str::to_owned)
}

fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(token|secret|passw(or)?d|api.?key|authorization|cookie|credentials?|(^|[_-])(key|pass|pat|auth|sig))$")
            .expect("a valid pattern")
    });
    NAME.is_match(name)
}

/// Local servers take a word such as `ollama` for a key. Hiding that would mangle ordinary text.
fn is_placeholder(value: &str) -> bool {
    value.len() < 6
        || (value.len() < 12 && value.chars().all(|c| c.is_ascii_alphabetic()))
        || matches!(value, "not-needed" | "lm-studio")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_each_spelling_and_reveals_it_again() {
        let secrets = Secrets::default();
        secrets.add("TOKEN", "a\"b/c-123");
        let text = r#"a"b/c-123 a\"b/c-123 a%22b%2Fc-123"#;
        let hidden = secrets.hide(text);
        assert_eq!(hidden, "[secret:TOKEN] [secret:TOKEN:json] [secret:TOKEN:url]");
        assert_eq!(secrets.revealed(&hidden).unwrap(), text);
    }

    #[test]
    fn tells_credentials_from_other_settings() {
        let secrets = Secrets::default();
        secrets.add("apiKey", "ollama");
        secrets.add_named("Authorization", "Bearer abc-12345");
        secrets.add_named("DB_URL", "postgres://app:pw-98765@db/x");
        secrets.add_named("MAX_TOKENS", "1000000");
        secrets.add_named("SSH_KEY", "/keys/id_1");
        assert_eq!(
            secrets.hide("ollama abc-12345 pw-98765 1000000 /keys/id_1"),
            "ollama [secret:Authorization] [secret:DB_URL] 1000000 /keys/id_1"
        );
    }
}
