//! A server's questions during a call: who answers them, and their entries in the trace.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::failure::Result;
use crate::json::str_of;
use crate::mcp::{self, ElicitationHandler};
use crate::trace::{Call, Elicitation, ElicitationAction, Event};

/// Whoever plays the user.
pub trait FormFiller: Sync {
    /// The result for an `elicitation/create`, given the conversation so far.
    fn fill_in<'a>(
        &'a self,
        question: &'a Value,
        events: &'a [Event],
    ) -> BoxFuture<'a, Result<Value>>;
}

/// Takes the questions of one call to the user, or declines them when there is none.
pub struct ElicitationLog<'a> {
    call: &'a Call,
    events: &'a [Event],
    user: Option<&'a dyn FormFiller>,
    entries: Mutex<Vec<Elicitation>>,
}

impl<'a> ElicitationLog<'a> {
    pub fn new(call: &'a Call, events: &'a [Event], user: Option<&'a dyn FormFiller>) -> Self {
        Self {
            call,
            events,
            user,
            entries: Mutex::default(),
        }
    }

    pub fn into_entries(self) -> Vec<Elicitation> {
        self.entries.into_inner()
    }
}

impl ElicitationHandler for ElicitationLog<'_> {
    fn has_user(&self) -> bool {
        self.user.is_some()
    }

    fn answer(&self, question: Value) -> BoxFuture<'_, Result<Value>> {
        Box::pin(async move {
            let answer = match self.user {
                Some(user) => user.fill_in(&question, self.events).await,
                None => Ok(mcp::declined()),
            };
            let given = answer.as_ref().unwrap_or(&Value::Null);
            self.entries.lock().push(Elicitation {
                call_id: self.call.id.clone(),
                server: self.call.server.clone().unwrap_or_default(),
                message: str_of(&question["message"]).to_owned(),
                requested_schema: question["requestedSchema"].clone(),
                action: ElicitationAction::deserialize(&given["action"])
                    .unwrap_or(ElicitationAction::Cancel),
                content: given["content"].clone(),
                turn: self.call.turn,
            });
            answer
        })
    }
}
