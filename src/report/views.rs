//! What real clients would make of a result: which cut it, and what one of its two views leaves out.
//!
//! Whether prose and data say the same is a guess, so this only gives advice.

use std::collections::HashSet;

use serde_json::Value;

use crate::client::PRESETS;
use crate::content::UNSHOWN;
use crate::trace::Call;
use crate::{json, text};

pub fn clients_that_cut(call: &Call) -> impl Iterator<Item = &'static str> + use<> {
    let of_text = call.output.chars().count();
    let of_data = match &call.structured_content {
        _ if call.structured_content_dropped => usize::MAX,
        Some(data) => data.to_string().chars().count(),
        None => of_text,
    };
    PRESETS.iter().filter_map(move |client| {
        let length = if client.result_view.is_text() {
            of_text
        } else {
            of_data
        };
        (length > client.result_chars?).then_some(client.name.as_str())
    })
}

/// The first fact that is only in the data, and the first that is only in the text.
pub fn differences(call: &Call) -> Vec<String> {
    let Some(data) = call
        .structured_content
        .as_ref()
        .filter(|_| !call.truncated && !call.is_error && !has_media(&call.output))
    else {
        return Vec::new();
    };
    // The Python SDK writes a list as one value after another.
    let parsed: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&call.output)
        .into_iter()
        .collect();
    // Data that wraps the text, such as a JSON file's content, is compared with it as text.
    let is_wrapped = |(_, leaf): &(_, &Value)| leaf.as_str() == Some(&call.output);
    let said = match parsed {
        Ok(values) if !json::leaves(data).iter().any(is_wrapped) => values.into(),
        _ => Value::from(call.output.as_str()),
    };
    let [in_text, in_data] = [&said, data].map(words_in);
    let lacking = |view: &Value, other: &HashSet<String>| {
        let mut facts = json::leaves(view)
            .into_iter()
            .filter(|(_, value)| value.is_string() || value.is_number());
        let (key, value) = facts.find(|(_, value)| !words_in(value).is_subset(other))?;
        Some(if key.is_empty() {
            value.to_string()
        } else {
            format!("`{key}`")
        })
    };
    let only_in_text = match said.as_str() {
        Some(prose) => sentence_not_in(prose, data, &in_data)
            .map(|sentence| format!("{:?}", text::clip(sentence, 60))),
        None => lacking(&said, &in_data),
    };
    let found = [
        ("structuredContent", lacking(data, &in_text)),
        ("the text", only_in_text),
    ];
    let describe = |(view, fact): (&str, Option<String>)| {
        Some(format!("only {view} has {}", text::clip(&fact?, 70)))
    };
    found.into_iter().filter_map(describe).collect()
}

/// The trace has a line of ours, such as `[image: image/png]`, in place of bytes that we cannot compare.
fn has_media(output: &str) -> bool {
    let is_ours = |line: &str| line.starts_with("[image: ") || line.ends_with(UNSHOWN);
    output.lines().any(is_ours)
}

/// One with a number that the data lacks, or with a few words and none of its values.
fn sentence_not_in<'a>(prose: &'a str, data: &Value, in_data: &HashSet<String>) -> Option<&'a str> {
    let mut known = in_data.clone();
    // Prose counts and numbers what is listed.
    known.extend((0..=longest_list(data)).map(|number| number.to_string()));
    let sentences = prose
        .lines()
        .flat_map(|line| line.split(". "))
        .map(str::trim);
    sentences.into_iter().find(|sentence| {
        let words = words_of(sentence);
        let has_a_new_number = words
            .iter()
            .any(|word| word.starts_with(char::is_numeric) && !known.contains(word));
        has_a_new_number
            || (words.len() > 3 && !sentence.ends_with(':') && words.is_disjoint(&known))
    })
}

fn longest_list(data: &Value) -> usize {
    let inner = json::items(data)
        .iter()
        .chain(json::entries(data).map(|(_, own)| own));
    inner
        .map(longest_list)
        .fold(json::items(data).len(), usize::max)
}

fn words_in(view: &Value) -> HashSet<String> {
    json::leaves(view)
        .into_iter()
        .flat_map(|(_, value)| words_of(&json::as_text(value)))
        .collect()
}

/// `1,200.50` and `1200.5` are one word.
fn words_of(text: &str) -> HashSet<String> {
    static WORD: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| text::regex(r"\d+(,\d{3})*(\.\d+)?|\p{L}+"));
    let plain = |word: &str| {
        word.replace(',', "")
            .parse::<f64>()
            .ok()
            .filter(|_| word.starts_with(char::is_numeric))
            .map_or_else(|| word.to_lowercase(), |number| number.to_string())
    };
    WORD.find_iter(text)
        .map(|found| plain(found.as_str()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn views_differ_only_by_a_fact() {
        let order = json!({"id": "A-7", "total": 1200.5, "items": [{"name": "Kettle"}, {"name": "Red mug"}], "paid": true});
        let cases = [
            (order.to_string(), vec![]),
            (format!("{order:#}"), vec![]),
            ("Here is what I found:\nOrder A-7 comes to $1,200.50. It has 2 items.\n1. Kettle\n2. Red mug".into(), vec![]),
            ("Order A-7, with a kettle and a red mug".into(), vec!["only structuredContent has `total`"]),
            (format!("{order}\nAsk again for the rest"), vec!["only the text has \"Ask again for the rest\""]),
            ("A-7: Kettle, Red mug, 1200.5, due in 30 days".into(), vec!["only the text has \"A-7: Kettle, Red mug, 1200.5, due in 30 days\""]),
            (json!({"id": "A-7", "note": "Late"}).to_string(), vec!["only structuredContent has `total`", "only the text has `note`"]),
        ];
        for (output, mut wanted) in cases {
            let mut found = differences(&Call {
                output,
                structured_content: Some(order.clone()),
                ..Call::default()
            });
            found.sort();
            wanted.sort();
            assert_eq!(found, wanted);
        }
    }

    #[test]
    fn a_file_or_an_image_that_is_in_both_views_is_no_difference() {
        let file = "{\n  \"name\": \"kettle\"\n}";
        let bytes = json!({"content": [{"data": "aGVsbG8=", "mimeType": "image/png"}]});
        for (output, data, wanted) in [
            (file, json!({"content": file}), 0),
            (file, json!({"content": file, "owner": "Ann"}), 1),
            ("[image: image/png]", bytes.clone(), 0),
            ("[object Object]", bytes, 1),
        ] {
            let found = differences(&Call {
                output: output.into(),
                structured_content: Some(data),
                ..Call::default()
            });
            assert_eq!(found.len(), wanted, "{output}: {found:?}");
        }
    }
}
