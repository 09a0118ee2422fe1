//! One live connection, and one request on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, CustomRequest, RequestId, ServerResult,
};
use rmcp::service::{Peer, PeerRequestOptions, RunningService};
use serde_json::Value;
use tokio::sync::{Mutex, RwLock};
use tokio::time::{Instant, timeout};

use super::auth::Login;
use super::client::{Client, ElicitationHandler};
use super::explain;
use super::list_changes::ListChanges;
use super::spec::{Spec, Target, Timeouts};
use super::transport::stdio::Process;
use super::transport::{Breakage, Delivery, Inbox, Problem};
use crate::catalog::ServerCatalog;
use crate::failure::Failure;
use crate::json;
use crate::runtime::deadline::overdue;

/// After an error with no id that says a message could not be read, a call's own answer gets this
/// long. After any other, it gets its whole timeout.
const STRAY_ERROR_GRACE: Duration = Duration::from_secs(2);

/// Errors of 2026-07-28. The server has not run the request.
const HEADER_MISMATCH: i64 = -32020;
const MISSING_CAPABILITY: i64 = -32021;

pub struct Connection {
    pub spec: Arc<Spec>,
    /// The handshake's result: version, capabilities and instructions.
    pub info: Value,
    pub inbox: Arc<Inbox>,
    /// What it listed last, and how its list has reacted to calls.
    pub catalog: Mutex<(Option<Arc<ServerCatalog>>, ListChanges)>,
    /// Before 2026-07-28 a question does not say which call it is for. A call from a test
    /// with a simulated user therefore takes this lock for writing, and has the connection to
    /// itself.
    pub call_lock: RwLock<()>,
    service: RunningService<RoleClient, Client>,
    process: Option<Process>,
    /// Set after a hang or a lost session: no later test should get this connection.
    retired: AtomicBool,
}

/// Why a request has no result.
pub enum RequestError {
    /// A JSON-RPC error. That is an answer, and a model can act on it.
    Rpc(String),
    /// HTTP 403, or 401 when we sent no credentials. A model can act on that too.
    Denied(String),
    SessionExpired,
    /// The headers that mirror a call's arguments do not fit the tool as it is now.
    StaleHeaders(String),
    /// It needs something that this client does not have.
    Unsupported(Failure),
    Timeout(Failure),
    Failed(Failure),
}

pub struct Request<'a> {
    pub method: &'a str,
    pub params: Value,
    /// For errors: "the call to renew-loan".
    pub what: &'a str,
    pub timeouts: Timeouts,
    /// `None` for a request that gives a server no cause to ask anything.
    pub handler: Option<&'a dyn ElicitationHandler>,
}

impl Connection {
    pub fn new(
        spec: Arc<Spec>,
        service: RunningService<RoleClient, Client>,
        inbox: Arc<Inbox>,
        process: Option<Process>,
    ) -> Self {
        let info = json::to_value(service.peer_info());
        Self {
            spec,
            info,
            inbox,
            service,
            process,
            catalog: Mutex::default(),
            call_lock: RwLock::default(),
            retired: false.into(),
        }
    }

    /// Whether this is 2026-07-28 or later.
    pub fn is_stateless(&self) -> bool {
        json::str_of(&self.info["protocolVersion"]) >= "2026-07-28"
    }

    pub fn has(&self, capability: &str) -> bool {
        !self.info["capabilities"][capability].is_null()
    }

    pub fn is_usable(&self) -> bool {
        self.inbox.breakage().is_none()
            && !self.retired.load(Ordering::Relaxed)
            && !self.service.is_transport_closed()
    }

    pub async fn close(mut self) {
        // A server that does not take its leave politely is still gone after this.
        let _ = self
            .service
            .close_with_timeout(Duration::from_secs(2))
            .await;
        if let Some(process) = &self.process {
            process.stop().await;
        }
    }

