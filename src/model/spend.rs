//! What requests cost, and the budget that they count against.

use genai_prices::{PriceRequest, UsageKey};
use parking_lot::Mutex;

use super::endpoint::Endpoint;
use crate::config::{Budget, ModelConfig};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::trace::Usage;

/// US dollars for one request, or `None` when the price is unknown.
pub fn cost(endpoint: &Endpoint, config: &ModelConfig, usage: Usage) -> Option<f64> {
    let listed = |input: u64, output: u64, cached: u64, written: u64| {
        let counts = [
            (UsageKey::INPUT_TOKENS, input),
            (UsageKey::OUTPUT_TOKENS, output),
            (UsageKey::CACHE_READ_TOKENS, cached),
            (UsageKey::CACHE_WRITE_TOKENS, written),
        ];
        let counts = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
        let provider = endpoint.prices.filter(|_| !endpoint.dialect.ollama)?;
        genai_prices::calculate(
            &PriceRequest::new(&endpoint.model, &counts).with_provider_id(provider),
        )
        .ok()
    };
    let price = || {
        listed(
            usage.prompt,
            usage.completion,
            usage.cached,
            usage.cache_write,
        )
    };
    let own =
        |rate: Option<f64>, tokens: u64| rate.or(config.cost).map(|rate| rate * tokens as f64);
    match (
        own(config.input_cost, usage.prompt),
        own(config.output_cost, usage.completion),
    ) {
        (Some(input), Some(output)) => Some(input + output),
        (Some(input), None) => price().map(|price| input + price.output_price),
        (None, Some(output)) => price().map(|price| price.input_price + output),
        (None, None) => price().map(|price| price.total_price),
    }
}

/// What one provider has really spent. Replayed requests are free.
#[derive(Default)]
pub struct Ledger(Mutex<(u64, f64)>);

impl Ledger {
    pub fn add(&self, usage: Usage) {
        let mut spent = self.0.lock();
        *spent = (
            spent.0.saturating_add(usage.total),
            spent.1 + usage.cost.unwrap_or(0.0),
        );
    }

    pub fn check(&self, budget: Budget) -> Result<()> {
        let (tokens, cost) = *self.0.lock();
        let used_up = match (budget.tokens, budget.cost) {
            (Some(limit), _) if tokens >= limit => format!("{tokens} of {limit} tokens"),
            (_, Some(limit)) if cost >= limit => format!("${cost:.4} of ${limit}"),
            _ => return Ok(()),
        };
        Err(
            Failure::new(Fault::Run, format!("the budget is used up: {used_up}"))
                .stopping(StopReason::Budget)
                .hint("Raise `budget`, or run fewer tests. The results so far are kept."),
        )
    }
}
