//! The tokens and the cost that a client reports.

use serde_json::Value;

use crate::trace::Usage;

/// A client reports the cost of its whole session, and the tokens of each turn.
#[derive(Default)]
pub struct Meter {
    cost: Option<f64>,
    cost_before_turn: f64,
}

impl Meter {
    /// A `usage_update`.
    pub fn note(&mut self, update: &Value) {
        if update["cost"]["currency"] == "USD" {
            self.cost = update["cost"]["amount"].as_f64();
        }
    }

    /// `counts` is the `usage` of the answer to `session/prompt`.
    pub fn end_turn(&mut self, counts: &Value, replies: u32) -> Usage {
        let count = |key: &str| counts[key].as_u64().unwrap_or_default();
        let (cached, cache_write) = (count("cachedReadTokens"), count("cachedWriteTokens"));
        let output = count("outputTokens");
        let input = count("inputTokens")
            .saturating_add(cached)
            .saturating_add(cache_write);
        let total = counts["totalTokens"].as_u64();
        let total = total.unwrap_or(input.saturating_add(output));
        // Clients differ in whether `inputTokens` has the cached ones. Only the total shows it.
        let prompt = input.min(total.saturating_sub(output));
        let cost = self.cost.map(|cost| cost - self.cost_before_turn);
        self.cost_before_turn = self.cost.unwrap_or_default();
        Usage {
            prompt,
            completion: total - prompt,
            total,
            cached,
            cache_write,
            reasoning: count("thoughtTokens"),
            num_requests: replies.into(),
            replayed: 0,
            cost,
        }
    }
}
