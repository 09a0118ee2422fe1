//! Carries one call through to its result, across rounds of input and tasks.

use std::borrow::Cow;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::client::ElicitationHandler;
use super::connection::{Connection, Request, RequestError, refusal};
use super::explain;
use super::spec::Timeouts;
use crate::failure::Failure;
use crate::json::{self, Object};
use crate::limits;

/// For the answer to `tasks/cancel`, from a server that may be stuck.
const CANCEL_WAIT: Duration = Duration::from_secs(2);

pub struct Call<'a> {
    pub connection: &'a Connection,
    pub what: &'a str,
    pub timeouts: Timeouts,
    pub handler: &'a dyn ElicitationHandler,
}

impl Call<'_> {
    pub async fn run(
        &self,
        method: &str,
        params: &Value,
        as_task: bool,
    ) -> Result<Value, RequestError> {
        let connection = self.connection;
        let mut params = Cow::Borrowed(params);
        let alone = self.handler.has_user() && !connection.is_stateless();
        let _lock = if alone {
            (Some(connection.call_lock.write().await), None)
        } else {
            (None, Some(connection.call_lock.read().await))
        };
        if as_task && !connection.is_stateless() {
            params.to_mut()["task"] = json!({});
        }
        for round in 0..limits::INPUT_ROUNDS {
            let result = match self.request(method, Value::clone(&params)).await {
                Err(RequestError::SessionExpired) if round > 0 => {
                    return Err(self.fails("forgot its session in the middle of"));
                }
                Err(RequestError::StaleHeaders(why)) if round > 0 => {
                    return Err(self.fails(&format!("answered {why} in the middle of")));
                }
                other => other?,
            };
            match result["resultType"].as_str() {
                Some("input_required") => {
                    let object = params
                        .to_mut()
                        .as_object_mut()
                        .expect("params are an object");
                    object.retain(|key, _| key != "inputResponses" && key != "requestState");
                    object.extend(
                        result
                            .get("requestState")
                            .map(|state| ("requestState".into(), state.clone())),
                    );
                    match self
                        .answers(&result["inputRequests"], &Object::new())
                        .await?
                    {
                        answers if answers.is_empty() => {
                            tokio::time::sleep(Duration::from_millis(100)).await
                        }
                        answers => params.to_mut()["inputResponses"] = answers.into(),
                    }
                }
                Some("task") => {
                    let id = json!({"taskId": result["taskId"]});
                    return self.end_task(id, Box::pin(self.poll(result)).await).await;
                }
                // In 2025-11-25, `tasks/result` waits for the task's end.
                _ if as_task && result["task"]["taskId"].is_string() => {
                    let id = json!({"taskId": result["task"]["taskId"]});
                    return self
                        .end_task(id.clone(), self.request("tasks/result", id).await)
                        .await;
                }
                _ if result.is_object() => return Ok(result),
                _ => return Err(self.fails("sent a result that is not an object for")),
            }
        }
        Err(self.fails(&format!(
            "asked for more input over {} times during",
            limits::INPUT_ROUNDS
        )))
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, RequestError> {
        let Self {
            what,
            timeouts,
            handler,
            ..
        } = *self;
        self.connection
            .request(Request {
                method,
                params,
                what,
                timeouts,
                handler: Some(handler),
            })
            .await
    }

    /// Once a task exists the call has run, so nothing may send it again. A task that timed out
    /// would go on changing things under later tests.
    async fn end_task(
        &self,
        id: Value,
        outcome: Result<Value, RequestError>,
    ) -> Result<Value, RequestError> {
        match outcome {
            Err(RequestError::SessionExpired) => {
                Err(self.fails("forgot its session in the middle of"))
            }
            Err(RequestError::StaleHeaders(why)) => {
                Err(self.fails(&format!("answered {why} in the middle of")))
            }
            Err(timeout @ RequestError::Timeout(_)) => {
                let _ =
                    tokio::time::timeout(CANCEL_WAIT, Box::pin(self.request("tasks/cancel", id)))
                        .await;
                Err(timeout)
            }
            other => other,
        }
    }

    fn fails(&self, how: &str) -> RequestError {
        RequestError::Failed(
            Failure::server(format!(
                "{} {how} {}",
                self.connection.spec.label, self.what
            ))
            .hint("Look at the server's log."),
        )
    }

    async fn answers(&self, requests: &Value, answered: &Object) -> Result<Object, RequestError> {
        let mut answers = Object::new();
        for (key, request) in
            json::entries(requests).filter(|(key, _)| !answered.contains_key(*key))
        {
            if request["method"] != "elicitation/create" {
                return Err(self.fails(&format!(
                    "asked for {}, which this client does not declare, during",
                    request["method"]
                )));
            }
            answers.insert(
                key.clone(),
                self.handler
                    .answer(request["params"].clone())
                    .await
                    .map_err(RequestError::Failed)?,
            );
        }
        Ok(answers)
    }

    /// The tasks extension of 2026-07-28.
    async fn poll(&self, mut task: Value) -> Result<Value, RequestError> {
        let id = json!({"taskId": task["taskId"]});
        let (limit, key) = self
            .timeouts
            .total
            .map_or((self.timeouts.request, "timeout"), |total| {
                (total, "maxTotalTimeout")
            });
        let mut deadline = Instant::now() + limit;
        let mut answered = Object::new();
        loop {
            match json::str_of(&task["status"]) {
                "completed" if task["result"].is_object() => return Ok(task["result"].take()),
                "failed" if task["error"].is_object() => return Err(refusal(&task["error"])),
                "cancelled" => {
                    return Err(RequestError::Rpc("The server cancelled the task.".into()));
                }
                _ if Instant::now() >= deadline || answered.len() > limits::INPUT_ROUNDS => {
                    return Err(RequestError::Timeout(explain::timeout(
                        &self.connection.spec,
                        self.what,
                        limit,
                        key,
                    )));
                }
                _ => {}
            }
            let asked = Instant::now();
            let answers = self.answers(&task["inputRequests"], &answered).await?;
            deadline += asked.elapsed();
            if answers.is_empty() {
                let pause = Duration::from_millis(
                    task["pollIntervalMs"]
                        .as_u64()
                        .unwrap_or(250)
                        .clamp(10, 60_000),
                );
                tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
            } else {
                self.request(
                    "tasks/update",
                    json!({"taskId": id["taskId"], "inputResponses": answers}),
                )
                .await?;
                answered.extend(answers);
            }
            task = self.request("tasks/get", id.clone()).await?;
        }
    }
}
