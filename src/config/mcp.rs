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
    /// `false` turns `mcp` off.
    pub enabled: Option<bool>,
    /// A client's config file, such as .mcp.json, whose servers are used.
    pub from: Option<PathBuf>,
    /// With `from`: only the server of this name.
    pub name: Option<String>,
    /// One server.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub server: Option<Server>,
    /// Several servers. It wins over `server`.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub servers: Vec<Server>,
    /// Only these tools: names or globs.
    pub tools: Option<Vec<String>>,
    /// Not these tools: names or globs.
    #[serde(rename = "exclude_tools")]
    pub exclude_tools: Vec<String>,
    /// Milliseconds for one request. The default, also for 0, is `MCP_REQUEST_TIMEOUT_MS` or else 60000.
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
    /// Accepted for existing suites, with no effect.
    pub ping_on_connect: bool,
    pub debug: bool,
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
    /// The program of a stdio server.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<Text>,
    /// Variables to add to those that it inherits.
    pub env: BTreeMap<String, Text>,
    /// The same, each with the name of your variable that holds its value.
    pub env_envar: BTreeMap<String, String>,
    /// The folder that it runs in. The default is the config's.
    pub cwd: Option<PathBuf>,
    /// A .js or .py file, run with `node` or `python3`.
    pub path: Option<PathBuf>,
    /// The address of an HTTP server.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<Text>,
    /// The environment variable that holds the address.
    pub url_envar: Option<String>,
    /// Headers for every request.
    pub headers: BTreeMap<String, Text>,
    /// Headers, each with the environment variable that holds its value.
    pub headers_envar: BTreeMap<String, String>,
    /// How to log in.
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
    /// The way to log in.
    #[serde(rename = "type")]
    pub kind: AuthKind,
    /// For `bearer`: the token, or the variable that holds it.
    pub token: Option<Text>,
    pub token_envar: Option<String>,
    /// For `basic`, and OAuth's `password` grant: the login, or the variables that hold it.
    pub username: Option<Text>,
    pub username_envar: Option<String>,
    pub password: Option<Text>,
    pub password_envar: Option<String>,
    /// For `api_key`: the key.
    #[serde(alias = "api_key")]
    pub value: Option<Text>,
    /// For `api_key`: the variable that holds the key.
    #[serde(alias = "api_keyEnvar", alias = "apiKeyEnvar")]
    pub value_envar: Option<String>,
    /// For `api_key`: the name of the header or query parameter. The default is `X-API-Key`.
    pub key_name: Option<String>,
    /// For `api_key`: where it goes. The default is `header`.
    pub placement: Option<Placement>,
    /// For `oauth`. The default is client credentials if there is a client id, and else the tokens from
    /// `login`.
    pub grant_type: Option<Grant>,
    /// For `oauth`: the client's id and secret, or the variables that hold them.
    pub client_id: Option<Text>,
    pub client_id_envar: Option<String>,
    pub client_secret: Option<Text>,
    pub client_secret_envar: Option<String>,
    /// For `oauth`. By default it is discovered from the server.
    pub token_url: Option<String>,
    /// For `oauth`: a list, or one string.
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
