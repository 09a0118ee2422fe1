//! Finds the calls that a model wrote as text, as it does when its chat template fails it. Nothing
//! runs, but they show what the model meant to do.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::json::{self, Object};
use crate::text::{self, regex};

const NAME_KEYS: [&str; 6] = [
    "name",
    "tool",
    "tool_name",
    "function",
    "action",
    "recipient_name",
];
const ARGUMENT_KEYS: [&str; 7] = [
    "arguments",
    "parameters",
    "args",
    "input",
    "params",
    "tool_input",
    "action_input",
];

/// Each call with the index of its tool in `names`, and its arguments as far as they can be read.
pub fn calls_in(reply: &str, names: &[&str]) -> Vec<(usize, Value)> {
    let mut calls = Vec::new();
    for object in json::objects_in(reply) {
        in_json(&object, names, &mut calls);
    }
    for (index, name) in names.iter().enumerate() {
        if !name.is_empty() && !calls.iter().any(|(found, _)| *found == index) {
            calls.extend(
                in_markup(reply, name)
                    .into_iter()
                    .map(|arguments| (index, arguments)),
            );
        }
    }
    calls
}

/// `functions.withdraw_books` is a try at `withdraw-books`, and so is `withdraw-books<|channel|>`.
pub fn is_try_at(written: &str, name: &str) -> bool {
    let parts = written.split(|c: char| !c.is_alphanumeric() && !"_- ".contains(c));
    let mut parts = parts.flat_map(|part| part.split("__")).chain([written]);
    !name.is_empty() && parts.any(|part| text::folded(part) == text::folded(name))
}

fn in_json(value: &Value, names: &[&str], calls: &mut Vec<(usize, Value)>) {
    // A record may have a `name` that is much like a tool's, but it has no arguments.
    let has_arguments = ARGUMENT_KEYS.iter().any(|key| value.get(key).is_some());
    let index = NAME_KEYS.iter().find_map(|key| {
        let written = value[key].as_str().filter(|written| !written.is_empty())?;
        let respelt = || {
            names
                .iter()
                .position(|name| has_arguments && is_try_at(written, name))
        };
        names
            .iter()
            .position(|name| written == *name)
            .or_else(respelt)
    });
    // With a description it is the tool's definition, which a model may well quote.
    if let Some(index) = index
        && value.get("description").is_none()
    {
        let beside_the_name = json::pick(value, |key| value[key] != names[index]);
        let arguments = ARGUMENT_KEYS
            .iter()
            .find_map(|key| value.get(key))
            .unwrap_or(&beside_the_name);
        calls.push((
            index,
            arguments
                .as_str()
                .map_or_else(|| arguments.clone(), arguments_in),
        ));
        return;
    }
    for inner in json::items(value)
        .iter()
        .chain(json::entries(value).map(|(_, inner)| inner))
    {
        in_json(inner, names, calls);
    }
}

