//! The `mcp` key, in promptfoo's shape.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Text;

#[derive(Debug, Default, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Mcp {
    pub enabled: Option<bool>,
    /// A client's config file, such as .mcp.json, whose servers are used.
    pub from: Option<PathBuf>,
    /// With `from`: only the server of this name.
    pub name: Option<String>,
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub server: Option<Server>,
    /// Wins over `server`.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub servers: Vec<Server>,
    /// Only these tools: names or globs.
    pub tools: Option<Vec<String>>,
    /// Not these tools: names or globs.
    #[serde(rename = "exclude_tools")]
    pub exclude_tools: Vec<String>,
    /// Milliseconds for one request (60000). As in promptfoo, 0 is the default.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub timeout: Option<u64>,
    /// `true` restarts the timeout whenever the server reports progress.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub reset_timeout_on_progress: bool,
    /// Milliseconds for one request, whatever its progress.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub max_total_timeout: Option<u64>,
    /// `true` starts the next tests' server processes while an earlier test runs.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub prestart: bool,
    /// Accepted for existing suites. Listing the tools already proves the connection.
    pub ping_on_connect: bool,
    /// Accepted for existing suites.
    pub debug: bool,
    /// Accepted for existing suites.
    pub verbose: bool,
}

impl Mcp {
    pub fn servers(&self) -> &[Server] {
        if self.servers.is_empty() {
            self.server.as_slice()
        } else {
            &self.servers
        }
    }
}

/// A `command`, a `path` or a `url`, in that priority.
#[derive(Debug, Default, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Server {
    /// What the trace calls this server.
    pub name: Option<String>,
    pub command: Option<String>,
    pub args: Vec<Text>,
    pub env: BTreeMap<String, Text>,
    /// Variables for the server, each with the name of ours that holds its value.
    pub env_envar: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// A .js or .py file.
    pub path: Option<PathBuf>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<Text>,
    pub url_envar: Option<String>,
    pub headers: BTreeMap<String, Text>,
    /// Headers, each with the environment variable that holds its value.
    pub headers_envar: BTreeMap<String, String>,
    pub auth: Option<Auth>,
    /// Accepted for entries from a client's config. The transport is found by trying.
    #[serde(rename = "type", alias = "transport")]
    pub kind: Option<String>,
    /// Accepted for entries from a client's config. No call waits for approval here.
    #[serde(alias = "alwaysAllow")]
    pub auto_approve: Vec<String>,
    /// Accepted for entries from a client's config, unless it is `true`.
    pub disabled: bool,
    /// From a client's config: globs, each with whether its tools are offered. The last match decides.
    #[schemars(skip)]
    pub client_filter: Vec<(String, bool)>,
    /// From a client's `envFile`. Nothing in these is filled in.
    #[schemars(skip)]
    pub client_env: BTreeMap<String, Text>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Auth {
    #[serde(rename = "type")]
    pub kind: AuthKind,
    pub token: Option<Text>,
    pub token_envar: Option<String>,
    pub username: Option<Text>,
    pub username_envar: Option<String>,
    pub password: Option<Text>,
    pub password_envar: Option<String>,
    /// An API key.
    #[serde(alias = "api_key")]
    pub value: Option<Text>,
    #[serde(alias = "api_keyEnvar", alias = "apiKeyEnvar")]
    pub value_envar: Option<String>,
    /// The header or query parameter of an API key (`X-API-Key`).
    pub key_name: Option<String>,
    pub placement: Option<Placement>,
    /// Without one, `oauth` uses client credentials if it has a client id, else the tokens from
    /// `login`.
    pub grant_type: Option<Grant>,
    pub client_id: Option<Text>,
    pub client_id_envar: Option<String>,
    pub client_secret: Option<Text>,
    pub client_secret_envar: Option<String>,
    /// Discovered from the server when absent.
    pub token_url: Option<String>,
    /// A list, or one string.
    #[schemars(extend("type" = ["string", "array"], "items" = {"type": "string"}))]
    pub scopes: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuthKind {
    Bearer,
    Basic,
    ApiKey,
    Oauth,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Header,
    Query,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ClientCredentials,
    Password,
}
