//! The cookies of one connection. A load balancer keeps a session on one machine by them.

use std::collections::VecDeque;

use parking_lot::Mutex;
use reqwest::Response;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use url::Url;

use crate::redact::{self, Secrets};

/// A server may renew a cookie in every response, while earlier requests are still under way.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Cookies {
    jar: Jar,
    /// The names and values of those that are credentials.
    credentials: Mutex<VecDeque<(String, String)>>,
    secrets: Secrets,
}

impl Cookies {
    pub fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            ..Self::default()
        }
    }

    pub fn keep(&self, response: &Response) {
        let mut headers = response.headers().get_all(SET_COOKIE).iter();
        self.jar.set_cookies(&mut headers, response.url());
        let mut credentials = self.credentials.lock();
        for cookie in response.cookies() {
            for found in redact::in_cookie(cookie.name(), cookie.value()) {
                credentials.retain(|known| *known != found);
                credentials.push_front(found);
            }
        }
        credentials.truncate(REMEMBERED);
        drop(credentials);
        // An error quotes some headers, such as where a redirect leads.
        for (_, value) in (response.headers().iter()).filter(|(name, _)| *name != SET_COOKIE) {
            self.hide_those_in(value.to_str().unwrap_or_default());
        }
    }

    /// After those of the user's own `Cookie` header.
    pub fn add_to(&self, url: &Url, headers: &mut HeaderMap) {
        let Some(stored) = self.jar.cookies(url) else {
            return;
        };
        let all = headers.get(COOKIE).into_iter().chain([&stored]);
        let all: Vec<_> = all.map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&all.join(&b"; "[..]));
        headers.insert(COOKIE, joined.expect("both were header values"));
    }

    /// Makes a secret of each cookie that the server's text repeats. To do so for every cookie would
    /// have each output searched for thousands.
    pub fn hide_those_in(&self, text: &str) {
        for (name, value) in &*self.credentials.lock() {
            // No escaping changes letters and digits, and a cut leaves the first of them.
            let runs = value.split(|c: char| !c.is_ascii_alphanumeric());
            let mut starts = runs.filter_map(|run| run.get(..6)).chain([value.as_str()]);
            if starts.any(|start| text.contains(start)) {
                self.secrets.add(name, value);
            }
        }
    }
}
