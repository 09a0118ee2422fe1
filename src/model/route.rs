//! From a model id to the API that serves it, and its address.

use url::Url;

use super::dialect::Api;
use super::presets::{PRESETS, Preset};
use super::token::TokenSource;
use crate::config::{Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::{http, text};

pub struct Route {
    pub api: Api,
    /// The API's name for the model.
    pub model: String,
    pub url: Url,
    /// `None` where replies cannot be streamed in the API's usual form.
    pub stream_url: Option<Url>,
    /// A cloud that serves Anthropic's API has the model in the URL, and this version in the body.
    pub anthropic_version: Option<String>,
    /// Where tokens come from when there is no API key.
    pub login: Option<TokenSource>,
    /// What a live request would lack. A replay goes without it.
    pub missing: Option<Failure>,
}

/// A model id taken apart, with all that it is read against.
pub struct ModelId<'a> {
    pub whole: &'a str,
    pub preset: &'static Preset,
    /// The words between the prefix and the model, such as `chat`, or nothing.
    pub kind: &'static str,
    /// The API that `kind` names.
    pub api: Option<Api>,
    pub model: &'a str,
    pub config: &'a ModelConfig,
    pub env: &'a Env,
}

/// promptfoo's ids for programs that have a loop of their own.
const AGENTS: &str = "claude-agent-sdk claude-code codex codex-sdk codex-app-server codex-desktop \
    agents chatkit foundry-agent opencode bedrock-agent";

/// promptfoo's words for APIs that a vendor may lack, or that call no tools.
const OTHER_APIS: &str = "chat responses messages completion assistant embedding embeddings image \
    video voice realtime live moderation transcription interactions kb knowledge-base runtime";

impl<'a> ModelId<'a> {
    pub fn new(config: &'a ModelConfig, env: &'a Env) -> Result<Self> {
        let whole = config.model.as_deref().ok_or_else(|| {
            Failure::config("`model` is missing").hint(
                "Add one to the provider's config, such as `model: anthropic:claude-haiku-4-5`.",
            )
        })?;
        let (prefix, rest) = whole.split_once(':').unwrap_or((whole, ""));
        let first_word = rest.split(':').next().unwrap_or_default();
        // A gateway or Ollama may well have a model of such a name.
        let has_agents = ["openai", "anthropic", "azure", "bedrock"].contains(&prefix);
        if text::is_among(AGENTS, prefix) || (has_agents && text::is_among(AGENTS, first_word)) {
            return Err(Failure::config(format!(
                "`{whole}` is a client with its own tool loop, not a model"
            ))
            .hint(
                "`model` takes a model's id, such as `anthropic:claude-haiku-4-5`. \
                 To test through such a program, add `client: claude-code`, `codex`, `gemini-cli` or `opencode`.",
            ));
        }

        let preset = PRESETS.iter().find(|preset| preset.prefixes.contains(&prefix)).ok_or_else(|| {
            Failure::config(format!("the model `{whole}` starts with no known provider")).hint(format!(
                "{} Any other OpenAI-compatible endpoint is `openai:chat:MODEL` with `apiBaseUrl`.",
                text::suggest(prefix, PRESETS.iter().map(Preset::vendor))
            ))
        })?;
        let named = preset.apis.iter().find_map(|(kind, api)| {
            Some((
                *kind,
                Some(*api),
                rest.strip_prefix(kind)?.strip_prefix(':')?,
            ))
        });
        let (kind, api, model) = named.unwrap_or(("", None, rest));
        if model.is_empty() || (api.is_none() && text::is_among(OTHER_APIS, first_word)) {
            let forms: Vec<_> = preset
                .apis
                .iter()
                .map(|(kind, _)| format!("`{prefix}:{kind}:MODEL`"))
                .collect();
            return Err(
                Failure::config(format!("`{whole}` names no model that can call tools"))
                    .hint(format!("Write {}.", forms.join(" or "))),
            );
        }
        Ok(Self {
            whole,
            preset,
            kind,
            api,
            model,
            config,
            env,
        })
    }

