//! The vendors and gateways that a model id can name.

use super::dialect::Api;

/// One vendor or gateway, under promptfoo's ids and variables.
pub struct Preset {
    pub prefixes: &'static [&'static str],
    /// The word after the prefix, and its API. The first is the default.
    pub apis: &'static [(&'static str, Api)],
    pub base_url: &'static str,
    /// A variable whose name ends in `HOST` holds a bare host.
    pub url_variables: &'static [&'static str],
    /// What follows a bare host.
    pub host_path: &'static str,
    pub key_variables: &'static [&'static str],
    pub key_header: &'static str,
    pub key_required: bool,
    /// The provider's id in the price data.
    pub prices: Option<&'static str>,
}

const COMPATIBLE: Preset = Preset {
    prefixes: &[],
    apis: &[("chat", Api::Chat), ("responses", Api::Responses)],
    base_url: "",
    url_variables: &[],
    host_path: "/v1",
    key_variables: &[],
    key_header: "authorization",
    key_required: true,
    prices: None,
};

pub const PRESETS: &[Preset] = &[
    Preset {
        prefixes: &["openai"],
        base_url: "https://api.openai.com/v1",
        url_variables: &["OPENAI_API_HOST", "OPENAI_API_BASE_URL", "OPENAI_BASE_URL"],
        key_variables: &["OPENAI_API_KEY"],
        prices: Some("openai"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["anthropic"],
        apis: &[("messages", Api::Anthropic)],
        base_url: "https://api.anthropic.com",
        url_variables: &["ANTHROPIC_BASE_URL"],
        key_variables: &["ANTHROPIC_API_KEY"],
        key_header: "x-api-key",
        prices: Some("anthropic"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["ollama"],
        apis: &[("chat", Api::Ollama)],
        base_url: "http://localhost:11434",
        url_variables: &["OLLAMA_BASE_URL"],
        key_variables: &["OLLAMA_API_KEY"],
        key_required: false,
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["litellm"],
        base_url: "http://localhost:4000",
        url_variables: &["LITELLM_API_BASE"],
        key_variables: &["LITELLM_API_KEY"],
        key_required: false,
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["openrouter"],
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        prices: Some("openrouter"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["azure", "azureopenai"],
        url_variables: &[
            "AZURE_API_HOST",
            "AZURE_OPENAI_API_HOST",
            "AZURE_API_BASE_URL",
            "AZURE_OPENAI_API_BASE_URL",
            "AZURE_OPENAI_BASE_URL",
        ],
        host_path: "",
        key_variables: &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY"],
        key_header: "api-key",
        prices: Some("azure"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["google", "gemini"],
        apis: &[("chat", Api::Chat)],
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        host_path: "/v1beta/openai",
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        prices: Some("google"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["groq"],
        base_url: "https://api.groq.com/openai/v1",
        url_variables: &["GROQ_API_BASE_URL"],
        key_variables: &["GROQ_API_KEY"],
        prices: Some("groq"),
        ..COMPATIBLE
    },
];

/// The variables that hold model API keys. A server never inherits them.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    let others = [
        "ANTHROPIC_AUTH_TOKEN",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "MISTRAL_API_KEY",
        "DEEPSEEK_API_KEY",
        "XAI_API_KEY",
        "TOGETHER_API_KEY",
        "COHERE_API_KEY",
        "PROMPTFOO_API_KEY",
    ];
    PRESETS
        .iter()
        .flat_map(|preset| preset.key_variables.iter().copied())
        .chain(others)
}
