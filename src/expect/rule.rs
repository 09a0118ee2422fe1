//! What a file in rules/ provides: how its rule is written, and how it is checked.

use schemars::JsonSchema;
use serde_json::Value;

use super::evidence::{Attempt, Evidence};
use super::pattern::Pattern;
use super::reader::Reader;
use crate::config::Config;
use crate::failure::Result;
use crate::record::Mistake;
use crate::trace::{self, Fact};

pub trait Syntax: Rule + Sized + 'static {
    /// One sentence on when the rule holds. Editors show it.
    const SUMMARY: &str;

    /// The shape of the rule's value, for schema.json and index.d.ts.
    type Shape: JsonSchema;

    /// `None` when the value switches the rule off, as `false` or an empty list does.
    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>>;
}

pub trait Rule: Send + Sync {
    /// No complaints: the rule holds. Any complaint: it is broken. An error: it is unproven, since
    /// the evidence says nothing either way.
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>>;

    /// The evidence that the rule cannot do without, beside what its patterns need. Another
    /// provider's response may lack any of it, and a test with no model lacks it all.
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Calls]
    }

    /// Whether a model keeps the rule by holding back. It then holds only if the model was put to the
    /// test, and replied.
    fn forbids(&self) -> bool {
        false
    }

    /// Whether this call, which has not been sent yet, goes against the rule however it ends. It is
    /// the last in `evidence`. Such a call is blocked, unless it only reads.
    fn is_broken_by(&self, _call: &Attempt, _evidence: &Evidence) -> bool {
        false
    }

    /// Whether the rule asks for this call's error. `patterns` are all that are in it, at any depth.
    fn expects_error(&self, call: &Attempt, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| pattern.expects_error(call))
    }

    /// Which tool the rule wants chosen. `report` counts precision and recall by it.
    fn expected_choice(&self) -> Option<Choice<'_>> {
        None
    }

    /// How many calls it takes to keep the rule, for the estimate of `plan`.
    fn calls_needed(&self) -> usize {
        1
    }

    /// Whether a later turn could still break the rule. If so, it is unproven when scripted turns
    /// were never sent.
    fn needs_every_turn(&self) -> bool {
        true
    }

    /// Lets `plan` refuse a test whose config leaves the rule nothing to look at.
    fn check_config(&self, _config: &Config) -> Result<()> {
        Ok(())
    }
}

pub struct NamedRule {
    pub name: &'static str,
    pub rule: Box<dyn Rule>,
    /// Every call pattern in it.
    pub patterns: Vec<Pattern>,
}

impl NamedRule {
    pub fn check_config(&self, config: &Config) -> Result<()> {
        if config.is_steps_only() && !self.rule.needs().is_empty() {
            return Err(trace::no_model().within(format!("`{}`", self.name)));
        }
        self.rule.check_config(config)
    }
}

pub enum Choice<'a> {
    First(&'a Pattern),
    /// The patterns are alternatives.
    Sometime(Vec<&'a Pattern>),
    NoCall,
}

impl<'a> Choice<'a> {
    pub fn patterns(&self) -> &[&'a Pattern] {
        match self {
            Self::First(pattern) => std::slice::from_ref(pattern),
            Self::Sometime(patterns) => patterns,
            Self::NoCall => &[],
        }
    }

    /// They are alternatives. With none, no call is expected.
    pub fn names(&self) -> Vec<&'a str> {
        let names = self.patterns().iter().flat_map(|pattern| &pattern.names);
        names.map(String::as_str).collect()
    }
}

/// One way in which the model broke a rule.
#[derive(Debug)]
pub struct Complaint {
    pub text: String,
    /// The same as data, for the diagnosis.
    pub mistakes: Vec<Mistake>,
}

impl Complaint {
    pub fn new(text: String, mistakes: impl IntoIterator<Item = Mistake>) -> Self {
        let mistakes = mistakes.into_iter().collect();
        Self { text, mistakes }
    }

    pub fn prefixed(self, prefix: &str) -> Self {
        Self {
            text: format!("{prefix}{}", self.text),
            ..self
        }
    }
}
