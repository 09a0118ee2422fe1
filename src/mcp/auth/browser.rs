//! The OAuth authorization code flow, with the redirect caught on loopback.

use std::path::PathBuf;
use std::time::Duration;

use futures::stream::{FuturesUnordered, StreamExt};
use rmcp::transport::auth::{
    AuthError, AuthorizationRequest, AuthorizationSession, WWWAuthenticateParams,
};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::token::{self, OAuthClient, Stored, Token};
use crate::config::Env;
use crate::failure::{Failure, Result, with_causes};
use crate::{http, json};

const CLIENT_NAME: &str = "promptfoo-mcp-eval";
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Options {
    /// Added to those that the server asks for and those granted before.
    pub scopes: Vec<String>,
    /// A registered client's id, or the URL of a client metadata document.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// 0 takes any free port.
    pub port: u16,
}

/// Logs in, and returns the file that now holds the tokens. `open` shows the user a URL.
pub async fn log_in(
    server: &Url,
    options: Options,
    env: &Env,
    open: impl FnOnce(&str),
) -> Result<PathBuf> {
    let client = http::client(env)?;
    let path = Stored::path(server, env)?;
    let challenge = challenge(server, &client).await?;
    let (mut manager, metadata) = token::discover(server, &client, challenge.as_deref()).await?;
    let listener = TcpListener::bind(("127.0.0.1", options.port))
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = listener.map_err(|error| {
        Failure::config(format!("cannot listen for the redirect: {error}"))
            .hint("Choose another --port.")
    })?;
    let redirect = format!("http://{address}/callback");

    let asked =
        challenge.and_then(|challenge| WWWAuthenticateParams::parse(&challenge, server).scope);
    let mut scopes = match asked {
        Some(asked) => asked.split_whitespace().map(str::to_owned).collect(),
        None if options.scopes.is_empty() => manager.select_initial_scopes(&[]).await,
        None => Vec::new(),
    };
    let earlier = Stored::read(&path)
        .ok()
        .filter(|_| !options.scopes.is_empty())
        .map(|stored| stored.scopes);
    for scope in earlier.into_iter().flatten().chain(options.scopes) {
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }

    let (id, secret) = match options.client_id {
        Some(id) => (id, options.client_secret),
        None => {
            let registered = manager
                .register_client(
                    CLIENT_NAME,
                    &redirect,
                    &scopes.iter().map(String::as_str).collect::<Vec<_>>(),
                )
                .await;
            let registered = registered.map_err(|error| {
                refused(&error).hint("Register a client there, and pass --client-id.")
            })?;
            (registered.client_id, registered.client_secret)
        }
    };
    let mut request = AuthorizationRequest::new(&redirect)
        .with_scopes(scopes.clone())
        .with_preregistered_client(&id);
    if let Some(secret) = &secret {
        request = request.with_client_secret(secret);
    }
    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, error)| refused(&error))?;
    let page = http::parse_url("authorization_endpoint", session.get_authorization_url())?;
    let parameter = |url: &Url, key: &str| {
        url.query_pairs()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.into_owned())
    };
    open(page.as_str());

    let is_ours = |url: &Url| {
        url.path() == "/callback" && parameter(url, "state") == parameter(&page, "state")
    };
    let callback = tokio::time::timeout(PATIENCE, wait_for(listener, &redirect, is_ours))
        .await
        .map_err(|_| {
            Failure::config("the browser did not come back within five minutes")
                .hint("Run the command again, and open the address on this machine.")
        })?;
    if let Some(error) = parameter(&callback, "error") {
        let description = parameter(&callback, "error_description").unwrap_or_default();
        return Err(
            Failure::config(format!("the login was refused: {error} {description}"))
                .hint("Run the command again, and approve the request."),
        );
    }
    let reply = session
        .handle_callback_url(callback.as_str())
        .await
        .map_err(|error| refused(&error))?;
    let token = Token::read(&json::to_value(reply))
        .ok_or_else(|| Failure::server("the token endpoint gave no access token"))?;
    let client = OAuthClient {
        id: Some(id),
        secret,
        ..OAuthClient::default()
    }
    .at(&metadata, server)?;
    let client = OAuthClient {
        resource: parameter(&page, "resource"),
        ..client
    };
    Stored {
        version: Stored::VERSION,
        server: http::public(server),
        client,
        scopes,
        token,
    }
    .write(&path)?;
    Ok(path)
}

fn refused(error: &AuthError) -> Failure {
    Failure::server(format!(
        "the authorization server refused: {}",
        with_causes(error)
    ))
}

/// The server's `WWW-Authenticate` header, which says where to log in and for which scopes.
async fn challenge(server: &Url, client: &reqwest::Client) -> Result<Option<String>> {
    let request = client
        .post(server.clone())
        .header("accept", "application/json, text/event-stream")
        .timeout(Duration::from_secs(30));
    let response = request
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
        .send()
        .await
        .map_err(|error| {
            Failure::server(format!(
                "cannot reach {}: {}",
                http::public(server),
                http::cause(&error)
            ))
            .hint("Start the server, or correct the URL.")
        })?;
    Ok(http::header(response.headers(), "www-authenticate").map(str::to_owned))
}

/// Browsers open spare connections and ask for icons, so each connection is read on its own.
async fn wait_for(listener: TcpListener, base: &str, is_ours: impl Fn(&Url) -> bool) -> Url {
    let mut visits = FuturesUnordered::new();
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => visits.push(visit(stream, base, &is_ours)),
            Some(found) = visits.next() => if let Some(url) = found { return url },
            else => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn visit(mut stream: TcpStream, base: &str, is_ours: impl Fn(&Url) -> bool) -> Option<Url> {
    let mut lines = BufReader::new((&mut stream).take(64 << 10)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let url = Url::parse(base)
        .ok()?
        .join(first.split(' ').nth(1)?)
        .ok()
        .filter(is_ours);
    let (status, text) = if url.is_some() {
        (
            "200 OK",
            "You can close this tab and return to the terminal.",
        )
    } else {
        ("404 Not Found", "")
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{text}",
        text.len()
    );
    // The code has arrived whether or not the browser hears back.
    let _ = stream.write_all(response.as_bytes()).await;
    url
}
