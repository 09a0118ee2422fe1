//! OAuth tokens: getting, refreshing and keeping them.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::Client;
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::config::Env;
use crate::failure::{Failure, Result, with_causes};
use crate::files::{self, Readers};
use crate::redact::Secrets;
use crate::{http, json, runtime::deadline};

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// Seconds since 1970. It is set a little early, so that no token expires on its way.
    pub renew_at: Option<u64>,
}

fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

impl Token {
    /// From a token endpoint's reply.
    pub fn read(reply: &Value) -> Option<Self> {
        let lifetime = json::as_text(&reply["expires_in"]).parse::<u64>().ok();
        Some(Self {
            access_token: reply["access_token"].as_str()?.to_owned(),
            refresh_token: reply["refresh_token"].as_str().map(str::to_owned),
            renew_at: lifetime
                .map(|seconds| now().saturating_add(seconds - (seconds / 10).min(30))),
        })
    }

    pub fn is_fresh(&self) -> bool {
        self.renew_at.is_none_or(|at| now() < at)
    }

    pub fn tell(&self, secrets: &Secrets) {
        secrets.add("access_token", &self.access_token);
        if let Some(token) = &self.refresh_token {
            secrets.add("refresh_token", token);
        }
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: Option<String>,
    pub secret: Option<String>,
    pub token_url: Option<Url>,
    /// The server that tokens are for (RFC 8707). It is sent only to an endpoint that the server
    /// named.
    pub resource: Option<String>,
    /// Try HTTP Basic before putting the secret in the form.
    pub prefers_basic: bool,
}

/// Asks the MCP server where its authorization server is.
pub async fn discover(
    server: &Url,
    http: &Client,
    challenge: Option<&str>,
) -> Result<(AuthorizationManager, AuthorizationMetadata)> {
    let find = async {
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(server.clone()).await?;
        manager.with_client(http.clone())?;
        let metadata = manager
            .resolve_metadata_from_challenge(challenge)
            .await?
            .metadata;
        manager.set_metadata(metadata.clone());
        Ok::<_, rmcp::transport::auth::AuthError>((manager, metadata))
    };
    let why = match deadline::within(Duration::from_secs(60), find).await {
        Some(Ok(found)) => return Ok(found),
        Some(Err(error)) => with_causes(&error),
        None => "no answer within 60 s".into(),
    };
    Err(Failure::server(format!(
        "cannot find the authorization server of {}: {why}",
        http::public(server)
    ))
    .hint("Check the server's OAuth metadata, or give `auth.tokenUrl`."))
}

impl OAuthClient {
    pub async fn with_endpoint(&self, server: &Url, http: &Client) -> Result<Self> {
        match self.token_url {
            Some(_) => Ok(self.clone()),
            None => self
                .clone()
                .at(&discover(server, http, None).await?.1, server),
        }
    }

    pub fn at(self, metadata: &AuthorizationMetadata, server: &Url) -> Result<Self> {
        let methods = metadata
            .additional_fields
            .get("token_endpoint_auth_methods_supported");
        Ok(Self {
            token_url: Some(http::parse_url("token_endpoint", &metadata.token_endpoint)?),
            resource: Some(http::public(server)),
            prefers_basic: methods
                .is_none_or(|methods| json::strings(methods).contains(&"client_secret_basic")),
            ..self
        })
    }

    pub async fn refresh(&self, old: &Token, http: &Client) -> Result<Token> {
        let refresh_token = old.refresh_token.clone().ok_or_else(|| {
            Failure::config("the token has expired, and came with no refresh token")
        })?;
        let form = vec![
            ("grant_type".into(), "refresh_token".into()),
            ("refresh_token".into(), refresh_token.clone()),
        ];
        let token = self.request(form, http).await?;
        Ok(Token {
            refresh_token: token.refresh_token.or(Some(refresh_token)),
            ..token
        })
    }

