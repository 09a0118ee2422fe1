//! Credentials that expire: where they come from, and getting a new one when an API refuses the last.

mod aws;
mod command;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use reqwest::Client;
use serde::Serialize;
use tokio::sync::Mutex;
use url::Url;

pub use aws::{AwsKeys, AwsLogin};
pub use command::Command;

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::redact::Secrets;
use crate::{http, json};

#[derive(Clone, Serialize)]
pub enum TokenSource {
    Command(Command),
    /// A service principal of Microsoft's Entra ID.
    Entra {
        url: Url,
        client_id: String,
        secret: String,
        scope: String,
    },
    Bedrock {
        region: String,
        login: AwsLogin,
    },
}

/// The last token of each source. Tests wait for one another here, so a command runs once for all.
#[derive(Default)]
pub struct TokenCache(Mutex<HashMap<String, String>>);

pub struct Login<'a> {
    pub source: &'a TokenSource,
    pub cache: &'a TokenCache,
    pub client: &'a Client,
    /// Where a command runs.
    pub folder: &'a Path,
    pub env: &'a Env,
    pub secrets: &'a Secrets,
}

impl TokenSource {
    /// What to check when its token is refused.
    pub fn describe(&self) -> String {
        match self {
            Self::Command(command)
            | Self::Bedrock {
                login: AwsLogin::Command(command),
                ..
            } => {
                format!("the login of `{}`", command.program())
            }
            Self::Entra { client_id, .. } => format!("the service principal {client_id}"),
            Self::Bedrock { .. } => "the AWS access key".into(),
        }
    }

    /// Makes known what was given in the config.
    pub fn add_secrets(&self, secrets: &Secrets) {
        match self {
            Self::Entra { secret, .. } => secrets.add("AZURE_CLIENT_SECRET", secret),
            Self::Bedrock {
                login: AwsLogin::Keys(keys),
                ..
            } => {
                secrets.add("AWS_SECRET_ACCESS_KEY", &keys.secret_access_key);
            }
            _ => {}
        }
    }
}

impl Login<'_> {
    /// The last token, unless that is the one that was `refused`.
    pub async fn token(&self, refused: Option<&str>) -> Result<String> {
        // A suite's `env:` may give each column another account for the same command.
        let key = json::digest((self.source, self.folder, Vec::from_iter(self.env.iter())));
        let mut known = self.cache.0.lock().await;
        if let Some(token) = known
            .get(&key)
            .filter(|token| Some(token.as_str()) != refused)
        {
            return Ok(token.clone());
        }
        let token = self.fetch().await?;
        // What was printed may hold a token among other words, so it is not shown.
        if token.is_empty() || token.contains(char::is_whitespace) {
            return Err(Failure::config(format!(
                "{} gave no token, or more than a token",
                self.source.describe()
            ))
            .hint("A command must print the token alone, on one line."));
        }
        self.secrets.add("token", &token);
        known.insert(key, token.clone());
        Ok(token)
    }

    async fn fetch(&self) -> Result<String> {
        match self.source {
            TokenSource::Command(command) => command.run(self.folder, self.env).await,
            TokenSource::Entra {
                url,
                client_id,
                secret,
                scope,
            } => {
                let form = [
                    ("grant_type", "client_credentials"),
                    ("client_id", client_id),
                    ("client_secret", secret),
                    ("scope", scope),
                ];
                self.ask_entra(url, &form).await
            }
            TokenSource::Bedrock {
                region,
                login: AwsLogin::Keys(keys),
            } => aws::bedrock_key(keys.clone(), region),
            TokenSource::Bedrock {
                region,
                login: AwsLogin::Command(command),
            } => {
                let printed = command.run(self.folder, self.env).await?;
                let keys = serde_json::from_str(&printed).map_err(|_| {
                    Failure::config("`aws configure export-credentials` printed no keys")
                        .hint("Upgrade to version 2 of the AWS CLI.")
                })?;
                aws::bedrock_key(keys, region)
            }
        }
    }

    async fn ask_entra(&self, url: &Url, form: &[(&str, &str)]) -> Result<String> {
        let address = http::public(url);
        let unreachable = |why: String| {
            Failure::api(format!("cannot get a token from {address}: {why}"))
                .hint("Check `azureAuthorityHost` and the network.")
        };
        let request = self
            .client
            .post(url.clone())
            .form(form)
            .timeout(Duration::from_secs(60));
        let response = request
            .send()
            .await
            .map_err(|error| unreachable(http::cause(&error)))?;
        let status = response.status();
        let text = http::body(response)
            .await
            .map_err(|error| unreachable(error.to_string()))?;
        let reply = json::parse(&text).unwrap_or_default();
        match (
            reply["access_token"].as_str(),
            reply["error_description"].as_str(),
        ) {
            (Some(token), _) => Ok(token.to_owned()),
            (None, Some(why)) if status.is_client_error() => {
                Err(Failure::config(format!("Entra ID gave no token: {why}"))
                    .hint("Check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET."))
            }
            _ => Err(unreachable(format!("HTTP {status}"))),
        }
    }
}
