//! Swaps several strings for their markers, and back, in one pass over the text.

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

pub struct Replacer {
    values: Vec<String>,
    markers: Vec<String>,
    value_finder: AhoCorasick,
    marker_finder: AhoCorasick,
}

impl Replacer {
    /// Each value with its marker. Where two start at the same place, the longer one wins.
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        let (values, markers): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        Self {
            value_finder: finder(&values),
            marker_finder: finder(&markers),
            values,
            markers,
        }
    }

    /// The text with markers for the values, or `None` when it has none of them.
    pub fn hidden(&self, text: &str) -> Option<String> {
        self.value_finder
            .is_match(text)
            .then(|| self.value_finder.replace_all(text, &self.markers))
    }

    /// The reverse of [`Self::hidden`].
    pub fn revealed(&self, text: &str) -> Option<String> {
        self.marker_finder
            .is_match(text)
            .then(|| self.marker_finder.replace_all(text, &self.values))
    }
}

fn finder(patterns: &[String]) -> AhoCorasick {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        // The default, a DFA, takes long to build for tokens of a few kilobytes.
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .build(patterns)
        .expect("the patterns are far below the automaton's size limit")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longer_value_wins_and_a_marker_is_not_read_again() {
        let pairs = [("ab", "<1>"), ("abc", "<2>"), ("2", "<3>")];
        let replacer = Replacer::new(pairs.map(|(value, marker)| (value.into(), marker.into())));
        assert_eq!(replacer.hidden("abc ab").unwrap(), "<2> <1>");
        assert_eq!(replacer.revealed("<2> <1>").unwrap(), "abc ab");
        assert_eq!(replacer.hidden("a b"), None);
    }
}