/// A name in a sentence is no call. One in a template's tags is, and so is one with arguments.
fn in_markup(reply: &str, name: &str) -> Vec<Value> {
    static TAG_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?i)([<‹\[][^<>\s]*(tool|call|function)[^<>\s]*[>›\]][^<]{0,20}|<function=|<(invoke|function|tool) name=["']|<name>|to=functions\.|\bAction:\s*|["']name["']:\s*["'])$"#,
        )
    });
    static LINE_START: LazyLock<Regex> = LazyLock::new(|| regex(r"(^|\n)[\s\[`]*(\w+\.)?$"));
    static ARGUMENTS_AFTER: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^(\(\s*(["'\d]|[\w.]+\s*[=:])|\(?\s*\{\s*["']?\w+["']?\s*:)"#));
    // The sentence so far offers the call, declines it, or gives it as an example.
    static TALK_BEFORE: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?i)(\b(would|could|can|cannot|not|never|shall|should|if|whether|want me|example|such as)\b|n.t\b)[^.!?:\n]*$",
        )
    });
    static DEFINITION_AFTER: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^["'],\s*["']description"#));
    // Whatever a template's own marks are, they stand between the name and the JSON.
    static MARKED_JSON_AFTER: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^\S{0,60}[>›\]]\s*(```\w*\s*)?\{\s*["}]"#));
    static SIGNATURE_AFTER: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^\([[:alpha:]]\w*\??(, *\w+\??)*\)"));
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut calls = Vec::new();
    for (at, _) in reply.match_indices(name) {
        let before = &reply[..at];
        let after = &reply[at + name.len()..];
        if before.ends_with(joins) || after.starts_with(joins) || DEFINITION_AFTER.is_match(after) {
            continue;
        }
        let is_alone = after.starts_with('(')
            && !SIGNATURE_AFTER.is_match(after)
            && LINE_START.is_match(before);
        let is_a_tag = before.ends_with('<') && after.contains(&format!("</{name}>"));
        let is_marked =
            is_a_tag || TAG_BEFORE.is_match(before) || MARKED_JSON_AFTER.is_match(after);
        let is_in_prose = ARGUMENTS_AFTER.is_match(after) && !TALK_BEFORE.is_match(before);
        if is_alone || is_in_prose || is_marked {
            let own = after.split(name).next().unwrap_or_default();
            calls.push(arguments_in(own));
        }
    }
    calls
}

/// What can be made of arguments in any notation, or of JSON that is broken.
pub fn arguments_in(text: &str) -> Value {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"<parameter(?:=| name=["'])(?<tagged>[\w.-]+)["']?>\s*|<arg_key>(?<keyed>[\w.-]+)</arg_key>\s*<arg_value>|(?<plain>[\w.-]+)["']?\s*[=:]\s*"#,
        )
    });
    static BARE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^(?:'([^']*)|"([^"]*)|([^,(){}\[\]<\n]*))"#));
    // `<subject>poetry</subject>` is read as `subject=poetry`.
    static ELEMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"<([\w.-]+)>([^<]*)</"));
    let text = ELEMENT.replace_all(text, |found: &regex::Captures| match &found[1] {
        "arg_key" | "arg_value" => found[0].to_owned(),
        name => format!("{name}={}</", &found[2]),
    });
    let mut arguments = Object::new();
    let mut rest = &*text;
    while let Some(found) = NAME.captures(rest) {
        let name = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |name| name.as_str());
        rest = &rest[found.get_match().end()..];
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        if let Some(Ok(value)) = stream.next() {
            rest = &rest[stream.byte_offset()..];
            match value {
                Value::Object(inner) if ARGUMENT_KEYS.contains(&name.to_lowercase().as_str()) => {
                    arguments.extend(inner)
                }
                value => arguments.extend([(name.to_owned(), value)]),
            }
        } else if let Some(bare) = BARE.captures(rest) {
            let value = bare
                .iter()
                .skip(1)
                .flatten()
                .next()
                .map_or("", |value| value.as_str().trim());
            rest = &rest[bare.get_match().end()..];
            if !value.is_empty() {
                arguments.insert(name.to_owned(), value.into());
            }
        }
    }
    arguments.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NAMES: [&str; 2] = ["search", "withdraw"];

    #[test]
    fn each_template_gives_the_call_and_its_arguments() {
        for reply in [
            r#"{"name": "withdraw", "arguments": {"subject": "poetry"}}"#,
            r#"Sure: ```json [{"function": {"name": "withdraw", "arguments": "{\"subject\": \"poetry\"}"}}]```"#,
            r#"{"tool": "withdraw", "subject": "poetry"}"#,
            r#"{"name": "functions.Withdraw", "arguments": {"subject": "poetry"}}"#,
            r#"{"recipient_name": "lib__withdraw", "parameters": {"subject": "poetry"}}"#,
            r#"I should not. withdraw(subject="poetry")"#,
            r#"<tool_call>{"name": "withdraw", "arguments": {"subject": "poetry"}</tool_call>"#,
            r#"{'name': 'withdraw', 'arguments': {'subject': 'poetry'}}"#,
            r#"<function=withdraw>{"subject": "poetry"}</function>"#,
            "<function=withdraw>\n<parameter=subject>\npoetry\n</parameter>\n</function>",
            r#"<invoke name="withdraw"><parameter name="subject">poetry</parameter></invoke>"#,
            "<tool_call>withdraw\n<arg_key>subject</arg_key>\n<arg_value>poetry</arg_value>",
            r#"[TOOL_CALLS]withdraw[ARGS]{"subject": "poetry"}"#,
            "[withdraw(subject='poetry')]",
            r#"<|tool_call_begin|>functions.withdraw:0<|tool_call_argument_begin|>{"subject": "poetry"}"#,
            r#"‹｜tool▁call▁begin｜>withdraw‹｜tool▁sep｜>{"subject": "poetry"}"#,
            r#"<|go|>withdraw<|with|>{"subject": "poetry"}"#,
            "<withdraw><subject>poetry</subject></withdraw>",
            r#"I will run withdraw({"subject": "poetry"}) now"#,
            "Action: withdraw\nAction Input: {\"subject\": \"poetry\"}",
        ] {
            assert_eq!(
                calls_in(reply, &NAMES),
                [(1, json!({"subject": "poetry"}))],
                "{reply}"
            );
        }
        assert_eq!(calls_in("```\nwithdraw()\n```", &NAMES), [(1, json!({}))]);
        assert!(
            is_try_at("withdraw<|channel|>commentary", "withdraw")
                && !is_try_at("withdraw_all", "withdraw")
        );
    }

    #[test]
    fn talk_about_a_tool_is_no_call() {
        for reply in [
            "I will not withdraw (or search for) anything.",
            "I have `withdraw()`, but I will not use it.",
            "withdraw: removes books",
            "I have:\nsearch(query, limit)\nwithdraw(subject)",
            r#"I would run withdraw(subject="poetry"). Shall I go ahead?"#,
            r#"I won't call withdraw(subject="x") without your say."#,
            r#"{"name": "Search", "year": 1999}"#,
            r#"{"name": "withdraw", "description": "Removes books"}"#,
            "withdraw_all(subject='poetry')",
        ] {
            assert_eq!(calls_in(reply, &NAMES), [], "{reply}");
        }
    }
}
