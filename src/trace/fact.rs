//! The kinds of evidence that a check may need, and that a trace may lack.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Trace;
use crate::failure::{Failure, Result, StopReason};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// What the user asked for.
    Request,
    Calls,
    Arguments,
    Results,
    /// Whether each call succeeded.
    Outcomes,
    /// Which calls were made before the model had read the others' results.
    Steps,
    /// What was said between the calls.
    Turns,
    Reply,
    Catalog,
    Tokens,
}

impl Fact {
    /// What is missing, and how a provider can report it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Request => ("what the user asked", "the conversation"),
            Self::Calls => (
                "which calls were made",
                "`metadata.toolCalls`, even when it is empty, or its messages as `metadata.messages`",
            ),
            Self::Arguments => ("each call's arguments", "`input` with each call"),
            Self::Results => ("each call's result", "`output` with each call"),
            Self::Outcomes => (
                "whether each call succeeded",
                "`is_error` with each of `metadata.toolCalls`",
            ),
            Self::Steps => (
                "which calls were made together",
                "`step` with each call, or `metadata.messages`",
            ),
            Self::Turns => (
                "what was said between the calls",
                "the conversation as `metadata.messages`",
            ),
            Self::Reply => ("what the model replied", "the reply as `output`"),
            Self::Catalog => ("which tools were on offer", "them as `metadata.tools`"),
            Self::Tokens => ("how many tokens were used", "`tokenUsage.total`"),
        }
    }
}

impl Trace {
    pub fn lacks(&self, fact: Fact) -> bool {
        self.unreported.contains(&fact)
    }

    /// A check that needs any of these and cannot have it is unproven.
    pub fn require(&self, facts: &[Fact]) -> Result<()> {
        if self.stop_reason == StopReason::StepsOnly && !facts.is_empty() {
            return Err(no_model());
        }
        match facts.iter().find(|fact| self.lacks(**fact)) {
            Some(fact) => {
                let (what, remedy) = fact.words();
                if self.client.is_some() {
                    return Err(Failure::config(format!("a proxy does not see {what}"))
                        .hint("`import` the session, and run it as a test."));
                }
                Err(
                    Failure::config(format!("the provider's response does not say {what}"))
                        .hint(format!("Have the provider return {remedy}.")),
                )
            }
            None => Ok(()),
        }
    }
}

pub fn no_model() -> Failure {
    Failure::config("it is about the model, and the test has `model: none`")
        .hint("Only the `verify` rule applies to such a test.")
}
