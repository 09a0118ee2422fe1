//! Compares recorded text with live text, apart from the values that differ on every run.
//!
//! A recording keeps its values, and the patterns are applied to both sides when it is replayed. A
//! match in the recorded text is paired with the match at the same place in the live text. From
//! then on that pair may stand in other places too, as when a later result repeats an id.
//!
//! The ids and times of a named result are paired from the start, with no pattern.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::{json, text};

#[derive(Default, Clone)]
pub struct Volatile {
    patterns: Vec<Regex>,
    /// By the recorded value, the latest last. Two values may be equal on one run and not the next.
    pairs: HashMap<String, Vec<LiveValue>>,
    /// Of the keys of `pairs`, so that finding one takes no search through them all.
    lengths: BTreeSet<usize>,
    /// Short words that stood outside any match, in both runs alike.
    constants: HashSet<String>,
    /// Values of named results that the model has not read, and so cannot have copied.
    unread: HashSet<String>,
    /// Named results that are one bare value. Such a one is an id once the suite has put it in a prompt.
    bare: HashSet<String>,
    /// The date that the model was told, in the replay as in the recording.
    today: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct LiveValue {
    pub text: String,
    /// The words of the name before it: `order` and `id` for `"orderId": 5`.
    pub name: Vec<String>,
    /// The words of the tool that returned it, or of the name that `setup` gave its result.
    pub tool: Vec<String>,
    pub is_of_fixture: bool,
}

/// The recorded text up to the place where the live text departs from it, and the rest.
pub struct Difference {
    pub before: String,
    pub after: String,
}

impl Volatile {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut volatile = Self::default();
        for pattern in patterns {
            volatile.add_pattern(pattern)?;
        }
        Ok(volatile)
    }

    pub fn add_pattern(&mut self, pattern: &str) -> Result<()> {
        let compiled = Regex::new(pattern);
        self.patterns.push(compiled.map_err(|error| {
            Failure::config(format!("`recording.volatile` has a bad pattern: {error}"))
        })?);
        Ok(())
    }

    pub fn add_fixture(&mut self, name: &str, recorded: &Value, live: &Value) {
        let places = json::leaves(recorded).into_iter().zip(json::leaves(live));
        for ((key, old), (_, new)) in places.take_while(|((a, _), (b, _))| a == b) {
            let old = json::as_text(old);
            let text = json::as_text(new);
            if ![&old, &text].iter().all(|value| is_id_or_time(key, value)) {
                let has_a_digit =
                    old.contains(|c: char| c.is_ascii_digit()) && !old.trim().contains(' ');
                if !key.is_empty()
                    || !has_a_digit
                    || text::words(name).iter().any(|word| text::is_quantity(word))
                {
                    continue;
                }
                self.bare.insert(old.trim().into());
            }
            let (old, text) = (old.trim(), text.trim());
            self.unread.insert(old.to_string());
            let live = LiveValue {
                text: text.to_owned(),
                name: text::words(key),
                tool: text::words(name),
                is_of_fixture: true,
            };
            self.add_pair(old, live);
        }
    }

    /// A server goes by the real date, so its results may have that in place of the recorded one.
    pub fn set_today(&mut self, recorded: &str, real: &str) {
        self.add_fixture("", &recorded.into(), &real.into());
        self.today = Some(recorded.to_owned());
    }

    /// Makes each text of `recorded` the live one, if they differ only in volatile values. Returns
    /// the first text that differs in more.
    pub fn reconcile(&mut self, recorded: &mut Value, live: &Value) -> Option<Difference> {
        let mut leaves = Vec::new();
        pair_leaves(recorded, live, "", &mut leaves);
        // First, since a value may be repeated ahead of the place where its pattern finds it.
        for Leaf { old, new, tool } in &leaves {
            self.pair_in_order(json::str_of(old), json::str_of(new), tool);
        }
        let mut first = None;
        for Leaf { old, new, tool } in leaves {
            let text = json::as_text(old).into_owned();
            match self.align(&text, &json::as_text(new), tool) {
                Ok(()) => *old = new.clone(),
                Err(at) => {
                    first = first.or(Some(Difference {
                        before: text[..at].into(),
                        after: text[at..].into(),
                    }))
                }
            }
        }
        first
    }

