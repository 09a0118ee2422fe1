//! Asks a model for its next turn, through any of four APIs or from a recording.

pub mod adapt;
mod codec;
pub mod dialect;
pub mod endpoint;
pub mod message;
pub mod presets;
mod send;
mod settings;
pub mod spend;
pub mod wire;

#[cfg(test)]
mod properties;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Client;
use serde_json::{Value, json};

pub use codec::Prompt;
use dialect::Api;
use endpoint::Endpoint;
use message::{Ids, Message, Part, Reply, text_of};
use send::{Post, Setback};
use settings::{Quirks, ToolChoice};
use spend::Ledger;

use crate::config::{Budget, Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::recording::{Speaker, Tape, View};
use crate::secrets::Secrets;
use crate::trace::{Usage, Warning};
use crate::{http, json};

/// What the tests of one provider learn and spend together.
#[derive(Default)]
pub struct Shared {
    quirks: Mutex<HashMap<String, Quirks>>,
    ledger: Ledger,
}

pub struct Model {
    pub endpoint: Endpoint,
    config: ModelConfig,
    /// The sampling settings that were given.
    sampling: json::Object,
    speaker: Speaker,
    budget: Budget,
    client: Client,
    timeout: Duration,
    shared: Arc<Shared>,
}

/// Where in a conversation a request comes.
#[derive(Debug, Default, Clone, Copy)]
pub struct Moment {
    /// After results: a forced tool choice no longer holds, or the turn could never end.
    pub mid_turn: bool,
    /// The catalog is not the one that earlier turns were written against.
    pub catalog_changed: bool,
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
        let timeout = env.get("REQUEST_TIMEOUT_MS").and_then(|ms| ms.parse().ok()).unwrap_or(300_000);
        let model = Self {
            endpoint: Endpoint::new(&config, env, secrets)?,
            client: http::client(env)?,
            timeout: Duration::from_millis(timeout),
            budget: budget.unwrap_or_default(),
            sampling: config.sampling.given(),
            config,
            speaker,
            shared,
        };
        if model.budget.cost.is_some() && model.cost(Usage::default()).is_none() {
            return Err(Failure::config(format!(
                "`budget.cost` cannot be kept, since the price of {} is unknown",
                model.endpoint.id
            ))
            .hint("Give `inputCost` and `outputCost` in dollars per token, or use `budget.tokens`."));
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

    pub async fn ask(&self, prompt: Prompt<'_>, moment: Moment, ids: &mut Ids, tape: &Tape) -> Result<Reply> {
        let codec = codec::of(self.endpoint.api);
        let view = tape.is_on().then(|| self.view(prompt));
        let recorded = view.as_ref().map_or(Ok(None), |view| tape.replay(self.speaker, view))?;
        let replayed = recorded.is_some();
        let mut warnings = Vec::new();
        let body = match recorded {
            Some(body) => body,
            None => self.send(prompt, moment, &mut warnings).await?,
        };

        let mut reader =
            codec::Reader { ids, catalog: prompt.catalog, dialect: self.endpoint.dialect, warnings };
        let mut reply = (codec.decode)(&body, &mut reader).map_err(|why| {
            Setback::Unreadable(format!("{why}: {body}")).explain(
                &self.endpoint,
                prompt.catalog,
                1,
                self.timeout,
            )
        })?;
        let total = reply.usage.prompt.saturating_add(reply.usage.completion);
        let cost = if total == 0 { None } else { self.cost(reply.usage) };
        reply.usage = Usage { total, cost, num_requests: 1, replayed: replayed.into(), ..reply.usage };
        reply.warnings = reader.warnings;
        reply.warnings.extend(self.silent_cut(prompt, reply.usage.prompt));
        if !replayed {
            self.shared.ledger.add(reply.usage);
        }
        if let Some(view) = view {
            tape.record(self.speaker, view, json::pick(&body, |key| codec.keys.contains(&key)), replayed);
        }
        Ok(reply)
    }

    /// The answer to a plain chat, with no tools and no recording.
    pub async fn complete(&self, messages: &[Message]) -> Result<(String, Usage)> {
        let prompt = Prompt { system: "", messages, catalog: &wire::WireCatalog::default() };
        let reply = self.ask(prompt, Moment::default(), &mut Ids::default(), &Tape::default()).await?;
        Ok((crate::text::after_thinking(&reply.turn.text).to_owned(), reply.usage))
    }

    /// What the model reads, apart from how any API or release of ours spells it.
    fn view(&self, prompt: Prompt) -> View {
        let mut settings = json!({"model": self.endpoint.id, "api": self.endpoint.api});
        json::merge(&mut settings, self.sampling.clone().into());
        self.config.tool_choice.iter().for_each(|choice| settings["tool_choice"] = choice.clone());
        self.pass_through(&mut settings);
        View {
            settings,
            system: prompt.system.to_owned(),
            tools: json::items(&prompt.catalog.words).to_vec(),
            messages: prompt.messages.iter().filter_map(Message::as_read).collect(),
        }
    }

    fn pass_through(&self, body: &mut Value) {
        json::merge(body, self.config.extra_body.clone().into());
        json::merge(body, self.config.passthrough.clone().into());
    }

    async fn send(&self, prompt: Prompt<'_>, moment: Moment, warnings: &mut Vec<Warning>) -> Result<Value> {
        self.ready()?;
        let key = format!("{} {}", self.endpoint.url, self.endpoint.model);
        let mut quirks = self.shared.quirks.lock().get(&key).copied().unwrap_or_default();
        let has_images = prompt
            .messages
            .iter()
            .any(|m| matches!(m, Message::Results(all) if all.iter().any(|r| r.images().next().is_some())));
        loop {
            warnings.clear();
            let text_only = (has_images && quirks.no_images).then(|| without_images(prompt.messages));
            if text_only.is_some() {
                warnings.push(Warning::new(
                    "image_dropped",
                    format!("{} takes no images, so it read a placeholder", self.endpoint.id),
                ));
            }
            let prompt = Prompt { messages: text_only.as_deref().unwrap_or(prompt.messages), ..prompt };
            let mut headers = self.endpoint.headers.clone()?;
            let mut body = self.body(prompt, moment, quirks, warnings)?;
            if self.endpoint.api == Api::Anthropic && moment.catalog_changed {
                release_stale_thinking(&mut body, &mut headers)?;
            }
            let max_retries = self.config.max_retries.unwrap_or(6);
            let post = Post {
                client: &self.client,
                endpoint: &self.endpoint,
                headers,
                body: self.with_tools(&body, prompt.catalog, quirks),
                max_retries,
                timeout: self.timeout,
            };
            let (setback, attempts) = match post.send().await {
                Ok(reply) => return Ok(reply),
                Err(last) => last,
            };
            let learned = match &setback {
                Setback::Status { status, complaint, .. } if matches!(status.as_u16(), 400 | 422 | 500) => {
                    quirks.after_refusal(complaint, &body, &self.config, has_images)
                }
                _ => None,
            };
            quirks = learned
                .ok_or_else(|| setback.explain(&self.endpoint, prompt.catalog, attempts, self.timeout))?;
            self.shared.quirks.lock().insert(key.clone(), quirks);
        }
    }

    fn body(
        &self,
        prompt: Prompt,
        moment: Moment,
        quirks: Quirks,
        warnings: &mut Vec<Warning>,
    ) -> Result<Value> {
        let api = self.endpoint.api;
        let has_tools = !prompt.catalog.tools.is_empty();
        let mut body = json!({"model": self.endpoint.model});
        json::merge(&mut body, (codec::of(api).encode)(prompt));
        json::merge(
            &mut body,
            settings::body(&self.endpoint, &self.config, &self.sampling, quirks, has_tools, warnings),
        );
        if let Some(given) = self.config.tool_choice.as_ref().filter(|_| has_tools) {
            let choice = ToolChoice::read(given, prompt.catalog)?;
            match choice.encode(api) {
                _ if moment.mid_turn && choice.is_forced() => {}
                Some(encoded) => body["tool_choice"] = encoded,
                None => warnings
                    .push(Warning::new("setting_ignored", "Ollama has no `tool_choice`, so it was not sent")),
            }
            if let Some(serial) = given.get("disable_parallel_tool_use").filter(|_| api == Api::Anthropic) {
                body["tool_choice"] = body.get("tool_choice").cloned().unwrap_or(json!({"type": "auto"}));
                body["tool_choice"]["disable_parallel_tool_use"] = serial.clone();
            }
        }
        if has_tools && self.marks_cache(quirks) {
            body["cache_control"] = cache_marker();
        }
        self.pass_through(&mut body);
        Ok(body)
    }

    /// A marker on the last tool serves every test with this catalog; one on the body, this test's next step.
    fn marks_cache(&self, quirks: Quirks) -> bool {
        self.endpoint.api == Api::Anthropic
            && self.config.prompt_caching != Some(false)
            && !quirks.no_cache_markers
    }

    /// The request's text. The tools are most of it, so they are encoded once for each catalog.
    fn with_tools(&self, body: &Value, catalog: &wire::WireCatalog, quirks: Quirks) -> Bytes {
        if catalog.tools.is_empty() || body.get("tools").is_some() {
            return json::to_text(body).into();
        }
        let is_marked = self.marks_cache(quirks);
        let tools = catalog.encoded[usize::from(is_marked)].get_or_init(|| {
            let mut tools: Vec<_> = catalog.tools.iter().map(codec::of(self.endpoint.api).tool).collect();
            if is_marked {
                tools[catalog.tools.len() - 1]["cache_control"] = cache_marker();
            }
            Value::from(tools).to_string()
        });
        ["{\"tools\":", tools, ",", &json::to_text(body)[1..]].concat().into()
    }

    /// Ollama's compatible APIs cut a long prompt and answer as if all were well. Only the count shows it.
    fn silent_cut(&self, prompt: Prompt, counted: u64) -> Option<Warning> {
        // No context window is smaller, so a lower count is a short prompt or a made-up figure.
        if counted < 500 || self.endpoint.api == Api::Ollama {
            return None;
        }
        let tools =
            prompt.catalog.tools.iter().map(|tool| tool.description.len() + tool.schema.to_string().len());
        let messages = prompt.messages.iter().map(|message| match message {
            Message::User(parts) => text_of(parts).len(),
            Message::Assistant(turn) => turn.text.len(),
            Message::Results(results) => results.iter().map(|result| text_of(&result.parts).len()).sum(),
        });
        let estimate = (prompt.system.len() + tools.chain(messages).sum::<usize>()) as u64 / 4;
        (counted < estimate / 2).then(|| {
            let message = format!(
                "{} counted far fewer prompt tokens than were sent, so it may have cut the prompt. On Ollama, use `ollama:chat:{}` with `num_ctx`, or raise OLLAMA_CONTEXT_LENGTH",
                self.endpoint.id, self.endpoint.model
            );
            Warning::new("prompt_truncated", message)
        })
    }
}

fn cache_marker() -> Value {
    json!({"type": "ephemeral"})
}

fn without_images(messages: &[Message]) -> Vec<Message> {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        if let Message::Results(results) = message {
            results.iter_mut().for_each(|result| result.parts = vec![Part::Text(text_of(&result.parts))]);
        }
    }
    messages
}

/// Anthropic ties a thinking block to the tools that came before it, and refuses it once they change.
fn release_stale_thinking(body: &mut Value, headers: &mut reqwest::header::HeaderMap) -> Result<()> {
    let mut blocks =
        json::items(&body["messages"]).iter().flat_map(|message| json::items(&message["content"]));
    if !blocks.any(|block| json::str_of(&block["type"]).ends_with("thinking")) {
        return Ok(());
    }
    let mut thinking =
        json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
    body.get("thinking").into_iter().for_each(|own| json::merge(&mut thinking, own.clone()));
    body["thinking"] = thinking;
    let betas =
        http::header(headers, "anthropic-beta").into_iter().chain(["thinking-binding-controls-2026-08-01"]);
    let betas = betas.collect::<Vec<_>>().join(",");
    http::set_header(headers, "anthropic-beta", &betas)
}
