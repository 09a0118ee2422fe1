//! The settings that go into a request's body, in every spelling that promptfoo's providers take.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};

use crate::json::{self, Object};

/// Settings that go into the request body, under each API's own name for them.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Sampling {
    /// Sampling and output settings, each sent under the API's own name.
    pub temperature: Option<Number>,
    pub top_p: Option<Number>,
    pub top_k: Option<u64>,
    pub min_p: Option<Number>,
    pub seed: Option<i64>,
    pub max_tokens: Option<u64>,
    pub max_completion_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub num_predict: Option<i64>,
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
    #[schemars(extend("x-roles" = ["data"]))]
    pub response_format: Option<Value>,
    pub format: Option<Value>,
    pub parallel_tool_calls: Option<bool>,
    pub keep_alive: Option<Value>,
    pub service_tier: Option<String>,
    pub prompt_cache_key: Option<String>,
    pub store: Option<bool>,
    pub metadata: Option<Object>,
    /// Those that [`vendor_keys`] lists.
    #[serde(skip)]
    pub vendor: Object,
}

// Settings of one API or vendor. They are sent as they are, so the vendor checks their values.

/// With those that Azure, OpenRouter, Groq, Mistral and xAI add to it.
pub const CHAT_KEYS: &str = "safety_identifier prompt_cache_options prompt_cache_retention \
    tool_resources modalities audio n prediction data_sources deployment_id \
    provider models route transforms \
    reasoning_format include_reasoning compound_custom search_settings \
    safe_prompt prompt_mode guardrails search_parameters";

pub const RESPONSES_KEYS: &str = "safety_identifier prompt_cache_options prompt_cache_retention \
    include truncation previous_response_id access_programs";

pub const OLLAMA_OPTIONS: &str = "num_keep typical_p num_batch num_gpu main_gpu use_mmap \
    num_thread draft_num_predict tfs_z num_gqa f16_kv logits_all vocab_only low_vram use_mlock \
    embedding_only rope_frequency_base rope_frequency_scale penalize_newline mirostat \
    mirostat_tau mirostat_eta";

/// As `response_format` may, these may name a file.
pub const FORMAT_KEYS: &str = "output_format responseSchema";

/// Those that a codec or [`Sampling::by_main_name`] gives another place, or that get a warning.
const OTHER_KEYS: &str = "cache_control truncate random_seed topP topK maxTokens \
    maxOutputTokens stopSequences generationConfig inferenceConfig safetySettings \
    background webhook_url";

pub fn vendor_keys() -> impl Iterator<Item = &'static str> + Clone {
    [
        CHAT_KEYS,
        RESPONSES_KEYS,
        OLLAMA_OPTIONS,
        FORMAT_KEYS,
        OTHER_KEYS,
    ]
    .into_iter()
    .flat_map(str::split_whitespace)
}

impl Sampling {
    /// The settings that the user gave, as they were spelt.
    pub fn given(&self) -> Object {
        json::entries(&json::to_value(self))
            .chain(&self.vendor)
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// The same with one name for each setting, and with Gemini's and Bedrock's groups taken apart.
    pub fn by_main_name(&self) -> Object {
        let mut given = self.given();
        for group in ["generationConfig", "inferenceConfig"] {
            if let Some(Value::Object(members)) = given.shift_remove(group) {
                given.extend(members);
            }
        }
        let mut settings: Object = given
            .into_iter()
            .map(|(key, value)| (main_name(&key).to_owned(), value))
            .collect();

        let mime_type = settings.shift_remove("responseMimeType");
        if let Some(mut schema) = settings.shift_remove("responseSchema") {
            if let Some(parsed) = schema.as_str().and_then(|text| json::parse(text).ok()) {
                schema = parsed;
            }
            let json_schema = json!({"name": "response_schema", "schema": schema});
            let format = json!({"type": "json_schema", "json_schema": json_schema});
            settings.insert("response_format".into(), format);
        } else if mime_type.is_some_and(|kind| kind == "application/json") {
            settings.insert("response_format".into(), json!({"type": "json_object"}));
        }
        settings
    }
}

fn main_name(key: &str) -> &str {
    match key {
        "max_completion_tokens"
        | "max_output_tokens"
        | "num_predict"
        | "maxOutputTokens"
        | "maxTokens" => "max_tokens",
        "stop_sequences" | "stopSequences" => "stop",
        "effort" => "reasoning_effort",
        "random_seed" => "seed",
        "topP" => "top_p",
        "topK" => "top_k",
        "presencePenalty" => "presence_penalty",
        "frequencyPenalty" => "frequency_penalty",
        "thinking_config" => "thinkingConfig",
        "response_schema" => "responseSchema",
        "response_mime_type" => "responseMimeType",
        other => other,
    }
}
