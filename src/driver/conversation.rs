//! The user's turns, for any driver: the prompt, then the script, then the simulated user.

use super::Driver;
use super::opening::Opening;
use super::user::SimulatedUser;
use crate::config::Text;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::host::{FormFiller, ToolHost};
use crate::text;
use crate::trace::{Event, Trace, Warning, WarningCode};

pub async fn play(
    driver: &mut impl Driver,
    host: &mut ToolHost<'_>,
    opening: &Opening,
    simulated: Option<&SimulatedUser>,
) -> Result<StopReason> {
    let settings = host.config.user.clone().unwrap_or_default();
    let mut awaits_reply = opening.awaits_reply();
    // As in promptfoo's simulated user, answering the last of `initialMessages` is not a turn
    // spent.
    let free_turns = u32::from(awaits_reply && settings.initial_messages.is_some());
    let mut user = UserTurns {
        script: settings.turns.iter(),
        simulated,
        max_turns: settings.max_turns().saturating_add(free_turns),
        has_left: false,
    };
    let form_filler = simulated.map(|simulated| simulated as &dyn FormFiller);
    host.trace.events.extend(opening.events());
    let mut was_refused = false;
    loop {
        let mut message = None;
        if !awaits_reply {
            let text = match user.next(host.trace).await? {
                Next::Message(text) => text,
                Next::End(_) if was_refused => return Ok(StopReason::Refused),
                Next::End(reason) => return Ok(reason),
            };
            host.trace.events.push(Event::User {
                text: text.clone(),
                turn: host.trace.turns + 1,
            });
            message = Some(text);
        }
        awaits_reply = false;
        host.trace.turns += 1;
        let reason = driver
            .play_turn(message.as_deref(), host, form_filler)
            .await?;
        // A user does not leave at a refusal, though a recording may end at one.
        was_refused = reason == StopReason::Refused;
        let goes_on =
            reason == StopReason::Answered || (was_refused && !driver.is_out_of_replies());
        if !goes_on || host.config.asks_once() {
            host.trace.warn(unplayed(user.script.len(), reason));
            return Ok(reason);
        }
    }
}

fn unplayed(turns: usize, reason: StopReason) -> Option<Warning> {
    let why = match reason {
        StopReason::Refused => "the recording ends at a refusal. Record the test again",
        _ => "a call that is not run ends the test. Set `execute: true`, and answer it with a stub",
    };
    let message = format!(
        "{} of `user.turns` never came, since {why}",
        text::count(turns, "message")
    );
    (turns > 0).then(|| Warning::new(WarningCode::TurnsUnplayed, message))
}

struct UserTurns<'a> {
    script: std::slice::Iter<'a, Text>,
    simulated: Option<&'a SimulatedUser>,
    max_turns: u32,
    /// The simulated user said goodbye with its last message.
    has_left: bool,
}

enum Next {
    Message(String),
    End(StopReason),
}

impl UserTurns<'_> {
    async fn next(&mut self, trace: &Trace) -> Result<Next> {
        if let Some(text) = self.script.next() {
            return Ok(Next::Message(text.to_string()));
        }
        let Some(simulated) = self.simulated else {
            if trace.turns == 0 {
                return Err(
                    Failure::config("the test gives the model nothing to answer").hint(
                        "End the prompt with a user message (is its var set?), \
                     or add `user` with `turns` or `instructions`.",
                    ),
                );
            }
            return Ok(Next::End(StopReason::Answered));
        };
        if self.has_left {
            return Ok(Next::End(StopReason::UserDone));
        }
        if trace.turns >= self.max_turns {
            return Ok(Next::End(StopReason::MaxTurns));
        }
        let said = simulated.speak(&trace.events).await?;
        self.has_left = said.leaves;
        if !said.text.is_empty() {
            return Ok(Next::Message(said.text));
        }
        if trace.turns == 0 {
            return Err(Failure::new(
                Fault::User,
                "the simulated user left before it said anything",
            )
            .hint("Give the test an opening message, or give `user` a stronger `model`."));
        }
        Ok(Next::End(StopReason::UserDone))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::host::testing::TestHost;

    /// Answers every turn, and keeps what it was told.
    struct Listener(Vec<Option<String>>);

    impl Driver for Listener {
        async fn play_turn(
            &mut self,
            message: Option<&str>,
            _: &mut ToolHost<'_>,
            _: Option<&dyn FormFiller>,
        ) -> Result<StopReason> {
            self.0.push(message.map(str::to_owned));
            Ok(StopReason::Answered)
        }
    }

    async fn heard(config: Value, prompt: &[Value]) -> Result<Value> {
        let mut listener = Listener(Vec::new());
        let mut test = TestHost::new(config);
        play(
            &mut listener,
            &mut test.start(),
            &Opening::read(prompt)?,
            None,
        )
        .await?;
        Ok(json!(listener.0))
    }

    #[tokio::test]
    async fn any_driver_gets_the_prompt_and_then_the_script() {
        let script = json!({"user": {"turns": ["Yes", "Thanks"]}});
        let prompt = [json!({"role": "user", "content": "Hi"})];
        assert_eq!(
            heard(script.clone(), &prompt).await.unwrap(),
            json!([null, "Yes", "Thanks"])
        );
        assert_eq!(heard(script, &[]).await.unwrap(), json!(["Yes", "Thanks"]));
        assert!(
            heard(json!({}), &[])
                .await
                .unwrap_err()
                .message
                .contains("nothing to answer")
        );
    }
}
