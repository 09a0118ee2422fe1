//! How to reach one server, with every variable and path resolved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use url::Url;

use super::auth::Login;
use super::placeholders;
use crate::config::{Env, Mcp, Past, Server};
use crate::failure::{Failure, Result};
use crate::process::Program;
use crate::redact::{Secrets, named_arguments, names_a_secret};
use crate::{http, json, text};

#[derive(Serialize)]
pub struct Spec {
    /// Equal for two specs exactly when one connection can serve both.
    #[serde(skip)]
    pub key: String,
    pub name: String,
    /// For errors: the name, and the command or URL.
    pub label: String,
    pub target: Target,
    /// A folder for a file of each connection's messages.
    pub dump: Option<PathBuf>,
}

#[derive(Serialize)]
pub enum Target {
    Process(Program),
    Remote(Box<Address>),
}

#[derive(Serialize)]
pub struct Address {
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub login: Login,
    #[serde(skip)]
    pub client: reqwest::Client,
}

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    pub request: Duration,
    pub reset_on_progress: bool,
    pub total: Option<Duration>,
}

impl Timeouts {
    pub fn new(mcp: &Mcp, env: &Env) -> Self {
        let from_env = || env.get("MCP_REQUEST_TIMEOUT_MS")?.parse().ok();
        // A year is as good as for ever, and cannot overflow a clock.
        let duration = |ms: u64| {
            (ms > 0).then(|| Duration::from_millis(ms).min(Duration::from_secs(365 * 86_400)))
        };
        Self {
            request: mcp
                .timeout
                .or_else(from_env)
                .and_then(duration)
                .unwrap_or(Duration::from_secs(60)),
            reset_on_progress: mcp.reset_timeout_on_progress,
            total: mcp.max_total_timeout.and_then(duration),
        }
    }
}

/// The servers' settings, and all that they are read against.
#[derive(PartialEq)]
pub struct Settings {
    pub mcp: Mcp,
    pub base: PathBuf,
    pub env: Env,
    pub dump: Option<PathBuf>,
    pub past: Option<Past>,
    /// Variables that no server inherits.
    pub withheld: Vec<String>,
}

/// What the trace calls each server.
pub fn names(mcp: &Mcp) -> Vec<String> {
    let default = |index: usize| {
        if mcp.servers().len() == 1 {
            "server".into()
        } else {
            format!("server{}", index + 1)
        }
    };
    mcp.servers()
        .iter()
        .enumerate()
        .map(|(index, server)| server.name.clone().unwrap_or_else(|| default(index)))
        .collect()
}

impl Spec {
    pub fn all(settings: &Settings, secrets: &Secrets) -> Result<Vec<Arc<Self>>> {
        let names = names(&settings.mcp);
        if let Some((_, name)) = names
            .iter()
            .enumerate()
            .find(|(index, name)| names[..*index].contains(name))
        {
            return Err(Failure::config(format!("two servers are named `{name}`"))
                .hint("Give each its own `name`."));
        }
        let named = settings.mcp.servers().iter().zip(names);
        named
            .map(|(server, name)| Self::new(server, name, settings, secrets).map(Arc::new))
            .collect()
    }

    fn new(server: &Server, name: String, settings: &Settings, secrets: &Secrets) -> Result<Self> {
        let named = server
            .name
            .as_ref()
            .map_or_else(String::new, |name| format!(" `{name}`"));
        let target = Target::new(server, &name, settings, secrets)
            .map_err(|failure| failure.within(format!("the MCP server{named}")))?;
        let place = match &target {
            Target::Process(program) => format!("{} {}", program.command, program.args.join(" ")),
            Target::Remote(address) => http::public(&address.url),
        };
        let label = format!(
            "the MCP server{named} ({})",
            text::clip(secrets.hide(&place).trim(), 200)
        );
        Ok(Self {
            key: json::digest((&name, &target, &settings.dump)),
            dump: settings.dump.clone(),
            name,
            label,
            target,
        })
    }

    /// Equal for the same server in different sandboxes or roles.
    pub fn family(&self) -> String {
        match &self.target {
            Target::Process(program) => json::digest((
                &self.name,
                &program.command,
                program
                    .args
                    .iter()
                    .filter(|arg| !super::sandbox::mentions_one(arg))
                    .collect::<Vec<_>>(),
            )),
            Target::Remote(address) => http::public(&address.url),
        }
    }
}

