//! Asks a model for its next turn, through any of four APIs or from a recording.

pub mod adapt;
mod codec;
pub mod dialect;
pub mod endpoint;
pub mod message;
pub mod presets;
pub mod prompts;
mod send;
pub mod spend;
pub mod wire;
mod workarounds;

#[cfg(test)]
mod properties;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::Client;
use serde_json::{Value, json};

pub use codec::{Prompt, RequestContext};
use dialect::Api;
use endpoint::Endpoint;
use message::{Ids, Message, Reply};
use send::{ApiError, Post};
use spend::Ledger;
use workarounds::Workarounds;

use crate::config::{Budget, Env, ModelConfig};
use crate::content::{Part, text_of};
use crate::failure::{Failure, Result};
use crate::recording::{ModelInput, Recorder, Speaker};
use crate::redact::Secrets;
use crate::trace::{Usage, Warning, WarningCode};
use crate::{http, json};

/// What the tests of one provider learn and spend together.
#[derive(Default)]
pub struct Shared {
    workarounds: Mutex<HashMap<String, Workarounds>>,
    ledger: Ledger,
}

pub struct Model {
    pub endpoint: Endpoint,
    config: ModelConfig,

    speaker: Speaker,
    budget: Budget,
    client: Client,
    timeout: Duration,
    shared: Arc<Shared>,
}

impl Model {
    pub fn new(
        config: ModelConfig,
        speaker: Speaker,
        budget: Option<Budget>,
        env: &Env,
        secrets: &Secrets,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let timeout = env
            .get("REQUEST_TIMEOUT_MS")
            .and_then(|ms| ms.parse().ok())
            .unwrap_or(300_000);
        let model = Self {
            endpoint: Endpoint::new(&config, env, secrets)?,
            client: http::client(env)?,
            timeout: Duration::from_millis(timeout),
            budget: budget.unwrap_or_default(),

            config,
            speaker,
            shared,
        };
        if model.budget.cost.is_some() && model.cost(Usage::default()).is_none() {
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

    pub fn cost(&self, usage: Usage) -> Option<f64> {
        spend::cost(&self.endpoint, &self.config, usage)
    }

    /// Fails now if a request could not be sent, before anything is started for it.
    pub fn ready(&self) -> Result<()> {
        self.endpoint.headers.as_ref().map_err(Failure::clone)?;
        self.shared.ledger.check(self.budget)
    }

    pub async fn ask(
        &self,
        prompt: Prompt<'_>,
        context: RequestContext,
        ids: &mut Ids,
        recorder: &Recorder,
    ) -> Result<Reply> {
        let codec = codec::of(self.endpoint.api);
        let input = recorder.is_on().then(|| self.input(prompt));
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
        let mut reply = (codec.decode)(&body, &mut reader).map_err(|why| {
            ApiError::Unreadable(format!("{why}: {body}")).explain(
                &self.endpoint,
                prompt.catalog,
                1,
                self.timeout,
            )
        })?;
        let total = reply.usage.prompt.saturating_add(reply.usage.completion);
        let cost = if total == 0 {
            None
        } else {
            self.cost(reply.usage)
        };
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
            self.shared.ledger.add(reply.usage);
        }
        if let Some(input) = input {
            recorder.record(
                self.speaker,
                input,
                json::pick(&body, |key| codec.keys.contains(&key)),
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
        Ok((
            crate::content::without_thinking(&reply.turn.text)
                .trim()
                .to_owned(),
            reply.usage,
        ))
    }

    /// What the model reads, apart from how any API or release of ours spells it.
    fn input(&self, prompt: Prompt) -> ModelInput {
        let mut settings = json!({"model": self.endpoint.id, "api": self.endpoint.api});
        json::merge(&mut settings, self.config.sampling.given().into());
        if let Some(choice) = &self.config.tool_choice {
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

    async fn send(
        &self,
        prompt: Prompt<'_>,
        context: RequestContext,
        warnings: &mut Vec<Warning>,
    ) -> Result<Value> {
        self.ready()?;
        let key = format!("{} {}", self.endpoint.url, self.endpoint.model);
        let mut workarounds = self
            .shared
            .workarounds
            .lock()
            .get(&key)
            .copied()
            .unwrap_or_default();
        let has_images = prompt.messages.iter().any(Message::has_result_images);
        loop {
            warnings.clear();
            let text_only =
                (has_images && workarounds.no_images).then(|| without_images(prompt.messages));
            if text_only.is_some() {
                warnings.push(Warning::new(
                    WarningCode::ImageDropped,
                    format!(
                        "{} takes no images, so it read a placeholder",
                        self.endpoint.id
                    ),
                ));
            }
            let prompt = Prompt {
                messages: text_only.as_deref().unwrap_or(prompt.messages),
                ..prompt
            };
            let request = codec::Request {
                model: &self.endpoint.model,
                dialect: self.endpoint.dialect,
                headers: self.endpoint.headers.as_ref().map_err(Failure::clone)?,
                config: &self.config,
                prompt,
                context,
                workarounds,
            };
            let codec::Encoded {
                body,
                headers,
                warnings: of_settings,
            } = (codec::of(self.endpoint.api).encode)(&request)?;
            warnings.extend(of_settings);
            let post = Post {
                client: &self.client,
                endpoint: &self.endpoint,
                headers,
                body: json::to_text(&body).into(),
                max_retries: self.config.max_retries.unwrap_or(6),
                timeout: self.timeout,
            };
            let (error, attempts) = match post.send().await {
                Ok(reply) => return Ok(reply),
                Err(last) => last,
            };
            let learned = match &error {
                ApiError::Status {
                    status, complaint, ..
                } if matches!(status.as_u16(), 400 | 422 | 500) => {
                    workarounds.after_refusal(complaint, &body, &self.config, has_images)
                }
                _ => None,
            };
            workarounds = learned.ok_or_else(|| {
                error.explain(&self.endpoint, prompt.catalog, attempts, self.timeout)
            })?;
            self.shared
                .workarounds
                .lock()
                .insert(key.clone(), workarounds);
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

fn without_images(messages: &[Message]) -> Vec<Message> {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        if let Message::Results(results) = message {
            for result in results {
                result.parts = vec![Part::Text(text_of(&result.parts))];
            }
        }
    }
    messages
}
