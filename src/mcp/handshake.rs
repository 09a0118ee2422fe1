//! Opens a connection, in whichever protocol version and transport the server speaks.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};

use super::auth::Credentials;
use super::client::Client;
use super::connection::Connection;
use super::explain;
use super::spec::{Spec, Target};
use super::transport::stdio::{self, Process};
use super::transport::{Inbox, Problem, Remote, sse, streamable};
use crate::deadline::overdue;
use crate::failure::{Failure, Result, with_causes};
use crate::secrets::Secrets;

/// Starting a process takes longer than a call, so a short `mcp.timeout` does not apply to it in full.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
/// After this long, rmcp has given up on the probe and tried `initialize` itself.
const PROBE_OVER: Duration = Duration::from_secs(15);

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Way {
    /// `server/discover` of 2026-07-28, then `initialize`.
    #[default]
    Probe,
    /// The same, for a server that is known to have no sessions.
    Stateless,
    Initialize,
    /// `initialize`, over HTTP+SSE.
    Sse,
}

pub struct Handshake<'a> {
    pub spec: &'a Arc<Spec>,
    pub credentials: Option<Arc<Credentials>>,
    pub secrets: &'a Secrets,
    pub timeout: Duration,
    pub wants_session: bool,
}

struct Setback {
    failure: Failure,
    /// What might still work.
    next: Option<Way>,
}

impl Handshake<'_> {
    /// The connection, and the way to try first next time.
    pub async fn open(&self, mut way: Way) -> Result<(Connection, Way)> {
        let mut over_http = None;
        loop {
            match self.attempt(way).await {
                Ok(connection) if way == Way::Probe && !connection.is_stateless() => {
                    return Ok((connection, Way::Initialize));
                }
                Ok(connection) if way == Way::Probe && self.wants_session => {
                    return Ok(self.with_session(connection).await);
                }
                Ok(connection) => return Ok((connection, way)),
                Err(Setback { next: Some(next), failure }) => {
                    over_http = (next == Way::Sse).then_some(failure);
                    way = next;
                }
                // HTTP+SSE was only a guess, so the error before it is the true one, unless it found a locked door.
                Err(Setback { failure, .. }) => {
                    return Err(over_http
                        .filter(|_| failure.fault != crate::failure::Fault::Config)
                        .unwrap_or(failure));
                }
            }
        }
    }

    /// Over HTTP only a session keeps tests apart, and 2026-07-28 has none. A server that also
    /// speaks an older version may give one there.
    async fn with_session(&self, stateless: Connection) -> (Connection, Way) {
        let may_have_one =
            matches!(self.spec.target, Target::Remote(_)) && stateless.inbox.offers_older_version();
        let older = if may_have_one { self.attempt(Way::Initialize).await.ok() } else { None };
        match older.filter(|older| older.inbox.has_session()) {
            Some(older) => (older, Way::Initialize),
            None => (stateless, Way::Stateless),
        }
    }

    async fn attempt(&self, way: Way) -> Result<Connection, Setback> {
        let (inbox, client) = (Arc::new(Inbox::default()), Client::default());
        let last = |failure: Failure| Setback { failure: failure.within(&self.spec.label), next: None };
        let lifecycle = match way {
            Way::Probe | Way::Stateless => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: None,
            },
            _ => ClientLifecycleMode::Initialize,
        };
        let mut process = None;
        let serving: futures::future::BoxFuture<
            Result<RunningService<RoleClient, Client>, ClientInitializeError>,
        > = match &self.spec.target {
            Target::Process(program) => {
                let (child, transport) = stdio::spawn(program, inbox.clone(), self.secrets).map_err(last)?;
                process = Some(child);
                Box::pin(client.serve_with_lifecycle(transport, lifecycle))
            }
            Target::Remote(address) => {
                let credentials =
                    self.credentials.clone().expect("every remote server has credentials, if empty ones");
                let remote = Remote::new(address, credentials, inbox.clone()).map_err(last)?;
                match way {
                    Way::Sse => Box::pin(async {
                        let transport = sse::open(remote).await.map_err(|problem| {
                            inbox.note_problem(&serde_json::Value::Null, problem);
                            ClientInitializeError::Cancelled
                        })?;
                        client.serve_with_lifecycle(transport, lifecycle).await
                    }),
                    _ => Box::pin(client.serve_with_lifecycle(streamable::transport(remote), lifecycle)),
                }
            }
        };
        let wait = self.timeout.max(SHORTEST_WAIT);
        let error = tokio::select! {
            biased;
            served = serving => match served {
                Ok(service) => return Ok(Connection::new(self.spec.clone(), service, inbox, process)),
                Err(error) => Some(error),
            },
            () = overdue(tokio::time::Instant::now() + wait) => None,
            () = inbox.broken() => Some(ClientInitializeError::Cancelled),
        };
        let setback = self.setback(way, error, &inbox, process.as_ref(), wait).await;
        if let Some(process) = process {
            process.stop().await;
        }
        Err(setback)
    }

    /// No `error` means that time ran out.
    async fn setback(
        &self,
        way: Way,
        error: Option<ClientInitializeError>,
        inbox: &Inbox,
        process: Option<&Process>,
        wait: Duration,
    ) -> Setback {
        let label = &self.spec.label;
        let error = error.map(|error| match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => *fallback,
            other => other,
        });
        if process.is_some() && matches!(error, Some(ClientInitializeError::ConnectionClosed(_))) {
            let _ = tokio::time::timeout(SHORTEST_WAIT, inbox.broken()).await;
        }
        let without_probe = (way == Way::Probe).then_some(Way::Initialize);
        let (failure, next) = match (inbox.breakage(), error, inbox.take_last_problem()) {
            (Some(how), ..) => (explain::breakage(self.spec, "start-up", how), without_probe),
            (_, None, _) => {
                let stderr = process.map(Process::last_words).unwrap_or_default();
                let failure = Failure::server(format!(
                    "{label} did not answer the handshake within {} ms{stderr}",
                    wait.as_millis()
                ));
                (
                    failure.hint(
                        "Check that it speaks MCP there, or raise `mcp.timeout` if it is slow to start.",
                    ),
                    without_probe.filter(|_| wait < PROBE_OVER),
                )
            }
            (.., Some(problem)) => {
                let next = match problem {
                    Problem::Status { .. }
                        if way != Way::Sse && matches!(problem.status(), Some(400 | 404 | 405)) =>
                    {
                        Some(Way::Sse)
                    }
                    _ => None,
                };
                (explain::problem(self.spec, "the handshake", problem), next)
            }
            (_, Some(error), None) => {
                let failure =
                    Failure::server(format!("{label} failed the handshake: {}", with_causes(&error)));
                (failure.hint("It must speak a version of MCP from 2024-11-05 to 2026-07-28."), without_probe)
            }
        };
        Setback { failure, next }
    }
}
