//! Reads a test's prompt: plain text, or a history in OpenAI's or Anthropic's form.

use std::collections::HashMap;

use serde_json::Value;

use crate::config::PromptRole;
use crate::content::{Arguments, Part, text_of};
use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::model::message::{Extras, Ids, Message, ToolCall, ToolResult, Turn};
use crate::trace::Event;
use crate::{files, text};

#[derive(Debug, Default)]
pub struct Opening {
    pub system: Option<String>,
    pub history: Vec<Message>,
    pub ids: Ids,
    /// The id that each of the last turn's calls had in the prompt, and the id and name that it has
    /// now.
    open_calls: HashMap<String, Vec<(String, String)>>,
}

/// The prompt as a list of `{role, content}`.
pub fn messages_of(prompt: &str, role: PromptRole) -> Result<Vec<Value>> {
    let start = prompt.trim_start_matches('\u{feff}').trim_start();
    let parsed = if start.starts_with('[') {
        json::parse(start)
    } else if start.starts_with("- role:") {
        files::parse_yaml(start)
    } else {
        Ok(Value::Null)
    };
    let is_meant_as_chat = start.starts_with("- role:")
        || start
            .split_whitespace()
            .take(3)
            .collect::<String>()
            .starts_with("[{\"role\"");
    Ok(match parsed {
        Ok(Value::Array(list))
            if list.is_empty() || list.iter().any(|item| item["role"].is_string()) =>
        {
            list
        }
        Err(why) if is_meant_as_chat => {
            return Err(Failure::config(format!(
                "the prompt starts as a list of messages but cannot be read: {why}"
            ))
            .hint("Correct the prompt."));
        }
        _ if start.is_empty() => Vec::new(),
        _ => {
            let role = if role == PromptRole::System {
                "system"
            } else {
                "user"
            };
            vec![serde_json::json!({"role": role, "content": prompt})]
        }
    })
}

impl Opening {
    pub fn read(messages: &[Value]) -> Result<Self> {
        let mut opening = Self::default();
        for (index, message) in messages.iter().enumerate() {
            opening.add(message).map_err(|why| {
                Failure::config(format!("message {} of the prompt {why}", index + 1)).hint(
                    "A message is {role, content}, and each tool call is followed by its result.",
                )
            })?;
        }
        opening.check_answered().map_err(|why| {
            Failure::config(format!("the end of the prompt {why}")).hint("Add the call's result.")
        })?;
        Ok(opening)
    }

    /// Whether it ends with something for the model to answer.
    pub fn awaits_reply(&self) -> bool {
        matches!(
            self.history.last(),
            Some(Message::User(_) | Message::Results(_))
        )
    }

