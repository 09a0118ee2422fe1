//! When to ask a model API again, and the back-off that all tests on one endpoint share.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use tokio::time::Instant;

use super::header;

/// A server that asks for a longer wait has a quota problem, not a busy moment.
pub const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub fn is_transient(status: StatusCode, headers: &HeaderMap) -> bool {
    match header(headers, "x-should-retry") {
        Some("true") => true,
        Some("false") => false,
        _ => matches!(status.as_u16(), 408 | 409 | 429 | 500..),
    }
}

/// The wait that the headers ask for.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let seconds = |name, scale: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.trim().parse::<f64>().ok()? * scale).ok()
    };
    let date = || httpdate::parse_http_date(header(headers, "retry-after")?).ok();
    seconds("retry-after-ms", 0.001)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(|| date().map(|date| date.duration_since(SystemTime::now()).unwrap_or_default()))
}

/// Half a second, doubling to eight, less up to a quarter so that tests do not return in step.
pub fn backoff(retries_so_far: u32) -> Duration {
    Duration::from_millis(500 << retries_so_far.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Holds back every request to one endpoint until its back-off is over.
#[derive(Default)]
pub struct SharedBackoff {
    until: Mutex<Option<Instant>>,
}

impl SharedBackoff {
    pub fn of(endpoint: &str) -> Arc<Self> {
        static BY_ENDPOINT: LazyLock<Mutex<HashMap<String, Arc<SharedBackoff>>>> =
            LazyLock::new(Mutex::default);
        BY_ENDPOINT
            .lock()
            .entry(endpoint.to_owned())
            .or_default()
            .clone()
    }

    pub fn pause_for(&self, wait: Duration) {
        let mut until = self.until.lock();
        *until = (*until).max(Some(Instant::now() + wait));
    }

    pub async fn wait(&self) {
        while let Some(until) = { *self.until.lock() }.filter(|until| *until > Instant::now()) {
            tokio::time::sleep_until(until).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        crate::http::headers(
            pairs
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
        )
        .unwrap()
    }

    #[test]
    fn waits_as_the_headers_ask() {
        let wait = |pairs| asked_wait(&headers(pairs));
        assert_eq!(
            wait(&[("retry-after-ms", "250"), ("retry-after", "9")]),
            Some(Duration::from_millis(250))
        );
        assert_eq!(
            wait(&[("retry-after", "1.5")]),
            Some(Duration::from_millis(1500))
        );
        assert_eq!(
            wait(&[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]),
            Some(Duration::ZERO)
        );
        assert_eq!(wait(&[("retry-after", "-1")]), None);
    }

    #[test]
    fn the_servers_word_on_retrying_comes_first() {
        assert!(!is_transient(
            StatusCode::TOO_MANY_REQUESTS,
            &headers(&[("x-should-retry", "false")])
        ));
        assert!(is_transient(
            StatusCode::BAD_REQUEST,
            &headers(&[("x-should-retry", "true")])
        ));
    }
}
