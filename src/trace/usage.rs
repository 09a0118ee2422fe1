//! Tokens and cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usages {
    pub model: Usage,
    pub user: Usage,
}

/// `prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub prompt: u64,
    pub completion: u64,
    pub total: u64,
    pub cached: u64,
    pub cache_write: u64,
    pub reasoning: u64,
    pub num_requests: u64,
    /// How many of the requests a recording answered.
    pub replayed: u64,
    /// US dollars; absent when any request had no known price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Usage {
    pub fn plus(self, other: Self) -> Self {
        Self {
            prompt: self.prompt.saturating_add(other.prompt),
            completion: self.completion.saturating_add(other.completion),
            total: self.total.saturating_add(other.total),
            cached: self.cached.saturating_add(other.cached),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            reasoning: self.reasoning.saturating_add(other.reasoning),
            num_requests: self.num_requests + other.num_requests,
            replayed: self.replayed + other.replayed,
            cost: match (self.num_requests, other.num_requests) {
                (0, _) => other.cost,
                (_, 0) => self.cost,
                _ => self.cost.zip(other.cost).map(|(a, b)| a + b),
            },
        }
    }
}