    /// The same for every run that differs only in volatile values.
    pub fn blanked(&self, value: &Value) -> Value {
        let mut own = Self {
            patterns: self.patterns.clone(),
            ..Self::default()
        };
        for text in json::strings(value) {
            own.pair_in_order(text, text, "");
        }
        let mut value = value.clone();
        json::rewrite_strings(&mut value, &mut |text| {
            let mut spans = own.matches_in(text);
            spans.extend(
                own.values_in(text)
                    .into_iter()
                    .filter(|span| is_distinctive(&text[span.clone()])),
            );
            let mut blanked = text.to_owned();
            for span in without_overlaps(spans).into_iter().rev() {
                blanked.replace_range(span, "{{volatile}}");
            }
            Some(blanked)
        });
        value
    }

    /// Where recorded values stand in a text, each as a whole.
    pub fn values_in(&self, text: &str) -> Vec<Range<usize>> {
        if self.pairs.is_empty() {
            return Vec::new();
        }
        let found = text
            .char_indices()
            .filter_map(|(at, _)| Some(at..at + self.values_at(text, at).next()?.len()));
        without_overlaps(found.collect())
    }

    /// What a model's copy of the recorded value would now be.
    pub fn live_values(&self, recorded: &str) -> &[LiveValue] {
        if self.unread.contains(recorded) || self.today.as_deref() == Some(recorded) {
            return &[];
        }
        self.pairs.get(recorded).map_or(&[], Vec::as_slice)
    }

    /// Whether the value is among some that changed places with one another.
    pub fn has_only_moved(&self, recorded: &str) -> bool {
        // Those of a named result are known by their keys, not by their places.
        let next = |value: &str| {
            let live = self
                .live_values(value)
                .last()
                .filter(|live| !live.is_of_fixture)?;
            Some(live.text.as_str())
        };
        std::iter::successors(next(recorded), |value| {
            next(value).filter(|live| live != value)
        })
        .take(self.pairs.len())
        .any(|value| value == recorded)
    }

    /// Whether a model may have this value from somewhere else than a match.
    pub fn is_also_constant(&self, recorded: &str) -> bool {
        !is_distinctive(recorded) && self.constants.contains(recorded)
    }

    /// Where the patterns match, or their first groups.
    fn matches_in(&self, text: &str) -> Vec<Range<usize>> {
        let all = self
            .patterns
            .iter()
            .flat_map(|pattern| pattern.captures_iter(text));
        let spans = all.map(|found| found.get(1).unwrap_or(found.get_match()).range());
        without_overlaps(spans.filter(|span| !span.is_empty()).collect())
    }

    fn pair_in_order(&mut self, old: &str, new: &str, tool: &str) {
        let old_spans = self.matches_in(old);
        let new_spans = self.matches_in(new);
        if old_spans.len() == new_spans.len() {
            for (old_span, new_span) in old_spans.into_iter().zip(new_spans) {
                self.pair(old, old_span, &new[new_span], tool);
            }
        }
    }

    fn pair(&mut self, old: &str, span: Range<usize>, new: &str, tool: &str) {
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        let name = old[..span.start]
            .trim_end_matches(|c| !is_in_name(c))
            .rsplit(|c| !is_in_name(c))
            .next();
        let live = LiveValue {
            text: new.to_owned(),
            name: text::words(name.unwrap_or_default()),
            tool: text::words(tool),
            is_of_fixture: false,
        };
        self.unread.remove(&old[span.clone()]);
        self.add_pair(&old[span], live);
    }

    fn add_pair(&mut self, recorded: &str, live: LiveValue) {
        self.lengths.insert(recorded.len());
        let known = self.pairs.entry(recorded.to_owned()).or_default();
        known.retain(|other| *other != live);
        known.push(live);
    }