    pub async fn request(&self, mut form: Vec<(String, String)>, http: &Client) -> Result<Token> {
        let url = self
            .token_url
            .clone()
            .ok_or_else(|| Failure::config("there is no token endpoint"))?;
        let place = format!("the token endpoint {}", http::public(&url));
        form.extend(
            self.resource
                .clone()
                .map(|resource| ("resource".into(), resource)),
        );
        let mut basic = self.prefers_basic;
        loop {
            let mut request = http.post(url.clone()).header("accept", "application/json");
            let mut form = form.clone();
            match (&self.id, &self.secret) {
                (Some(id), Some(secret)) if basic => {
                    let encode = |text: &str| {
                        url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
                    };
                    request = request.basic_auth(encode(id), Some(encode(secret)));
                }
                (id, secret) => {
                    form.extend(id.clone().map(|id| ("client_id".into(), id)));
                    form.extend(
                        secret
                            .clone()
                            .map(|secret| ("client_secret".into(), secret)),
                    );
                }
            }
            let exchange = async {
                let response = request
                    .form(&form)
                    .send()
                    .await
                    .map_err(|error| http::cause(&error))?;
                Ok((
                    response.status(),
                    http::body(response)
                        .await
                        .map_err(|error| error.to_string())?,
                ))
            };
            let answer = deadline::within(Duration::from_secs(30), exchange).await;
            let (status, body) = answer
                .unwrap_or_else(|| Err("no answer within 30 s".to_owned()))
                .map_err(|why| {
                    Failure::server(format!("cannot reach {place}: {why}"))
                        .hint("Check `auth.tokenUrl` and the network.")
                })?;
            let reply = json::parse(&body).unwrap_or_default();
            if let Some(token) = Token::read(&reply).filter(|_| status.is_success()) {
                return Ok(token);
            }
            // Endpoints differ in where they want a client's secret, and many do not say.
            if basic == self.prefers_basic
                && self.secret.is_some()
                && (status == 401 || reply["error"] == "invalid_client")
            {
                basic = !basic;
                continue;
            }
            let said = format!(
                "{} {}",
                json::str_of(&reply["error"]),
                json::str_of(&reply["error_description"])
            );
            let message = format!("{place} gave no token (HTTP {status}): {}", said.trim());
            return Err(if status.is_server_error() {
                Failure::server(message).hint("Try again when it is back.")
            } else {
                Failure::config(message)
            });
        }
    }
}

/// What `login` keeps for one server.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub version: u32,
    pub server: String,
    pub client: OAuthClient,
    pub scopes: Vec<String>,
    pub token: Token,
}

impl Stored {
    pub const VERSION: u32 = 1;

    pub fn path(server: &Url, env: &Env) -> Result<PathBuf> {
        let home = env
            .get("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(dirs::config_dir);
        let home = home.ok_or_else(|| {
            Failure::config("there is no folder to keep tokens in").hint("Set XDG_CONFIG_HOME.")
        })?;
        Ok(home.join("promptfoo-mcp-eval").join(format!(
            "login-{}.json",
            json::digest(http::public(server).trim_end_matches('/'))
        )))
    }

    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Failure::config("nobody has logged in to this server"));
        }
        let stored = serde_json::from_value::<Self>(files::read_data(path)?)
            .ok()
            .filter(|stored| stored.version == Self::VERSION);
        stored.ok_or_else(|| {
            Failure::config(format!(
                "{} is not a login that this release can read",
                path.display()
            ))
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_json(path, self, Readers::Owner)
    }

    /// The stored token, refreshed if need be. A refresh token may work only once, so providers
    /// take turns, and each reads what the last one wrote.
    pub async fn current(
        path: &Path,
        http: &Client,
        secrets: &Secrets,
        usable: impl Fn(&Token) -> bool,
    ) -> Result<Token> {
        static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = TURN.lock().await;
        let mut stored = Self::read(path)?;
        stored.token.tell(secrets);
        if let Some(secret) = &stored.client.secret {
            secrets.add("client_secret", secret);
        }
        if !usable(&stored.token) {
            stored.token = stored.client.refresh(&stored.token, http).await?;
            stored.write(path)?;
        }
        Ok(stored.token)
    }
}
