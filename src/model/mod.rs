//! Asks a model for its next turn, through any of four APIs or from a recording.

mod access;
pub mod adapt;
mod api_error;
mod cloud;
mod codec;
mod credentials;
pub mod dialect;
pub mod endpoint;
mod explain;
mod live;
pub mod message;
pub mod presets;
pub mod prompts;
mod receive;
mod refusal;
mod rejection;
mod route;
mod send;
pub mod spend;
mod token;
pub mod wire;
mod workarounds;

#[cfg(test)]
mod properties;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Client;
use serde_json::json;

pub use access::Access;
use api_error::ApiError;
pub use codec::{Prompt, RequestContext, assemble};
use dialect::Api;
use endpoint::Endpoint;
use explain::explain;
use message::{Ids, Message, Reply};
use spend::Ledger;
use token::TokenCache;
use workarounds::Workarounds;

use crate::config::{Budget, Env, ModelConfig};
use crate::content::Part;
use crate::failure::{Failure, Result};
use crate::recording::{Convention, ModelInput, Recorder, Speaker};
use crate::redact::Secrets;
use crate::trace::{Usage, Warning, WarningCode};
use crate::{http, json};

/// What the tests of one provider learn and spend together.
#[derive(Default)]
pub struct Shared {
    workarounds: Mutex<HashMap<String, Workarounds>>,
    pub ledger: Ledger,
    tokens: TokenCache,
}

/// What a model takes from its test and its provider.
pub struct Surroundings {
    pub budget: Budget,
    pub dump: Option<PathBuf>,
    /// What a dump calls the test.
    pub test: String,
    /// The config's folder.
    pub folder: PathBuf,
    pub env: Env,
    pub secrets: Secrets,
    pub shared: Arc<Shared>,
}

pub struct Model {
    pub endpoint: Endpoint,
    config: ModelConfig,

    speaker: Speaker,
    client: Client,
    timeout: Duration,
    around: Surroundings,
}

impl Model {
    pub fn new(config: ModelConfig, speaker: Speaker, around: Surroundings) -> Result<Self> {
        let env = &around.env;
        let timeout = env
            .get("REQUEST_TIMEOUT_MS")
            .and_then(|ms| ms.parse().ok())
            .unwrap_or(300_000);
        let model = Self {
            endpoint: Endpoint::new(&config, env, &around.secrets)?,
            client: http::client(env)?,
            timeout: Duration::from_millis(timeout),
            config,
            speaker,
            around,
        };
        if model.around.budget.cost.is_some() && model.cost(Usage::default()).is_none() {
            return Err(Failure::config(format!(
                "`budget.cost` cannot be kept, since the price of {} is unknown",
                model.endpoint.id
            ))
            .hint(
                "Give `inputCost` and `outputCost` in dollars per token, or use `budget.tokens`.",
            ));
        }
        Ok(model)
    }

    /// Equal for two models that are asked alike. `None` when that is with our defaults.
    pub fn settings_hash(&self) -> Option<String> {
        let all = [
            &self.endpoint.settings,
            &self.config.passthrough,
            &self.config.extra_body,
        ];
        all.iter()
            .any(|own| !own.is_empty())
            .then(|| json::digest(all))
    }

    pub fn cost(&self, usage: Usage) -> Option<f64> {
        spend::cost(&self.endpoint, &self.config, usage, spend::Rates::default())
    }

    /// For `--max-cost`. `other_limit` is a flag that needs no price.
    pub fn require_price(&self, other_limit: &str) -> Result<()> {
        let unknown = || {
            Failure::config(format!("--max-cost cannot be kept, since the price of {} is unknown", self.endpoint.id))
                .hint(format!("Give a provider in the suite this `model`, with `inputCost` and `outputCost`. Or limit the run with {other_limit}."))
        };
        self.cost(Usage::default()).map(drop).ok_or_else(unknown)
    }

    /// Fails now if a request could not be sent, before anything is started for it.
    pub fn ready(&self) -> Result<()> {
        self.endpoint.headers.as_ref().map_err(Failure::clone)?;
        self.around.shared.ledger.check(self.around.budget)
    }