    /// Walks both texts side by side. The error is the place in `old` where they part.
    fn align(&mut self, old: &str, new: &str, tool: &str) -> Result<(), usize> {
        let mut old_spans = self.matches_in(old).into_iter().peekable();
        let new_ends: HashMap<_, _> = self
            .matches_in(new)
            .into_iter()
            .map(|span| (span.start, span.end))
            .collect();
        // How far each text has been accounted for.
        let mut in_old = 0;
        let mut in_new = 0;
        loop {
            while old_spans.next_if(|span| span.start < in_old).is_some() {}
            let stop = old_spans.peek().map_or(old.len(), |span| span.start);
            let same = common_length(&old[in_old..stop], &new[in_new..]);
            if let Some(span) = old_spans.next_if(|span| span.start == in_old + same) {
                // With no match at this place in `new`, the span is compared as plain text.
                if let Some(&end) = new_ends.get(&(in_new + same)) {
                    self.note_constants(&old[in_old..span.start]);
                    self.pair(old, span.clone(), &new[in_new + same..end], tool);
                    in_old = span.end;
                    in_new = end;
                }
            } else if in_old + same == old.len() && in_new + same == new.len() {
                self.note_constants(&old[in_old..]);
                return Ok(());
            } else {
                let repeat = self
                    .repeat_before(old, in_old, &new[in_new..], same)
                    .ok_or(in_old + same)?;
                let value = &old[in_old + repeat.offset..][..repeat.old_length];
                if !tool.is_empty() && self.bare.contains(value) {
                    return Err(in_old + same);
                }
                self.note_constants(&old[in_old..in_old + repeat.offset]);
                self.bare.remove(value);
                self.unread.remove(value);
                in_old += repeat.offset + repeat.old_length;
                in_new += repeat.offset + repeat.new_length;
            }
        }
    }

    /// A known pair that explains why `old[from..]` and `new` part after `same` bytes.
    fn repeat_before(&self, old: &str, from: usize, new: &str, same: usize) -> Option<Repeat> {
        let longest = *self.lengths.last()?;
        for offset in
            (same.saturating_sub(longest)..=same).filter(|offset| new.is_char_boundary(*offset))
        {
            for value in self
                .values_at(old, from + offset)
                .filter(|value| offset + value.len() >= same)
            {
                let mut lives = self.pairs[value].iter();
                if let Some(live) =
                    lives.rfind(|live| live.text != value && new[offset..].starts_with(&live.text))
                {
                    return Some(Repeat {
                        offset,
                        old_length: value.len(),
                        new_length: live.text.len(),
                    });
                }
            }
        }
        None
    }

    /// The recorded values that start here and stand whole, the longest first.
    fn values_at<'t>(&self, text: &'t str, at: usize) -> impl Iterator<Item = &'t str> {
        let candidates = self
            .lengths
            .iter()
            .rev()
            .filter_map(move |length| text.get(at..at + length));
        candidates.filter(move |value| {
            self.pairs.contains_key(*value) && stands_whole(text, at..at + value.len())
        })
    }

    fn note_constants(&mut self, text: &str) {
        // `5.00` is one word, as it is for `stands_whole`.
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r"[[:alnum:]]+(?:[.,:-][0-9][[:alnum:]]*)*"));
        if self.patterns.is_empty() && self.pairs.is_empty() {
            return;
        }
        for word in WORD.find_iter(text).map(|word| word.as_str()) {
            if !is_distinctive(word) && !self.constants.contains(word) {
                self.constants.insert(word.to_owned());
            }
        }
    }
}

struct Repeat {
    offset: usize,
    old_length: usize,
    new_length: usize,
}

/// By its key, or by a form that nothing else has. A change in any other value is a real one.
fn is_id_or_time(key: &str, value: &str) -> bool {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\d{4}-\d\d-\d\d([T ][\d:.+-]+Z?)?";
        text::regex(&format!(
            r"^({time}|[[:xdigit:]-]{{16,}}|[[:alpha:]]+[_-][[:alnum:]]*\d[[:alnum:]]{{2,}})$"
        ))
    });
    let last_word = text::words(key).pop().unwrap_or_default();
    let is_epoch = text::is_among("at time timestamp created updated", &last_word)
        && value.parse::<f64>().is_ok_and(|number| number > 1e9);
    FORM.is_match(value.trim())
        || is_epoch
        || (text::names_an_id(key) && !value.is_empty() && value != "null")
}