    /// Waits until a process has shown that it is still there, or has died. Any answer will do.
    pub async fn settle(&self) {
        if self.process.is_some() && self.is_usable() {
            let timeouts = Timeouts {
                request: Duration::from_secs(1),
                reset_on_progress: false,
                total: None,
            };
            let request = Request {
                method: "ping",
                params: json::object([]),
                what: "a ping",
                timeouts,
                handler: None,
            };
            let _ = self.request(request).await;
        }
    }

    /// Sends a request once, and waits for its raw result.
    pub async fn request(&self, request: Request<'_>) -> Result<Value, RequestError> {
        let Request {
            method,
            params,
            what,
            timeouts,
            handler,
        } = request;
        let mut questions = handler.map(|_| self.service.service().listen());
        let mut stray_errors = self.inbox.watch_stray_errors();
        let mut stray: Option<(String, Instant)> = None;
        let message = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let Ok(mut handle) = self
            .service
            .send_request_with_option(message, PeerRequestOptions::no_options())
            .await
        else {
            return Err(self.lost(what).await);
        };
        let id = handle.id.to_string();
        let progress = handle.progress_token.0.to_string();
        let mut abandoned = Abandoned {
            peer: handle.peer.clone(),
            id: Some(handle.id.clone()),
        };
        let mut started = Instant::now();
        let mut heard = Instant::now();

        let typed = loop {
            let idle = (heard + timeouts.request, timeouts.request, "timeout");
            let (deadline, limit, key) = timeouts.total.map_or(idle, |total| {
                idle.min((started + total, total, "maxTotalTimeout"))
            });
            tokio::select! {
                biased;
                typed = &mut handle.rx => break typed.ok().and_then(Result::ok),
                () = self.inbox.broken() => break None,
                Some((question, reply)) = async { questions.as_mut()?.recv().await } => {
                    // The time that the user takes is not the server's.
                    let asked = Instant::now();
                    let handler = handler.expect("only a request with a handler listens");
                    let answer = handler.answer(question).await.map_err(RequestError::Failed)?;
                    let _ = reply.send(answer);
                    started += asked.elapsed();
                    heard += asked.elapsed();
                }
                Ok(()) = stray_errors.changed() => {
                    stray = stray_errors.borrow().clone().map(|error| (error, Instant::now()));
                }
                Some(error) = async {
                    let (error, at) = stray.clone()?;
                    // Only a call gives up early. During a slow listing, the error may be about
                    // the notification that was sent before it.
                    let is_lost = handler.is_some() && says_unreadable(&error);
                    overdue(if is_lost { deadline.min(at + STRAY_ERROR_GRACE) } else { deadline }).await;
                    Some(error)
                } => {
                    self.retired.store(true, Ordering::Relaxed);
                    return Err(RequestError::Failed(explain::stray_error(&self.spec, what, &error)));
                }
                () = overdue(deadline) => match self.inbox.take_progress(&progress) {
                    Some(at) if timeouts.reset_on_progress && key == "timeout" => heard = heard.max(at),
                    _ => {
                        self.retired.store(true, Ordering::Relaxed);
                        return Err(RequestError::Timeout(explain::timeout(&self.spec, what, limit, key)));
                    }
                },
            }
        };
        abandoned.id = None;
        self.inbox.take_progress(&progress);
        match self.inbox.take(&id) {
            Some(Delivery::Result(result)) => Ok(without_tools_that_rmcp_refused(result, typed)),
            Some(Delivery::Error(error)) => Err(self
                .protocol_error(what, &error)
                .unwrap_or_else(|| refusal(&error))),
            Some(Delivery::Problem(problem)) => Err(self.error_for(what, problem)),
            None => match self.inbox.stray_error().filter(|_| self.process.is_none()) {
                Some(error) if stray.is_some() || stray_errors.has_changed().unwrap_or(false) => {
                    Err(RequestError::Failed(explain::stray_error(
                        &self.spec, what, &error,
                    )))
                }
                _ => Err(self.lost(what).await),
            },
        }
    }

    async fn lost(&self, what: &str) -> RequestError {
        if self.process.is_some() {
            // Its exit code and last words are a moment behind the end of its output.
            let _ = timeout(Duration::from_secs(2), self.inbox.broken()).await;
        }
        self.retired.store(true, Ordering::Relaxed);
        let closed = Breakage::Ended("closed the connection without an answer".into());
        RequestError::Failed(explain::breakage(
            &self.spec,
            what,
            self.inbox.breakage().unwrap_or(&closed),
        ))
    }

