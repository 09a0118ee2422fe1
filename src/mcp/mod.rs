//! The MCP servers of one test: live, or played from its recording.

pub mod auth;
mod call;
mod client;
mod connection;
mod effects;
mod explain;
mod handshake;
mod offer;
mod pool;
pub mod reaper;
pub mod sandbox;
mod spares;
pub mod spec;
mod transport;

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use client::{Nobody, Respondent, declined};
use connection::{Connection, Miss};
use effects::Sent;
pub use offer::{Offer, Wanted};
pub use pool::Pool;
use spec::{Spec, Timeouts};

use crate::config::Isolation;
use crate::failure::{Failure, Fault, Result};
use crate::recording::Tape;
use crate::text;
use crate::trace::{Outcome, Warning};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Result(Value),
    /// A JSON-RPC error or an HTTP denial.
    Refused(String),
}

/// A call that broke the run.
pub struct Breakdown {
    pub outcome: Outcome,
    pub failure: Failure,
}

pub struct Errand<'a> {
    pub server: &'a str,
    pub method: &'a str,
    pub params: Value,
    /// For errors: "the call to renew-loan".
    pub what: String,
    pub as_task: bool,
    pub respondent: &'a dyn Respondent,
}

pub struct Servers {
    pool: Arc<Pool>,
    isolation: Isolation,
    timeouts: Timeouts,
    /// Sent with each call, so that the server's spans join promptfoo's trace.
    traceparent: Option<String>,
    /// `setup` or `verify` relies on the server's state, so a new session cannot stand in for a lost one.
    pub needs_state: bool,
    /// Whether processes may be started ahead of their tests.
    pub prestart: bool,
    connections: Vec<Arc<Connection>>,
    sent: Vec<Sent>,
    offers: Vec<Arc<Offer>>,
    warnings: Vec<Warning>,
}

