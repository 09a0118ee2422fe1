use std::path::PathBuf;

use futures::StreamExt;
use serde_json::json;

use super::source::Source;
use super::{Status, note, print};
use crate::config::{Env, ModelConfig};
use crate::failure::{Failure, Result};
use crate::intents::store::Store;
use crate::intents::tests_file::chosen;
use crate::intents::write;
use crate::provider::{Provider, Test};
use crate::text;

/// Have a model write requests that should, and should not, trigger each tool
#[derive(clap::Args)]
#[command(after_help = "Example:
  promptfoo-mcp-eval intents -c promptfooconfig.yaml --model anthropic:claude-sonnet-5-5 --out intents.yaml

Then add `file://intents.yaml` to the suite's `tests`.")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The model that writes, with its key and address from the environment [default: the suite's]
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// Add to this file what it lacks: promptfoo tests, or intents if it ends in .json [default:
    /// print]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Only these tools: names or globs
    #[arg(long = "tool", value_name = "NAME", value_delimiter = ',')]
    tools: Vec<String>,
    /// Write the intents JSON that `import` reads
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let (provider, test) = self.source.provider()?.unwrap_or_else(|| {
            (
                Provider::default(),
                Test {
                    env: Env::of_process(),
                    ..Test::default()
                },
            )
        });
        let keys = ModelConfig {
            model: self.model,
            ..ModelConfig::default()
        }
        .or_inherit(&provider.resolved(&test).await?.config.model);
        if keys.model.is_none() {
            return Err(Failure::config("no model is named to write the requests")
                .hint("Pass --model, such as anthropic:claude-sonnet-5-5 or ollama:qwen3."));
        }
        let model = provider.model(keys, &test)?;
        let tools = self.source.catalog().await?.tools;
        let wanted: Vec<_> = chosen(&tools, &self.tools)?.collect();
        let server = tools
            .first()
            .and_then(|tool| tool.server.as_deref())
            .unwrap_or("server");
        let mut store = Store::open(self.out.clone(), self.json, server)?;
        let mut present = store.ids()?;
        let mut added = 0;
        let mut missing = Vec::new();

        let slots = write::slots(&tools);
        let mut work = Vec::new();
        for (tool, slots) in tools.iter().zip(&slots) {
            let is_wanted = wanted.contains(&tool);
            let open: Vec<_> = slots
                .iter()
                .filter(|slot| is_wanted && present.insert(slot.id.clone()))
                .collect();
            work.extend((!open.is_empty()).then_some((tool, open)));
        }
        let asking: Vec<_> = work
            .iter()
            .map(|(tool, open)| write::write(&model, tool, &tools, open))
            .collect();
        // Ollama answers one request at a time, and those that wait would time out.
        let at_once = if model.endpoint.dialect.ollama { 1 } else { 4 };
        let mut replies = futures::stream::iter(asking).buffered(at_once);
        for (index, (tool, open)) in work.iter().enumerate() {
            note(format!("[{}/{}] {}", index + 1, work.len(), tool.name()));
            let intents = match replies.next().await.expect("each tool has a reply") {
                Ok(intents) => intents,
                Err(failure) => {
                    // What was paid for is not lost.
                    if self.out.is_none() && added > 0 {
                        print(store.text())?;
                    }
                    return Err(provider.hidden(failure));
                }
            };
            missing.extend(
                open.iter()
                    .filter(|slot| !intents.iter().any(|intent| intent["id"] == json!(slot.id)))
                    .map(|slot| slot.id.clone()),
            );
            added += intents.len();
            store.add_intents(intents)?;
        }
        if self.out.is_none() {
            print(store.text())?;
        }
        note(format!(
            "Added {}, model-written: read them before you trust them.",
            text::count(added, "request")
        ));
        if !missing.is_empty() {
            note(format!(
                "The model gave no usable request for {}. Run again with --out to add them, \
                 perhaps with a stronger model.",
                text::list(&missing, 10)
            ));
        }
        Ok(Status::of(missing.is_empty()))
    }
}
