//! An example MCP server: a small lending library on embedded data.

mod library;
mod params;
mod roles;
mod server;

use std::sync::Arc;

use anyhow::Context;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use clap::Parser;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use roles::{Role, Tokens};
use server::Server;

/// A lending library as an MCP server, over stdio unless --http is given.
#[derive(Parser)]
struct Args {
    /// Serve Streamable HTTP at http://127.0.0.1:PORT/mcp, with bearer tokens. 0 takes any free port
    #[arg(long, value_name = "PORT")]
    http: Option<u16>,
    /// Over stdio, the caller's token [default: a member]
    #[arg(long, env = "LIBRARY_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    tokens: Tokens,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Args {
        http,
        token,
        tokens,
    } = Args::parse();
    if let Some(port) = http {
        return serve_http(port, tokens).await;
    }
    let role = token
        .map_or(Some(Role::Member), |token| tokens.role_of(&token))
        .context("LIBRARY_TOKEN is neither a member's nor a librarian's")?;
    Server::new(role, Arc::default())
        .serve(rmcp::transport::stdio())
        .await?
        .waiting()
        .await?;
    Ok(())
}

async fn serve_http(port: u16, tokens: Tokens) -> anyhow::Result<()> {
    let common = Arc::default();
    let new_server = move || Ok(Server::new(Role::Member, Arc::clone(&common)));
    let service = StreamableHttpService::new(
        new_server,
        Arc::new(LocalSessionManager::default()),
        StreamableHttpServerConfig::default(),
    );
    let app = axum::Router::new()
        .nest_service("/mcp", service)
        .layer(middleware::from_fn_with_state(tokens, authenticate));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    println!("http://{}/mcp", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

async fn authenticate(State(tokens): State<Tokens>, mut request: Request, next: Next) -> Response {
    let token = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let Some(role) = token.and_then(|token| tokens.role_of(token)) else {
        return (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, "Bearer")],
            "unknown token",
        )
            .into_response();
    };
    request.extensions_mut().insert(role);
    next.run(request).await
}
