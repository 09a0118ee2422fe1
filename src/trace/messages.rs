//! Reads a conversation that someone else logged: the messages of OpenAI's two APIs, of Anthropic's,
//! of Bedrock's Converse, of the AI SDK, or of OpenTelemetry's GenAI conventions.

use serde_json::Value;

use super::{Call, Event, Fact, Outcome, Primitive, Trace};
use crate::content::Arguments;
use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::text::{self, is_among};

/// What the forms have in common.
pub enum Item {
    System(String),
    User(String),
    Assistant(String),
    /// Something of this kind in the user's message, which is no text.
    Attachment(String),
    Call(LoggedCall),
    Result {
        id: String,
        result: LoggedResult,
    },
}

#[derive(Default)]
pub struct LoggedCall {
    pub id: String,
    pub name: String,
    pub input: Option<Value>,
    pub result: LoggedResult,
    /// Which reply made it, where the order of the items does not show that.
    pub step: Option<u32>,
}

#[derive(Default, Clone)]
pub struct LoggedResult {
    pub output: Option<String>,
    pub is_error: Option<bool>,
}

const CALLS: &str = "function function_call mcp_call tool_use mcp_tool_use server_tool_use tool_call server_tool_call tool-call";
const RESULTS: &str = "function_call_output tool_result mcp_tool_result tool_call_response server_tool_call_response tool-result";
const LISTS_OF_CALLS: &str = "tool_calls toolCalls toolInvocations";

/// Whether the value is a message, or a call that stands for one.
pub fn is_message(value: &Value) -> bool {
    // A record of a user may have a `role` too.
    let keys = "content parts tool_calls toolCalls function_call";
    (value["role"].is_string() && keys.split(' ').any(|key| value.get(key).is_some()))
        || is_among(CALLS, str_of(&value["type"]))
        || value["function"]["name"].is_string()
}

pub fn is_result(value: &Value) -> bool {
    let kind = str_of(&value["type"]);
    is_among("tool function", str_of(&value["role"]))
        || is_among(RESULTS, kind)
        || kind.ends_with("_tool_result")
        || value["toolResult"].is_object()
}

pub fn items_of(messages: &[Value]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for (number, message) in (1..).zip(messages) {
        add_message(message, &mut items)
            .map_err(|failure| failure.within(format!("message {number}")))?;
    }
    Ok(items)
}

fn add_message(message: &Value, items: &mut Vec<Item>) -> Result<()> {
    // Mastra keeps the rest of a message inside its content.
    let holder = Some(&message["content"])
        .filter(|inner| inner["parts"].is_array())
        .unwrap_or(message);
    let blocks = json::past_lists(first_of(holder, "parts content").unwrap_or(&Value::Null));
    let role = match message["role"].as_str() {
        None => return add_blocks(&[message], "assistant", items),
        Some("tool" | "function")
            if holder.get("parts").is_none() && !blocks.iter().any(|own| is_result(own)) =>
        {
            items.push(result_of(message));
            return Ok(());
        }
        Some(role) if is_among("system developer user assistant tool", role) => role,
        Some(other) => return Err(unsupported(format!("the role `{other}`"))),
    };
    let start = items.len();
    add_blocks(&blocks, role, items)?;
    let in_blocks = start..items.len();
    for (key, own) in json::entries(holder)
        .filter(|(_, own)| !json::leaves(own).iter().all(|(_, leaf)| *leaf == ""))
    {
        if is_among(LISTS_OF_CALLS, key) || key == "function_call" {
            for call in json::past_lists(own) {
                let call = LoggedCall::read(call)?;
                let is_it = |item: &Item| matches!(item, Item::Call(own) if own.id == call.id && own.may_be(&call));
                if !items[in_blocks.clone()].iter().any(is_it) {
                    items.push(Item::Call(call));
                }
            }
        } else if role == "assistant" && speaks_of_calls(key) && (own.is_array() || own.is_object())
        {
            return Err(unsupported(format!("a `{key}`")));
        }
    }
    Ok(())
}

