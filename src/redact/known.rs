//! A set of secrets, each with its marker, and where they stand in a text.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use regex::Regex;
use serde_json::Value;

use super::encodings;
use super::replacer::Replacer;

/// What every marker starts with: `[secret:MCP_TOKEN]`.
pub const MARKER_START: &str = "[secret:";
/// A shorter start of a secret, before a cut, gives too little away to be worth mangling text for.
const SHORTEST_PART: usize = 6;

/// A place in a text, and the marker that goes there.
pub type Span = (Range<usize>, String);

#[derive(Default)]
pub struct Known {
    /// The longest first, since the first that matches wins.
    secrets: Vec<Secret>,
    /// One group for each secret. This and `markers` are built when they are first needed.
    finder: OnceLock<Regex>,
    markers: OnceLock<Replacer>,
}

struct Secret {
    pattern: String,
    /// The value as it is, in JSON and in a URL, each with its marker. Any other spelling gets the
    /// marker of its kind, which turns back into the usual one.
    spellings: [(String, String); 3],
}

impl Known {
    pub fn len(&self) -> usize {
        self.secrets.len()
    }

    pub fn has(&self, value: &str) -> bool {
        self.spellings().any(|(text, _)| text == value)
    }

    fn spellings(&self) -> impl Iterator<Item = &(String, String)> {
        self.secrets.iter().flat_map(|secret| &secret.spellings)
    }

    /// `pattern` finds the value in any spelling, and has no groups.
    pub fn add(&mut self, name: &str, value: &str, pattern: String) {
        let quoted = Value::from(value).to_string();
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let mut pairs: Vec<_> = self.spellings().cloned().collect();
        let forms = [
            (value, ""),
            (&quoted[1..quoted.len() - 1], ":json"),
            (&in_url, ":url"),
        ];
        let spellings = forms.map(|(text, suffix)| {
            let known = pairs.iter().find(|(known, _)| known == text).cloned();
            let pair = known.unwrap_or_else(|| (text.into(), unused_marker(name, suffix, &pairs)));
            pairs.push(pair.clone());
            pair
        });
        self.secrets.push(Secret { pattern, spellings });
        (self.secrets).sort_by_key(|secret| Reverse(secret.spellings[0].0.len()));
        (self.finder, self.markers) = Default::default();
    }

    /// Each whole secret, and the start of one before an ellipsis: messages are cut in many places.
    pub fn spans_in(&self, text: &str) -> Vec<Span> {
        if self.secrets.is_empty() {
            return Vec::new();
        }
        let finder = self.finder.get_or_init(|| {
            let group = |secret: &Secret| format!("({})", secret.pattern);
            let groups: Vec<_> = self.secrets.iter().map(group).collect();
            (encodings::builder(&groups.join("|")).build()).expect("every character is escaped")
        });
        let mut spans = Vec::new();
        // Asking for groups is far slower, and nearly every text has none.
        if finder.is_match(text) {
            spans.extend(finder.captures_iter(text).map(|found| {
                let index = found.iter().skip(1).position(|group| group.is_some());
                let marker = self.secrets[index.unwrap_or_default()].marker_for(&found[0]);
                (found.get_match().range(), marker.to_owned())
            }));
        }
        let cuts = text.match_indices('…').chain(text.match_indices("..."));
        spans.extend(cuts.filter_map(|(at, _)| self.start_at_the_end_of(&text[..at])));
        spans
    }

    fn start_at_the_end_of(&self, kept: &str) -> Option<Span> {
        let starts = self.secrets.iter().flat_map(|secret| {
            secret.spellings.iter().filter_map(move |(text, _)| {
                let opening = text.get(..text.ceil_char_boundary(SHORTEST_PART))?;
                let from = kept.floor_char_boundary(kept.len().saturating_sub(text.len()));
                let mut places = kept[from..].match_indices(opening).map(|(at, _)| from + at);
                Some((places.find(|at| text.starts_with(&kept[*at..]))?, secret))
            })
        });
        let (at, secret) = starts.min_by_key(|(at, _)| *at)?;
        let marker = secret.spellings[0].1.trim_end_matches(']');
        Some((at..kept.len(), format!("{marker}:cut]")))
    }

    pub fn revealed(&self, text: &str) -> Option<String> {
        let markers = || Replacer::new(self.spellings().cloned());
        self.markers.get_or_init(markers).revealed(text)
    }
}

impl Secret {
    fn marker_for(&self, found: &str) -> &str {
        let [plain, in_json, in_url] = &self.spellings;
        let more_of = |mark| found.matches(mark).count() > plain.0.matches(mark).count();
        match () {
            () if more_of('\\') => &in_json.1,
            () if more_of('%') || more_of('+') || more_of('&') => &in_url.1,
            () => &plain.1,
        }
    }
}

/// `[secret:NAME]`, or `[secret:NAME#2]` when another value has that name.
fn unused_marker(name: &str, suffix: &str, pairs: &[(String, String)]) -> String {
    let numbers = (1..).map(|n| {
        if n == 1 {
            String::new()
        } else {
            format!("#{n}")
        }
    });
    let mut markers = numbers.map(|number| format!("{MARKER_START}{name}{suffix}{number}]"));
    (markers.find(|marker| pairs.iter().all(|(_, taken)| taken != marker)))
        .expect("the numbers never end")
}