impl Servers {
    pub fn new(
        pool: Arc<Pool>,
        isolation: Isolation,
        timeouts: Timeouts,
        traceparent: Option<String>,
    ) -> Self {
        Self {
            pool,
            isolation,
            timeouts,
            traceparent,
            needs_state: false,
            prestart: false,
            connections: Vec::new(),
            sent: Vec::new(),
            offers: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub async fn connect(&mut self, specs: Vec<Arc<Spec>>) -> Result<()> {
        let opening = specs
            .iter()
            .map(|spec| self.pool.connect(spec, self.isolation, self.prestart, self.timeouts.request));
        let mut first_failure = None;
        for opened in futures::future::join_all(opening).await {
            match opened {
                Ok((connection, restarted)) => {
                    if restarted {
                        let message = format!(
                            "{} broke in an earlier test, so this one has a new connection without its state",
                            connection.spec.name
                        );
                        self.warnings.push(Warning::new("server_restarted", message));
                    }
                    self.connections.push(connection);
                }
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    pub fn offers(&self) -> &[Arc<Offer>] {
        &self.offers
    }

    /// Brings [`Self::offers`] up to date, and says whether they changed.
    pub async fn refresh(&mut self, wanted: Wanted, tape: &Tape) -> Result<bool> {
        if tape.is_offline() {
            let Some(listing) = tape.replay_listing() else { return Ok(false) };
            self.offers = serde_json::from_value(listing).map_err(damaged)?;
            return Ok(true);
        }
        self.check_alive()?;
        let (mut offers, sent) = (Vec::new(), std::mem::take(&mut self.sent));
        for index in 0..self.connections.len() {
            let mut listed = offer::current(&self.connections[index], wanted, &sent, self.timeouts).await;
            if let Err(Miss::SessionExpired) = listed {
                self.reconnect(index).await?;
                listed = offer::current(&self.connections[index], wanted, &sent, self.timeouts).await;
            }
            offers.push(listed.map_err(|miss| self.breakdown(index, miss).failure)?);
        }
        let changed = offers.len() != self.offers.len()
            || offers.iter().zip(&self.offers).any(|(new, old)| !Arc::ptr_eq(new, old) && new != old);
        if changed {
            tape.record_listing(&offers);
        }
        self.offers = offers;
        Ok(changed)
    }

    pub async fn send(&mut self, errand: Errand<'_>, tape: &Tape) -> Result<Answer, Breakdown> {
        let Errand { server, method, mut params, what, as_task, respondent } = errand;
        let mut request = tape.is_on().then(|| json!({"server": server, "method": method, "params": params}));
        if let Some(request) = request.take_if(|_| tape.is_offline()) {
            return replay(request, respondent, tape)
                .await
                .map_err(|failure| Breakdown { outcome: Outcome::NotExecuted, failure });
        }
        let index = self
            .connections
            .iter()
            .position(|c| c.spec.name == server)
            .expect("a tool's server is connected");
        if let Some(traceparent) = &self.traceparent {
            params["_meta"] = json!({"traceparent": traceparent});
        }
        let witness = Witness { respondent, questions: Mutex::default() };
        let mut session_renewed = false;
        let answer = loop {
            let call = call::Call {
                connection: &self.connections[index],
                what: &what,
                timeouts: self.timeouts,
                respondent: &witness,
            };
            match call.run(method, &params, as_task).await {
                Ok(result) => break Answer::Result(result),
                Err(Miss::Refused(why)) => break Answer::Refused(why),
                Err(Miss::SessionExpired) if !session_renewed => {
                    session_renewed = true;
                    self.reconnect(index)
                        .await
                        .map_err(|failure| Breakdown { outcome: Outcome::ServerFailed, failure })?;
                }
                Err(miss) => return Err(self.breakdown(index, miss)),
            }
        };
        let name = params["name"].as_str().unwrap_or(method);
        let is_read_only =
            self.offers[index].tools.iter().any(|tool| tool.name() == name && tool.is_read_only());
        let succeeded = matches!(&answer, Answer::Result(result) if result["isError"] != true);
        self.sent.push(Sent { name: format!("{server} {name}"), only_read: is_read_only && succeeded });
        if let Some(request) = request {
            tape.record_request(
                request,
                Recorded { asked: witness.questions.into_inner(), answer: crate::json::to_value(&answer) },
            );
        }
        Ok(answer)
    }

    async fn reconnect(&mut self, index: usize) -> Result<()> {
        let spec = self.connections[index].spec.clone();
        if self.needs_state {
            return Err(Failure::server(format!(
                "{} forgot its session (HTTP 404), and with it the state that `setup` or `verify` relies on",
                spec.label
            ))
            .hint("Look in the server's log for a restart, or lengthen its sessions."));
        }
        self.connections[index] =
            self.pool.connect(&spec, self.isolation, false, self.timeouts.request).await?.0;
        let message = format!(
            "{} forgot its session (HTTP 404), so a new one was opened and the server's state was lost",
            spec.name
        );
        self.warnings.push(Warning::new("session_lost", message));
        Ok(())
    }

    fn breakdown(&self, index: usize, miss: Miss) -> Breakdown {
        let label = &self.connections[index].spec.label;
        let (outcome, failure) = match miss {
            Miss::Timeout(failure) => (Outcome::Timeout, failure),
            Miss::Failed(failure) => (Outcome::ServerFailed, failure),
            Miss::Refused(why) => (Outcome::ServerFailed, Failure::server(format!("{label} refused: {why}"))),
            Miss::SessionExpired => {
                let failure =
                    Failure::server(format!("{label} answers HTTP 404 to a session that it has just opened"));
                (
                    Outcome::ServerFailed,
                    failure.hint("Behind a load balancer, its sessions need to be sticky or shared."),
                )
            }
        };
        Breakdown { outcome, failure }
    }

    /// A server that died between calls breaks the run too.
    pub fn check_alive(&self) -> Result<()> {
        let dead = self
            .connections
            .iter()
            .find_map(|c| Some(explain::breakage(&c.spec, "the test", c.inbox.breakage()?)));
        dead.map_or(Ok(()), Err)
    }

    /// Lets go of the connections, and returns what is worth a warning.
    pub async fn close(mut self) -> Vec<Warning> {
        self.warnings.extend(self.offers.iter().flat_map(|offer| offer.warnings.clone()));
        for connection in &self.connections {
            self.warnings.extend(
                connection.inbox.take_advice().map(|advice| Warning::new("insufficient_scope", advice)),
            );
            if let Some(noise) = connection.inbox.noise() {
                let noise = self.pool.secrets.hide(noise);
                let message = format!(
                    "{} sent output that is not JSON-RPC, which breaks some clients; logs belong on stderr: {}",
                    connection.spec.name,
                    text::clip(&noise, 200)
                );
                self.warnings.push(Warning::new("stdout_noise", message));
            }
        }
        futures::future::join_all(self.connections.into_iter().map(connection::release)).await;
        self.warnings
    }
}

#[derive(Serialize, Deserialize)]
struct Recorded {
    /// The questions that the server put to the user on the way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    asked: Vec<Value>,
    #[serde(flatten)]
    answer: Value,
}

async fn replay(request: Value, respondent: &dyn Respondent, tape: &Tape) -> Result<Answer> {
    let recorded: Recorded = serde_json::from_value(tape.replay_request(request)?).map_err(damaged)?;
    for question in recorded.asked {
        respondent.answer(question).await?;
    }
    serde_json::from_value(recorded.answer).map_err(damaged)
}

fn damaged(error: serde_json::Error) -> Failure {
    Failure::new(Fault::Recording, format!("the recording is damaged: {error}"))
        .hint("Renew it with MCP_EVAL_RECORDING=record.")
}

/// Notes the questions on their way to the real respondent.
struct Witness<'a> {
    respondent: &'a dyn Respondent,
    questions: Mutex<Vec<Value>>,
}

impl Respondent for Witness<'_> {
    fn is_person(&self) -> bool {
        self.respondent.is_person()
    }

    fn answer(&self, question: Value) -> BoxFuture<'_, Result<Value>> {
        self.questions.lock().push(question.clone());
        self.respondent.answer(question)
    }
}
