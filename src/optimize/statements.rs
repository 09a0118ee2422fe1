//! Finds what a rewrite says that the server never did. A rewriter learns from requests, not from the
//! server's code, so any of it may be false.
//!
//! This compares whole sentences, since even a small word that is dropped or moved can change a fact.
//! It asks no model: one that made up a fact would vouch for it too. A mere paraphrase is
//! therefore pointed out as well.

use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::instructions;
use super::words::{self, Suggestion};
use crate::catalog::Tool;
use crate::text;

#[derive(Serialize)]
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
        Self::place_of(self.tool.as_deref(), self.parameter.as_deref())
    }

    pub fn place_of(tool: Option<&str>, parameter: Option<&str>) -> String {
        match (tool, parameter) {
            (Some(tool), Some(parameter)) => format!("{tool}, parameter {parameter}"),
            (Some(tool), None) => tool.into(),
            (None, _) => "The server's instructions".into(),
        }
    }
}

/// `tools` are in the server's own words, and so is each change's `before`.
pub fn new_in(
    changes: &[Suggestion],
    instructions: Option<&instructions::Change>,
    tools: &[Tool],
) -> Vec<Statement> {
    let mut statements = Vec::new();
    for change in changes {
        // What a tool's description says may move to one of its parameters.
        let tool = tools.iter().find(|tool| tool.name() == change.tool);
        let description = tool
            .and_then(|tool| words::of(tool, None))
            .unwrap_or_default();
        let said = format!("{}\n{description}", change.before);
        for text in new_sentences(&change.after, &said) {
            statements.push(Statement {
                tool: Some(change.tool.clone()),
                parameter: change.parameter.clone(),
                text,
            });
        }
    }
    if let Some(change) = instructions {
        for text in new_sentences(&change.after, &change.before) {
            statements.push(Statement {
                tool: None,
                parameter: None,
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
