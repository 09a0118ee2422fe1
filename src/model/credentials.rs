//! Which key a model's requests carry, and their other headers.

use reqwest::header::HeaderMap;

use super::route::ModelId;
use super::token::{Command, TokenSource};
use crate::failure::{Failure, Result};
use crate::http;
use crate::redact::Secrets;

/// `source` is a variable's name, or a config key in backticks.
pub enum Key<'a> {
    Fixed { value: &'a str, source: &'a str },
    Token(TokenSource),
    Missing { source: &'a str },
}

impl<'a> Key<'a> {
    /// What the config names comes first, then the vendor's variables, then the cloud's login.
    pub fn of(id: &ModelId<'a>, login: Option<TokenSource>) -> Self {
        let config = id.config;
        if let Some(value) = config
            .api_key
            .as_deref()
            .filter(|key| !key.trim().is_empty())
        {
            return Self::Fixed {
                value,
                source: "`apiKey`",
            };
        }
        if !config.api_key_command.is_empty() {
            let words = config.api_key_command.iter().map(|word| &**word);
            return Self::Token(TokenSource::Command(Command::new(words)));
        }
        let in_variable = |source: &'a str| {
            Some(Self::Fixed {
                value: id.env.get(source)?,
                source,
            })
        };
        if let Some(source) = config.api_key_envar.as_deref() {
            return in_variable(source).unwrap_or(Self::Missing { source });
        }

        let names_an_account = config.profile.is_some() || config.access_key_id.is_some();
        let reads_variables = config.use_default_api_key != Some(false)
            && config.api_key.is_none()
            && !names_an_account;
        let variables = id.preset.key_variables;
        let found = variables
            .iter()
            .filter(|_| reads_variables)
            .find_map(|name| in_variable(name));
        let mut given = config.headers.keys().chain(config.headers_envar.keys());
        let has_header = given.any(|name| {
            ["authorization", id.preset.key_header].contains(&name.to_lowercase().as_str())
        });
        let may_log_in = config.api_key_required != Some(false) && !has_header;
        found
            .or(login.filter(|_| may_log_in).map(Self::Token))
            .unwrap_or(Self::Missing {
                source: variables.first().unwrap_or(&"`apiKey`"),
            })
    }
}

pub fn headers(id: &ModelId, key: &Key, secrets: &Secrets) -> Result<HeaderMap> {
    let ModelId {
        preset,
        config,
        env,
        ..
    } = *id;
    let mut given = of_variables(id, secrets)?;
    given.extend(http::headers(env.credentials(
        "headers",
        &config.headers,
        &config.headers_envar,
        secrets,
    )?)?);
    let has_credential =
        given.contains_key(preset.key_header) || given.contains_key("authorization");
    let is_required = config
        .api_key_required
        .unwrap_or(preset.key_required || config.api_key_envar.is_some());

    let mut headers = HeaderMap::new();
    match key {
        Key::Fixed { value, source } => {
            secrets.add(source.trim_matches('`'), value.trim());
            let name = if *source == "ANTHROPIC_AUTH_TOKEN" {
                "authorization"
            } else {
                preset.key_header
            };
            set_key(&mut headers, name, value)?;
        }
        Key::Token(source) => source.add_secrets(secrets),
        Key::Missing { .. } if !is_required || has_credential => {}
        Key::Missing { source } if config.api_key_envar.is_some() => {
            env.required("apiKeyEnvar", source)?;
        }
        Key::Missing { source } => {
            return Err(Failure::config("there is no API key").hint(format!(
                "Set {source}, or name another variable in `apiKeyEnvar`. {}\
                 For an endpoint that needs no key, set `apiKeyRequired: false`.",
                preset.login_advice
            )));
        }
    }
    if let Some(organization) = &config.organization {
        http::set_default_header(&mut given, "openai-organization", organization)?;
    } else if let (Some(organization), "openai") = (env.get("OPENAI_ORGANIZATION"), preset.vendor())
    {
        http::set_default_header(&mut given, "openai-organization", organization)?;
    }
    headers.extend(given);
    Ok(headers)
}

/// Anthropic's SDK takes more headers from a variable, one a line.
fn of_variables(id: &ModelId, secrets: &Secrets) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let lines = id
        .env
        .get("ANTHROPIC_CUSTOM_HEADERS")
        .filter(|_| id.preset.vendor() == "anthropic");
    for (name, value) in lines
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once(':'))
    {
        secrets.add_named(name.trim(), value.trim());
        http::set_header(&mut headers, name.trim(), value)?;
    }
    Ok(headers)
}

pub fn set_key(headers: &mut HeaderMap, name: &str, key: &str) -> Result<()> {
    let scheme = if name == "authorization" {
        "Bearer "
    } else {
        ""
    };
    http::set_header(headers, name, &format!("{scheme}{key}"))
}
