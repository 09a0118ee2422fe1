//! Learns a workaround from an endpoint's refusal of a part of a request.
//!
//! promptfoo keeps tables of what each model refuses. Those go stale, so we go by the refusal.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::codec::{Prompt, ToolChoice};
use super::message::Message;
use super::workarounds::{Change, Workarounds};
use crate::config::ModelConfig;
use crate::json::{self, Object};
use crate::text;

/// A request that was refused.
pub struct Refused<'a> {
    pub complaint: &'a str,
    pub body: &'a Value,
    /// The user's, as they were sent.
    pub settings: &'a Object,
    pub config: &'a ModelConfig,
    pub prompt: Prompt<'a>,
}

/// Settings that only tune a reply, each with the words that name it. Of two that conflict, the
/// earlier gives way, as in promptfoo. A limit or a format is never left out.
const ADJUSTABLE: [(&str, &[&str]); 13] = [
    ("temperature", &["temperature"]),
    ("top_p", &["top p"]),
    ("top_k", &["top k"]),
    ("presence_penalty", &["presence penalty", "penalty is not"]),
    (
        "frequency_penalty",
        &["frequency penalty", "penalty is not"],
    ),
    ("stop", &["stop"]),
    ("seed", &["seed"]),
    ("tool_choice", &["tool choice", "forced tool"]),
    ("parallel_tool_calls", &["parallel tool calls"]),
    ("thinking", &["thinking"]),
    ("reasoning_effort", &["effort"]),
    ("reasoning", &["reasoning"]),
    ("verbosity", &["verbosity"]),
];

fn regex(pattern: &str) -> Regex {
    text::regex(&format!("(?i){pattern}"))
}

/// A tool may well have a parameter that is named like a setting.
static ABOUT_THE_PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\b(tools|messages|input|contents|function_declarations)(\[|\.\d)|schema|signature|\bblocks?\b|function tools",
    )
});
/// The model takes the setting, and the suite's value is a mistake.
static WRONG_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"invalid (value|type)|(less|greater) than|(above|below) (the )?m(ax|in)imum|\brange\b|between \d|[<>]=? ?\d",
    )
});

impl Workarounds {
    /// The workarounds that would answer this refusal, if there are any.
    pub fn after(&self, refused: &Refused) -> Option<Self> {
        let mut next = self.clone();
        // Mistral's word for temperature 0, which is ours to give up before any setting of the user's.
        let has_our_temperature =
            refused.body["temperature"] == 0 && !refused.settings.contains_key("temperature");
        if refused.complaint.contains("greedy") && has_our_temperature && !self.no_temperature {
            next.no_temperature = true;
        } else if let Some((name, value)) = change_for(refused) {
            next.no_temperature |= name == "temperature";
            let complaint = text::clip(refused.complaint, 200).into_owned();
            next.changes.insert(name, Change { value, complaint });
        } else {
            next.withdraw_a_default(refused);
        }
        (next != *self).then_some(next)
    }

    fn withdraw_a_default(&mut self, refused: &Refused) {
        let complaint = refused.complaint.to_lowercase();
        let about = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
        let is_ours =
            |key: &str| !refused.settings.contains_key(key) && !refused.is_passed_through(key);
        let names_limit = about(&["max_tokens", "max_completion_tokens"])
            && !refused.is_passed_through("max_tokens");
        let messages = refused.prompt.messages;

        if about(&["temperature"])
            && refused.body.get("temperature").is_some()
            && is_ours("temperature")
        {
            self.no_temperature = true;
        } else if about(&["stream_options", "include_usage"]) {
            self.no_stream_usage = true;
        } else if about(&["stream"])
            && about(&["required", "only support", "must be", "enable"])
            && refused.body["stream"] != true
        {
            self.must_stream = true;
        } else if names_limit && is_ours("max_tokens") {
            self.small_limit = true;
        } else if names_limit
            && about(&[
                "unsupported",
                "not supported",
                "unknown",
                "unrecognized",
                "not permitted",
            ])
        {
            self.other_limit_name = true;
        } else if about(&["cache_control"]) {
            self.no_cache_markers = self.no_cache_marker_on_the_body;
            self.no_cache_marker_on_the_body = true;
        } else if messages
            .iter()
            .any(|message| message.has_extra_named_in(&complaint))
            && !self.plain_history
        {
            self.plain_history = true;
        } else if about(&["encrypted"]) {
            self.no_encrypted_reasoning = true;
        } else {
            let keys = messages.iter().flat_map(Message::optional_keys);
            (self.unwanted_keys).extend(keys.filter(|key| text::mentions(refused.complaint, key)));
        }
    }

    /// For a request with images in its results, whatever the words of its refusal.
    pub fn without_images(&self, prompt: Prompt, complaint: &str) -> Option<Self> {
        let images = || {
            prompt
                .messages
                .iter()
                .flat_map(Message::result_images)
                .map(json::digest)
        };
        let mut next = self.clone();
        let complaint = text::clip(complaint, 200);
        (next.refused_images).extend(images().map(|image| (image, complaint.to_string())));
        let was_tried = images().any(|image| self.refused_images.contains_key(&image));
        (next != *self && !was_tried).then_some(next)
    }
}

impl Refused<'_> {
    /// `passthrough` is sent as it is, as in promptfoo.
    fn is_passed_through(&self, key: &str) -> bool {
        self.config.passthrough.contains_key(key) || self.config.extra_body.contains_key(key)
    }
}

