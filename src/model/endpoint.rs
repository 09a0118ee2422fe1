//! From a model id and its config to a URL, headers and a dialect.

use reqwest::header::HeaderMap;
use url::Url;

use super::codec;
use super::dialect::{Api, Dialect};
use super::presets::{PRESETS, Preset};
use crate::config::{Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::redact::Secrets;
use crate::{http, text};

pub struct Endpoint {
    /// As the user wrote it.
    pub id: String,
    pub api: Api,
    /// The API's name for the model.
    pub model: String,
    pub url: Url,
    /// An error here is raised only when a request is really sent: a replay needs no key.
    pub headers: Result<HeaderMap>,
    /// Where the key came from, for errors.
    pub key_source: String,
    pub dialect: Dialect,
    pub prices: Option<&'static str>,
}

impl Endpoint {
    pub fn new(config: &ModelConfig, env: &Env, secrets: &Secrets) -> Result<Self> {
        let id = config.model.as_deref().ok_or_else(|| {
            Failure::config("`model` is missing").hint(
                "Add one to the provider's config, such as `model: anthropic:claude-haiku-4-5`.",
            )
        })?;
        let (preset, api, model) = parse_id(id)?;
        let vendor = preset.prefixes[0];
        let custom = custom_base(preset, config, env);
        let api = api.unwrap_or(if vendor == "openai" && custom.is_none() {
            Api::Responses
        } else {
            preset.apis[0].1
        });
        let base = custom.unwrap_or_else(|| preset.base_url.to_owned());
        if base.is_empty() {
            return Err(
                Failure::config(format!("{id} has no address")).hint(format!(
                    "Set `apiHost` or `apiBaseUrl`, or {}.",
                    preset.url_variables[0]
                )),
            );
        }
        let base = http::parse_url("apiBaseUrl", &base)?;
        secrets.add_url("apiBaseUrl", &base);
        let url = request_url(base, vendor, api, model, config);

        let host = url.host_str().unwrap_or_default();
        let is_openai =
            vendor == "azure" || host == "api.openai.com" || host.ends_with(".openai.azure.com");
        let dialect = Dialect {
            api,
            ollama: api == Api::Ollama || url.port() == Some(11434) || host.contains("ollama"),
            gemini: vendor == "google"
                || host == "generativelanguage.googleapis.com"
                || model.contains("gemini"),
            openai: is_openai,
        };
        let key_source = match (&config.api_key, &config.api_key_envar) {
            (Some(_), _) => "`apiKey`",
            (None, Some(name)) => name,
            (None, None) => preset
                .key_variables
                .iter()
                .find(|name| env.get(name).is_some())
                .unwrap_or(&preset.key_variables[0]),
        };
        Ok(Self {
            headers: headers(preset, config, key_source, env, secrets)
                .map_err(|failure| failure.within(id)),
            id: id.to_owned(),
            model: model.to_owned(),
            key_source: key_source.to_owned(),
            prices: preset.prices,
            api,
            url,
            dialect,
        })
    }
}

fn parse_id(id: &str) -> Result<(&'static Preset, Option<Api>, &str)> {
    let (prefix, rest) = id.split_once(':').unwrap_or((id, ""));
    let preset = PRESETS
        .iter()
        .find(|preset| preset.prefixes.contains(&prefix))
        .ok_or_else(|| {
            Failure::config(format!("the model `{id}` starts with no known provider")).hint(format!(
            "{} Any other OpenAI-compatible endpoint is `openai:chat:MODEL` with `apiBaseUrl`.",
            text::suggest(prefix, PRESETS.iter().map(|preset| preset.prefixes[0]))
        ))
        })?;
    let (word, after) = rest.split_once(':').unwrap_or((rest, ""));
    let api = preset
        .apis
        .iter()
        .find(|(name, _)| *name == word)
        .map(|(_, api)| *api);
    let other_api = [
        "completion",
        "assistant",
        "embedding",
        "embeddings",
        "image",
        "realtime",
        "chat",
        "responses",
        "messages",
    ];
    let model = if api.is_some() { after } else { rest };
    if model.is_empty() || (api.is_none() && other_api.contains(&word)) {
        let forms = preset
            .apis
            .iter()
            .map(|(word, _)| format!("`{prefix}:{word}:MODEL`"));
        return Err(
            Failure::config(format!("`{id}` names no model that can call tools"))
                .hint(format!("Write {}.", forms.collect::<Vec<_>>().join(" or "))),
        );
    }
    Ok((preset, api, model))
}

fn custom_base(preset: &Preset, config: &ModelConfig, env: &Env) -> Option<String> {
    let from_host = |host: &str| {
        format!(
            "{}{host}{}",
            if host.contains("://") { "" } else { "https://" },
            preset.host_path
        )
    };
    let from_env = |name: &&str| {
        env.get(name).map(|value| {
            if name.ends_with("HOST") {
                from_host(value)
            } else {
                value.to_owned()
            }
        })
    };
    (config.api_host.as_deref().map(from_host))
        .or_else(|| config.api_base_url.clone())
        .or_else(|| preset.url_variables.iter().find_map(from_env))
}

fn request_url(mut url: Url, vendor: &str, api: Api, model: &str, config: &ModelConfig) -> Url {
    let base = url.path().trim_end_matches('/');
    let azure = base.trim_end_matches("/v1").trim_end_matches("/openai");
    let (path, version) = match (vendor, api) {
        ("azure", Api::Chat) => (
            format!("{azure}/openai/deployments/{model}/chat/completions"),
            Some("2024-12-01-preview"),
        ),
        ("azure", Api::Responses) => (format!("{azure}/openai/v1/responses"), Some("preview")),
        _ => ((codec::of(api).path)(base), None),
    };
    url.set_path(&path);
    if let Some(version) = config.api_version.as_deref().or(version) {
        url.query_pairs_mut().append_pair("api-version", version);
    }
    url
}

fn headers(
    preset: &Preset,
    config: &ModelConfig,
    key_source: &str,
    env: &Env,
    secrets: &Secrets,
) -> Result<HeaderMap> {
    let given = env.credentials("headers", &config.headers, &config.headers_envar, secrets)?;
    let given = http::headers(given)?;
    let has_credential =
        given.contains_key(preset.key_header) || given.contains_key("authorization");
    let required = config
        .api_key_required
        .unwrap_or(preset.key_required || config.api_key_envar.is_some());

    let mut headers = HeaderMap::new();
    match config
        .api_key
        .as_deref()
        .filter(|key| !key.trim().is_empty())
        .or_else(|| env.get(key_source))
    {
        Some(key) => {
            secrets.add(key_source.trim_matches('`'), key.trim());
            let scheme = if preset.key_header == "authorization" {
                "Bearer "
            } else {
                ""
            };
            http::set_header(&mut headers, preset.key_header, &format!("{scheme}{key}"))?;
        }
        None if !required || has_credential => {}
        None if config.api_key_envar.is_some() => {
            env.required("apiKeyEnvar", key_source)?;
        }
        None => {
            return Err(Failure::config("there is no API key").hint(format!(
                "Set {}, or name another variable in `apiKeyEnvar`. \
                 For an endpoint that needs no key, set `apiKeyRequired: false`.",
                preset.key_variables[0]
            )));
        }
    }
    let from_env = || {
        env.get("OPENAI_ORGANIZATION")
            .filter(|_| preset.prefixes[0] == "openai")
    };
    if let Some(organization) = config.organization.as_deref().or_else(from_env) {
        http::set_header(&mut headers, "openai-organization", organization)?;
    }

    headers.extend(given);
    Ok(headers)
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
        let env = [("AZURE_API_HOST", "x.openai.azure.com")];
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
    fn an_id_with_no_model_is_refused() {
        for id in ["openai:chat", "ollama:completion:m", "antropic:m", "gpt-5"] {
            assert!(endpoint(id, &[]).is_err(), "{id}");
        }
    }
}
