//! What a search found: its JSON, and its words to paste.

use serde::{Deserialize, Serialize};

use super::claim::Method;
use super::instructions;
use super::proof::Proof;
use super::statements::Statement;
use super::words::Suggestion;
use crate::text;

/// It rises when a key is removed or changes its meaning. A new key leaves it as it is.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Target,
    Plateau,
    Budget,
    /// The one rewrite of [`Method::Once`] is done.
    Once,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    pub proven: bool,
    pub stop: Stop,
    pub iterations: usize,
    pub training_tests: usize,
    pub held_out_tests: usize,
    /// Before and after.
    pub training_accuracy: [f64; 2],
    pub catalog_tokens: [usize; 2],
    /// Empty when no change was kept: the held-out part is then unspent.
    #[serde(flatten)]
    pub proof: Proof,
    pub more_tests_needed: Option<usize>,
    /// From the server's words to the final ones.
    pub changes: Vec<Suggestion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<instructions::Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_statements: Vec<Statement>,
    pub advice: Vec<String>,
}

impl Outcome {
    pub fn for_pasting(&self) -> String {
        let mut blocks = Vec::new();
        for one in &self.changes {
            let place = Statement::place_of(Some(&one.tool), one.parameter.as_deref());
            blocks.push(self.block(&place, &one.before, &one.after, &one.reason));
        }
        if let Some(one) = &self.instructions {
            let place = Statement::place_of(None, None);
            blocks.push(self.block(&place, &one.before, &one.after, &one.reason));
        }
        text::visible(&blocks.join("\n----------\n\n"))
    }

    fn block(&self, place: &str, before: &str, after: &str, reason: &str) -> String {
        let mut block =
            format!("{place}\n\nBefore:\n{before}\n\nAfter:\n{after}\n\nWhy: {reason}\n");
        let own = self
            .new_statements
            .iter()
            .filter(|one| one.place() == place);
        let lines: Vec<_> = own.map(|one| format!("- {}\n", one.text)).collect();
        if !lines.is_empty() {
            block += &format!("\nNew, so check that it is true:\n{}", lines.concat());
        }
        block
    }
}
