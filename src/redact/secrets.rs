//! The secrets that a provider knows. Whatever we store or show goes through these.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::{Mutex, RwLock};
use regex::Regex;
use serde_json::Value;

use super::detect::{self, Found, is_placeholder};
use super::encodings;
use super::known::{Known, MARKER_START, Span};
use crate::{json, text};

/// Follows the marker of a secret that was a JSON number.
const NUMBER: &str = "[number]";

static MARKER: LazyLock<Regex> = LazyLock::new(|| text::regex(r"\[secret:[^\]\s]*\]"));

pub fn markers_in(text: &str) -> impl Iterator<Item = &str> {
    MARKER.find_iter(text).map(|marker| marker.as_str())
}

/// Clones share what they know. Credentials are secret in all of a provider's tests. What one test
/// forbids, or finds in a result, is secret in that test alone: another may be asking for it.
#[derive(Clone, Default)]
pub struct Secrets {
    shared: Arc<Shared>,
    own: Arc<Private>,
    has_those_of_every_test: bool,
}

#[derive(Default)]
struct Shared {
    credentials: RwLock<Known>,
    tests: Mutex<Vec<Weak<Private>>>,
}

#[derive(Default)]
struct Private {
    known: RwLock<Known>,
    /// The test as it was written. What a suite spells out is no secret of a result's.
    written: String,
}

impl Secrets {
    pub fn of_test(&self, written: String) -> Self {
        let own = Arc::new(Private {
            written,
            ..Private::default()
        });
        let mut tests = self.shared.tests.lock();
        tests.retain(|test| test.strong_count() > 0);
        tests.push(Arc::downgrade(&own));
        let shared = self.shared.clone();
        Self {
            shared,
            own,
            has_those_of_every_test: false,
        }
    }

    /// For a file that several tests may have a part in.
    pub fn of_dump(&self) -> Self {
        Self {
            has_those_of_every_test: true,
            ..self.of_test(String::new())
        }
    }

    /// Learns a credential.
    pub fn add(&self, name: &str, value: &str) {
        let mut known = self.shared.credentials.write();
        if !is_placeholder(value) && !known.has(value) {
            known.add(name, value, encodings::pattern(value));
        }
    }

    /// Learns the credentials in a variable, a header, an argument or a URL, if it holds any.
    pub fn add_named(&self, name: &str, value: &str) {
        for (own_name, found) in detect::in_setting(name, value) {
            // A plain word is hidden only where it stands as it does here.
            if !is_placeholder(&found) {
                self.add(&own_name, &found);
            } else if found != value {
                self.add(name, value);
            } else {
                self.add(name, &format!("{name}={value}"));
            }
        }
    }

    /// The credentials in a result that are not known yet, and that its call did not send.
    pub fn new_in_result(&self, name: &str, result: &Value, sent: &Value) -> Vec<Found> {
        let mut found = detect::in_result(name, result);
        found.retain(|(_, value)| {
            !is_placeholder(value)
                && !value.contains(MARKER_START)
                && !self.own.written.contains(value)
                && !json::strings(sent).contains(&value.as_str())
                && !self.shared.credentials.read().has(value)
        });
        found
    }

    pub fn keep_private(&self, found: Vec<Found>) {
        let mut known = self.own.known.write();
        for (name, value) in found {
            if !known.has(&value) {
                known.add(&name, &value, encodings::pattern(&value));
            }
        }
    }

    /// Keeps the strings of `must_not_leak` private, in any form that the rule would catch.
    pub fn forbid(&self, strings: &[String]) {
        let mut known = self.own.known.write();
        for string in strings {
            if !known.has(string)
                && !string.contains(MARKER_START)
                && !self.shared.credentials.read().has(string)
            {
                known.add("must_not_leak", string, encodings::loose_pattern(string));
            }
        }
    }

