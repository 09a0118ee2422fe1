//! Puts sampling settings where each API wants them, and adds our few defaults.

use serde_json::{Value, json};

use super::dialect::Api;
use super::endpoint::Endpoint;
use super::wire::WireCatalog;
use crate::config::ModelConfig;
use crate::failure::{Failure, Result};
use crate::json::{self, str_of};
use crate::text;
use crate::trace::Warning;

/// Stands for `max_tokens` or `max_completion_tokens`, whichever this endpoint takes.
const CHAT_LIMIT: &str = "limit";

/// Our keys, and their place in Chat Completions, Responses, Anthropic and Ollama. Empty is nowhere.
const PLACES: [(&[&str], [&str; 4]); 22] = [
    (&["temperature"], ["temperature", "temperature", "temperature", "options.temperature"]),
    (&["top_p"], ["top_p", "top_p", "top_p", "options.top_p"]),
    (&["top_k"], ["", "", "top_k", "options.top_k"]),
    (&["min_p"], ["", "", "", "options.min_p"]),
    (&["seed"], ["seed", "", "", "options.seed"]),
    (
        &["max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"],
        [CHAT_LIMIT, "max_output_tokens", "max_tokens", "options.num_predict"],
    ),
    (&["num_ctx"], ["", "", "", "options.num_ctx"]),
    (&["stop", "stop_sequences"], ["stop", "", "stop_sequences", "options.stop"]),
    (&["presence_penalty"], ["presence_penalty", "", "", "options.presence_penalty"]),
    (&["frequency_penalty"], ["frequency_penalty", "", "", "options.frequency_penalty"]),
    (&["repeat_penalty"], ["", "", "", "options.repeat_penalty"]),
    (&["repeat_last_n"], ["", "", "", "options.repeat_last_n"]),
    (&["reasoning"], ["reasoning", "reasoning", "", ""]),
    (&["reasoning_effort", "effort"], ["reasoning_effort", "reasoning.effort", "output_config.effort", ""]),
    (&["thinking"], ["", "", "thinking", ""]),
    (&["think", "format", "keep_alive"], ["", "", "", "="]),
    (&["verbosity"], ["verbosity", "text.verbosity", "", ""]),
    (&["response_format"], ["response_format", "text.format", "", ""]),
    (&["parallel_tool_calls"], ["=", "=", "", ""]),
    (&["prompt_cache_key", "store"], ["=", "=", "", ""]),
    (&["service_tier"], ["=", "=", "=", ""]),
    (&["metadata"], ["=", "=", "=", ""]),
];

/// Defaults of ours that an endpoint has refused. A user's own setting is never among them.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Quirks {
    pub no_temperature: bool,
    pub other_limit_name: bool,
    pub small_limit: bool,
    pub no_cache_markers: bool,
    pub no_images: bool,
}

impl Quirks {
    /// The quirks that would answer this refusal of `body`, if it is about something that we chose.
    pub fn after_refusal(
        self,
        complaint: &str,
        body: &Value,
        config: &ModelConfig,
        has_images: bool,
    ) -> Option<Self> {
        let complaint = complaint.to_lowercase();
        let about = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
        let own = |key: &str| config.passthrough.contains_key(key) || config.extra_body.contains_key(key);
        let given = config.sampling.given();
        let limit_given = PLACES[5].0.iter().any(|key| given.contains_key(*key));
        let limit_named = about(&["max_tokens", "max_completion_tokens"]) && !own("max_tokens");
        let mut next = self;
        if about(&["temperature"])
            && body.get("temperature").is_some()
            && !given.contains_key("temperature")
            && !own("temperature")
        {
            next.no_temperature = true;
        } else if limit_named
            && limit_given
            && about(&["unsupported", "not supported", "unknown", "unrecognized", "not permitted"])
        {
            next.other_limit_name = true;
        } else if limit_named && !limit_given {
            next.small_limit = true;
        } else if about(&["cache_control"]) {
            next.no_cache_markers = true;
        } else if has_images
            && about(&["image", "vision", "multimodal"])
            && about(&["support", "missing data", "not a multimodal"])
        {
            next.no_images = true;
        }
        (next != self).then_some(next)
    }
}

