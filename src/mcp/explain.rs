//! Words for a server's faults: who failed, why, and what to do next.

use std::time::Duration;

use rmcp::transport::auth::WWWAuthenticateParams;

use super::spec::{Spec, Target};
use super::transport::{Breakage, Problem};
use crate::failure::Failure;
use crate::http;

pub fn breakage(spec: &Spec, during: &str, how: &Breakage) -> Failure {
    let hint = match spec.target {
        _ if matches!(how, Breakage::TooLarge) => "Have the server send less at a time.",
        Target::Process(_) => {
            "Run its command by hand to see more. The next test starts a new one."
        }
        Target::Remote(_) => "Look at the server's log. The next test connects again.",
    };
    Failure::server(format!("during {during}, {} {how}", spec.label)).hint(hint)
}

pub fn timeout(spec: &Spec, what: &str, limit: Duration, key: &str) -> Failure {
    Failure::server(format!(
        "{} did not answer {what} within {} ms",
        spec.label,
        limit.as_millis()
    ))
    .hint(format!("Raise `mcp.{key}` if it is only slow."))
}

pub fn stray_error(spec: &Spec, what: &str, error: &str) -> Failure {
    Failure::server(format!(
        "{} answered {what} only with an error that has no id: {error}",
        spec.label
    ))
    .hint(
        "It may not have been able to read the request. Look at the server's log, or at what was sent with `dump`.",
    )
}

pub fn missing_capability(spec: &Spec, what: &str, error: &str) -> Failure {
    Failure::config(format!(
        "for {what}, {} needs a capability that this client lacks: {error}",
        spec.label
    ))
    .hint("Answer the call with a stub, or leave the tool out with `mcp.exclude_tools`.")
}

pub fn problem(spec: &Spec, what: &str, problem: Problem) -> Failure {
    let label = &spec.label;
    match (&problem, &spec.target) {
        (Problem::Login(failure), _) => failure.clone().within(label),
        (Problem::Unreachable(why), _) => Failure::server(format!("cannot reach {label}: {why}"))
            .hint("Start the server, or correct its `url`."),
        (
            Problem::Status {
                status, headers, ..
            },
            Target::Remote(address),
        ) => {
            let message = format!("{label} answered {what} with {problem}");
            match status.as_u16() {
                401 | 403 => Failure::config(message).hint(
                    scope_advice(spec, &problem)
                        .unwrap_or_else(|| address.login.advice(&address.url)),
                ),
                300..=399 => Failure::config(message).hint(http::redirect_hint(headers)),
                404 | 405 => Failure::server(message)
                    .hint("Check the path in its `url`, which often ends in /mcp."),
                429 => Failure::server(message)
                    .hint("A call is never sent twice. Lower promptfoo's --max-concurrency."),
                _ => Failure::server(message).hint("Look at the server's log."),
            }
        }
        _ => Failure::server(format!("{label} failed on {what}: {problem}"))
            .hint("Check its `url`, and look at the server's log."),
    }
}

/// How to get the scope that a 403 asks for, when a login could grant it.
pub fn scope_advice(spec: &Spec, problem: &Problem) -> Option<String> {
    let (Problem::Status { headers, .. }, Target::Remote(address)) = (problem, &spec.target) else {
        return None;
    };
    let challenge =
        WWWAuthenticateParams::parse(http::header(headers, "www-authenticate")?, &address.url);
    let scope = challenge.scope.clone().filter(|scope| {
        scope
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " :._/-".contains(c))
    })?;
    (challenge.is_insufficient_scope() && matches!(address.login, super::auth::Login::Stored(_)))
        .then(|| {
            format!(
                "To grant it, run `promptfoo-mcp-eval login {} --scope '{scope}'`.",
                http::public(&address.url)
            )
        })
}