    /// Before 2026-07-28 a server was free to use these codes for errors of its own.
    fn protocol_error(&self, what: &str, error: &Value) -> Option<RequestError> {
        let is_about =
            |word: &str| self.is_stateless() || error.to_string().to_lowercase().contains(word);
        let RequestError::Rpc(message) = refusal(error) else {
            return None;
        };
        match error["code"].as_i64()? {
            HEADER_MISMATCH if is_about("header") => Some(RequestError::StaleHeaders(message)),
            MISSING_CAPABILITY if is_about("capabilit") => Some(RequestError::Unsupported(
                explain::missing_capability(&self.spec, what, &message),
            )),
            _ => None,
        }
    }

    fn error_for(&self, what: &str, problem: Problem) -> RequestError {
        let is_anonymous = match &self.spec.target {
            Target::Remote(address) => {
                matches!(address.login, Login::None) && address.headers.is_empty()
            }
            Target::Process(_) => false,
        };
        let error = if let Problem::Status { body, .. } = &problem {
            json::parse(body).unwrap_or_default()["error"].clone()
        } else {
            Value::Null
        };
        if let Some(of_protocol) = self.protocol_error(what, &error) {
            return of_protocol;
        }
        match problem.status() {
            // A denial is for the model to deal with. Credentials that are refused outright are
            // not.
            Some(status @ (401 | 403)) if status == 403 || is_anonymous => {
                if let Some(advice) = explain::scope_advice(&self.spec, &problem) {
                    self.inbox.note_advice(format!(
                        "{what} needs a scope that the login lacks. {advice}"
                    ));
                }
                RequestError::Denied(problem.to_string())
            }
            Some(400 | 404 | 422)
                if matches!(error["code"].as_i64(), Some(-32603..=-32601 | -32002)) =>
            {
                refusal(&error)
            }
            _ => {
                self.retired.store(true, Ordering::Relaxed);
                match problem {
                    Problem::SessionExpired => RequestError::SessionExpired,
                    problem => RequestError::Failed(explain::problem(&self.spec, what, problem)),
                }
            }
        }
    }
}

/// JSON-RPC's parse error and invalid request, which name no id since none could be read.
fn says_unreadable(error: &str) -> bool {
    (error.contains("-32700") || error.contains("-32600"))
        && !error.to_lowercase().contains("notification")
}

/// Closes the connection, unless another test still has it.
pub async fn release(connection: Arc<Connection>) {
    if let Some(connection) = Arc::into_inner(connection) {
        connection.close().await;
    }
}

pub fn refusal(error: &Value) -> RequestError {
    let data = if error["data"].is_null() {
        String::new()
    } else {
        format!(" {}", json::as_text(&error["data"]))
    };
    let code = &error["code"];
    let message = json::as_text(error.get("message").unwrap_or(error));
    RequestError::Rpc(if message.starts_with("MCP error") {
        format!("{message}{data}")
    } else {
        format!("MCP error {code}: {message}{data}")
    })
}

/// 2026-07-28 has a client leave out a tool whose `x-mcp-header` is invalid, and rmcp decides
/// which.
fn without_tools_that_rmcp_refused(mut result: Value, typed: Option<ServerResult>) -> Value {
    if let (Some(ServerResult::ListToolsResult(typed)), Some(Value::Array(tools))) =
        (typed, result.get_mut("tools"))
        && typed.tools.len() < tools.len()
    {
        for tool in tools
            .iter_mut()
            .filter(|tool| !typed.tools.iter().any(|kept| tool["name"] == *kept.name))
        {
            *tool = format!("{}, whose `x-mcp-header` is invalid", tool["name"]).into();
        }
    }
    result
}

/// Tells the server when nobody waits for a request any more.
struct Abandoned {
    peer: Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            runtime.spawn(async move {
                peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None))
                    .await
            });
        }
    }
}
