//! A server's question goes to the client over MCP, and comes back to us, as its user, over ACP.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Session;
use crate::client::moves::Move;
use crate::client::permission;
use crate::failure::Result;
use crate::host::FormFiller;
use crate::json::{self, str_of};
use crate::mcp::declined;
use crate::runtime::deadline;
use crate::trace::{Event, Warning, WarningCode};

/// How a server's question was answered.
#[derive(Serialize, Deserialize)]
pub struct Relayed {
    /// What the client put to the user, if it did.
    pub shown: Option<Value>,
    pub answer: Value,
}

impl Session<'_> {
    /// Takes a server's question to the client, and the client's form to the user.
    pub async fn relay(
        &mut self,
        question: &Value,
        user: Option<&dyn FormFiller>,
        events: &[Event],
    ) -> Result<Relayed> {
        let mut shown = None;
        let request = self.waiting.pop_front().expect("a call is under way");
        let relayed = async {
            if !self.proxy.takes_questions() {
                let message = "a server asked the user a question, which this client cannot show, so it was declined";
                let warning = Warning::new(WarningCode::QuestionDropped, message);
                self.turn.moves.push_back(Move::Warn(warning));
                return Ok(declined());
            }
            let mut answer = std::pin::pin!(request.ask(question));
            loop {
                let message = tokio::select! {
                    answer = &mut answer => return Ok(answer),
                    message = deadline::within(self.time_left, self.agent.receive()) => message,
                };
                let message = message.ok_or_else(|| self.hung("answer the server's question"))?;
                let message = message.map_err(|how| self.ended(how))?;
                let params = &message["params"];
                let is_permission = message["method"] == "session/request_permission";
                let form = match str_of(&message["method"]) {
                    "elicitation/create" => params,
                    _ if is_permission && permission::stands_for(params, question) => question,
                    _ => {
                        self.take_message(message);
                        continue;
                    }
                };
                let mut given = match user {
                    Some(user) => user.fill_in(form, events).await?,
                    None => declined(),
                };
                shown = Some(json::pick(form, |key| key != "sessionId"));
                if is_permission {
                    given = permission::answer(params, given["action"] == "accept");
                }
                self.agent.answer(&message, Ok(given));
            }
        };
        let answer: Result<Value> = relayed.await;
        self.waiting.push_front(request);
        Ok(Relayed {
            shown,
            answer: answer?,
        })
    }
}
