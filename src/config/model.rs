//! The keys that choose a model and how it is asked. They keep promptfoo's spellings.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Sampling, Text};
use crate::json::{self, Object};

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ModelConfig {
    /// Such as `anthropic:claude-haiku-4-5`, `openai:gpt-5.4-mini` or `ollama:qwen3`. Or `solution`, or
    /// `none`.
    pub model: Option<String>,
    /// The API's address, as in promptfoo.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub api_base_url: Option<String>,
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub api_host: Option<String>,
    /// Bedrock's spelling of `apiBaseUrl`.
    pub endpoint: Option<String>,
    /// Azure's API version.
    pub api_version: Option<Text>,
    /// The key. promptfoo stores it in clear: prefer `apiKeyEnvar`.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub api_key: Option<Text>,
    /// The environment variable that holds the key.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub api_key_envar: Option<String>,
    /// `false` goes without a key.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub api_key_required: Option<bool>,
    /// A program and its arguments, which print a token. It runs again when the token is refused.
    pub api_key_command: Vec<Text>,
    /// `false` does not take the key from the vendor's usual variable.
    pub use_default_api_key: Option<bool>,
    /// OpenAI's organization.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub organization: Option<String>,
    /// More headers for the API.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub headers: BTreeMap<String, Text>,
    /// Headers, each with the environment variable that holds its value.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub headers_envar: BTreeMap<String, String>,
    /// Anthropic beta features.
    pub beta: Vec<String>,
    /// Retries of one model request. The default is 6.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub max_retries: Option<u32>,
    /// `auto`, `none`, `required`, or one tool. A forced choice holds for the first step of a turn.
    #[serde(rename = "tool_choice")]
    #[schemars(extend("type" = ["string", "object"]))]
    pub tool_choice: Option<Value>,
    /// Gemini's spelling of `tool_choice`.
    pub tool_config: Option<Value>,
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
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub cost: Option<f64>,
    /// US dollars per prompt token.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub input_cost: Option<f64>,
    /// US dollars per completion token.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub output_cost: Option<f64>,
    /// Accepted for existing suites. Thinking is never part of the output.
    pub show_thinking: Option<bool>,
    /// `true` asks for replies as streams. The trace and the recording are the same.
    pub stream: Option<bool>,
    /// The model behind an Azure deployment, for its price and its limits.
    pub model_name: Option<String>,
    /// `true` for a reasoning model whose name does not show it.
    pub is_reasoning_model: Option<bool>,
    /// The older spelling of `isReasoningModel`.
    pub o1: Option<bool>,
    /// `true` sends no default temperature.
    pub is_claude_opus47_or_later: Option<bool>,
    /// Of Bedrock or Vertex.
    pub region: Option<String>,
    /// Vertex's project.
    pub project_id: Option<Text>,
    /// Vertex's publisher of the model, when its name does not show it.
    pub publisher: Option<String>,
    /// A Google key file.
    pub key_filename: Option<String>,
    /// The same, as a `file://` path.
    pub credentials: Option<String>,
    /// The version of Anthropic's API on Bedrock or Vertex.
    #[serde(rename = "anthropic_version")]
    pub anthropic_version: Option<String>,
    /// An AWS profile.
    pub profile: Option<String>,
    /// An AWS key's id.
    pub access_key_id: Option<Text>,
    /// promptfoo stores this in clear: prefer AWS_SECRET_ACCESS_KEY.
    pub secret_access_key: Option<Text>,
    /// An AWS session token.
    pub session_token: Option<Text>,
    /// An Azure service principal.
    pub azure_tenant_id: Option<Text>,
    pub azure_client_id: Option<Text>,
    /// promptfoo stores this in clear: prefer AZURE_CLIENT_SECRET.
    pub azure_client_secret: Option<Text>,
    /// Where an Azure service principal logs in, and for what.
    pub azure_authority_host: Option<Text>,
    pub azure_token_scope: Option<Text>,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub sampling: Sampling,
}

impl ModelConfig {
    /// `tool_choice`, in whichever spelling.
    pub fn choice_of_tools(&self) -> Option<&Value> {
        self.tool_choice.as_ref().or(self.tool_config.as_ref())
    }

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
            tool_config: None,
            ..main.clone()
        };
        base.sampling.response_format = None;
        base.sampling.format = None;
        base.sampling.parallel_tool_calls = None;
        for key in ["output_format", "responseSchema", "previous_response_id"] {
            base.sampling.vendor.shift_remove(key);
        }
        if self.api_key.is_some()
            || self.api_key_envar.is_some()
            || !self.api_key_command.is_empty()
        {
            base.api_key_command.clear();
            base.api_key = None;
            base.api_key_envar = None;
        }
        let mut all = json::to_value(&base);
        let mut own = json::to_value(self);
        own["sampling"] = json::pick(&self.sampling.given().into(), |key| {
            !self.sampling.vendor.contains_key(key)
        });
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
        let mut sampling: Sampling =
            serde_json::from_value(sampling).expect("two valid configs merge");
        sampling.vendor = base.sampling.vendor;
        sampling.vendor.extend(self.sampling.vendor.clone());
        Self {
            sampling,
            ..serde_json::from_value(all).expect("two valid configs merge")
        }
    }
}
