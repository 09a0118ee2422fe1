//! What requests cost, and the budget that they count against.

use genai_prices::{PriceCalculation, PriceRequest, UsageKey};
use parking_lot::Mutex;

use super::dialect::Api;
use super::endpoint::Endpoint;
use crate::config::{Budget, ModelConfig};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::trace::Usage;

/// What a reply says about the rates that it was charged at.
#[derive(Default, Clone, Copy)]
pub struct Rates<'a> {
    tier: Option<&'a str>,
    /// Tokens that Anthropic caches for an hour, at twice the input's price.
    cached_for_an_hour: u64,
}

impl<'a> Rates<'a> {
    pub fn of(reply: &'a serde_json::Value) -> Self {
        Self {
            tier: reply["service_tier"].as_str(),
            cached_for_an_hour: reply["usage"]["cache_creation"]["ephemeral_1h_input_tokens"]
                .as_u64()
                .unwrap_or(0),
        }
    }
}

/// US dollars for one request, or `None` when the price is unknown. The suite's own prices come
/// first, then what the API says that it charged, then the price list.
pub fn cost(endpoint: &Endpoint, config: &ModelConfig, usage: Usage, rates: Rates) -> Option<f64> {
    let listed = |usage: Usage| listed_price(endpoint, config, usage, rates);
    let input = config.input_cost.or(config.cost).map(|rate| {
        let uncached = Usage {
            cached: 0,
            cache_write: 0,
            ..usage
        };
        // The cache changes the suite's price by as much as it changes the listed one.
        let tokens = match listed(usage).zip(listed(uncached)) {
            Some((with, without)) if without.input_price > 0.0 => {
                usage.prompt as f64 * with.input_price / without.input_price
            }
            _ if endpoint.api == Api::Anthropic => {
                let writes =
                    0.25 * usage.cache_write as f64 + 0.75 * rates.cached_for_an_hour as f64;
                usage.prompt as f64 - 0.9 * usage.cached as f64 + writes
            }
            _ => usage.prompt as f64,
        };
        rate * tokens
    });
    let output = config
        .output_cost
        .or(config.cost)
        .map(|rate| rate * usage.completion as f64);
    match (input, output) {
        (Some(input), Some(output)) => Some(input + output),
        (Some(input), None) => listed(usage).map(|price| input + price.output_price),
        (None, Some(output)) => listed(usage).map(|price| price.input_price + output),
        (None, None) => usage.cost.or_else(|| Some(listed(usage)?.total_price)),
    }
}

fn listed_price(
    endpoint: &Endpoint,
    config: &ModelConfig,
    usage: Usage,
    rates: Rates,
) -> Option<PriceCalculation> {
    let provider = endpoint.prices.filter(|_| !endpoint.dialect.ollama)?;
    let counts = [
        (UsageKey::INPUT_TOKENS, usage.prompt),
        (UsageKey::OUTPUT_TOKENS, usage.completion),
        (UsageKey::CACHE_READ_TOKENS, usage.cached),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write),
    ];
    let mut counts = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
    if let long_writes @ 1.. = rates.cached_for_an_hour.min(usage.cache_write) {
        counts.insert(UsageKey::CACHE_WRITE_1H_TOKENS, long_writes as f64);
    }
    let mut model = config.model_name.as_deref().unwrap_or(&endpoint.model);
    if endpoint.vendor == "vertex" {
        model = model.trim_start_matches("google/");
    }
    let mut request = PriceRequest::new(model, &counts).with_provider_id(provider);
    // The reply's tier is the one that was charged.
    if let Some(tier) = rates.tier.or(config.sampling.service_tier.as_deref()) {
        request = request.with_price_context("service_tier", tier);
    }
    genai_prices::calculate(&request).ok()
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
