//! How we prove who we are to an HTTP server.

pub mod browser;
mod token;

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Client;
use reqwest::header::HeaderMap;
use serde::Serialize;
use tokio::sync::Mutex;
use url::Url;

use crate::config::{Auth, AuthKind, Env, Grant, Placement, Text};
use crate::failure::{Failure, Result};
use crate::redact::Secrets;
use crate::{http, json};
use token::{OAuthClient, Stored, Token};

/// The `auth` key, resolved.
#[derive(Clone, Serialize)]
pub enum Login {
    None,
    /// `source` says where the value came from, for errors.
    Header {
        name: String,
        value: String,
        source: String,
    },
    Query {
        name: String,
        value: String,
        source: String,
    },
    Grant {
        client: OAuthClient,
        form: Vec<(String, String)>,
    },
    /// The file that `login` wrote.
    Stored(PathBuf),
}

impl Login {
    /// With no `auth` and no Authorization header, tokens from `login` are used if there are any.
    pub fn new(
        auth: Option<&Auth>,
        has_header: bool,
        url: &Url,
        env: &Env,
        secrets: &Secrets,
    ) -> Result<Self> {
        let Some(auth) = auth else {
            let stored = Stored::path(url, env)
                .ok()
                .filter(|path| !has_header && path.exists());
            return Ok(stored.map_or(Self::None, Self::Stored));
        };
        let optional = |key: &str, value: &Option<Text>, variable: &Option<String>| {
            env.either(&format!("auth.{key}"), value, variable)
        };
        let required = |key: &str, value: &Option<Text>, variable: &Option<String>| {
            optional(key, value, variable)?
                .filter(|value| !value.trim().is_empty())
                .ok_or_else(|| {
                    Failure::config(format!("this type of `auth` needs `{key}`")).hint(format!(
                        "Give `{key}Envar`, the name of a variable that holds it."
                    ))
                })
        };
        let secret = |key: &str,
                      value: &Option<Text>,
                      variable: &Option<String>|
         -> Result<(String, String)> {
            let source = variable.clone().unwrap_or_else(|| format!("auth.{key}"));
            let value = required(key, value, variable)?;
            secrets.add(&source, value.trim());
            Ok((value, source))
        };
        let username = || required("username", &auth.username, &auth.username_envar);
        let password = || secret("password", &auth.password, &auth.password_envar);
        let authorization = |value, source| Self::Header {
            name: "authorization".into(),
            value,
            source,
        };
        Ok(match auth.kind {
            AuthKind::None => Self::None,
            AuthKind::Bearer => secret("token", &auth.token, &auth.token_envar)
                .map(|(token, source)| authorization(format!("Bearer {token}"), source))?,
            AuthKind::Basic => {
                let (password, source) = password()?;
                let encoded = STANDARD.encode(format!("{}:{password}", username()?));
                secrets.add("auth.basic", &encoded);
                authorization(format!("Basic {encoded}"), source)
            }
            AuthKind::ApiKey => {
                let (value, source) = secret("value", &auth.value, &auth.value_envar)?;
                let name = auth.key_name.clone().unwrap_or_else(|| "X-API-Key".into());
                if auth.placement == Some(Placement::Query) {
                    Self::Query {
                        name,
                        value,
                        source,
                    }
                } else {
                    Self::Header {
                        name,
                        value,
                        source,
                    }
                }
            }
            AuthKind::Oauth => {
                let id = optional("clientId", &auth.client_id, &auth.client_id_envar)?;
                if id.is_none() && auth.grant_type.is_none() {
                    return Ok(Self::Stored(Stored::path(url, env)?));
                }
                let mut form = match auth.grant_type {
                    Some(Grant::Password) => vec![
                        ("grant_type", "password".into()),
                        ("username", username()?),
                        ("password", password()?.0),
                    ],
                    _ => vec![("grant_type", "client_credentials".into())],
                };
                let scopes = auth
                    .scopes
                    .as_ref()
                    .map(json::strings)
                    .unwrap_or_default()
                    .join(" ")
                    .replace(',', " ");
                form.extend((!scopes.is_empty()).then_some(("scope", scopes)));
                let has_secret = auth.client_secret.is_some() || auth.client_secret_envar.is_some();
                let client = OAuthClient {
                    id,
                    secret: has_secret
                        .then(|| {
                            secret(
                                "clientSecret",
                                &auth.client_secret,
                                &auth.client_secret_envar,
                            )
                        })
                        .transpose()?
                        .map(|(value, _)| value),
                    token_url: auth
                        .token_url
                        .as_deref()
                        .map(|url| http::parse_url("auth.tokenUrl", url))
                        .transpose()?,
                    ..OAuthClient::default()
                };
                Self::Grant {
                    client,
                    form: form
                        .into_iter()
                        .map(|(key, value)| (key.to_owned(), value))
                        .collect(),
                }
            }
        })
    }