impl Target {
    fn new(server: &Server, name: &str, settings: &Settings, secrets: &Secrets) -> Result<Self> {
        if server.disabled {
            return Err(
                Failure::config("it has `disabled: true`").hint("Remove that, or the server.")
            );
        }
        let server = placeholders::filled(server, &settings.env, secrets)?;
        Ok(match (&server.command, &server.path) {
            (None, None) => Self::Remote(address(&server, &settings.env, secrets)?.into()),
            _ => Self::Process(program(&server, name, settings, secrets)?),
        })
    }
}

fn program(server: &Server, name: &str, settings: &Settings, secrets: &Secrets) -> Result<Program> {
    let Settings {
        base,
        env,
        withheld,
        ..
    } = settings;
    let mut args: Vec<_> = server.args.iter().map(|arg| arg.to_string()).collect();
    let command = match (&server.command, &server.path) {
        (None, Some(path)) => {
            let script = base.join(path);
            if !script.is_file() {
                return Err(
                    Failure::config(format!("there is no file {}", script.display()))
                        .hint("`path` is relative to the config file."),
                );
            }
            args.insert(0, script.to_string_lossy().into_owned());
            match script.extension().and_then(|extension| extension.to_str()) {
                Some("js" | "mjs" | "cjs") => "node",
                Some("py") => env.get("PROMPTFOO_PYTHON").unwrap_or(if cfg!(windows) {
                    "python"
                } else {
                    "python3"
                }),
                _ => {
                    return Err(Failure::config("`path` takes a .js or .py file")
                        .hint("For anything else, use `command` and `args`."));
                }
            }
        }
        (command, _) => command.as_deref().unwrap_or_default(),
    };
    let given = server
        .client_env
        .clone()
        .into_iter()
        .chain(server.env.clone())
        .collect();
    let own = env.credentials("env", &given, &server.env_envar, secrets)?;
    for (name, value) in named_arguments(&args) {
        secrets.add_named(name, value);
    }
    let withheld = [
        withheld.clone(),
        own.keys().cloned().collect(),
        of_other_servers(name, settings),
    ];
    let program = Program {
        cwd: server.cwd.as_ref().map_or_else(
            || default_folder(base, command, &args),
            |cwd| base.join(cwd),
        ),
        env: env
            .without(&withheld.concat())
            .into_iter()
            .chain(own)
            .collect(),
        command: command.to_owned(),
        args,
    };
    Ok(match &settings.past {
        Some(past) => program.in_copy(past),
        None => program,
    })
}

/// The variables with credentials that only other servers' settings name.
fn of_other_servers(name: &str, Settings { mcp, env, .. }: &Settings) -> Vec<String> {
    let servers = names(mcp).into_iter().zip(mcp.servers());
    let (own, others): (Vec<_>, Vec<_>) = servers.partition(|(other, _)| other == name);
    let [own, others] = [own, others].map(|servers| format!("{servers:?}"));
    let names = env.iter().map(|(name, _)| name);
    names
        .filter(|name| {
            text::mentions(&others, name) && !text::mentions(&own, name) && names_a_secret(name)
        })
        .map(str::to_owned)
        .collect()
}

/// The config's folder. promptfoo's own MCP client uses the working directory, so a suite whose
/// files are found only from there keeps that.
fn default_folder(base: &Path, command: &str, args: &[String]) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    let words = || {
        args.iter()
            .map(Path::new)
            .chain([Path::new(command)])
            .filter(|word| word.is_relative())
    };
    let finds_a_file = |folder: &Path| words().any(|word| folder.join(word).is_file());
    if !finds_a_file(base) && finds_a_file(&here) {
        here
    } else {
        here.join(base)
    }
}

fn address(server: &Server, env: &Env, secrets: &Secrets) -> Result<Address> {
    let text = env
        .either("url", &server.url, &server.url_envar)?
        .ok_or_else(|| {
            Failure::config("it has no `command`, `path` or `url`")
                .hint("Give one of them under `mcp.server`.")
        })?;
    let url = http::parse_url("url", &text)?;
    secrets.add_named("url", url.as_str());
    let headers = env.credentials("headers", &server.headers, &server.headers_envar, secrets)?;
    let has_own = headers
        .keys()
        .any(|name| name.eq_ignore_ascii_case("authorization"));
    let login = Login::new(server.auth.as_ref(), has_own, &url, env, secrets)?;
    Ok(Address {
        url,
        headers,
        login,
        client: http::client(env)?,
    })
}