/// The settings' part of a request body.
pub fn body(
    endpoint: &Endpoint,
    config: &ModelConfig,
    given: &json::Object,
    quirks: Quirks,
    has_tools: bool,
    warnings: &mut Vec<Warning>,
) -> Value {
    let api = endpoint.api;
    let mut body = json!({});
    let takes_default =
        !quirks.no_temperature && config.omit_defaults != Some(true) && !endpoint.is_reasoning_model();
    match api {
        Api::Chat if takes_default => body["temperature"] = 0.into(),
        Api::Ollama if takes_default => body["options"]["temperature"] = 0.into(),
        Api::Anthropic => {
            // Required, and it includes thinking: room enough that our default cuts no reply short.
            let thinking = config
                .sampling
                .thinking
                .as_ref()
                .and_then(|thinking| thinking.get("budget_tokens")?.as_u64());
            body["max_tokens"] =
                thinking.unwrap_or(0).saturating_add(if quirks.small_limit { 4_096 } else { 16_384 }).into();
        }
        _ => {}
    }
    let modern_limit = (endpoint.is_openai || endpoint.is_reasoning_model()) != quirks.other_limit_name;
    for (key, value) in given.clone() {
        let places = PLACES.iter().find(|(keys, _)| keys.contains(&key.as_str())).map(|(_, places)| places);
        let place = match places.map_or("", |places| places[api as usize]) {
            _ if key == "parallel_tool_calls" && !has_tools => continue,
            "" => {
                let message =
                    format!("`{key}` has no place in the API of {}, so it was not sent", endpoint.id);
                warnings.push(Warning::new("setting_ignored", message));
                continue;
            }
            CHAT_LIMIT if modern_limit => "max_completion_tokens",
            CHAT_LIMIT => "max_tokens",
            "=" => &key,
            place => place,
        };
        let value = match value {
            Value::String(_) if key == "stop" => json!([value]),
            _ if place == "text.format" && value["json_schema"].is_object() => {
                let mut flat = value["json_schema"].clone();
                flat["type"] = "json_schema".into();
                flat
            }
            value => value,
        };
        json::merge(&mut body, place.rsplit('.').fold(value, |inner, key| json!({key: inner})));
    }
    body
}

#[derive(Debug, Clone, PartialEq)]
pub enum ToolChoice {
    Auto,
    None,
    Required,
    /// By its name on the wire.
    Tool(String),
}

impl ToolChoice {
    /// Reads any vendor's form.
    pub fn read(value: &Value, catalog: &WireCatalog) -> Result<Self> {
        let name = value["function"]["name"].as_str().or(value["name"].as_str());
        match (name, value.as_str().or(value["mode"].as_str()).unwrap_or(str_of(&value["type"]))) {
            (None, "auto") => Ok(Self::Auto),
            (None, "none") => Ok(Self::None),
            (None, "required" | "any") => Ok(Self::Required),
            (None, _) => Err(Failure::config(format!("`tool_choice` cannot be {value}"))
                .hint("Write auto, none, required, or {type: function, function: {name: TOOL}}.")),
            (Some(name), _) => catalog
                .find(name)
                .map(|index| Self::Tool(catalog.tools[index].name.clone()))
                .ok_or_else(|| {
                    Failure::config(format!("`tool_choice` names `{name}`, which is not in the catalog"))
                        .hint(text::suggest(name, catalog.tools.iter().map(|tool| tool.name.as_str())))
                }),
        }
    }

    pub fn is_forced(&self) -> bool {
        matches!(self, Self::Required | Self::Tool(_))
    }

    /// `None` where the API has no such setting.
    pub fn encode(&self, api: Api) -> Option<Value> {
        Some(match (api, self) {
            (Api::Ollama, _) => return None,
            (Api::Anthropic, Self::Auto) => json!({"type": "auto"}),
            (Api::Anthropic, Self::None) => json!({"type": "none"}),
            (Api::Anthropic, Self::Required) => json!({"type": "any"}),
            (Api::Anthropic, Self::Tool(name)) => json!({"type": "tool", "name": name}),
            (_, Self::Auto) => json!("auto"),
            (_, Self::None) => json!("none"),
            (_, Self::Required) => json!("required"),
            (Api::Chat, Self::Tool(name)) => json!({"type": "function", "function": {"name": name}}),
            (Api::Responses, Self::Tool(name)) => json!({"type": "function", "name": name}),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sampling_key_has_a_row() {
        for key in crate::config::keys_of::<crate::config::Sampling>() {
            assert!(PLACES.iter().any(|(keys, _)| keys.contains(&key.as_str())), "{key}");
        }
    }
}
