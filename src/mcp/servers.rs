//! The MCP servers of one test: live, or played from its recording.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::ElicitationHandler;
use super::connection::{self, Connection, RequestError};
use super::list_changes::SentRequest;
use super::listing::{self, Wanted};
use super::pool::Pool;
use super::spec::{Spec, Timeouts};
use super::{call, explain};
use crate::catalog::ServerCatalog;
use crate::config::{Config, Env, Isolation};
use crate::failure::{Failure, Fault, Result};
use crate::recording::Recorder;
use crate::trace::{Outcome, Warning, WarningCode};
use crate::{json, text};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Result(Value),
    /// A JSON-RPC error or an HTTP denial.
    Refused(String),
}

/// A call that broke the run.
pub struct CallError {
    pub outcome: Outcome,
    pub failure: Failure,
}

pub struct ServerRequest<'a> {
    pub server: &'a str,
    pub method: &'a str,
    pub params: Value,
    /// For errors: "the call to renew-loan".
    pub what: String,
    pub as_task: bool,
    pub handler: &'a dyn ElicitationHandler,
}

pub struct ServerOptions {
    pub isolation: Isolation,
    pub timeouts: Timeouts,
    /// Sent with each call, so that the server's spans join promptfoo's trace.
    pub traceparent: Option<String>,
    /// `setup` or `verify` relies on the server's state, so a new session cannot stand in for a
    /// lost one.
    pub needs_state: bool,
    /// Whether processes may be started ahead of their tests.
    pub prestart: bool,
    pub wanted: Wanted,
    /// The live tools and instructions are in the words of the recording.
    pub lists_as_recorded: bool,
}

impl ServerOptions {
    pub fn new(config: &Config, env: &Env, traceparent: Option<String>) -> Self {
        let mcp = config.mcp.clone().unwrap_or_default();
        let needs_state = !config.setup.is_empty() || !config.verify.is_empty();
        let shares_data = config.lock.is_some() || !config.teardown.is_empty();
        Self {
            isolation: config.isolation,
            timeouts: Timeouts::new(&mcp, env),
            traceparent,
            needs_state,
            // A server that resets its data as it starts would undo what those steps rely on.
            prestart: mcp.prestart && !needs_state && !shares_data,
            lists_as_recorded: config.past().is_some_and(|past| past.words),
            wanted: Wanted {
                resources: config.resources || config.is_proxied,
                prompts: config.prompts || config.is_proxied,
            },
        }
    }
}

pub struct Servers {
    pool: Arc<Pool>,
    options: ServerOptions,
    pub recorder: Recorder,
    connections: Vec<Arc<Connection>>,
    sent: Vec<SentRequest>,
    /// In the order of `connections`.
    catalogs: Vec<Arc<ServerCatalog>>,
    /// What stands in for them, under `lists_as_recorded`.
    recorded: Option<Vec<Arc<ServerCatalog>>>,
    warnings: Vec<Warning>,
}

impl Servers {
    pub fn new(pool: Arc<Pool>, options: ServerOptions) -> Self {
        Self {
            pool,
            options,
            recorder: Recorder::default(),
            connections: Vec::new(),
            sent: Vec::new(),
            catalogs: Vec::new(),
            recorded: None,
            warnings: Vec::new(),
        }
    }

