use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Status, print};
use crate::config::{Env, decode};
use crate::failure::{Failure, Result};
use crate::json::{self, Object, str_of};
use crate::provider::{Provider, Test};
use crate::text;
use crate::trace::Trace;

/// Run one test with no Node addon, and print the whole response as JSON
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  promptfoo-mcp-eval exec 'Find Dune' '{"config": {"model": "ollama:qwen3", "mcp": {"server": {"path": "server.js"}}}}'
  In promptfoo, which adds the arguments:  id: 'exec:promptfoo-mcp-eval exec'"#)]
pub struct Args {
    /// The prompt: text, or a JSON list of messages
    prompt: String,
    /// JSON: {config, env}
    provider: String,
    /// JSON: {vars, prompt: {raw, config}, test: {description, metadata, assert}, repeatIndex}
    #[arg(default_value = "{}")]
    context: String,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let entry = object("provider", &self.provider)?;
        let response = match self.read(&entry) {
            Ok((provider, test)) => {
                let response = provider.call(test, CancellationToken::new()).await;
                provider.close().await;
                response
            }
            Err(failure) => Provider::refuse(failure),
        };
        match &response.error {
            // promptfoo takes any output for an answer, which could pass. It takes a failing status
            // for an error, but stores the config with it. Only this gives an error in our own
            // words.
            Some(error) if str_of(&entry["id"]).starts_with("exec:") => {
                let Trace {
                    fault, transcript, ..
                } = &response.metadata.trace;
                let said = format!(
                    "{error}\n(fault: {})\n\n{transcript}",
                    str_of(&json::to_value(fault))
                );
                eprintln!(
                    "{}",
                    without_retry_words(&text::visible(&text::clip(said.trim_end(), 20_000)))
                );
                Ok(Status::Fine)
            }
            Some(error) => print(json::to_text(&response)).and(Err(Failure::config(error))),
            None => print(json::to_text(&response)).map(|()| Status::Fine),
        }
    }

    fn read(&self, entry: &Value) -> Result<(Provider, Test)> {
        let config: Object = decode("config", entry.get("config").cloned().unwrap_or(json!({})))?;
        if config.get("budget").is_some_and(|budget| !budget.is_null()) {
            return Err(Failure::config(
                "`budget` covers a whole run, and `exec` sees one test of it",
            )
            .hint("Remove it, or use the provider package:promptfoo-mcp-eval:Provider."));
        }
        let context = object("context", &self.context)?;
        let given = json!({
            "prompt": self.prompt,
            "template": context["prompt"]["raw"],
            "vars": context["vars"],
            "options": context["prompt"]["config"],
            "description": context["test"]["description"],
            "metadata": context["test"]["metadata"],
            "assertions": context["test"].get("assert").map(|_| crate::suite::assertions(&context["test"])),
            "repeatIndex": context["repeatIndex"],
        });
        let test: Test = decode("context", json::pick(&given, |key| !given[key].is_null()))?;
        Ok((
            Provider::new(config),
            Test {
                env: Env::of_process().with(&entry["env"]),
                ..test
            },
        ))
    }
}

fn object(name: &str, text: &str) -> Result<Value> {
    json::parse(text)
        .and_then(|value| {
            if value.is_object() {
                Ok(value)
            } else {
                Err("it has no keys".into())
            }
        })
        .map_err(|why| {
            Failure::config(format!("the {name} is not a JSON object: {why}"))
                .hint("`exec --help` has an example.")
        })
}

/// promptfoo runs a test again, tool calls and all, when its error has one of these words. An
/// invisible joiner hides them from it.
fn without_retry_words(text: &str) -> String {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            "(?i)timeout|network|econn|eproto|socket hang up|bad record mac|rate \
             limit|too many requests|429|50[234]",
        )
    });
    let split = |found: &Captures| {
        found[0]
            .chars()
            .flat_map(|c| [c, '\u{2060}'])
            .collect::<String>()
    };
    WORDS.replace_all(text, split).into_owned()
}
