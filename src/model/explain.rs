//! Words for a request that got no reply: who failed, why, and what to do next.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::api_error::{ApiError, Complaint};
use super::codec::Prompt;
use super::dialect::Api;
use super::endpoint::Endpoint;
use super::message::Message;
use super::wire::WireCatalog;
use crate::catalog::schema;
use crate::content::Part;
use crate::failure::Failure;
use crate::http::{self, retry};
use crate::text;

pub fn explain(
    error: ApiError,
    endpoint: &Endpoint,
    prompt: Prompt,
    attempts: u32,
    timeout: Duration,
) -> Failure {
    let id = &endpoint.id;
    let address = http::public(&endpoint.url);
    let tries = if attempts > 1 {
        format!(" after {attempts} attempts")
    } else {
        String::new()
    };
    match error {
        ApiError::Status(complaint) => {
            let about = name_tools(&complaint.message, prompt.catalog);
            let message = format!(
                "{id} answered HTTP {}{tries}: {about}",
                complaint.status.as_u16()
            );
            of_complaint(&complaint, message, endpoint, prompt)
        }
        ApiError::Unreadable(why) => {
            Failure::api(format!("{address} sent no reply that can be read: {why}")).hint(format!(
                "Check that this address serves the API that `{id}` names."
            ))
        }
        ApiError::StreamBroke(why) => {
            Failure::api(format!("the stream from {id} broke{tries}: {why}"))
                .hint("Run the suite again later, or raise `maxRetries`.")
        }
        ApiError::Silence => Failure::api(format!(
            "{id} did not answer within {} ms{tries}",
            timeout.as_millis()
        ))
        .hint("Set `max_tokens` or `stream: true`, or raise REQUEST_TIMEOUT_MS for a slow model."),
        ApiError::Network(error) => {
            let hint = if endpoint.dialect.ollama {
                "Start Ollama with `ollama serve`, or correct its address."
            } else {
                "Check `apiBaseUrl` and the network."
            };
            Failure::api(format!(
                "cannot reach {id} at {address}{tries}: {}",
                http::cause(&error)
            ))
            .hint(hint)
        }
        ApiError::Ours(failure) => failure,
    }
}

fn of_complaint(
    complaint: &Complaint,
    message: String,
    endpoint: &Endpoint,
    prompt: Prompt,
) -> Failure {
    let address = http::public(&endpoint.url);
    let model = &endpoint.model;
    match complaint.status.as_u16() {
        _ if complaint.is_out_of_quota() => Failure::api(message)
            .hint("The account's quota is used up. Add credit, or use another key."),
        _ if complaint.is_too_long() => too_long(message, endpoint, prompt),
        _ if complaint.is_about_credentials() => {
            Failure::config(message).hint(format!("Check {}.", endpoint.key_source))
        }
        _ if complaint.says(&["pattern must start with"]) => unanchored(message, prompt.catalog),
        404 if endpoint.dialect.ollama => {
            Failure::config(message).hint(format!("Run `ollama pull {model}`, or correct `model`."))
        }
        404 => Failure::config(message).hint(format!(
            "Check the model's name, and that {address} is the right address."
        )),
        300..=399 => Failure::config(message).hint(http::redirect_hint(&complaint.headers)),
        400 if endpoint.api == Api::Chat
            && complaint.says(&["reasoning_effort"])
            && complaint.says(&["tools"]) =>
        {
            Failure::config(message).hint(format!(
                "Use `openai:responses:{model}`, which takes tools at any reasoning effort."
            ))
        }
        400 | 422
            if complaint.says(&["tool_choice", "tool choice", "toolchoice", "forced tool"]) =>
        {
            Failure::config(message).hint(
                "Remove `tool_choice` for this model. Without it, the test asks something else.",
            )
        }
        400 | 422
            if complaint.error["param"] == "model" || text::mentions(&complaint.message, model) =>
        {
            Failure::config(message)
                .hint("Check the model's name, and that it takes what the test sends.")
        }
        429 => Failure::api(message).hint(
            match complaint
                .asked_wait
                .filter(|wait| *wait > retry::LONGEST_WAIT)
            {
                Some(wait) => format!(
                    "It asks for a wait of {} s. Run the suite again after that.",
                    wait.as_secs()
                ),
                None => "Lower promptfoo's --max-concurrency, or raise `maxRetries`.".into(),
            },
        ),
        408 | 409 | 500.. => Failure::api(message)
            .hint("The API is failing. Run the suite again later, or raise `maxRetries`."),
        _ => Failure::api(message)
            .hint("The API refused the request. Change the setting or the tool that it names."),
    }
}

/// Points at the largest part of the prompt: one result, or the catalog.
pub fn too_long(message: String, endpoint: &Endpoint, prompt: Prompt) -> Failure {
    let more_room = if endpoint.api == Api::Ollama {
        "Raise `num_ctx`"
    } else {
        "Use a model with a longer context"
    };
    let size = |part: &Part| match part {
        Part::Text(text) | Part::Image { data: text, .. } | Part::ImageUrl(text) => {
            text.chars().count()
        }
    };
    let mut sizes = Vec::new();
    for message in prompt.messages {
        if let Message::Results(results) = message {
            sizes.extend(
                results
                    .iter()
                    .map(|result| (result.parts.iter().map(size).sum::<usize>(), &result.name)),
            );
        }
    }
    let of_tools = prompt.catalog.words.to_string().chars().count();
    Failure::config(message).hint(match sizes.into_iter().max().filter(|(size, _)| *size > of_tools) {
        Some((size, tool)) => {
            format!("One result of `{tool}` put {size} characters into the prompt. {more_room}, or have that tool return less.")
        }
        None => format!("{more_room}, or offer fewer tools with `mcp.tools`."),
    })
}

/// llama.cpp does not say whose pattern it refuses.
fn unanchored(message: String, catalog: &WireCatalog) -> Failure {
    let has_one = |root| {
        schema::walk(root)
            .iter()
            .any(|(_, node)| schema::has_unanchored_pattern(node))
    };
    let tools = catalog.tools.iter().filter(|tool| has_one(&tool.schema));
    let names = text::list(tools.map(|tool| format!("`{}`", tool.name)), 8);
    Failure::api(message).hint(format!(
        "Start each `pattern` of {names} with ^ and end it with $. `lint` shows where."
    ))
}

/// Vendors cite a tool by its index, which tells a server's author nothing.
fn name_tools(complaint: &str, catalog: &WireCatalog) -> String {
    static INDEX: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"(?:tools|function_declarations)[\[.](\d+)"));
    match INDEX
        .captures_iter(complaint)
        .last()
        .and_then(|found| catalog.tools.get(found[1].parse::<usize>().ok()?))
    {
        Some(tool) => format!(
            "about the tool `{}`: {complaint}",
            text::clip(&tool.name, 200)
        ),
        None => complaint.to_owned(),
    }
}
