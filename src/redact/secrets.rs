//! The credentials that a provider knows, so that none reaches a trace, an error or a recording.

use std::sync::Arc;

use parking_lot::RwLock;
use serde_json::Value;

use super::detect::{is_a_path, is_placeholder, names_a_secret};
use super::replacer::Replacer;
use crate::json;

/// What every marker starts with: `[secret:MCP_TOKEN]`.
pub const MARKER_START: &str = "[secret:";

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Replacer>>);

impl Secrets {
    /// Learns a credential, in the spellings that JSON and URLs give it too.
    pub fn add(&self, name: &str, value: &str) {
        if is_placeholder(value) || self.0.read().values().iter().any(|known| known == value) {
            return;
        }
        let quoted = Value::from(value).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let mut replacer = self.0.write();
        let mut pairs: Vec<_> = replacer.pairs().collect();
        for (spelling, suffix) in [(value, ""), (in_json, ":json"), (&in_url, ":url")] {
            if !pairs.iter().any(|(known, _)| known == spelling) {
                let marker = unused_marker(&format!("{name}{suffix}"), &pairs);
                pairs.push((spelling.to_owned(), marker));
            }
        }
        *replacer = Replacer::new(pairs);
    }

    /// Learns the credential in a variable, header, flag or query parameter, if it holds one.
    pub fn add_named(&self, name: &str, value: &str) {
        if let Some(url) = value
            .contains("://")
            .then(|| url::Url::parse(value).ok())
            .flatten()
        {
            if let Some(password) = url.password() {
                self.add(name, password);
                self.add(
                    name,
                    &percent_encoding::percent_decode_str(password).decode_utf8_lossy(),
                );
            }
        } else if names_a_secret(name) && !is_a_path(value) {
            let credential = match value.split_once(' ') {
                // Such as `Authorization: Bearer TOKEN`.
                Some((scheme, rest))
                    if name.to_lowercase().contains("auth")
                        && scheme.chars().all(char::is_alphabetic) =>
                {
                    rest
                }
                _ => value,
            };
            self.add(name, credential);
        }
    }

    /// Learns what a server's or an API's URL holds: a password, a token in its query, or one as
    /// part of its path.
    pub fn add_url(&self, name: &str, url: &url::Url) {
        self.add_named(name, url.as_str());
        for (name, value) in url.query_pairs() {
            self.add_named(&name, &value);
        }
        for part in url.path().split('/') {
            if part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit()) {
                self.add(name, part);
            }
        }
    }

    /// It only grows.
    pub fn count(&self) -> usize {
        self.0.read().values().len()
    }

    /// The text with markers for secrets, or `None` when it has none.
    pub fn hidden(&self, text: &str) -> Option<String> {
        self.0.read().hidden(text)
    }

    /// The reverse of [`Self::hidden`].
    pub fn revealed(&self, text: &str) -> Option<String> {
        self.0.read().revealed(text)
    }

    pub fn hide(&self, text: &str) -> String {
        self.hidden(text).unwrap_or_else(|| text.to_owned())
    }

    pub fn hide_text(&self, text: &mut String) {
        if let Some(hidden) = self.hidden(text) {
            *text = hidden;
        }
    }

    pub fn hide_in(&self, value: &mut Value) {
        json::rewrite_strings(value, &mut |text| self.hidden(text));
    }
}

/// `[secret:NAME]`, or `[secret:NAME#2]` when another value has that name.
fn unused_marker(name: &str, pairs: &[(String, String)]) -> String {
    let mut marker = format!("{MARKER_START}{name}]");
    let mut number = 1;
    while pairs.iter().any(|(_, taken)| *taken == marker) {
        number += 1;
        marker = format!("{MARKER_START}{name}#{number}]");
    }
    marker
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
        assert_eq!(
            hidden,
            "[secret:TOKEN] [secret:TOKEN:json] [secret:TOKEN:url]"
        );
        assert_eq!(secrets.revealed(&hidden).unwrap(), text);
    }

    #[test]
    fn tells_credentials_from_other_settings() {
        let secrets = Secrets::default();
        secrets.add("apiKey", "ollama");
        secrets.add_named("Authorization", "Bearer abc-12345");
        secrets.add_named("DB_URL", "postgres://app:pw-98765@db/x");
        secrets.add_named("MAX_TOKENS", "1000000");
        for (name, value) in [
            ("AWS_SECRET_ACCESS_KEY", "/Xy9+abc"),
            ("SECRET_KEY_BASE", "0123abcd"),
            ("DB_PASSWORD", "opensesameok"),
            ("U", "db://a:p%40ss-1@h"),
        ] {
            secrets.add_named(name, value);
        }
        assert_eq!(
            secrets
                .hide("/Xy9+abc 0123abcd opensesameok p@ss-1")
                .matches(MARKER_START)
                .count(),
            4
        );
        secrets.add_named("SSH_KEY", "/keys/id_1");
        assert_eq!(
            secrets.hide("ollama abc-12345 pw-98765 1000000 /keys/id_1"),
            "ollama [secret:Authorization] [secret:DB_URL] 1000000 /keys/id_1"
        );
    }
}
