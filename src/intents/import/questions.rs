//! The evaluation files of Anthropic's mcp-builder: `<qa_pair>`s of a `<question>` and an `<answer>`.

use roxmltree::{Document, Node};
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::intents::tests_file::Case;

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
            rules: json!({"answer": {"$mentions": text_of("answer")?}}),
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
