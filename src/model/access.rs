//! A model's id and key, in the form that a client needs to ask that model itself.

use super::dialect::Api;
use super::endpoint::Endpoint;
use crate::config::{Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::redact::Secrets;

pub struct Access {
    pub vendor: &'static str,
    /// The API's name for the model.
    pub model: String,
    /// The APIs that the endpoint may speak, the likeliest first.
    pub apis: &'static [&'static str],
    /// As SDKs take it, mostly ending in `/v1`.
    pub base_url: String,
    /// `base_url` without the API's version.
    pub root_url: String,
    /// A replay, and a client that is logged in, go without.
    pub key: Result<String>,
}

impl Access {
    pub fn new(config: &ModelConfig, env: &Env, secrets: &Secrets) -> Result<Self> {
        let endpoint = Endpoint::new(config, env, secrets)?;
        if endpoint.login.is_some() || ["azure", "bedrock", "vertex"].contains(&endpoint.vendor) {
            return Err(Failure::config(format!(
                "a client cannot be handed the login of `{}`",
                endpoint.id
            ))
            .hint("Name the model by its maker's id, and give the client's own settings for that cloud in `client.env`."));
        }
        let url = endpoint.url.as_str();
        let base_url = ["/chat/completions", "/responses", "/messages"]
            .iter()
            .find_map(|path| url.strip_suffix(path))
            .map_or_else(|| url.replace("/api/chat", "/v1"), str::to_owned);
        let root_url = base_url
            .trim_end_matches("/v1beta/openai")
            .trim_end_matches("/v1");
        let is_bearer = (endpoint.headers.iter())
            .any(|own| own.contains_key("authorization") && !own.contains_key("x-api-key"));
        Ok(Self {
            vendor: endpoint.vendor,
            apis: match endpoint.api {
                _ if endpoint.vendor == "google" => &["gemini"],
                Api::Ollama => &["chat", "responses", "anthropic"],
                Api::Chat => &["chat", "responses"],
                Api::Responses => &["responses"],
                Api::Anthropic if is_bearer => &["anthropic-bearer", "anthropic"],
                Api::Anthropic => &["anthropic"],
            },
            root_url: root_url.to_owned(),
            key: key_of(&endpoint),
            model: endpoint.model,
            base_url,
        })
    }
}

fn key_of(endpoint: &Endpoint) -> Result<String> {
    let headers = endpoint.headers.as_ref().map_err(Failure::clone)?;
    let value = [endpoint.token_header, "authorization"]
        .into_iter()
        .find_map(|name| headers.get(name)?.to_str().ok());
    // Clients insist on a key, though a local model needs none.
    Ok(value.unwrap_or("none").trim_start_matches("Bearer ").into())
}
