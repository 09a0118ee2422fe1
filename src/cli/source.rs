//! Where a command gets its catalog: a file, a URL, a suite, or a command.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::page;
use crate::catalog::{self, Tool};
use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::lint::Catalog;
use crate::provider::survey::{Survey, SurveyCache};
use crate::provider::{Provider, Test};
use crate::suite::Suite;
use crate::{files, json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("from").required(true).args(["source", "config", "command"]))]
pub struct Source {
    /// A server's URL, a catalog file, or a folder of them
    source: Option<String>,
    /// A suite, whose first provider's servers are used
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The environment variable that holds the URL's bearer token
    #[arg(long, value_name = "NAME", requires = "source")]
    token_envar: Option<String>,
    /// The command that starts a stdio server
    #[arg(last = true)]
    command: Vec<String>,
}

impl Source {
    /// The source as the `server` of a config, when it is a URL or a command.
    pub fn server(&self) -> Option<Value> {
        if let [command, args @ ..] = &self.command[..] {
            return Some(json!({"command": command, "args": args}));
        }
        let is_url =
            |source: &&String| source.starts_with("http://") || source.starts_with("https://");
        let url = self.source.as_ref().filter(is_url)?;
        let mut server = json!({"url": url});
        if let Some(name) = &self.token_envar {
            server["auth"] = json!({"type": "bearer", "tokenEnvar": name});
        }
        Some(server)
    }

    /// The provider and a test to look at it with. A file has neither.
    pub fn provider(&self) -> Result<Option<(Provider, Test)>> {
        if let Some(path) = &self.config {
            let suite = Suite::read(path)?;
            let column = &suite.columns[0];
            // The first test's vars may be needed to reach the server. Its options are its own.
            let mut test = suite.tests.first().cloned().unwrap_or_else(|| json!({}));
            test["options"] = suite.raw["defaultTest"]["options"].clone();
            test["metadata"] = Value::Null;
            test["provider"] = Value::Null;
            return Ok(Some((
                Provider::new(column.config.clone()),
                column.test(&test),
            )));
        }
        let provider = |server| {
            Provider::new(json::Object::from_iter([(
                "mcp".into(),
                json!({"server": server}),
            )]))
        };
        Ok(self.server().map(|server| {
            (
                provider(server),
                Test {
                    env: Env::of_process(),
                    ..Test::default()
                },
            )
        }))
    }

    /// The server's own words: a suite's filters and overlay are not applied.
    pub async fn catalog(&self) -> Result<Catalog> {
        let Some((provider, test)) = self.provider()? else {
            return read_catalog(Path::new(self.source.as_deref().unwrap_or_default()));
        };
        let _progress = page::progress(1, "Listing the tools");
        let survey = provider.survey(&test, &mut SurveyCache::new()).await?;
        let (
            tools,
            Survey {
                catalogs, warnings, ..
            },
        ) = (survey.tools(&provider)?, survey);
        Ok(Catalog {
            is_from_model_api: catalogs.is_empty() && !has_annotations(&tools),
            tools,
            instructions: catalogs
                .iter()
                .map(|catalog| catalog.instructions.as_str())
                .collect::<Vec<_>>()
                .join("\n\n"),
            warnings,
        })
    }
}

fn has_annotations(tools: &[Tool]) -> bool {
    tools
        .iter()
        .any(|tool| tool.listed["annotations"].is_object())
}

pub fn read_catalog(path: &Path) -> Result<Catalog> {
    if !path.exists() {
        return Err(
            Failure::config(format!("there is no file {}", path.display()))
                .hint("A URL starts with http:// or https://, and a command follows `--`."),
        );
    }
    let mut tools = Vec::new();
    let mut has_mcp_form = false;
    for file in files::json_files(path)? {
        let data = files::read_data(&file)?;
        let keys = json::strings(&data);
        has_mcp_form |= keys.contains(&"inputSchema") && !keys.contains(&"toolSpec");
        tools.extend(catalog::read_tools(&data).map_err(|failure| failure.within(file.display()))?);
    }
    if matches!(&tools[..], [only] if only.schema().is_null() && only.listed.get("version").is_some())
    {
        return Err(Failure::config(format!(
            "{} describes a package, not a tool",
            path.display()
        ))
        .hint("To start a server, put its command after `--`."));
    }
    catalog::check_limits(&tools).map_err(|why| Failure::config(why).within(path.display()))?;
    Ok(Catalog {
        is_from_model_api: !has_mcp_form && !has_annotations(&tools),
        tools,
        ..Catalog::default()
    })
}