    pub async fn ask(
        &self,
        prompt: Prompt<'_>,
        context: RequestContext,
        ids: &mut Ids,
        recorder: &Recorder,
    ) -> Result<Reply> {
        let codec = codec::of(self.endpoint.api);
        let input = recorder.is_on().then(|| self.input(prompt, recorder));
        let recorded = input
            .as_ref()
            .map_or(Ok(None), |input| recorder.replay(self.speaker, input))?;
        let replayed = recorded.is_some();
        let mut warnings = Vec::new();
        let body = match recorded {
            Some(body) => body,
            None => self.send(prompt, context, &mut warnings).await?,
        };

        let mut reader = codec::Reader {
            ids,
            catalog: prompt.catalog,
            dialect: self.endpoint.dialect,
            warnings,
        };
        let decoded = rejection::read(&body).map_or_else(|| (codec.decode)(&body, &mut reader), Ok);
        let mut reply = decoded.map_err(|why| {
            let error = ApiError::Unreadable(format!("{why}: {body}"));
            explain(error, &self.endpoint, prompt, 1, self.timeout)
        })?;

        // The prompt left no room for a reply, so the model has not rambled.
        let is_context_full = body["stop_reason"] == "model_context_window_exceeded"
            || body["choices"][0]["finish_reason"] == "model_length";
        if is_context_full && reply.usage.completion < reply.usage.prompt / 10 {
            let message = format!("the prompt filled the context of {}", self.endpoint.id);
            return Err(explain::too_long(message, &self.endpoint, prompt));
        }

        let total = reply.usage.prompt.saturating_add(reply.usage.completion);
        // A reply that counts no tokens has an unknown cost. One that was rejected is free.
        let rates = spend::Rates::of(&body);
        let cost = spend::cost(&self.endpoint, &self.config, reply.usage, rates)
            .filter(|_| total > 0 || body.get(rejection::KEY).is_some());
        reply.usage = Usage {
            total,
            cost,
            num_requests: 1,
            replayed: replayed.into(),
            ..reply.usage
        };
        reply.warnings = reader.warnings;
        reply
            .warnings
            .extend(self.silent_cut(prompt, reply.usage.prompt));
        if !replayed {
            self.around.shared.ledger.add(reply.usage);
        }
        if let Some(input) = input {
            recorder.record(
                self.speaker,
                input,
                json::pick(&body, |key| {
                    codec.keys.contains(&key) || (key == rejection::KEY && !body[key].is_null())
                }),
                replayed,
            );
        }
        Ok(reply)
    }

    /// The answer to a plain chat, with no tools and no recording.
    pub async fn complete(&self, messages: &[Message]) -> Result<(String, Usage)> {
        let prompt = Prompt {
            system: "",
            messages,
            catalog: &wire::WireCatalog::default(),
        };
        let reply = self
            .ask(
                prompt,
                RequestContext::default(),
                &mut Ids::default(),
                &Recorder::default(),
            )
            .await?;
        if reply.finish == message::Finish::Refused {
            return Err(
                Failure::api(format!("{} refused: {}", self.endpoint.id, reply.turn.text))
                    .hint("Try another model for this."),
            );
        }
        Ok((
            crate::content::without_thinking(&reply.turn.text)
                .trim()
                .to_owned(),
            reply.usage,
        ))
    }

    /// What the model reads, apart from how any API or release of ours spells it.
    fn input(&self, prompt: Prompt, recorder: &Recorder) -> ModelInput {
        let mut settings = json!({"model": self.endpoint.id, "api": self.endpoint.api});
        json::merge(&mut settings, self.config.sampling.given().into());
        let given = self.config.sampling.by_main_name();
        let is_of_a_variable = |name: &str| name != "tool_choice" && !given.contains_key(name);
        let of_variables = json::pick(&self.endpoint.settings.clone().into(), is_of_a_variable);
        if of_variables != json!({}) && recorder.follows(Convention::VariableSettings) {
            settings["variables"] = of_variables;
        }
        if let Some(choice) = self.config.choice_of_tools() {
            settings["tool_choice"] = choice.clone();
        }
        self.config.apply_passthrough(&mut settings);
        let is_own_reply =
            |message: &Message| matches!(message, Message::Assistant(turn) if turn.raw.is_some());
        let start = prompt.messages.iter().rposition(is_own_reply).unwrap_or(0);
        ModelInput {
            settings,
            system: prompt.system.to_owned(),
            tools: json::items(&prompt.catalog.words).to_vec(),
            messages: prompt.messages[start..]
                .iter()
                .filter_map(Message::as_read)
                .collect(),
        }
    }

    /// Ollama's compatible APIs cut a long prompt and answer as if all were well. Only the count
    /// shows it.
    fn silent_cut(&self, prompt: Prompt, counted: u64) -> Option<Warning> {
        // No context window is smaller, so a lower count is a short prompt or a made-up figure.
        if counted < 500 || self.endpoint.api == Api::Ollama {
            return None;
        }
        let tools = prompt
            .catalog
            .tools
            .iter()
            .map(|tool| tool.description.len() + tool.schema.to_string().len());
        let length = |parts: &[Part]| {
            parts
                .iter()
                .map(|part| {
                    if let Part::Text(text) = part {
                        text.len()
                    } else {
                        0
                    }
                })
                .sum::<usize>()
        };
        let messages = prompt.messages.iter().map(|message| match message {
            Message::User(parts) => length(parts),
            Message::Assistant(turn) => turn.text.len(),
            Message::Results(results) => results.iter().map(|result| length(&result.parts)).sum(),
        });
        let estimate = (prompt.system.len() + tools.chain(messages).sum::<usize>()) as u64 / 4;
        (counted < estimate / 2).then(|| {
            let message = format!(
                "{} counted far fewer prompt tokens than were sent, so it may have cut the prompt. \
                 On Ollama, use `ollama:chat:{}` with `num_ctx`, or raise OLLAMA_CONTEXT_LENGTH",
                self.endpoint.id, self.endpoint.model
            );
            Warning::new(WarningCode::PromptTruncated, message)
        })
    }
}
