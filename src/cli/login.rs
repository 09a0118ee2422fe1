use std::path::Path;

use url::Url;

use super::{Status, note};
use crate::config::{Env, Mcp, Server, client_file, decode};
use crate::failure::{Failure, Result};
use crate::json::Object;
use crate::mcp::auth::browser::{self, Options};
use crate::mcp::placeholders;
use crate::redact::Secrets;
use crate::{http, text};

/// Log in to an OAuth server in the browser, and keep the tokens for later runs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  promptfoo-mcp-eval login https://mcp.example.com/mcp\n\nBROWSER names the program that opens the page."
)]
pub struct Args {
    /// The MCP server's URL, as in the suite, or a client's config such as .mcp.json
    url: String,
    /// Of a client's config, the server of this name
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// A scope to ask for, beside those that the server names
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A registered client's id, or the URL of a client metadata document [default: register one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The environment variable that holds that client's secret
    #[arg(long, value_name = "NAME", requires = "client_id")]
    client_secret_envar: Option<String>,
    /// The port of the redirect to http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the page's address
    #[arg(long)]
    no_browser: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let env = Env::of_process();
        let url = if Path::new(&self.url).is_file() {
            url_in(&self.url, self.server, &env)?
        } else {
            http::parse_url("URL", &self.url)?
        };
        let secret = self.client_secret_envar.map(|name| {
            env.required("--client-secret-envar", &name)
                .map(str::to_owned)
        });
        let options = Options {
            scopes: self
                .scopes
                .iter()
                .flat_map(|scopes| scopes.split_whitespace())
                .map(str::to_owned)
                .collect(),
            client_id: self.client_id,
            client_secret: secret.transpose()?,
            port: self.port.unwrap_or(0),
        };
        let open = |page: &str| {
            note(format!("Log in at this address:\n{page}"));
            let page = page.to_owned();
            // A text browser keeps the call busy until the login is over, and the address is on
            // screen either way.
            if !self.no_browser {
                std::thread::spawn(move || webbrowser::open(&page));
            }
        };
        let path = browser::log_in(&url, options, &env, open).await?;
        note(format!(
            "Logged in. Suites that name this URL now use the tokens in {}.",
            path.display()
        ));
        Ok(Status::Fine)
    }
}

/// The address of the one remote server in a client's config.
fn url_in(file: &str, name: Option<String>, env: &Env) -> Result<Url> {
    let mut mcp = Object::from_iter([("from".into(), file.into()), ("name".into(), name.into())]);
    client_file::expand(&mut mcp, Path::new(""))?;
    let Mcp { servers, .. } = decode("mcp", mcp.into())?;
    let remote: Vec<_> = servers
        .into_iter()
        .filter_map(|server| server.url)
        .collect();
    let [url] = &remote[..] else {
        return Err(Failure::config(format!(
            "{file} has {} with a URL",
            text::count(remote.len(), "server")
        ))
        .hint("Choose one with --server, or give its URL."));
    };
    let only_url = Server {
        url: Some(url.clone()),
        ..Server::default()
    };
    let filled = placeholders::filled(&only_url, env, &Secrets::default())?;
    http::parse_url("url", &filled.url.unwrap_or_default())
}
