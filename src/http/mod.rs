//! One HTTP client for models, servers and token endpoints.

pub mod dump;
pub mod retry;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Certificate, Client, ClientBuilder, Response, StatusCode};
use url::Url;

use crate::config::Env;
use crate::failure::{Failure, Result, with_causes};
use crate::limits;

/// The variables through which Node and promptfoo users already name a private CA.
const CA_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "PROMPTFOO_CA_CERT_PATH"];
const PROXY_VARIABLES: [[&str; 2]; 4] = [
    ["https_proxy", "HTTPS_PROXY"],
    ["http_proxy", "HTTP_PROXY"],
    ["all_proxy", "ALL_PROXY"],
    ["no_proxy", "NO_PROXY"],
];

#[derive(Clone, PartialEq, Eq, Hash)]
struct Network {
    authorities: Vec<String>,
    proxies: [Option<String>; 4],
}

/// A client for this environment's proxies and CAs, shared so that connections are reused.
pub fn client(env: &Env) -> Result<Client> {
    static CLIENTS: LazyLock<Mutex<HashMap<Network, Client>>> = LazyLock::new(Mutex::default);
    let network = Network {
        authorities: CA_VARIABLES
            .iter()
            .filter_map(|name| env.get(name))
            .map(str::to_owned)
            .collect(),
        proxies: PROXY_VARIABLES.map(|names| {
            names
                .iter()
                .find_map(|name| env.get(name))
                .map(str::to_owned)
        }),
    };
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&network) {
        return Ok(client.clone());
    }
    // A slim container has no CAs of its own, and then not even plain HTTP could be set up.
    let bundled = || {
        webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .flat_map(|root| Certificate::from_der(root))
    };
    let client = build(&network, Client::builder())
        .or_else(|_| build(&network, Client::builder().tls_certs_only(bundled())))?;
    clients.insert(network, client.clone());
    Ok(client)
}

fn build(network: &Network, builder: ClientBuilder) -> Result<Client> {
    let mut builder = builder
        .user_agent(concat!("promptfoo-mcp-eval/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(20))
        // Under the 5 s after which Node and uvicorn drop an idle connection: a call sent into one
        // is lost.
        .pool_idle_timeout(Duration::from_secs(2))
        .redirect(Policy::custom(same_origin_only));
    for path in &network.authorities {
        let unreadable = |why: String| {
            Failure::config(format!("cannot read the CA file {path}: {why}")).hint(format!(
                "{} must name a PEM file.",
                CA_VARIABLES.join(" and ")
            ))
        };
        let pem = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
        builder = builder.tls_certs_merge(
            Certificate::from_pem_bundle(&pem).map_err(|e| unreadable(with_causes(&e)))?,
        );
    }
    let [https, http, all, exempt] = &network.proxies;
    let kinds: [fn(String) -> reqwest::Result<reqwest::Proxy>; 3] = [
        reqwest::Proxy::https,
        reqwest::Proxy::http,
        reqwest::Proxy::all,
    ];
    for (url, kind) in [https, http, all].into_iter().zip(kinds) {
        let Some(url) = url else { continue };
        let proxy = kind(url.clone()).map_err(|_| {
            Failure::config("a proxy variable does not hold a URL")
                .hint("Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY.")
        })?;
        builder = builder
            .proxy(proxy.no_proxy(exempt.as_deref().and_then(reqwest::NoProxy::from_string)));
    }
    builder
        .build()
        .map_err(|error| Failure::config(format!("cannot set up HTTP: {}", with_causes(&error))))
}

/// Credentials never leave the origin that they were given for, and a POST never turns into a GET.
fn same_origin_only(attempt: Attempt) -> reqwest::redirect::Action {
    let same_origin = attempt
        .previous()
        .first()
        .is_some_and(|first| first.origin() == attempt.url().origin());
    let keeps_method = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    if same_origin && keeps_method && attempt.previous().len() <= 5 {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

pub fn parse_url(key: &str, text: &str) -> Result<Url> {
    Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Failure::config(format!("`{key}` is not an HTTP URL: {text}"))
                .hint("Write it whole, as in http://localhost:3000/mcp.")
        })
}

/// A URL without the parts that can hold credentials.
pub fn public(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub fn headers(pairs: BTreeMap<String, String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &pairs {
        set_header(&mut headers, name, value)?;
    }
    Ok(headers)
}

pub fn set_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    let (Ok(key), Ok(mut value)) = (
        HeaderName::try_from(name),
        HeaderValue::try_from(value.trim()),
    ) else {
        return Err(Failure::config(format!(
            "the header `{name}` has a character that HTTP does not allow"
        ))
        .hint("Look for a line break or a space in its name or value."));
    };
    value.set_sensitive(true);
    headers.insert(key, value);
    Ok(())
}

/// Sets a header that the user has not set.
pub fn set_default_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<()> {
    if headers.contains_key(name) {
        return Ok(());
    }
    set_header(headers, name, value)
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Where a redirect that we did not follow points.
pub fn redirect_hint(headers: &HeaderMap) -> String {
    let target = header(headers, "location").map_or("another address", |url| {
        url.split('?').next().unwrap_or(url)
    });
    format!(
        "It redirects to {target}, and credentials do not follow that. If you \
         trust that address, configure it."
    )
}

#[derive(Debug)]
pub enum BodyError {
    TooLarge,
    Broken(reqwest::Error),
}

/// The body as text, up to [`limits::MESSAGE_BYTES`].
pub async fn body(mut response: Response) -> Result<String, BodyError> {
    if response
        .content_length()
        .is_some_and(|length| length > limits::MESSAGE_BYTES as u64)
    {
        return Err(BodyError::TooLarge);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(BodyError::Broken)? {
        if bytes.len() + chunk.len() > limits::MESSAGE_BYTES {
            return Err(BodyError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl std::fmt::Display for BodyError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLarge => write!(
                f,
                "a message is over the limit of {} MiB",
                limits::MESSAGE_BYTES >> 20
            ),
            Self::Broken(error) => f.write_str(&cause(error)),
        }
    }
}

/// The innermost cause, which has no URL and so no credentials.
pub fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |error| error.source());
    let cause = causes
        .last()
        .map_or_else(|| "the request failed".into(), ToString::to_string);
    if cause.contains("certificate") {
        format!("{cause} (for a private CA, set NODE_EXTRA_CA_CERTS)")
    } else {
        cause
    }
}