fn add_blocks(blocks: &[&Value], role: &str, items: &mut Vec<Item>) -> Result<()> {
    let said = match role {
        "assistant" => Item::Assistant,
        "system" | "developer" => Item::System,
        _ => Item::User,
    };
    let mut texts = Vec::new();
    let end_text = |texts: &mut Vec<&str>, items: &mut Vec<Item>| {
        if !texts.is_empty() {
            items.push(said(std::mem::take(texts).join("\n")));
        }
    };
    for block in blocks {
        let kind = str_of(&block["type"]);
        let wrapped = first_of(block, "toolUse toolInvocation");
        let is_of_ai_sdk = block["toolCallId"].is_string() && block["state"].is_string();
        if is_among(CALLS, kind)
            || block["function"].is_object()
            || wrapped.is_some()
            || is_of_ai_sdk
        {
            end_text(&mut texts, items);
            items.push(Item::Call(LoggedCall::read(wrapped.unwrap_or(block))?));
        } else if is_result(block) {
            items.push(result_of(first_of(block, "toolResult").unwrap_or(block)));
        } else if let Some(text) = text_in(block) {
            texts.push(text);
        } else if let Some(word) = hint_of_a_call(block) {
            // To skip it would be to say that no call was made.
            return Err(unsupported(format!("a `{word}`")));
        } else if let Some((key, _)) = json::entries(block)
            .next()
            .filter(|_| role == "user" && block["cachePoint"].is_null())
        {
            items.push(Item::Attachment(
                block["type"].as_str().unwrap_or(key).into(),
            ));
        }
    }
    end_text(&mut texts, items);
    Ok(())
}

fn text_in(block: &Value) -> Option<&str> {
    match str_of(&block["type"]) {
        "text" | "input_text" | "output_text" | "refusal" => {
            first_of(block, "text content refusal")?.as_str()
        }
        "" => block.as_str().or(block["text"].as_str()),
        _ => None,
    }
}

fn hint_of_a_call(block: &Value) -> Option<&str> {
    let keys = json::entries(block).map(|(key, _)| key.as_str());
    let mut words = block["type"].as_str().into_iter().chain(keys);
    let mut inner = json::items(block)
        .iter()
        .chain(json::entries(block).map(|(_, own)| own));
    (words.find(|word| speaks_of_calls(word)))
        .or_else(|| inner.find_map(hint_of_a_call))
        .filter(|_| block["type"] != "mcp_list_tools")
}

pub fn speaks_of_calls(name: &str) -> bool {
    let is_about_calls = |word: &String| is_among("tool call function", word.trim_end_matches('s'));
    text::words(name).iter().any(is_about_calls)
}

fn unsupported(what: String) -> Failure {
    Failure::config(format!("it has {what}, which is not supported"))
        .hint("Messages are read in the form of OpenAI's or Anthropic's API.")
}

/// The value of the first of these keys that has one.
pub fn first_of<'a>(object: &'a Value, keys: &str) -> Option<&'a Value> {
    keys.split(' ')
        .map(|key| &object[key])
        .find(|value| !value.is_null())
}

fn result_of(block: &Value) -> Item {
    let id = first_of(
        block,
        "tool_call_id tool_use_id toolUseId toolCallId call_id id",
    )
    .map(json::as_text);
    let mut result = LoggedResult::read(
        block,
        "content output response result server_tool_call_response",
    );
    // In Anthropic's form, a result is a success unless it says otherwise, and may be empty.
    if block.get("tool_use_id").is_some() {
        result.is_error.get_or_insert(false);
    }
    result.output.get_or_insert_default();
    Item::Result {
        id: id.unwrap_or_default().into_owned(),
        result,
    }
}

impl LoggedCall {
    /// A call in any API's form, or an entry of `metadata.toolCalls`.
    pub fn read(call: &Value) -> Result<Self> {
        let inner = first_of(call, "function").unwrap_or(call);
        let name = call
            .as_str()
            .or_else(|| first_of(inner, "name toolName tool_name tool")?.as_str())
            .or_else(|| {
                call["type"]
                    .as_str()?
                    .strip_prefix("tool-")
                    .filter(|_| call["state"].is_string())
            });
        let name = name.ok_or_else(|| {
            Failure::config(format!(
                "a call has no `name`: {}",
                text::clip(&call.to_string(), 100)
            ))
            .hint("A call is {name, input, output, is_error}.")
        })?;
        let mut result = LoggedResult::read(call, "output result");
        if call["type"] == "mcp_call" {
            result.is_error.get_or_insert(call["status"] == "failed");
        }
        Ok(Self {
            id: first_of(call, "call_id toolUseId toolCallId id")
                .map(json::as_text)
                .unwrap_or_default()
                .into_owned(),
            name: without_server(name).to_owned(),
            input: first_of(
                first_of(inner, "server_tool_call").unwrap_or(inner),
                "input arguments args tool_input",
            )
            .cloned(),
            step: call["step"].as_u64().map(|step| step as u32),
            result,
        })
    }

    /// Whether two reports may be of one call. Either may leave the arguments out.
    pub fn may_be(&self, other: &Self) -> bool {
        let read = |call: &Self| Some(Arguments::read(call.input.as_ref()?).0.as_given());
        self.name == other.name
            && read(self)
                .zip(read(other))
                .is_none_or(|(one, other)| one == other)
    }
}

