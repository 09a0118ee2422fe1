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
use super::transport::{Duplex, Inbox, Problem, Remote, sse, streamable};
use crate::failure::{Failure, Result, with_causes};
use crate::http::dump::DumpFile;
use crate::redact::Secrets;
use crate::runtime::deadline::overdue;

/// Starting a process takes longer than a call, so a short `mcp.timeout` does not apply to it in
/// full.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
/// After this long, rmcp has given up on the probe and tried `initialize` itself.
const PROBE_OVER: Duration = Duration::from_secs(15);

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum HandshakeMode {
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

struct HandshakeError {
    failure: Failure,
    /// What might still work.
    next: Option<HandshakeMode>,
}

/// A process that is slow to answer gets the next attempt too. To start it again would take as long,
/// and would repeat whatever it does as it starts.
struct Started {
    process: Process,
    transport: Duplex,
    inbox: Arc<Inbox>,
}

impl Handshake<'_> {
    /// The connection, and the mode to try first next time.
    pub async fn open(&self, mut mode: HandshakeMode) -> Result<(Connection, HandshakeMode)> {
        let mut over_http = None;
        let mut started = None;
        loop {
            match self.attempt(mode, &mut started).await {
                Ok(connection) if mode == HandshakeMode::Probe && !connection.is_stateless() => {
                    return Ok((connection, HandshakeMode::Initialize));
                }
                Ok(connection) if mode == HandshakeMode::Probe && self.wants_session => {
                    return Ok(self.with_session(connection).await);
                }
                Ok(connection) => return Ok((connection, mode)),
                Err(HandshakeError {
                    next: Some(next),
                    failure,
                }) => {
                    over_http = (next == HandshakeMode::Sse).then_some(failure);
                    mode = next;
                }
                // HTTP+SSE was only a guess, so the error before it is the true one, unless the
                // server answered the guess with 401 or 403.
                Err(HandshakeError { failure, .. }) => {
                    return Err(over_http
                        .filter(|_| failure.fault != crate::failure::Fault::Config)
                        .unwrap_or(failure));
                }
            }
        }
    }

    /// Over HTTP only a session keeps tests apart, and 2026-07-28 has none. A server that also
    /// speaks an older version may give one there.
    async fn with_session(&self, stateless: Connection) -> (Connection, HandshakeMode) {
        let may_have_one =
            matches!(self.spec.target, Target::Remote(_)) && stateless.inbox.offers_older_version();
        let older = if may_have_one {
            self.attempt(HandshakeMode::Initialize, &mut None)
                .await
                .ok()
        } else {
            None
        };
        match older.filter(|older| older.inbox.has_session()) {
            Some(older) => (older, HandshakeMode::Initialize),
            None => (stateless, HandshakeMode::Stateless),
        }
    }

    async fn attempt(
        &self,
        mode: HandshakeMode,
        started: &mut Option<Started>,
    ) -> Result<Connection, HandshakeError> {
        let client = Client::default();
        let last = |failure: Failure| HandshakeError {
            failure: failure.within(&self.spec.label),
            next: None,
        };
        let inbox = match started {
            Some(Started { inbox, .. }) => inbox.clone(),
            None => {
                let dump = self.spec.dump.as_deref();
                let dump =
                    dump.map(|folder| DumpFile::create(folder, "server.jsonl", self.secrets));
                Arc::new(Inbox::new(dump.transpose().map_err(last)?, self.secrets))
            }
        };
        let lifecycle = match mode {
            HandshakeMode::Probe | HandshakeMode::Stateless => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                legacy_version: None,
            },
            _ => ClientLifecycleMode::Initialize,
        };
        let serving: futures::future::BoxFuture<
            Result<RunningService<RoleClient, Client>, ClientInitializeError>,
        > = match &self.spec.target {
            Target::Process(program) => {
                let own = match started.take() {
                    Some(own) => own,
                    None => {
                        let (process, transport) =
                            stdio::spawn(program, inbox.clone(), self.secrets).map_err(last)?;
                        Started {
                            process,
                            transport,
                            inbox: inbox.clone(),
                        }
                    }
                };
                Box::pin(
                    client.serve_with_lifecycle(started.insert(own).transport.clone(), lifecycle),
                )
            }
            Target::Remote(address) => {
                let credentials = self
                    .credentials
                    .clone()
                    .expect("every remote server has credentials, if empty ones");
                let remote = Remote::new(address, credentials, inbox.clone()).map_err(last)?;
                match mode {
                    HandshakeMode::Sse => Box::pin(async {
                        let transport = sse::open(remote).await.map_err(|problem| {
                            inbox.note_problem(&serde_json::Value::Null, problem);
                            ClientInitializeError::Cancelled
                        })?;
                        client.serve_with_lifecycle(transport, lifecycle).await
                    }),
                    _ => Box::pin(
                        client.serve_with_lifecycle(streamable::transport(remote), lifecycle),
                    ),
                }
            }
        };
        let wait = self.timeout.max(SHORTEST_WAIT);
        let error = tokio::select! {
            biased;
            served = serving => match served {
                Ok(service) => {
                    let process = started.take().map(|own| own.process);
                    return Ok(Connection::new(self.spec.clone(), service, inbox, process));
                }
                Err(error) => Some(error),
            },
            () = overdue(tokio::time::Instant::now() + wait) => None,
            () = inbox.broken() => Some(ClientInitializeError::Cancelled),
        };
        let is_slow = error.is_none();
        let process = started.as_ref().map(|own| &own.process);
        let mut error = self
            .handshake_error(mode, error, &inbox, process, wait)
            .await;
        inbox.forget_requests();
        // It answered the probe after all, and then refused the older handshake that had followed.
        let was_late = !is_slow
            && process.is_some()
            && inbox.breakage().is_none()
            && inbox.has_answered_the_probe();
        if was_late && mode != HandshakeMode::Stateless {
            error.next = Some(HandshakeMode::Stateless);
        } else if let Some(own) = started.take_if(|_| !is_slow || error.next.is_none()) {
            own.process.stop().await;
        }
        Err(error)
    }

    /// No `error` means that time ran out.
    async fn handshake_error(
        &self,
        mode: HandshakeMode,
        error: Option<ClientInitializeError>,
        inbox: &Inbox,
        process: Option<&Process>,
        wait: Duration,
    ) -> HandshakeError {
        let label = &self.spec.label;
        let error = error.map(|error| match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => *fallback,
            other => other,
        });
        if process.is_some() && matches!(error, Some(ClientInitializeError::ConnectionClosed(_))) {
            let _ = tokio::time::timeout(SHORTEST_WAIT, inbox.broken()).await;
        }
        let without_probe = (mode == HandshakeMode::Probe).then_some(HandshakeMode::Initialize);
        let (failure, next) = match (inbox.breakage(), error, inbox.take_last_problem()) {
            (Some(how), ..) => (explain::breakage(self.spec, "start-up", how), without_probe),
            (_, None, _) => {
                let stderr = process.map(Process::stderr_tail).unwrap_or_default();
                let stray = inbox
                    .stray_error()
                    .map(|error| format!(". It sent an error with no id: {error}"))
                    .unwrap_or_default();
                let failure = Failure::server(format!(
                    "{label} did not answer the handshake within {} ms{stray}{stderr}",
                    wait.as_millis()
                ));
                (
                    failure.hint(
                        "Check that it speaks MCP there, or raise `mcp.timeout` if it \
                         is slow to start.",
                    ),
                    without_probe.filter(|_| wait < PROBE_OVER),
                )
            }
            (.., Some(problem)) => {
                let next = match problem {
                    Problem::Status { .. }
                        if mode != HandshakeMode::Sse
                            && matches!(problem.status(), Some(400 | 404 | 405)) =>
                    {
                        Some(HandshakeMode::Sse)
                    }
                    _ => None,
                };
                (explain::problem(self.spec, "the handshake", problem), next)
            }
            (_, Some(error), None) => {
                let failure = Failure::server(format!(
                    "{label} failed the handshake: {}",
                    with_causes(&error)
                ));
                (
                    failure.hint("It must speak a version of MCP from 2024-11-05 to 2026-07-28."),
                    without_probe,
                )
            }
        };
        HandshakeError { failure, next }
    }
}
