//! Proposes `volatile` patterns under which a recording would fit again.

use serde_json::Value;

use super::volatile::{Difference, Volatile};
use crate::text::regex;

const MOST_PATTERNS: usize = 4;

/// Nothing, unless the patterns explain every difference.
pub fn patterns(volatile: &Volatile, recorded: &Value, live: &Value) -> Vec<String> {
    let mut volatile = volatile.clone();
    let mut recorded = recorded.clone();
    let mut proposed = Vec::new();
    while let Some(difference) = volatile.clone().reconcile(&mut recorded, live) {
        match pattern_for(&difference) {
            Some(pattern)
                if proposed.len() < MOST_PATTERNS && volatile.add_pattern(&pattern).is_ok() =>
            {
                proposed.push(pattern)
            }
            _ => return Vec::new(),
        }
    }
    proposed
}

fn pattern_for(Difference { before, after }: &Difference) -> Option<String> {
    if let Some(field) = regex(r#"("[\w-]+"\s*:\s*)(?:(")[^"]*|[\d.-]*)$"#).captures(before) {
        let value = if field.get(2).is_some() {
            r#""([^"]+)""#
        } else {
            r"(-?[\d.]+)"
        };
        return Some(format!("{}{value}", &field[1]));
    }
    let word_start = regex(r"(\w[\w.:+-]*)?$").find(before)?;
    let word = format!(
        "{}{}",
        word_start.as_str(),
        regex(r"^[\w.:+-]*").find(after)?.as_str()
    );
    if regex(r"^\d{4}-\d\d-\d\d").is_match(&word) {
        return Some(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]*\dZ?)?".into());
    }
    // A word with no digit is more likely a real change.
    if !word.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let label = regex(r"\w+[^\w\n]+$").find(&before[..word_start.start()]);
    let label = label.map_or("(?m)^".into(), |label| regex::escape(label.as_str()));
    Some(format!(r"{label}(\w+(?:[.:+-]\w+)*)"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_changed_value_gets_a_pattern_and_a_changed_word_none() {
        for (recorded, live, expected) in [
            (
                r#"{"id":"a1", "n": 17}"#,
                r#"{"id":"a2", "n": 18}"#,
                &[r#""id":"([^"]+)""#, r#""n": (-?[\d.]+)"#][..],
            ),
            (
                "Made ticket #41. See 41.",
                "Made ticket #42. See 42.",
                &[r"ticket \#(\w+(?:[.:+-]\w+)*)"],
            ),
            (
                "At 2027-01-05T10:00:01Z",
                "At 2027-01-05T10:07:09Z",
                &[r"\d{4}-\d\d-\d\d(?:[T ][\d:.]*\dZ?)?"],
            ),
            ("Made ticket 41", "Lost ticket 42", &[]),
        ] {
            assert_eq!(
                patterns(&Volatile::default(), &json!(recorded), &json!(live)),
                expected
            );
        }
    }
}
