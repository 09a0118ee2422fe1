//! The simulated user. It sees what a person would see: the assistant's words, never its calls.

use std::sync::LazyLock;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};

use crate::failure::{Failure, Fault, Result};
use crate::host::FormFiller;
use crate::mcp::declined;
use crate::model::message::{Finish, Ids, Message};
use crate::model::wire::WireCatalog;
use crate::model::{Model, Prompt, RequestContext};
use crate::recording::{Convention, Recorder};
use crate::trace::{Event, Usage};
use crate::{json, model::prompts, text};

const STOP: &str = "###STOP###";

pub struct SimulatedUser {
    model: Model,
    pub brief: String,
    today: Option<String>,
    recorder: Recorder,
    usage: Mutex<Usage>,
}

#[derive(Debug, PartialEq)]
pub struct Utterance {
    /// Delivered even when the user also leaves. Empty when there is nothing to deliver.
    pub text: String,
    pub leaves: bool,
}

impl SimulatedUser {
    pub fn new(model: Model, brief: String, today: Option<String>, recorder: Recorder) -> Self {
        Self {
            model,
            brief,
            today,
            recorder,
            usage: Mutex::default(),
        }
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub async fn speak(&self, events: &[Event]) -> Result<Utterance> {
        static MISSPELT: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r"(?i)#+ ?stop ?#+|#+STOP\b|(?m)^#+ stop$|\bSTOP#+"));
        let reply = self.ask(&view(events, None)).await?;
        let mended = MISSPELT.replace_all(&reply, STOP);
        let is_as_written = mended == reply || self.recorder.version(Convention::StopMarker) == 1;
        Ok(Utterance::read(if is_as_written {
            &reply
        } else {
            &mended
        }))
    }

    /// Fills in a server's form. A form that stays invalid is the simulator's fault, not the
    /// model's.
    async fn fill_form(&self, question: &Value, events: &[Event]) -> Result<Value> {
        let schema = &question["requestedSchema"];
        if question["mode"] == "url" {
            return Ok(declined());
        }
        let form = prompts::fill(
            prompts::USER_FORM,
            &[
                ("message", json::str_of(&question["message"])),
                ("schema", &schema.to_string()),
            ],
        );
        let mut messages = view(events, Some(&form));
        let mut problem = String::new();
        for _ in 0..2 {
            let reply = self.ask(&messages).await?;
            problem = match read_form(&reply, schema) {
                Ok(answer) => return Ok(answer),
                Err(problem) => problem,
            };
            messages.extend([
                Message::assistant(reply),
                Message::user(format!(
                    "The form was not accepted: {problem}. Reply with the JSON object alone."
                )),
            ]);
        }
        Err(Failure::new(
            Fault::User,
            format!("the simulated user could not fill in the server's form: {problem}"),
        )
        .hint(
            "Put the facts that the form needs in its instructions, or give \
             `user` a stronger `model`.",
        ))
    }

    async fn ask(&self, messages: &[Message]) -> Result<String> {
        let mut system = prompts::fill(
            prompts::USER[self.recorder.version(Convention::UserPrompt) - 1],
            &[("brief", self.brief.trim())],
        );
        if let Some(date) = &self.today {
            system += &format!("\n\n{}", prompts::today(date));
        }
        let prompt = Prompt {
            system: &system,
            messages,
            catalog: &WireCatalog::default(),
        };
        let reply = self
            .model
            .ask(
                prompt,
                RequestContext::default(),
                &mut Ids::default(),
                &self.recorder,
            )
            .await
            .map_err(|failure| {
                let fault = if failure.fault == Fault::Api {
                    Fault::User
                } else {
                    failure.fault
                };
                Failure { fault, ..failure }.within("the simulated user")
            })?;
        let mut usage = self.usage.lock();
        *usage = usage.plus(reply.usage);
        let (what, hint) = match reply.finish {
            Finish::Length => ("was cut off by its token limit", "Raise `user.max_tokens`."),
            Finish::BadCall(_) => (
                "made a tool call, though it has no tools",
                "Give `user` another `model`.",
            ),
            Finish::Refused => (
                "refused to play its part",
                "Reword its instructions, or script the message in `user.turns`.",
            ),
            _ => {
                return Ok(crate::content::without_thinking(&reply.turn.text)
                    .trim()
                    .to_owned());
            }
        };
        Err(Failure::new(Fault::User, format!("the simulated user {what}")).hint(hint))
    }
}

impl FormFiller for SimulatedUser {
    fn fill_in<'a>(
        &'a self,
        question: &'a Value,
        events: &'a [Event],
    ) -> BoxFuture<'a, Result<Value>> {
        Box::pin(self.fill_form(question, events))
    }
}

