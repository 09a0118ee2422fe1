//! The credentials that a provider knows, so that none reaches a trace, an error or a recording.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use regex::{Captures, Regex};
use serde_json::Value;

use super::detect::{is_a_path, is_placeholder, names_a_secret};
use super::encodings;
use super::replacer::Replacer;
use crate::json;

/// What every marker starts with: `[secret:MCP_TOKEN]`.
pub const MARKER_START: &str = "[secret:";
/// A shorter start of a secret, before a cut, gives too little away to be worth mangling text for.
const SHORTEST_PART: usize = 6;

/// Clones share what they know.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Known>>);

#[derive(Default)]
struct Known {
    /// The longest first, since the first that matches wins.
    secrets: Vec<Secret>,
    /// One group for each secret. It is built when it is first needed.
    finder: OnceLock<Regex>,
    markers: Replacer,
}

/// A value as it is, in JSON and in a URL, each with its marker. Any other encoding gets the
/// marker of its kind, which turns back into the usual one.
struct Secret([Spelling; 3]);

#[derive(Clone)]
struct Spelling {
    text: String,
    marker: String,
}

impl Secret {
    fn value(&self) -> &str {
        &self.0[0].text
    }

    fn marker_for(&self, found: &str) -> &str {
        let [plain, in_json, in_url] = &self.0;
        let count = |text: &str| text.matches('\\').count();
        if found == plain.text {
            &plain.marker
        } else if count(found) > count(&plain.text) {
            &in_json.marker
        } else {
            &in_url.marker
        }
    }
}

impl Known {
    fn hidden(&self, text: &str) -> Option<String> {
        if self.secrets.is_empty() {
            return None;
        }
        let finder = self.finder.get_or_init(|| {
            let groups: Vec<_> = self
                .secrets
                .iter()
                .map(|secret| format!("({})", encodings::pattern(secret.value())))
                .collect();
            encodings::builder(&groups.join("|"))
                .build()
                .expect("every character is escaped")
        });
        if !finder.is_match(text) && !text.contains('…') {
            return None;
        }
        let whole = finder.replace_all(text, |found: &Captures| {
            let index = found
                .iter()
                .skip(1)
                .position(|group| group.is_some())
                .unwrap_or_default();
            self.secrets[index].marker_for(&found[0]).to_owned()
        });
        let hidden: String = whole
            .split_inclusive('…')
            .map(|piece| self.without_part(piece))
            .collect();
        (hidden != text).then_some(hidden)
    }

    /// Messages are cut with an ellipsis in many places, and a cut may fall inside a secret.
    fn without_part(&self, piece: &str) -> String {
        let Some(kept) = piece.strip_suffix('…') else {
            return piece.to_owned();
        };
        let mut starts = Vec::new();
        for secret in &self.secrets {
            for Spelling { text, .. } in &secret.0 {
                let Some(opening) = text.get(..text.ceil_char_boundary(SHORTEST_PART)) else {
                    continue;
                };
                let at = kept
                    .match_indices(opening)
                    .map(|(at, _)| at)
                    .find(|at| text.starts_with(&kept[*at..]));
                starts.extend(at.map(|at| (at, secret)));
            }
        }
        match starts.into_iter().min_by_key(|(at, _)| *at) {
            Some((at, secret)) => format!(
                "{}{}:cut]…",
                &kept[..at],
                secret.0[0].marker.trim_end_matches(']')
            ),
            None => piece.to_owned(),
        }
    }
}

impl Secrets {
    pub fn add(&self, name: &str, value: &str) {
        if is_placeholder(value)
            || self
                .0
                .read()
                .secrets
                .iter()
                .any(|known| known.value() == value)
        {
            return;
        }
        let quoted = Value::from(value).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let mut known = self.0.write();
        let mut pairs: Vec<_> = known.markers.pairs().collect();
        let spellings =
            [(value, ""), (in_json, ":json"), (&in_url, ":url")].map(|(text, suffix)| {
                let marker = match pairs.iter().find(|(known, _)| known == text) {
                    Some((_, marker)) => marker.clone(),
                    None => {
                        let marker = unused_marker(&format!("{name}{suffix}"), &pairs);
                        pairs.push((text.to_owned(), marker.clone()));
                        marker
                    }
                };
                Spelling {
                    text: text.to_owned(),
                    marker,
                }
            });
        known.secrets.push(Secret(spellings));
        known
            .secrets
            .sort_by_key(|secret| Reverse(secret.value().len()));
        known.finder = OnceLock::new();
        known.markers = Replacer::new(pairs);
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
        self.0.read().secrets.len()
    }

    /// The text with markers for secrets, or `None` when it has none.
    pub fn hidden(&self, text: &str) -> Option<String> {
        self.0.read().hidden(text)
    }

    /// The reverse of [`Self::hidden`].
    pub fn revealed(&self, text: &str) -> Option<String> {
        self.0.read().markers.revealed(text)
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
    fn hides_a_secret_however_it_is_escaped() {
        let secrets = Secrets::default();
        secrets.add("KEY", "ab/c+d é=9");
        for text in [
            r"ab\/c+d é=9",
            r"ab/c\u002Bd \u00e9\u003d9",
            r"ab\\\/c\\u002bd é=9",
            "ab%2fc%2Bd%20%C3%A9%3D9",
            "ab/c%252Bd+é=9",
            "ab&#x2F;c&#43;d é=9",
        ] {
            let hidden = secrets.hide(&format!("<{text}>"));
            assert!(
                ["<[secret:KEY]>", "<[secret:KEY:url]>"].contains(&&*hidden),
                "{text}: {hidden}"
            );
            assert_eq!(secrets.hide(&secrets.revealed(&hidden).unwrap()), hidden);
        }
    }

    #[test]
    fn hides_what_a_cut_leaves_of_a_secret() {
        let secrets = Secrets::default();
        secrets.add("KEY", "sk-0123456789");
        assert_eq!(
            secrets.hide("a sk-01234… b sk-… c"),
            "a [secret:KEY:cut]… b sk-… c"
        );
        assert_eq!(secrets.hidden("sk-012 3…"), None);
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