/// Claude's hosts put the server's name in front of a tool's, as in `mcp__tickets__search`.
pub fn without_server(name: &str) -> &str {
    name.strip_prefix("mcp__")
        .and_then(|rest| rest.split_once("__"))
        .map_or(name, |(_, own)| own)
}

impl LoggedResult {
    /// The output is under one of `keys`: text, blocks of text, an MCP result, or other data.
    fn read(holder: &Value, keys: &str) -> Self {
        let error = first_of(holder, "error errorText").filter(|error| **error != false);
        let given = first_of(holder, keys).or(error);
        let mcp_result = given.filter(|given| given["content"].is_array());
        let is_marked =
            holder["status"] == "error" || str_of(&holder["output"]["type"]).starts_with("error-");
        let flag = first_of(holder, "is_error isError")
            .and_then(Value::as_bool)
            .or(is_marked.then_some(true));
        let content = mcp_result.map(|result| &result["content"]).or(given);
        let text = |content: &Value| {
            let texts: Option<Vec<_>> = content.as_array().and_then(|blocks| {
                blocks
                    .iter()
                    .map(|block| block["text"].as_str().filter(|_| block["type"].is_string()))
                    .collect()
            });
            match texts.filter(|texts| !texts.is_empty()) {
                Some(texts) => texts.join("\n"),
                None => json::as_text(content).into_owned(),
            }
        };
        Self {
            output: content.map(text),
            is_error: flag
                .or(error.map(|_| true))
                .or(mcp_result.map(|result| result["isError"] == true)),
        }
    }
}

pub fn user_texts(items: &[Item]) -> Vec<&str> {
    let mut texts = Vec::new();
    for item in items {
        if let Item::User(text) = item {
            texts.push(text.as_str());
        }
    }
    texts
}

/// Gives each call the result that a later item has for it.
pub fn join_results(items: &mut [Item]) {
    for at in 0..items.len() {
        let (before, [Item::Result { id, result }, ..]) = items.split_at_mut(at) else {
            continue;
        };
        for item in before {
            if let Item::Call(call) = item
                && call.result.output.is_none()
                && (call.id == *id || id.is_empty())
            {
                call.result = result.clone();
                break;
            }
        }
    }
}

impl Trace {
    /// The conversation as a trace, with what it leaves out in `unreported`. Its first `history`
    /// user messages, and the replies to those, were given to the model.
    pub fn of_items(mut items: Vec<Item>, history: usize) -> Self {
        join_results(&mut items);
        let mut trace = Self::default();
        let mut users = 0;
        let mut step = 1;
        let mut has_read_a_result = false;
        for item in items {
            match item {
                Item::System(text) => trace.events.push(Event::System { text }),
                Item::User(text) => {
                    users += 1;
                    trace.turns += u32::from(users > history);
                    (step, has_read_a_result) = (1, false);
                    trace.events.push(Event::User {
                        text,
                        turn: trace.turns,
                    });
                }
                Item::Assistant(text) => trace.events.push(Event::assistant(&text, trace.turns)),
                Item::Attachment(_) => {}
                Item::Result { .. } => has_read_a_result = true,
                Item::Call(call) if trace.turns == 0 => trace.events.push(Event::UncountedCall {
                    name: call.name,
                    input: call.input.unwrap_or_default(),
                    output: call.result.output.unwrap_or_default(),
                }),
                Item::Call(call) => {
                    step += u32::from(std::mem::take(&mut has_read_a_result));
                    trace.add_logged_call(call, step);
                }
            }
        }
        trace
    }

    fn add_logged_call(&mut self, logged: LoggedCall, step: u32) {
        let LoggedResult { output, is_error } = logged.result;
        for (fact, is_given) in [
            (Fact::Arguments, logged.input.is_some()),
            (Fact::Results, output.is_some()),
            (Fact::Outcomes, is_error.is_some()),
        ] {
            self.unreported.extend((!is_given).then_some(fact));
        }
        let arguments = Arguments::read(&logged.input.unwrap_or_default()).0;
        let outcome = match (&arguments, is_error) {
            (Arguments::Invalid { .. }, _) => Outcome::InvalidJson,
            (_, Some(true)) => Outcome::ToolError,
            _ => Outcome::Ok,
        };
        let mut call = Call {
            id: logged.id,
            name: logged.name,
            input: arguments.as_given(),
            turn: self.turns,
            step: logged.step.unwrap_or(step),
            ..Call::default()
        };
        call.set_result(
            outcome,
            outcome != Outcome::Ok,
            output.unwrap_or_else(|| "(not reported)".into()),
        );
        self.add_call(Primitive::Tool, call);
    }
}
