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
                let mut markers = (1..).map(|n| {
                    format!(
                        "{MARKER_START}{name}{suffix}{}]",
                        if n == 1 { String::new() } else { format!("#{n}") }
                    )
                });
                let marker = markers.find(|marker| !known.iter().any(|(_, taken)| taken == marker));
                known.extend(marker.map(|marker| (spelling.to_owned(), marker)));
            }
        }
        known.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
    }

    /// Learns the credential in a variable, header, flag or query parameter, if it holds one.
    pub fn add_named(&self, name: &str, value: &str) {
        if let Some(url) = value.contains("://").then(|| url::Url::parse(value).ok()).flatten() {
            for password in url
                .password()
                .into_iter()
                .flat_map(|p| [p.into(), percent_encoding::percent_decode_str(p).decode_utf8_lossy()])
            {
                self.add(name, &password);
            }
        } else if names_a_secret(name) && !is_a_path(value) {
            let scheme = value.split_once(' ').filter(|(scheme, _)| scheme.chars().all(char::is_alphabetic));
            self.add(
                name,
                scheme.filter(|_| name.to_lowercase().contains("auth")).map_or(value, |(_, rest)| rest),
            );
        }
    }

    /// Learns what a server's or an API's URL holds: a password, a token in its query, or one as part of its path.
    pub fn add_url(&self, name: &str, url: &url::Url) {
        self.add_named(name, url.as_str());
        url.query_pairs().for_each(|(name, value)| self.add_named(&name, &value));
        let is_token = |part: &&str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
        url.path().split('/').filter(is_token).for_each(|part| self.add(name, part));
    }

    /// It only grows.
    pub fn count(&self) -> usize {
        self.0.read().len()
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

fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let at_the_end = "(token|secret|passw(or)?d|api.?key|authorization|cookie|credentials?|(^|[_-])(key|pass|pat|auth|sig))$";
        Regex::new(&format!("(?i){at_the_end}|(^|[_-])(token|secret|password|api.?key)[_-]"))
            .expect("a valid pattern")
    });
    let is_about_one = ["FILE", "PATH", "DIR", "NAME", "TYPE", "LIMIT", "TTL", "HEADER"]
        .iter()
        .any(|ending| name.to_uppercase().ends_with(ending));
    NAME.is_match(name) && !is_about_one
}

/// A key in base64 can start with a slash too.
fn is_a_path(value: &str) -> bool {
    let path = std::path::Path::new(value);
    (value.starts_with(['/', '~']) || path.is_absolute())
        && (path.exists() || !value.contains(|c: char| c.is_ascii_uppercase()))
}

/// Local servers take a word such as `ollama` for a key. Hiding that would mangle ordinary text.
fn is_placeholder(value: &str) -> bool {
    value.len() < 6
        || (value.len() < 10 && value.chars().all(|c| c.is_ascii_lowercase()))
        || value == "not-needed"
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
        for (name, value) in [
            ("AWS_SECRET_ACCESS_KEY", "/Xy9+abc"),
            ("SECRET_KEY_BASE", "0123abcd"),
            ("DB_PASSWORD", "opensesameok"),
            ("U", "db://a:p%40ss-1@h"),
        ] {
            secrets.add_named(name, value);
        }
        assert_eq!(secrets.hide("/Xy9+abc 0123abcd opensesameok p@ss-1").matches(MARKER_START).count(), 4);
        secrets.add_named("SSH_KEY", "/keys/id_1");
        assert_eq!(
            secrets.hide("ollama abc-12345 pw-98765 1000000 /keys/id_1"),
            "ollama [secret:Authorization] [secret:DB_URL] 1000000 /keys/id_1"
        );
    }
}