    /// The address in the config or in the vendor's variables.
    pub fn custom_base(&self) -> Option<String> {
        let host_path = self.preset.host_path;
        let from_host = |host: &str| {
            let scheme = if host.contains("://") { "" } else { "https://" };
            format!("{scheme}{}{host_path}", host.trim_end_matches('/'))
        };
        if let Some(host) = &self.config.api_host {
            return Some(from_host(host));
        }
        if let Some(url) = self
            .config
            .api_base_url
            .as_ref()
            .or(self.config.endpoint.as_ref())
        {
            return Some(url.clone());
        }
        self.preset.url_variables.iter().find_map(|name| {
            let value = self.env.get(name)?;
            // Google's variable names the root of its own API, and the compatible one lies below.
            let is_root =
                *name == "GOOGLE_API_BASE_URL" && !value.trim_end_matches('/').ends_with("/openai");
            Some(if name.ends_with("HOST") || is_root {
                from_host(value)
            } else {
                value.to_owned()
            })
        })
    }

    /// The custom address, or else `usual`.
    pub fn base_or(&self, usual: &str) -> Result<Url> {
        let base = self.custom_base().unwrap_or_else(|| usual.to_owned());
        if base.is_empty() {
            return Err(
                Failure::config(format!("{} has no address", self.whole)).hint(format!(
                    "Set `apiHost` or `apiBaseUrl`, or {}.",
                    text::list(self.preset.url_variables, 9)
                )),
            );
        }
        http::parse_url("apiBaseUrl", &base)
    }

    /// A setting from the config, or else from the first of these variables that is set.
    pub fn setting(&self, given: Option<&'a str>, variables: &[&str]) -> Option<&'a str> {
        given.or_else(|| variables.iter().find_map(|name| self.env.get(name)))
    }

    /// A cloud's region. It becomes part of a host's name, which the credentials are sent to.
    pub fn region(&self, variables: &[&str], usual: &'a str) -> Result<&'a str> {
        let region = self
            .setting(self.config.region.as_deref(), variables)
            .unwrap_or(usual);
        if !region
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        {
            return Err(Failure::config(format!("`{region}` is not a region"))
                .hint(format!("Give `region` a name such as {usual}.")));
        }
        Ok(region)
    }
}

impl Route {
    pub fn at(api: Api, model: &str, url: Url) -> Self {
        Self {
            api,
            model: model.to_owned(),
            stream_url: Some(url.clone()),
            url,
            anthropic_version: None,
            login: None,
            missing: None,
        }
    }

    /// At the API's usual path below `base`.
    pub fn below(api: Api, model: &str, base: &Url) -> Self {
        Self::at(api, model, with_path(base, |base| api.path(base)))
    }

    /// For a vendor that serves its API the usual way.
    pub fn direct(id: &ModelId) -> Result<Self> {
        let vendor = id.preset.vendor();
        let is_openai_itself = vendor == "openai" && id.custom_base().is_none();
        let usual = if is_openai_itself {
            Api::Responses
        } else {
            id.preset.apis[0].1
        };
        let mut base = id.base_or(id.preset.base_url)?;
        match id.config.api_version.as_deref() {
            Some(version) if vendor == "google" => {
                base = with_path(&base, |path| {
                    path.replace("/v1beta/", &format!("/{version}/"))
                });
            }
            Some(version) => {
                base.query_pairs_mut().append_pair("api-version", version);
            }
            None => {}
        }
        Ok(Self::below(id.api.unwrap_or(usual), id.model, &base))
    }
}

/// `change` is given the path without a final slash.
pub fn with_path(base: &Url, change: impl Fn(&str) -> String) -> Url {
    let mut url = base.clone();
    url.set_path(&change(base.path().trim_end_matches('/')));
    url
}