/// The user's setting that the complaint names, and what to send in its place.
fn change_for(refused: &Refused) -> Option<(&'static str, Option<Value>)> {
    let Refused {
        complaint,
        settings,
        ..
    } = *refused;
    if ABOUT_THE_PROMPT.is_match(complaint) {
        return None;
    }
    let words = format!(" {} ", text::words(complaint).join(" "));
    let has = |phrase: &str| words.contains(&format!(" {phrase} "));

    let budget = settings
        .get("thinking")
        .and_then(|thinking| thinking["budget_tokens"].as_u64());
    let limit = settings.get("max_tokens").and_then(Value::as_u64);
    if let Some(budget) =
        budget.filter(|budget| has("max tokens") && limit.is_some_and(|limit| limit <= *budget))
    {
        return Some(("max_tokens", Some(budget.saturating_add(1_024).into())));
    }

    let is_named = |(name, phrases): &&(&str, &[&str])| {
        settings.contains_key(*name)
            && !refused.is_passed_through(name)
            && phrases.iter().any(|phrase| has(phrase))
    };
    let (name, _) = ADJUSTABLE.iter().find(is_named)?;
    let value = &settings[*name];
    let conflicts_with_thinking = has("thinking") && *name != "thinking";
    if WRONG_VALUE.is_match(complaint) && !conflicts_with_thinking {
        return None;
    }
    let replacement = match (*name, json::str_of(&value["type"])) {
        ("thinking", "enabled") => {
            let mut adaptive = json::pick(value, |key| key == "display");
            adaptive["type"] = "adaptive".into();
            Some(adaptive)
        }
        ("thinking", "disabled") if has("between tools") => Some(json!({"type": "between_tools"})),
        // Without it the model would have another choice than the one that the test is about.
        ("tool_choice", _)
            if ToolChoice::read(value, refused.prompt.catalog).ok()? != ToolChoice::Auto =>
        {
            return None;
        }
        _ => None,
    };
    Some((name, replacement))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Tool;
    use crate::model::dialect::{Api, Dialect};
    use crate::model::wire::WireCatalog;

    fn after(given: &Value, complaint: &str) -> Option<Value> {
        let settings = given.as_object().unwrap();
        let search = Tool {
            server: None,
            listed: json!({"name": "search"}),
        };
        let catalog = WireCatalog::new(&[search], Dialect::of(Api::Chat)).unwrap();
        let prompt = Prompt {
            system: "",
            messages: &[],
            catalog: &catalog,
        };
        let refused = Refused {
            complaint,
            body: given,
            settings,
            config: &ModelConfig::default(),
            prompt,
        };
        Some(
            Workarounds::default()
                .after(&refused)?
                .settings(settings, "m")
                .0
                .into(),
        )
    }

    #[test]
    fn the_setting_that_is_named_gives_way() {
        let manual = json!({"type": "enabled", "budget_tokens": 2000});
        for (given, complaint, sent) in [
            (
                json!({"temperature": 0, "top_p": 1}),
                "`temperature` and `top_p` cannot both be specified",
                json!({"top_p": 1}),
            ),
            (
                json!({"presence_penalty": 1, "seed": 1}),
                "Argument not supported on this model: presencePenalty",
                json!({"seed": 1}),
            ),
            (
                json!({"reasoning_effort": "low"}),
                "Unsupported parameter: 'reasoning.effort'",
                json!({}),
            ),
            (
                json!({"thinking": manual, "top_p": 0.5}),
                "`top_p` must be greater than or equal to 0.95 or unset when thinking is enabled",
                json!({"thinking": manual}),
            ),
            (
                json!({"thinking": manual, "reasoning_effort": "low"}),
                "\"thinking.type.enabled\" is not supported. Use \"thinking.type.adaptive\" and \"output_config.effort\"",
                json!({"thinking": {"type": "adaptive"}, "reasoning_effort": "low"}),
            ),
            (
                json!({"thinking": manual, "max_tokens": 500}),
                "`max_tokens` must be greater than `thinking.budget_tokens`",
                json!({"thinking": manual, "max_tokens": 3024}),
            ),
        ] {
            assert_eq!(after(&given, complaint), Some(sent), "{complaint}");
        }
    }

    #[test]
    fn a_mistake_of_the_suites_stays_an_error() {
        for (given, complaint) in [
            (
                json!({"thinking": {"type": "enabled", "budget_tokens": 2000}, "tool_choice": "required"}),
                "Thinking may not be enabled when tool_choice forces tool use.",
            ),
            (
                json!({"temperature": 5}),
                "Invalid 'temperature': decimal above maximum value.",
            ),
            (
                json!({"reasoning_effort": "hgh"}),
                "Invalid value: 'hgh'. (reasoning.effort)",
            ),
            (
                json!({"temperature": 0}),
                "tools[0].function.parameters: `temperature` has no type",
            ),
            (
                json!({"thinking": {"type": "adaptive"}}),
                "messages.1: Invalid `signature` in `thinking` block",
            ),
            (
                json!({"tool_choice": "none"}),
                "tool_choice is not supported",
            ),
            (
                json!({"tool_choice": {"functionCallingConfig": {"mode": "NONE"}}}),
                "tool_choice is not supported",
            ),
            (
                json!({"tool_choice": {"type": "allowed_tools", "tools": [{"name": "search"}]}}),
                "tool_choice is not supported",
            ),
            (
                json!({"response_format": {}}),
                "response_format is not supported",
            ),
            (json!({"stop": "a"}), "The model stopped"),
        ] {
            assert_eq!(after(&given, complaint), None, "{complaint}");
        }
    }
}
