//! Finds what a rewrite says that the server never did. A rewriter learns from requests, not from the
//! server's code, so any of it may be false.
//!
//! This compares words, and asks no model: one that made up a fact would vouch for it too. A mere
//! paraphrase is therefore pointed out as well.

use std::collections::HashSet;

use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::instructions;
use super::words::{self, Suggestion};
use crate::catalog::Tool;
use crate::lint::words::terms;
use crate::text;

/// To drop one of these changes a fact as much as to add it. `t` is what is left of "doesn't".
const LIMITS: &str = "no not never cannot t without only except unless if";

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
    let is_new = |sentence: &&str| !said.unicode_sentences().any(|old| repeats(sentence, old));
    text.unicode_sentences()
        .filter(is_new)
        .map(text::one_line)
        .collect()
}

/// Whether `old` has the words of `new` in the same order, and the same limits.
fn repeats(new: &str, old: &str) -> bool {
    let limits = |sentence: &str| -> HashSet<_> {
        let words = text::words(sentence).into_iter();
        words.filter(|word| text::is_among(LIMITS, word)).collect()
    };
    let mut old_terms = terms(old).into_iter();
    limits(new) == limits(old)
        && terms(new)
            .iter()
            .all(|term| old_terms.any(|old| old == *term))
}

#[cfg(test)]
mod tests {
    use super::new_sentences;

    const SAID: &str = "Copies files from the laptop to the server. It does not delete them.\nAt most 10 files, of 5 MB.";

    #[test]
    fn what_the_server_said_is_not_new() {
        for text in [
            SAID,
            "Use this tool to copy a file.",
            "Does not delete them. At most 10 files.",
        ] {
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
            "Copies only files.",
            "Copia archivos.",
        ] {
            assert_eq!(
                new_sentences(&format!("Copies files. {sentence}"), SAID),
                [sentence]
            );
        }
    }
}