    pub async fn connect(&mut self, specs: Vec<Arc<Spec>>) -> Result<()> {
        let opening = specs.iter().map(|spec| {
            self.pool.connect(
                spec,
                self.options.isolation,
                self.options.prestart,
                self.options.timeouts.request,
            )
        });
        let mut first_failure = None;
        for opened in futures::future::join_all(opening).await {
            match opened {
                Ok((connection, restarted)) => {
                    if restarted {
                        let message = format!(
                            "{} broke in an earlier test, so this one has a new connection \
                             without its state",
                            connection.spec.name
                        );
                        self.warnings
                            .push(Warning::new(WarningCode::ServerRestarted, message));
                    }
                    self.connections.push(connection);
                }
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// For `teardown`, which must reach the servers though the test may have lost them.
    pub async fn connect_again_if_lost(&mut self, specs: Vec<Arc<Spec>>) -> Result<()> {
        self.options.needs_state = false;
        let is_whole = self.catalogs.len() == specs.len()
            && self
                .connections
                .iter()
                .all(|connection| connection.is_usable());
        if is_whole {
            return Ok(());
        }
        self.catalogs.clear();
        futures::future::join_all(self.connections.drain(..).map(connection::release)).await;
        self.connect(specs).await?;
        self.refresh().await.map(drop)
    }

    pub fn catalogs(&self) -> &[Arc<ServerCatalog>] {
        self.recorded.as_ref().unwrap_or(&self.catalogs)
    }

    /// What this server answered to the handshake. Offline, that is not known.
    pub fn info(&self, server: &str) -> Value {
        let mut all = self.connections.iter();
        let connection = all.find(|connection| connection.spec.name == server);
        connection.map_or(Value::Null, |connection| connection.info.clone())
    }

    /// Brings [`Self::catalogs`] up to date, and says whether they changed.
    pub async fn refresh(&mut self) -> Result<bool> {
        let wanted = self.options.wanted;
        if self.recorder.is_offline() {
            let Some(listing) = self.recorder.replay_listing() else {
                return Ok(false);
            };
            self.catalogs = serde_json::from_value(listing).map_err(damaged)?;
            return Ok(true);
        }
        self.check_alive()?;
        let mut catalogs = Vec::new();
        let sent = std::mem::take(&mut self.sent);
        for index in 0..self.connections.len() {
            let mut listed = listing::current(
                &self.connections[index],
                wanted,
                &sent,
                self.options.timeouts,
            )
            .await;
            if let Err(RequestError::SessionExpired) = listed {
                self.reconnect(index).await?;
                listed = listing::current(
                    &self.connections[index],
                    wanted,
                    &sent,
                    self.options.timeouts,
                )
                .await;
            }
            catalogs.push(listed.map_err(|error| self.call_error(index, error).failure)?);
        }
        let changed = catalogs != self.catalogs;
        self.catalogs = catalogs;
        if changed {
            let recorder = Some(&self.recorder).filter(|_| self.options.lists_as_recorded);
            let listing = recorder
                .and_then(Recorder::next_listing)
                .unwrap_or_default();
            let recorded: Option<Vec<ServerCatalog>> =
                serde_json::from_value(listing).map_err(damaged)?;
            self.recorded = recorded.map(|all| {
                let pairs = self.catalogs.iter().zip(all);
                pairs
                    .map(|(live, old)| Arc::new(live.in_words_of(old)))
                    .collect()
            });
            self.recorder.record_listing(self.catalogs());
        }
        Ok(changed)
    }

    pub async fn send(&mut self, request: ServerRequest<'_>) -> Result<Answer, CallError> {
        let ServerRequest {
            server,
            method,
            mut params,
            what,
            as_task,
            handler,
        } = request;
        let recorded = json!({"server": server, "method": method, "params": params});
        if self.recorder.is_offline() {
            return replay(recorded, handler, &self.recorder)
                .await
                .map_err(|failure| CallError {
                    outcome: Outcome::NotExecuted,
                    failure,
                });
        }
        let index = self
            .connections
            .iter()
            .position(|c| c.spec.name == server)
            .expect("a tool's server is connected");
        if let Some(traceparent) = &self.options.traceparent {
            params["_meta"] = json!({"traceparent": traceparent});
        }
        let log = QuestionLog {
            handler,
            questions: Mutex::default(),
        };
        let mut session_renewed = false;
        let mut listed_again = false;
        let answer = loop {
            let call = call::Call {
                connection: &self.connections[index],
                what: &what,
                timeouts: self.options.timeouts,
                handler: &log,
            };
            match call.run(method, &params, as_task).await {
                Ok(result) => break Answer::Result(result),
                Err(RequestError::Rpc(why) | RequestError::Denied(why)) => {
                    break Answer::Refused(why);
                }
                Err(RequestError::SessionExpired) if !session_renewed => {
                    session_renewed = true;
                    self.reconnect(index).await.map_err(|failure| CallError {
                        outcome: Outcome::ServerFailed,
                        failure,
                    })?;
                }
                // rmcp makes the headers from the last listing. The next `refresh` gets it too.
                Err(RequestError::StaleHeaders(_)) if !listed_again => {
                    listed_again = true;
                    let connection = &self.connections[index];
                    connection.inbox.note_tools_changed();
                    let listed = listing::current(
                        connection,
                        self.options.wanted,
                        &[],
                        self.options.timeouts,
                    )
                    .await;
                    listed.map_err(|error| self.call_error(index, error))?;
                }
                Err(error) => return Err(self.call_error(index, error)),
            }
        };
        let name = params["name"].as_str().unwrap_or(method);
        let is_read_only = self.catalogs[index]
            .tools
            .iter()
            .any(|tool| tool.name() == name && tool.is_read_only());
        let succeeded = matches!(&answer, Answer::Result(result) if result["isError"] != true);
        self.sent.push(SentRequest {
            name: format!("{server} {name}"),
            only_read: is_read_only && succeeded,
        });
        if self.recorder.is_on() {
            let asked = log.questions.into_inner();
            self.recorder.record_request(
                recorded,
                RecordedAnswer {
                    asked,
                    answer: json::to_value(&answer),
                },
            );
        }
        Ok(answer)
    }

    async fn reconnect(&mut self, index: usize) -> Result<()> {
        let spec = self.connections[index].spec.clone();
        if self.options.needs_state {
            return Err(Failure::server(format!(
                "{} forgot its session (HTTP 404), and with it the state that \
                 `setup` or `verify` relies on",
                spec.label
            ))
            .hint("Look in the server's log for a restart, or lengthen its sessions."));
        }
        self.connections[index] = self
            .pool
            .connect(
                &spec,
                self.options.isolation,
                false,
                self.options.timeouts.request,
            )
            .await?
            .0;
        let message = format!(
            "{} forgot its session (HTTP 404), so a new one was opened and the \
             server's state was lost",
            spec.name
        );
        self.warnings
            .push(Warning::new(WarningCode::SessionLost, message));
        Ok(())
    }

    fn call_error(&self, index: usize, error: RequestError) -> CallError {
        let label = &self.connections[index].spec.label;
        let (outcome, failure) = match error {
            RequestError::Timeout(failure) => (Outcome::Timeout, failure),
            RequestError::Failed(failure) => (Outcome::ServerFailed, failure),
            RequestError::Unsupported(failure) => (Outcome::NotExecuted, failure),
            RequestError::Rpc(why)
            | RequestError::Denied(why)
            | RequestError::StaleHeaders(why) => (
                Outcome::ServerFailed,
                Failure::server(format!("{label} refused: {why}")),
            ),
            RequestError::SessionExpired => {
                let failure = Failure::server(format!(
                    "{label} answers HTTP 404 to a session that it has just opened"
                ));
                (
                    Outcome::ServerFailed,
                    failure
                        .hint("Behind a load balancer, its sessions need to be sticky or shared."),
                )
            }
        };
        CallError { outcome, failure }
    }

    /// No later test would notice the death of a server that this test has to itself, so that one is
    /// asked once more.
    pub async fn check_alive_at_the_end(&self) -> Result<()> {
        if self.options.isolation == Isolation::Test {
            futures::future::join_all(self.connections.iter().map(|one| one.settle())).await;
        }
        self.check_alive()
    }

    /// A server that died between calls breaks the run too.
    fn check_alive(&self) -> Result<()> {
        let dead = self
            .connections
            .iter()
            .find_map(|c| Some(explain::breakage(&c.spec, "the test", c.inbox.breakage()?)));
        dead.map_or(Ok(()), Err)
    }

    /// Lets go of the connections, and returns what is worth a warning.
    pub async fn close(mut self) -> Vec<Warning> {
        self.warnings.extend(
            self.catalogs
                .iter()
                .flat_map(|catalog| catalog.warnings.clone()),
        );
        for connection in &self.connections {
            self.warnings.extend(
                connection
                    .inbox
                    .take_advice()
                    .map(|advice| Warning::new(WarningCode::InsufficientScope, advice)),
            );
            if let Some(noise) = connection.inbox.noise() {
                let noise = self.pool.secrets.hide(noise);
                let message = format!(
                    "{} sent output that is not JSON-RPC, which breaks some clients; \
                     logs belong on stderr: {}",
                    connection.spec.name,
                    text::clip(&noise, 200)
                );
                self.warnings
                    .push(Warning::new(WarningCode::StdoutNoise, message));
            }
        }
        futures::future::join_all(self.connections.into_iter().map(connection::release)).await;
        self.warnings
    }
}

#[derive(Serialize, Deserialize)]
struct RecordedAnswer {
    /// The questions that the server put to the user on the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    asked: Vec<Value>,
    #[serde(flatten)]
    answer: Value,
}

async fn replay(
    request: Value,
    handler: &dyn ElicitationHandler,
    recorder: &Recorder,
) -> Result<Answer> {
    let recorded: RecordedAnswer =
        serde_json::from_value(recorder.replay_request(request)?).map_err(damaged)?;
    for question in recorded.asked {
        handler.answer(question).await?;
    }
    serde_json::from_value(recorded.answer).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Failure {
    Failure::new(
        Fault::Recording,
        format!("the recording is damaged: {error}"),
    )
    .hint("Renew it with MCP_EVAL_RECORDING=record.")
}

/// Notes a server's questions on their way to the real handler, for the recording.
struct QuestionLog<'a> {
    handler: &'a dyn ElicitationHandler,
    questions: Mutex<Vec<Value>>,
}

impl ElicitationHandler for QuestionLog<'_> {
    fn has_user(&self) -> bool {
        self.handler.has_user()
    }

    fn answer(&self, question: Value) -> BoxFuture<'_, Result<Value>> {
        self.questions.lock().push(question.clone());
        self.handler.answer(question)
    }
}