    /// What to do when the server refuses these credentials.
    pub fn advice(&self, url: &Url) -> String {
        let login = format!("promptfoo-mcp-eval login {}", http::public(url));
        match self {
            Self::None => format!(
                "Add credentials, such as `auth: {{type: bearer, tokenEnvar: \
                 MCP_TOKEN}}`, or run `{login}`."
            ),
            Self::Header { source, .. } | Self::Query { source, .. } => {
                format!("Check the token or password in {source}.")
            }
            Self::Grant { .. } => "Check the OAuth client and its `scopes`.".into(),
            Self::Stored(_) => format!("Run `{login}` again."),
        }
    }
}

/// A login and its current token, shared by the tests that use it.
pub struct Credentials {
    login: Login,
    server: Url,
    client: Client,
    secrets: Secrets,
    token: Mutex<Option<Token>>,
}

impl Credentials {
    pub fn new(login: Login, server: Url, client: Client, secrets: Secrets) -> Self {
        Self {
            login,
            server,
            client,
            secrets,
            token: Mutex::default(),
        }
    }

    /// Puts the credentials on a request. Returns the token when it is one that can be renewed;
    /// pass that as `refused` to get another.
    pub async fn apply(
        &self,
        url: &mut Url,
        headers: &mut HeaderMap,
        refused: Option<&str>,
    ) -> Result<Option<String>> {
        match &self.login {
            Login::None => {}
            Login::Header { name, value, .. } => http::set_header(headers, name, value)?,
            Login::Query { name, value, .. } => {
                url.query_pairs_mut().append_pair(name, value);
            }
            Login::Grant { .. } | Login::Stored(_) => {
                let token = self.access_token(refused).await?;
                http::set_header(headers, "authorization", &format!("Bearer {token}"))?;
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    async fn access_token(&self, refused: Option<&str>) -> Result<String> {
        let usable = |token: &Token| token.is_fresh() && refused != Some(&token.access_token);
        let mut current = self.token.lock().await;
        if let Some(token) = current.as_ref().filter(|token| usable(token)) {
            return Ok(token.access_token.clone());
        }
        let token = match &self.login {
            Login::Grant { client, form } => {
                let client = client.with_endpoint(&self.server, &self.client).await?;
                let refreshed = match current.as_ref() {
                    Some(old) => client.refresh(old, &self.client).await.ok(),
                    None => None,
                };
                match refreshed {
                    Some(token) => Ok(token),
                    None => client.request(form.clone(), &self.client).await,
                }
            }
            Login::Stored(path) => Stored::current(path, &self.client, &self.secrets, usable).await,
            _ => unreachable!("only OAuth has tokens"),
        };
        let token = token.map_err(|failure| {
            if failure.hint.is_some() {
                failure
            } else {
                failure.hint(self.login.advice(&self.server))
            }
        })?;
        token.tell(&self.secrets);
        Ok(current.insert(token).access_token.clone())
    }
}
