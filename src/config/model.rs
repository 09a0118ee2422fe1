//! The keys that choose a model and how it is asked. They keep promptfoo's spellings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::Text;
use crate::json::{self, Object};

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ModelConfig {
    /// Such as `anthropic:messages:claude-haiku-4-5`, `openai:gpt-5.4-mini` or `ollama:qwen3`.
    pub model: Option<String>,
    pub api_base_url: Option<String>,
    pub api_host: Option<String>,
    /// Azure's API version.
    pub api_version: Option<Text>,
    /// promptfoo stores this in clear: prefer `apiKeyEnvar`.
    pub api_key: Option<Text>,
    /// The environment variable that holds the key.
    pub api_key_envar: Option<String>,
    pub api_key_required: Option<bool>,
    pub organization: Option<String>,
    pub headers: BTreeMap<String, Text>,
    /// Headers, each with the environment variable that holds its value.
    pub headers_envar: BTreeMap<String, String>,
    /// Anthropic beta features.
    pub beta: Vec<String>,
    /// Retries of one model request (6).
    pub max_retries: Option<u32>,
    /// `auto`, `none`, `required`, or one tool. A forced choice holds for the first step of a turn.
    #[serde(rename = "tool_choice")]
    #[schemars(extend("type" = ["string", "object"]))]
    pub tool_choice: Option<Value>,
    /// Laid over the request body.
    pub passthrough: Object,
    /// Anthropic's spelling of `passthrough`.
    #[serde(rename = "extra_body")]
    pub extra_body: Object,
    /// `true` sends no default temperature.
    pub omit_defaults: Option<bool>,
    /// `false` sends no cache markers to Anthropic.
    pub prompt_caching: Option<bool>,
    /// US dollars per token, in and out.
    pub cost: Option<f64>,
    /// US dollars per prompt token.
    pub input_cost: Option<f64>,
    /// US dollars per completion token.
    pub output_cost: Option<f64>,
    /// Accepted for existing suites. Thinking is never part of the output.
    pub show_thinking: Option<bool>,
    /// Accepted for existing suites. Replies are read whole.
    pub stream: Option<bool>,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub sampling: Sampling,
}

/// Settings that go into the request body, under each API's own name for them.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sampling {
    pub temperature: Option<Number>,
    pub top_p: Option<Number>,
    pub top_k: Option<u64>,
    pub min_p: Option<Number>,
    pub seed: Option<i64>,
    pub max_tokens: Option<u64>,
    pub max_completion_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub num_predict: Option<i64>,
    /// Ollama's context window.
    pub num_ctx: Option<u64>,
    pub stop: Option<Value>,
    pub stop_sequences: Option<Vec<String>>,
    pub presence_penalty: Option<Number>,
    pub frequency_penalty: Option<Number>,
    pub repeat_penalty: Option<Number>,
    pub repeat_last_n: Option<i64>,
    pub reasoning: Option<Object>,
    pub reasoning_effort: Option<String>,
    pub effort: Option<String>,
    pub thinking: Option<Object>,
    pub think: Option<Value>,
    pub verbosity: Option<String>,
    pub response_format: Option<Value>,
    pub format: Option<Value>,
    pub parallel_tool_calls: Option<bool>,
    pub keep_alive: Option<Value>,
    pub service_tier: Option<String>,
    pub prompt_cache_key: Option<String>,
    pub store: Option<bool>,
    pub metadata: Option<Object>,
}

impl Sampling {
    /// One name for a setting that the vendors spell in several ways.
    pub fn main_name(key: &str) -> &str {
        match key {
            "max_completion_tokens" | "max_output_tokens" | "num_predict" => "max_tokens",
            "stop_sequences" => "stop",
            "effort" => "reasoning_effort",
            other => other,
        }
    }

    /// The settings that the user gave.
    pub fn given(&self) -> Object {
        json::entries(&json::to_value(self))
            .filter(|(_, value)| !value.is_null())
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    }
}

impl ModelConfig {
    /// Lays the user's own keys over a request's body.
    pub fn apply_passthrough(&self, body: &mut Value) {
        json::merge(body, self.extra_body.clone().into());
        json::merge(body, self.passthrough.clone().into());
    }

    /// The simulator's model. Without a `model` of its own it is `main`, less what steers tool use;
    /// with one it inherits nothing, so that no key goes to another host.
    pub fn or_inherit(&self, main: &Self) -> Self {
        if self.model.is_some() {
            return self.clone();
        }
        let mut base = Self {
            tool_choice: None,
            ..main.clone()
        };
        base.sampling.response_format = None;
        base.sampling.format = None;
        base.sampling.parallel_tool_calls = None;
        if self.api_key.is_some() || self.api_key_envar.is_some() {
            base.api_key = None;
            base.api_key_envar = None;
        }
        let mut all = json::to_value(&base);
        let mut own = json::to_value(self);
        own["sampling"] = self.sampling.given().into();
        let given = json::entries(&own)
            .filter(|(_, value)| !value.is_null() && **value != Value::Array(Vec::new()));
        json::merge(
            &mut all,
            given.map(|(k, v)| (k.clone(), v.clone())).collect(),
        );
        let sampling = all
            .as_object_mut()
            .and_then(|all| all.shift_remove("sampling"))
            .unwrap_or_default();
        let sampling = serde_json::from_value(sampling).expect("two valid configs merge");
        Self {
            sampling,
            ..serde_json::from_value(all).expect("two valid configs merge")
        }
    }
}
