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
    /// A cloud's own credentials, which a server may need too.
    pub login_variables: &'static str,
    pub key_header: &'static str,
    pub key_required: bool,
    /// A sentence on logging in without a key, with a space after it.
    pub login_advice: &'static str,
    /// Variables, each with the setting that it is the default of. A later one wins.
    pub setting_variables: &'static [(&'static str, &'static str)],
    /// The provider's id in the price data.
    pub prices: Option<&'static str>,
}

impl Preset {
    pub fn vendor(&self) -> &'static str {
        self.prefixes[0]
    }
}

/// promptfoo reads these for every provider that it builds on OpenAI's.
pub const OPENAI_SETTINGS: &[(&str, &str)] = &[
    ("OPENAI_TEMPERATURE", "temperature"),
    ("OPENAI_TOP_P", "top_p"),
    ("OPENAI_PRESENCE_PENALTY", "presence_penalty"),
    ("OPENAI_FREQUENCY_PENALTY", "frequency_penalty"),
    ("OPENAI_MAX_TOKENS", "max_tokens"),
    ("OPENAI_MAX_COMPLETION_TOKENS", "max_tokens"),
];

const COMPATIBLE: Preset = Preset {
    prefixes: &[],
    apis: &[("chat", Api::Chat), ("responses", Api::Responses)],
    base_url: "",
    url_variables: &[],
    host_path: "/v1",
    key_variables: &[],
    login_variables: "",
    key_header: "authorization",
    key_required: true,
    login_advice: "",
    setting_variables: OPENAI_SETTINGS,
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
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        setting_variables: &[
            ("ANTHROPIC_TEMPERATURE", "temperature"),
            ("ANTHROPIC_MAX_TOKENS", "max_tokens"),
        ],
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
        setting_variables: &[],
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
            "AZURE_API_BASE_URL",
            "AZURE_OPENAI_API_BASE_URL",
            "AZURE_OPENAI_BASE_URL",
            "AZURE_API_HOST",
            "AZURE_OPENAI_API_HOST",
        ],
        host_path: "",
        key_variables: &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY"],
        login_variables: "AZURE_CLIENT_SECRET",
        key_header: "api-key",
        login_advice: "For Entra ID, install `az` and log in, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET. ",
        prices: Some("azure"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["google", "gemini"],
        apis: &[("chat", Api::Chat)],
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        host_path: "/v1beta/openai",
        url_variables: &["GOOGLE_API_HOST", "PALM_API_HOST", "GOOGLE_API_BASE_URL"],
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY", "PALM_API_KEY"],
        setting_variables: &[],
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
    Preset {
        prefixes: &["xai"],
        base_url: "https://api.x.ai/v1",
        url_variables: &["XAI_API_BASE_URL"],
        key_variables: &["XAI_API_KEY"],
        prices: Some("x-ai"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["deepseek"],
        apis: &[("chat", Api::Chat)],
        base_url: "https://api.deepseek.com/v1",
        key_variables: &["DEEPSEEK_API_KEY"],
        prices: Some("deepseek"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["mistral"],
        apis: &[("chat", Api::Chat)],
        base_url: "https://api.mistral.ai/v1",
        url_variables: &["MISTRAL_API_HOST", "MISTRAL_API_BASE_URL"],
        key_variables: &["MISTRAL_API_KEY"],
        setting_variables: &[],
        prices: Some("mistral"),
        ..COMPATIBLE
    },
    // The files in cloud/ choose the address of these two, and for some ids the API.
    Preset {
        prefixes: &["bedrock"],
        apis: &[
            ("messages", Api::Anthropic),
            ("mantle", Api::Chat),
            ("responses", Api::Responses),
            ("runtime:chat", Api::Chat),
            ("runtime:responses", Api::Responses),
            ("converse", Api::Chat),
            ("completion", Api::Chat),
        ],
        host_path: "",
        key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
        login_variables: "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN",
        login_advice: "Or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or install `aws` and log in. ",
        setting_variables: &[
            ("ANTHROPIC_TEMPERATURE", "temperature"),
            ("ANTHROPIC_MAX_TOKENS", "max_tokens"),
            ("AWS_BEDROCK_TEMPERATURE", "temperature"),
            ("AWS_BEDROCK_TOP_P", "top_p"),
            ("AWS_BEDROCK_MAX_TOKENS", "max_tokens"),
        ],
        prices: Some("aws"),
        ..COMPATIBLE
    },
    Preset {
        prefixes: &["vertex"],
        apis: &[("chat", Api::Chat)],
        url_variables: &["VERTEX_API_HOST"],
        login_variables: "GOOGLE_APPLICATION_CREDENTIALS",
        host_path: "",
        login_advice: "The key is an access token, which `gcloud` gives if it is installed, as can `apiKeyCommand`. ",
        setting_variables: &[],
        prices: Some("google"),
        ..COMPATIBLE
    },
];

/// The variables that hold any model's key, and the credentials of the clouds that these models are on.
pub fn key_variables(models: &[&str]) -> Vec<&'static str> {
    let others = [
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "TOGETHER_API_KEY",
        "COHERE_API_KEY",
        "PROMPTFOO_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
    ];
    let mut all = others.to_vec();
    for preset in PRESETS {
        all.extend(preset.key_variables);
        let is_used = |model: &&str| {
            preset
                .prefixes
                .contains(&model.split(':').next().unwrap_or_default())
        };
        if models.iter().any(is_used) {
            all.extend(preset.login_variables.split_whitespace());
        }
    }
    all
}
