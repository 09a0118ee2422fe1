//! Where a model's requests go, and with which credentials and settings.

use reqwest::header::HeaderMap;
use serde_json::Number;
use url::Url;

use super::cloud::{azure, bedrock, vertex};
use super::credentials::{Key, headers};
use super::dialect::{Api, Dialect};
use super::route::{ModelId, Route};
use super::token::TokenSource;
use crate::config::{Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::json::Object;
use crate::redact::Secrets;

pub struct Endpoint {
    /// As the user wrote it.
    pub id: String,
    /// The first prefix of its preset.
    pub vendor: &'static str,
    pub api: Api,
    /// The API's name for the model.
    pub model: String,
    pub url: Url,
    /// `None` where replies cannot be streamed.
    pub stream_url: Option<Url>,
    /// Set where the model is in the URL, and this version of Anthropic's API in the body.
    pub anthropic_version: Option<String>,
    /// An error here is raised only when a request is really sent: a replay needs no key.
    pub headers: Result<HeaderMap>,
    /// Where each request's token comes from, when `headers` has no key.
    pub login: Option<TokenSource>,
    pub token_header: &'static str,
    /// What to check when the credentials are refused.
    pub key_source: String,
    pub dialect: Dialect,
    /// OpenAI's reasoning models refuse `max_tokens` and any temperature.
    pub is_reasoning_model: bool,
    /// By their main names: those of the vendor's variables, under those of the config.
    pub settings: Object,
    pub prices: Option<&'static str>,
}

impl Endpoint {
    pub fn new(config: &ModelConfig, env: &Env, secrets: &Secrets) -> Result<Self> {
        let id = ModelId::new(config, env)?;
        let vendor = id.preset.vendor();
        let mut route = match vendor {
            "azure" => azure::route(&id)?,
            "bedrock" => bedrock::route(&id)?,
            "vertex" => vertex::route(&id)?,
            _ => Route::direct(&id)?,
        };
        // Not the whole URL, where a long name of a model would be taken for a token.
        if let Some(base) = id
            .custom_base()
            .and_then(|base| Url::parse(base.trim()).ok())
        {
            secrets.add_named("apiBaseUrl", base.as_str());
        }

        let key = Key::of(&id, route.login.take());
        let headers = route
            .missing
            .take()
            .map_or_else(|| headers(&id, &key, secrets), Err);
        let key_source = match &key {
            Key::Token(source) => source.describe(),
            Key::Fixed { source, .. } | Key::Missing { source } => {
                format!("the API key in {source}")
            }
        };
        let is_reasoning_model = config.is_reasoning_model.or(config.o1) == Some(true)
            || has_reasoning_name(config.model_name.as_deref().unwrap_or(&route.model));
        Ok(Self {
            id: id.whole.to_owned(),
            dialect: dialect(vendor, &route),
            settings: settings(&id, route.api, is_reasoning_model)?,
            headers: headers.map_err(|failure| failure.within(id.whole)),
            login: if let Key::Token(source) = key {
                Some(source)
            } else {
                None
            },
            // Azure has one header for keys, and another for tokens.
            token_header: if vendor == "azure" {
                "authorization"
            } else {
                id.preset.key_header
            },
            api: route.api,
            model: route.model,
            url: route.url,
            stream_url: route.stream_url,
            anthropic_version: route.anthropic_version,
            prices: id.preset.prices,
            vendor,
            key_source,
            is_reasoning_model,
        })
    }
}

fn dialect(vendor: &str, route: &Route) -> Dialect {
    let host = route.url.host_str().unwrap_or_default();
    Dialect {
        api: route.api,
        ollama: route.api == Api::Ollama
            || route.url.port() == Some(11434)
            || host.contains("ollama"),
        gemini: vendor == "google"
            || host == "generativelanguage.googleapis.com"
            || route.model.contains("gemini"),
        openai: vendor == "azure"
            || host == "api.openai.com"
            || host.ends_with(".openai.azure.com"),
    }
}

fn has_reasoning_name(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or_default();
    let name = name
        .rsplit("openai.")
        .next()
        .unwrap_or_default()
        .trim_start_matches("ft:");
    matches!(
        name.as_bytes(),
        [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..]
    )
}

fn settings(id: &ModelId, api: Api, is_reasoning_model: bool) -> Result<Object> {
    let variables = match (id.preset.vendor(), api) {
        ("bedrock", Api::Chat | Api::Responses) => super::presets::OPENAI_SETTINGS,
        ("xai", Api::Responses) => &[],
        _ => id.preset.setting_variables,
    };
    let mut settings = Object::new();
    for (variable, setting) in variables {
        // A variable is for every model in a suite, so it skips those that would refuse it.
        let applies = match *variable {
            "OPENAI_MAX_COMPLETION_TOKENS" => is_reasoning_model,
            "OPENAI_MAX_TOKENS" => !is_reasoning_model || api == Api::Responses,
            "OPENAI_TEMPERATURE" => !is_reasoning_model,
            "OPENAI_PRESENCE_PENALTY" | "OPENAI_FREQUENCY_PENALTY" => api == Api::Chat,
            _ => true,
        };
        let Some(text) = id.env.get(variable).filter(|_| applies) else {
            continue;
        };
        let number = text
            .parse::<Number>()
            .ok()
            .or_else(|| Number::from_f64(text.parse().ok()?));
        let number = number.ok_or_else(|| {
            Failure::config(format!("{variable} is `{text}`, which is not a number"))
                .hint("Correct or unset it.")
        })?;
        settings.insert((*setting).into(), number.into());
    }
    settings.extend(id.config.sampling.by_main_name());
    if let Some(choice) = id.config.choice_of_tools() {
        settings.insert("tool_choice".into(), choice.clone());
    }
    Ok(settings)
}

#[cfg(test)]
impl Endpoint {
    pub fn sample(dialect: Dialect, config: &ModelConfig) -> Self {
        let config = ModelConfig {
            model: Some("litellm:m".into()),
            ..config.clone()
        };
        let endpoint = Self::new(&config, &Env::default(), &Secrets::default()).unwrap();
        Self {
            api: dialect.api,
            dialect,
            ..endpoint
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(model: &str, env: &[(&str, &str)]) -> Result<Endpoint> {
        let env = env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        Endpoint::new(
            &ModelConfig {
                model: Some(model.into()),
                ..ModelConfig::default()
            },
            &env,
            &Secrets::default(),
        )
    }

    #[test]
    fn each_id_reaches_its_own_url() {
        let env = [
            ("AZURE_API_HOST", "x.openai.azure.com"),
            ("GOOGLE_CLOUD_PROJECT", "p"),
        ];
        for (id, model, url) in [
            (
                "openai:gpt-5.4",
                "gpt-5.4",
                "https://api.openai.com/v1/responses",
            ),
            (
                "openai:chat:ft:gpt-4o:a",
                "ft:gpt-4o:a",
                "https://api.openai.com/v1/chat/completions",
            ),
            (
                "anthropic:claude-haiku-4-5",
                "claude-haiku-4-5",
                "https://api.anthropic.com/v1/messages",
            ),
            (
                "ollama:llama3.2:3b",
                "llama3.2:3b",
                "http://localhost:11434/api/chat",
            ),
            (
                "litellm:chat:m",
                "m",
                "http://localhost:4000/chat/completions",
            ),
            (
                "openrouter:a/b:free",
                "a/b:free",
                "https://openrouter.ai/api/v1/chat/completions",
            ),
            (
                "groq:responses:m",
                "m",
                "https://api.groq.com/openai/v1/responses",
            ),
            (
                "google:m",
                "m",
                "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            ),
            ("xai:m", "m", "https://api.x.ai/v1/chat/completions"),
            ("xai:responses:m", "m", "https://api.x.ai/v1/responses"),
            (
                "deepseek:m",
                "m",
                "https://api.deepseek.com/v1/chat/completions",
            ),
            (
                "mistral:m",
                "m",
                "https://api.mistral.ai/v1/chat/completions",
            ),
            (
                "bedrock:us.anthropic.claude-v1:0",
                "us.anthropic.claude-v1:0",
                "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-v1:0/invoke",
            ),
            (
                "bedrock:messages:anthropic.c",
                "anthropic.c",
                "https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages",
            ),
            (
                "bedrock:messages:eu.anthropic.c",
                "eu.anthropic.c",
                "https://bedrock-runtime.us-east-1.amazonaws.com/anthropic/v1/messages",
            ),
            (
                "bedrock:openai.gpt-5.5",
                "openai.gpt-5.5",
                "https://bedrock-mantle.us-east-2.api.aws/openai/v1/responses",
            ),
            (
                "bedrock:mantle:zai.glm",
                "zai.glm",
                "https://bedrock-mantle.us-east-1.api.aws/v1/chat/completions",
            ),
            (
                "bedrock:converse:qwen.q-v1:0",
                "qwen.q-v1:0",
                "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/chat/completions",
            ),
            (
                "bedrock:runtime:responses:us.m",
                "us.m",
                "https://bedrock-runtime.us-east-1.amazonaws.com/openai/v1/responses",
            ),
            (
                "vertex:claude-x@1",
                "claude-x@1",
                "https://aiplatform.googleapis.com/v1/projects/p/locations/global/publishers/anthropic/models/claude-x@1:rawPredict",
            ),
            (
                "vertex:chat:gemini-x",
                "google/gemini-x",
                "https://aiplatform.googleapis.com/v1/projects/p/locations/global/endpoints/openapi/chat/completions",
            ),
            (
                "azure:chat:d",
                "d",
                "https://x.openai.azure.com/openai/deployments/d/chat/completions?api-version=2024-12-01-preview",
            ),
        ] {
            let endpoint = endpoint(id, &env).unwrap();
            assert_eq!(
                (endpoint.model.as_str(), endpoint.url.as_str()),
                (model, url)
            );
        }
    }

    #[test]
    fn the_short_openai_id_is_chat_at_another_base_url() {
        assert_eq!(
            endpoint("openai:m", &[("OPENAI_BASE_URL", "http://localhost:1/v1/")])
                .unwrap()
                .url
                .path(),
            "/v1/chat/completions"
        );
    }

    #[test]
    fn a_client_is_not_taken_for_a_model() {
        for id in [
            "anthropic:claude-agent-sdk",
            "anthropic:claude-code",
            "openai:codex-sdk",
            "openai:codex:gpt-5",
            "openai:agents:a",
            "opencode:sdk",
        ] {
            let failure = endpoint(id, &[]).err().unwrap();
            assert!(
                failure.to_string().contains("`client: claude-code`"),
                "{id}"
            );
        }
        assert!(endpoint("openai:codex-mini-latest", &[]).is_ok());
    }

    #[test]
    fn a_region_cannot_name_another_host() {
        assert!(endpoint("bedrock:m", &[("AWS_REGION", "example.com/")]).is_err());
    }

    #[test]
    fn an_id_with_no_model_is_refused() {
        for id in ["openai:chat", "ollama:completion:m", "antropic:m", "gpt-5"] {
            assert!(endpoint(id, &[]).is_err(), "{id}");
        }
    }
}
