//! What an assertion of ours leaves in its result for `report`, as `metadata.mcpEval`.
//! promptfoo redacts its export's copy of the test, so the rules cannot be read again from there.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::judge::Judge;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// By the argument's dotted path, for the expected tool.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub argument_selections: BTreeMap<String, Selection>,
    /// Names or globs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub required_tools: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wrong_arguments: Vec<WrongArgument>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unwanted_tools: Vec<String>,
    /// Beside a broken rule. They score 0 as that one does, but were not seen to break.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unproven_rules: BTreeSet<String>,
    /// The assertion had nothing to check in this test.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stands_aside: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<Judge>,
    /// The check is broken. promptfoo overwrites `pass` when the assertion has `weight: 0`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The check could not be made. That says nothing about the model.
    #[serde(rename = "unusable", skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
}

/// `None` is no call, or no value.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selection {
    pub expected: Option<String>,
    pub selected: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WrongArgument {
    pub tool: String,
    pub argument: String,
}
