//! The verdict on a change: its JSON, and its words to paste.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::goal::Goal;
use super::proof::Proof;
use super::statements::Statement;
use super::words::{self, Suggestion};
use crate::text;

/// It rises when a key is removed or changes its meaning. A new key leaves it as it is.
pub const VERSION: u32 = 1;

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// One rewrite of the catalog
    Once,
    /// Rewrite it again from each trial's evidence
    #[default]
    Search,
}

/// Why our rewriter stopped.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Target,
    Plateau,
    Budget,
    /// The one rewrite of [`Method::Once`] is done.
    Once,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Outcome {
    pub version: u32,
    pub proven: bool,
    pub goal: Goal,
    /// Why the held-out tests were not run. They are then unspent, and `proof` is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    pub iterations: usize,
    pub training_tests: usize,
    pub held_out_tests: usize,
    /// At the start, and of the last change that was kept.
    pub training_accuracy: [f64; 2],
    pub catalog_tokens: [usize; 2],
    #[serde(flatten)]
    pub proof: Proof,
    /// Against the start, when `proof` is against the control because that shows less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since_start: Option<Proof>,
    /// The user vouches that nothing but their change differs since the start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_control: bool,
    pub more_tests_needed: Option<usize>,
    /// From the server's words to the overlay's.
    pub changes: Vec<Suggestion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<Suggestion>,
    /// Each tool's new name. They are apart, since they break a server's callers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renames: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub new_statements: Vec<Statement>,
    /// What still fails in training.
    pub advice: Vec<String>,
}

impl Outcome {
    pub fn for_pasting(&self) -> String {
        let mut blocks: Vec<_> = self
            .changes
            .iter()
            .chain(&self.instructions)
            .map(|one| self.block(one))
            .collect();
        let renames: String = self
            .renames
            .iter()
            .map(|(old, new)| format!("{old} becomes {new}\n"))
            .collect();
        blocks.extend(
            (!renames.is_empty())
                .then(|| format!("New names, which break the server's callers\n\n{renames}")),
        );
        text::visible(&blocks.join("\n----------\n\n"))
    }

    fn block(
        &self,
        Suggestion {
            tool,
            parameter,
            before,
            after,
            reason,
        }: &Suggestion,
    ) -> String {
        let place = words::place_of(tool, parameter);
        let mut block = format!("{place}\n\nBefore:\n{before}\n\nAfter:\n{after}\n");
        if !reason.is_empty() {
            block += &format!("\nWhy: {reason}\n");
        }
        let own = self
            .new_statements
            .iter()
            .filter(|one| one.place() == place);
        let lines: String = own.map(|one| format!("- {}\n", one.text)).collect();
        if !lines.is_empty() {
            block += &format!("\nNew, so check that it is true:\n{lines}");
        }
        block
    }
}