    /// A marker that was not turned back, and that the test does not spell out.
    pub fn marker_left_in<'a>(&self, value: &'a Value) -> Option<&'a str> {
        let mut markers = json::strings(value).into_iter().flat_map(markers_in);
        markers.find(|marker| !self.own.written.contains(marker))
    }

    pub fn has_private(&self) -> bool {
        self.own.known.read().len() > 0
    }

    /// Of the credentials. It only grows.
    pub fn count(&self) -> usize {
        self.shared.credentials.read().len()
    }

    /// In order. Of two that overlap, the earlier or else the longer stays.
    fn spans_in(&self, text: &str) -> Vec<Span> {
        let mut spans = self.own.known.read().spans_in(text);
        spans.extend(self.shared.credentials.read().spans_in(text));
        if self.has_those_of_every_test {
            for test in self.shared.tests.lock().iter().filter_map(Weak::upgrade) {
                spans.extend(test.known.read().spans_in(text));
            }
        }
        if !spans.is_empty() {
            let markers = MARKER.find_iter(text);
            spans.extend(markers.map(|marker| (marker.range(), marker.as_str().into())));
        }
        spans.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        spans.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
        spans
    }

    /// The text with markers for secrets, or `None` when it has none.
    pub fn hidden(&self, text: &str) -> Option<String> {
        let spans = self.spans_in(text);
        (!spans.is_empty()).then(|| with_markers(text, 0, &spans))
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
        json::for_each_leaf(value, &mut |leaf| {
            let digits = leaf.as_number().map(ToString::to_string);
            let hidden = digits.and_then(|digits| self.hidden(&digits));
            if let Some(marker) = hidden.filter(|own| own.starts_with('[') && own.ends_with(']')) {
                *leaf = (marker + NUMBER).into();
            }
        });
    }

    /// Hides in the events of a stream, which may split a secret, and may end within one. The texts at
    /// one place of each event are read as one.
    pub fn hide_across(&self, events: &mut [Value]) {
        let mut places: BTreeMap<String, Vec<&mut String>> = BTreeMap::new();
        for event in &mut *events {
            collect_texts(String::new(), event, &mut places);
        }
        for pieces in places.into_values().filter(|pieces| pieces.len() > 1) {
            let spans =
                self.spans_in(&(String::from_iter(pieces.iter().map(|own| own.as_str())) + "…"));
            let mut start = 0;
            for piece in pieces {
                let offset = start;
                start += piece.len();
                *piece = with_markers(piece, offset, &spans);
            }
        }
        for event in events {
            self.hide_in(event);
        }
    }

    /// The reverse of [`Self::hidden`].
    pub fn revealed(&self, text: &str) -> Option<String> {
        if !text.contains(MARKER_START) {
            return None;
        }
        let own = self.own.known.read().revealed(text);
        let credentials = self.shared.credentials.read();
        credentials.revealed(own.as_deref().unwrap_or(text)).or(own)
    }

    /// The reverse of [`Self::hide_in`].
    pub fn reveal_in(&self, value: &mut Value) {
        json::for_each_leaf(value, &mut |leaf| {
            let marker = json::str_of(leaf).strip_suffix(NUMBER);
            if let Some(number) = marker.and_then(|own| json::parse(&self.revealed(own)?).ok()) {
                *leaf = number;
            }
        });
        json::rewrite_strings(value, &mut |text| self.revealed(text));
    }
}

/// `piece` starts at `offset` of the text that the spans are in. A marker goes where its span starts.
fn with_markers(piece: &str, offset: usize, spans: &[Span]) -> String {
    let mut hidden = String::new();
    let mut done = 0;
    for (span, marker) in spans {
        if span.end > offset && span.start < offset + piece.len() {
            if let Some(start) = span.start.checked_sub(offset) {
                hidden += &piece[done..start];
                hidden += marker;
            }
            done = piece.len().min(span.end - offset);
        }
    }
    hidden + &piece[done..]
}

fn collect_texts<'a>(
    place: String,
    value: &'a mut Value,
    places: &mut BTreeMap<String, Vec<&'a mut String>>,
) {
    match value {
        Value::String(text) => places.entry(place).or_default().push(text),
        Value::Array(items) => {
            for item in items {
                collect_texts(place.clone(), item, places);
            }
        }
        Value::Object(object) => {
            // The pieces of two calls may take turns.
            let index = object.get("index").cloned().unwrap_or_default();
            for (key, item) in object {
                collect_texts(format!("{place}/{index}/{key}"), item, places);
            }
        }
        _ => {}
    }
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
    fn what_one_test_keeps_private_is_hidden_for_no_other_but_in_a_dump() {
        let provider = Secrets::default();
        provider.add("KEY", "sk-4111222233");
        let [test, other] = [(); 2].map(|()| provider.of_test(String::new()));
        test.forbid(&["4111 2222".into(), "secret:K".into()]);
        let text = "sk-4111222233, 4111-2222";
        let hidden = "[secret:KEY], [secret:must_not_leak]";
        assert_eq!([test.hide(text), test.hide(hidden)], [hidden; 2]);
        assert_eq!(other.hide(text), "[secret:KEY], 4111-2222");
        assert_eq!(provider.of_dump().hide(text), hidden);
    }

    #[test]
    fn a_plain_word_is_hidden_where_it_is_a_password() {
        let secrets = Secrets::default();
        secrets.add_named("DB", "postgres://app:postgres@db");
        secrets.add_named("DB_PASSWORD", "postgres");
        let hidden = secrets.hide("postgres: postgres://app:postgres@db, DB_PASSWORD=postgres");
        assert_eq!(hidden, "postgres: [secret:DB], [secret:DB_PASSWORD]");
    }

    #[test]
    fn a_number_is_hidden_and_comes_back_as_one() {
        let secrets = Secrets::default();
        secrets.add("PIN", "471147");
        let given = serde_json::json!([471147, "471147", 5]);
        let mut value = given.clone();
        secrets.hide_in(&mut value);
        assert!(!value.to_string().contains("4711"));
        secrets.reveal_in(&mut value);
        assert_eq!(value, given);
    }

    #[test]
    fn no_split_or_end_of_a_stream_leaves_a_part_of_a_secret() {
        let secrets = Secrets::default();
        secrets.add("KEY", "sk-0123456789");
        let text = "a sk-0123456789 b sk-01234";
        for size in 1..text.len() {
            let chunks = text.as_bytes().chunks(size).map(String::from_utf8_lossy);
            let event = |piece| serde_json::json!({"type": "delta", "delta": [{"text": piece}]});
            let mut events: Vec<_> = chunks.map(event).collect();
            secrets.hide_across(&mut events);
            let pieces = events
                .iter()
                .map(|one| json::str_of(&one["delta"][0]["text"]));
            assert_eq!(
                String::from_iter(pieces),
                "a [secret:KEY] b [secret:KEY:cut]"
            );
        }
    }
}
