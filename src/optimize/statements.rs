//! Finds what a rewrite says that the server never did. A rewriter learns from requests, not from the
//! server's code, so any of it may be false.
//!
//! This compares whole sentences, since even a small word that is dropped or moved can change a fact.
//! It asks no model: one that made up a fact would vouch for it too. A mere paraphrase is
//! therefore pointed out as well.

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::words::{self, Suggestion, Words};
use crate::text;

#[derive(Serialize, Deserialize)]
pub struct Statement {
    /// Absent in the server's instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameter: Option<String>,
    pub text: String,
}

impl Statement {
    pub fn place(&self) -> String {
        words::place_of(&self.tool, &self.parameter)
    }
}

pub fn new_in(changes: &[Suggestion], own: &Words) -> Vec<Statement> {
    let (tools, mut statements) = (own.tools(), Vec::new());
    for change in changes {
        // What a tool's description says may move to one of its parameters.
        let tool = tools
            .iter()
            .find(|tool| change.tool.as_deref() == Some(tool.name()));
        let said = format!(
            "{}\n{}",
            change.before,
            tool.map_or("", |tool| tool.description())
        );
        for text in new_sentences(&change.after, &said) {
            statements.push(Statement {
                tool: change.tool.clone(),
                parameter: change.parameter.clone(),
                text,
            });
        }
    }
    statements
}

fn new_sentences(text: &str, said: &str) -> Vec<String> {
    let plain = |sentence| {
        text::one_line(sentence)
            .trim_end_matches('.')
            .to_lowercase()
    };
    let old: Vec<_> = said.unicode_sentences().map(plain).collect();
    text.unicode_sentences()
        .filter(|sentence| !old.contains(&plain(sentence)))
        .map(text::one_line)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::new_sentences;

    const SAID: &str = "Copies files from the laptop to the server. It does not delete them.\nAt most 10 files, of 5 MB.";

    #[test]
    fn what_the_server_said_is_not_new() {
        for text in [SAID, "At most 10 files,  of 5 mb.\nIt does not delete them"] {
            assert_eq!(new_sentences(text, SAID), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_fact_that_is_added_changed_or_turned_around_is_new() {
        for sentence in [
            "Copies files and folders.",
            "At most 50 files.",
            "At most 5 files, of 10 MB.",
            "It deletes them.",
            "It doesn't copy files.",
            "Copies files from the server to the laptop.",
            "Copies files to the laptop from the server.",
            "At most 5 MB.",
            "Copies one file from the laptop to the server.",
            "Copia archivos.",
        ] {
            assert_eq!(
                new_sentences(&format!("It does not delete them. {sentence}"), SAID),
                [sentence]
            );
        }
    }
}