/// The conversation with the roles swapped. It opens with a greeting, since no API takes a
/// conversation that starts with the speaker's own words.
fn view(events: &[Event], form: Option<&str>) -> Vec<Message> {
    let opening = prompts::fill(prompts::USER_OPENING, &[]);
    let mut messages = Vec::new();
    let mut heard = vec![opening.as_str()];
    let hear = |heard: &[&str]| {
        Message::user(if heard.is_empty() {
            "(The assistant said nothing.)".into()
        } else {
            heard.join("\n\n")
        })
    };
    for event in events {
        match event {
            Event::User { text, .. } => {
                messages.extend([hear(&std::mem::take(&mut heard)), Message::assistant(text)])
            }
            Event::Assistant { text, .. } if !text.trim().is_empty() => heard.push(text),
            _ => {}
        }
    }
    heard.extend(form);
    messages.push(hear(&heard));
    messages
}

impl Utterance {
    /// The marker ends the talk where it ends a sentence or a line, or opens the message. In the
    /// middle of a sentence the user is only talking about it.
    fn read(reply: &str) -> Self {
        let reply = reply.trim_start_matches("User:").trim();
        let decoration = ['*', '`', '"', '\''];
        let ends_talk = |at: &usize| {
            let before = reply[..*at].trim_end_matches([' ', '*', '`']);
            let rest_of_line = reply[at + STOP.len()..].lines().next().unwrap_or_default();
            before.is_empty()
                || before.ends_with(['.', '!', '?', '\n'])
                || !rest_of_line.chars().any(char::is_alphanumeric)
        };
        match reply.match_indices(STOP).map(|(at, _)| at).find(ends_talk) {
            Some(at) => {
                let closing = reply[at + STOP.len()..]
                    .chars()
                    .take_while(|c| decoration.contains(c))
                    .collect::<String>();
                Self {
                    text: reply[..at]
                        .strip_suffix(&closing)
                        .unwrap_or(&reply[..at])
                        .trim()
                        .to_owned(),
                    leaves: true,
                }
            }
            None => Self {
                text: reply.to_owned(),
                leaves: reply.is_empty(),
            },
        }
    }
}

fn read_form(reply: &str, schema: &Value) -> Result<Value, String> {
    let mut answer = json::objects_in(reply)
        .pop()
        .ok_or("the reply has no JSON object")?;
    let is_field = |key: &str| schema["properties"].get(key).is_some();
    let mut content = match answer["action"].as_str() {
        Some(action @ ("decline" | "cancel")) => return Ok(json!({"action": action})),
        _ if answer["content"].is_object() => answer["content"].take(),
        Some("accept") if !is_field("action") => json::pick(&answer, is_field),
        _ => answer,
    };
    if let Some(fields) = content.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    for (name, field) in json::entries(&schema["properties"]) {
        if let (None, Some(default)) = (content.get(name), field.get("default")) {
            content[name] = default.clone();
        }
    }
    match crate::catalog::validate(schema, &content).unwrap_or_default() {
        errors if errors.is_empty() => Ok(json!({"action": "accept", "content": content})),
        errors => Err(errors.join("; ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_comes_before_the_marker_is_kept() {
        for (reply, text, leaves) in [
            ("Yes, renew it. ###STOP###", "Yes, renew it.", true),
            ("Renew \"Dune\" ###STOP###.", "Renew \"Dune\"", true),
            ("Thanks!\n**###STOP###**\nAssistant: bye", "Thanks!", true),
            ("Yes. ###STOP### Goodbye", "Yes.", true),
            ("###STOP###", "", true),
            ("", "", true),
            (
                "I will say ###STOP### when done",
                "I will say ###STOP### when done",
                false,
            ),
        ] {
            assert_eq!(
                Utterance::read(reply),
                Utterance {
                    text: text.into(),
                    leaves
                },
                "{reply}"
            );
        }
    }

    #[test]
    fn a_form_gets_its_defaults_and_is_checked() {
        let schema = json!({"properties": {"card": {"type": "string"}, "days": {"default": 7}}, "required": ["card"]});
        let filled = json!({"action": "accept", "content": {"card": "1", "days": 7}});
        assert_eq!(
            read_form(
                "```json\n{\"action\": \"accept\", \"content\": {\"card\": \"1\"}}\n```",
                &schema
            ),
            Ok(filled.clone())
        );
        assert_eq!(read_form(r#"{"card": "1"}"#, &schema), Ok(filled));
        assert!(
            read_form(r#"{"action": "accept", "content": {}}"#, &schema)
                .unwrap_err()
                .contains("card")
        );
    }
}