/// Whether a value is unlike anything that a model would come up with by itself, as `5` is not.
pub fn is_distinctive(value: &str) -> bool {
    let is_mixed = value.contains(|c: char| c.is_ascii_digit()) && value.parse::<f64>().is_err();
    value.len() >= 6 || (value.len() >= 3 && is_mixed)
}

/// `5` stands whole in `/orders/5`, and not in `15`, `5.00` or `A5`.
fn stands_whole(text: &str, span: Range<usize>) -> bool {
    let value = &text[span.clone()];
    let is_short = !is_distinctive(value);
    let goes_on = |edge: Option<char>, next: Option<char>, after_that: Option<char>| {
        let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
        let separators = if is_short { ".,:-" } else { "." };
        let is_separator = next.is_some_and(|c| separators.contains(c)) && is_digit(after_that);
        (is_digit(edge) && (is_digit(next) || is_separator))
            || (is_short && next.is_some_and(char::is_alphanumeric))
    };
    let mut before = text[..span.start].chars().rev();
    let mut after = text[span.end..].chars();
    !goes_on(value.chars().next(), before.next(), before.next())
        && !goes_on(value.chars().next_back(), after.next(), after.next())
}

/// In order. Of two that overlap, the earlier or else the longer stays.
fn without_overlaps(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| (span.start, std::cmp::Reverse(span.end)));
    spans.dedup_by(|later, earlier| later.start < earlier.end);
    spans
}

fn common_length(a: &str, b: &str) -> usize {
    a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())
}

/// A text or a number at the same place of both runs.
struct Leaf<'a> {
    old: &'a mut Value,
    new: &'a Value,
    /// Whose result it is in, if any.
    tool: &'a str,
}

fn pair_leaves<'a>(old: &'a mut Value, new: &'a Value, tool: &'a str, leaves: &mut Vec<Leaf<'a>>) {
    match (old, new) {
        (Value::Array(old), Value::Array(new)) => {
            for (old, new) in old.iter_mut().zip(new) {
                pair_leaves(old, new, tool, leaves);
            }
        }
        (Value::Object(old), new) => {
            for (key, old) in old {
                pair_leaves(old, &new[key], new["tool"].as_str().unwrap_or(tool), leaves);
            }
        }
        (old @ Value::String(_), Value::String(_)) | (old @ Value::Number(_), Value::Number(_)) => {
            leaves.push(Leaf { old, new, tool })
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn volatile() -> Volatile {
        Volatile::new(&[r#""id":"([^"]+)""#.into(), r"\d\d:\d\d".into()]).unwrap()
    }

    #[test]
    fn texts_fit_only_where_a_pair_explains_the_difference() {
        for (old, new, fits) in [
            (
                r#"{"id":"5","total":"5.00"}"#,
                r#"{"id":"9","total":"5.00"}"#,
                true,
            ),
            (
                r#"{"id":"5","total":"5.00"}"#,
                r#"{"id":"9","total":"9.00"}"#,
                false,
            ),
            (
                r#"é 5 of 5 {"id":"5"} 5"#,
                r#"é 57 of 5 {"id":"57"} 57"#,
                true,
            ),
            (r#"{"id":"5"} closed 5"#, r#"{"id":"9"} closed 8"#, false),
            (r#"{"id":"5"} 15"#, r#"{"id":"9"} 19"#, false),
            ("10:00 to 10:00", "11:30 to 11:31", true),
            ("10:00 to 10:00", "11:30 to noon", false),
            ("10:00", "11:30 late", false),
        ] {
            let mut recorded = json!([old]);
            let difference = volatile().reconcile(&mut recorded, &json!([new]));
            assert_eq!(
                [difference.is_none(), recorded == json!([new])],
                [fits; 2],
                "{old} and {new}"
            );
        }
    }

    #[test]
    fn two_runs_are_blanked_alike() {
        let blanked = |id: &str, short: &str| {
            volatile().blanked(&json!(format!(
                r#"{id} {{"id":"{id}"}} {{"id":"{short}"}} 5"#
            )))
        };
        assert_eq!(blanked("a1b2c3", "5"), blanked("d4e5f6", "9"));
    }
}