    /// The history for the trace. A user message that ends it is turn 1, and the rest is turn 0.
    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        let mut calls: &[ToolCall] = &[];
        for (index, message) in self.history.iter().enumerate() {
            match message {
                Message::User(parts) => {
                    let is_last = index + 1 == self.history.len();
                    events.push(Event::User {
                        text: text_of(parts),
                        turn: is_last.into(),
                    });
                }
                Message::Assistant(turn) => {
                    if !turn.text.is_empty() {
                        events.push(Event::assistant(&turn.text, 0));
                    }
                    calls = &turn.calls;
                }
                Message::Results(results) => {
                    for result in results {
                        let call = calls.iter().find(|call| call.id == result.id);
                        events.push(Event::UncountedCall {
                            name: result.name.clone(),
                            input: call
                                .map(|call| call.arguments.replayed())
                                .unwrap_or_default(),
                            output: text_of(&result.parts),
                        });
                    }
                }
            }
        }
        events
    }

    fn add(&mut self, message: &Value) -> Result<(), String> {
        let blocks = json::items(&message["content"]);
        let of_type = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        match message["role"].as_str().unwrap_or(str_of(&message["type"])) {
            // The Responses API has these as items of their own.
            "function_call_output" => {
                self.add_result(&message["call_id"], &message["output"], false)?
            }
            "function_call" => {
                let call =
                    self.open_call(&message["call_id"], &message["name"], &message["arguments"]);
                self.last_turn().calls.push(call);
            }
            "reasoning" => self.last_turn().extras.blocks.push(message.clone()),
            "system" | "developer" => {
                let text = text_of(&parts(&message["content"])?);
                self.system = Some(
                    self.system
                        .take()
                        .map_or_else(|| text.clone(), |earlier| format!("{earlier}\n\n{text}")),
                );
            }
            "tool" => self.add_result(&message["tool_call_id"], &message["content"], false)?,
            "user" => {
                for block in of_type("tool_result") {
                    self.add_result(
                        &block["tool_use_id"],
                        &block["content"],
                        block["is_error"] == true,
                    )?;
                }
                let parts = parts(&message["content"])?;
                if !parts.is_empty() {
                    self.check_answered()?;
                    self.history.push(Message::User(parts));
                }
            }
            "assistant" => {
                self.check_answered()?;
                let openai = json::items(&message["tool_calls"]).iter().map(|c| {
                    (
                        &c["id"],
                        &c["function"]["name"],
                        &c["function"]["arguments"],
                    )
                });
                let anthropic = of_type("tool_use")
                    .map(|block| (&block["id"], &block["name"], &block["input"]));
                let calls = openai
                    .chain(anthropic)
                    .map(|(given_id, name, arguments)| self.open_call(given_id, name, arguments));
                let mut turn = Turn {
                    calls: calls.collect(),
                    text: text_of(&parts(&message["content"])?),
                    raw: None,
                    extras: extras(message).into(),
                };
                let is_only_reasoning = |last: &mut Message| matches!(last, Message::Assistant(last) if last.text.is_empty() && !last.extras.blocks.is_empty());
                if let Some(Message::Assistant(before)) = self.history.pop_if(is_only_reasoning) {
                    turn.extras.blocks.splice(0..0, before.extras.blocks);
                }
                self.history.push(Message::Assistant(turn));
            }
            _ => {
                return Err(format!(
                    "has no known role: {}",
                    text::clip(&message.to_string(), 80)
                ));
            }
        }
        Ok(())
    }

    fn open_call(&mut self, given_id: &Value, name: &Value, arguments: &Value) -> ToolCall {
        let plain = str_of(given_id).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let call = ToolCall {
            id: self.ids.claim(&plain),
            name: str_of(name).into(),
            arguments: Arguments::read(arguments).0,
        };
        let open = self.open_calls.entry(str_of(given_id).into()).or_default();
        open.push((call.id.clone(), call.name.clone()));
        call
    }

    /// The assistant's turn that ends the history, which is added if there is none.
    fn last_turn(&mut self) -> &mut Turn {
        if !matches!(self.history.last(), Some(Message::Assistant(_))) {
            self.history.push(Message::Assistant(Turn::default()));
        }
        let Some(Message::Assistant(turn)) = self.history.last_mut() else {
            unreachable!("one was just added")
        };
        turn
    }

    fn add_result(
        &mut self,
        given_id: &Value,
        content: &Value,
        is_error: bool,
    ) -> Result<(), String> {
        let open = self
            .open_calls
            .get_mut(str_of(given_id))
            .filter(|open| !open.is_empty());
        let (id, name) = open
            .ok_or_else(|| {
                format!(
                    "is the result of the call {given_id}, which the message before did not make"
                )
            })?
            .remove(0);
        let result = ToolResult {
            id,
            name,
            parts: parts(content)?,
            is_error,
        };
        match self.history.last_mut() {
            Some(Message::Results(results)) => results.push(result),
            _ => self.history.push(Message::Results(vec![result])),
        }
        Ok(())
    }

    fn check_answered(&self) -> Result<(), String> {
        self.open_calls
            .values()
            .flatten()
            .next()
            .map_or(Ok(()), |(_, name)| {
                Err(format!("comes before any result of the call to {name}"))
            })
    }
}

fn extras(message: &Value) -> Extras {
    let all_but = |object: &Value, read: &[&str]| {
        let rest = json::entries(object)
            .filter(|(key, value)| !read.contains(&key.as_str()) && !value.is_null());
        rest.map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    let calls = json::items(&message["tool_calls"]).iter();
    let blocks = json::items(&message["content"]).iter();
    Extras {
        message: all_but(
            message,
            &["role", "content", "tool_calls", "type", "id", "status"],
        ),
        calls: calls
            .map(|call| all_but(call, &["id", "type", "function", "index"]))
            .collect(),
        blocks: blocks
            .filter(|block| str_of(&block["type"]).ends_with("thinking"))
            .cloned()
            .collect(),
    }
}

fn parts(content: &Value) -> Result<Vec<Part>, String> {
    let part = |block: &Value| {
        let source = &block["source"];
        Some(Ok(match str_of(&block["type"]) {
            _ if block.is_string() => Part::Text(str_of(block).into()),
            "text" | "input_text" | "output_text" => Part::Text(str_of(&block["text"]).into()),
            "image" if source["data"].is_string() => Part::Image {
                mime: str_of(&source["media_type"]).into(),
                data: str_of(&source["data"]).into(),
            },
            "image" => image(str_of(&source["url"])),
            "image_url" | "input_image" => image(
                block["image_url"]
                    .as_str()
                    .unwrap_or(str_of(&block["image_url"]["url"])),
            ),
            "tool_use" | "tool_result" | "thinking" | "redacted_thinking" => return None,
            other => {
                return Some(Err(format!(
                    "has a part of type `{other}`; only text and images can be sent"
                )));
            }
        }))
    };
    match content {
        Value::Null => Ok(Vec::new()),
        Value::Array(blocks) => blocks.iter().filter_map(part).collect(),
        other => Ok(vec![Part::Text(json::as_text(other).into())]),
    }
}

fn image(url: &str) -> Part {
    match url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
    {
        Some((mime, data)) => Part::Image {
            mime: mime.into(),
            data: data.into(),
        },
        None => Part::ImageUrl(url.into()),
    }
}
