//! The evaluation files of Anthropic's mcp-builder: `<qa_pair>`s of a `<question>` and an `<answer>`.

use roxmltree::{Document, Node};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;
use crate::text;

pub fn read(text: &str) -> Result<Vec<(String, Case)>> {
    let document = Document::parse(text.trim_start()).map_err(|why| {
        Failure::config(format!("it is not valid XML: {why}"))
            .hint("Correct the file there. In text, write `&` as `&amp;` and `<` as `&lt;`.")
    })?;
    let pairs = document
        .descendants()
        .filter(|node| node.has_tag_name("qa_pair"));
    let mut cases = Vec::new();
    for (number, pair) in (1..).zip(pairs) {
        let place = format!("pair {number}");
        let text_of = |name| child_text(pair, name).map_err(|failure| failure.within(&place));
        let case = Case {
            request: text_of("question")?,
            rules: json!({"answer": {"$regex": as_whole_words(&text_of("answer")?)}}),
            ..Case::default()
        };
        cases.push((place, case));
    }
    Ok(cases)
}

fn child_text(pair: Node, name: &str) -> Result<String> {
    let inside = pair
        .children()
        .filter(|node| node.has_tag_name(name))
        .flat_map(|node| node.descendants());
    let text: String = inside
        .filter(Node::is_text)
        .filter_map(|node| node.text())
        .collect();
    if text.trim().is_empty() {
        return Err(Failure::config(format!("it has no <{name}>"))
            .hint("Each <qa_pair> needs a <question> and an <answer>."));
    }
    Ok(text.trim().to_owned())
}

/// The answer may stand in a sentence, but `3` is not found in `13`, `3.5` or `-3`.
fn as_whole_words(answer: &str) -> String {
    let number = text::regex(r"(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?");
    let mut numbers = number.captures_iter(answer);
    let pattern = match (numbers.next(), numbers.next()) {
        // An amount is the same with or without its commas and its last zeros.
        (Some(only), None) => {
            let digits: Vec<_> = only[1].chars().filter(char::is_ascii_digit).collect();
            let groups: Vec<_> = digits.rchunks(3).rev().map(String::from_iter).collect();
            let fraction = match only
                .get(2)
                .map(|own| own.as_str()[1..].trim_end_matches('0'))
            {
                None | Some("") => r"(\.0+)?".into(),
                Some(digits) => format!(r"\.{digits}0*"),
            };
            let span = only.get_match().range();
            let [before, after] = [&answer[..span.start], &answer[span.end..]].map(regex::escape);
            format!("{before}{}{fraction}{after}", groups.join(",?"))
        }
        _ => regex::escape(answer),
    };
    format!(r"(?i)(^|[^\w.,-]){pattern}($|[^\w.,]|[.,]($|\W))")
}
