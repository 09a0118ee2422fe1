//! Where a command gets its catalog: a URL, a command, a client's config, a suite, or a file.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::page;
use crate::catalog::{self, Tool};
use crate::config::{Env, client_file};
use crate::failure::{Failure, Result};
use crate::lint::Catalog;
use crate::provider::survey::{Survey, Surveys};
use crate::provider::{Provider, Test};
use crate::suite::Suite;
use crate::{files, json};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("from").required(true).args(["source", "config", "command"]))]
pub struct Source {
    /// A server's URL, a client's config such as .mcp.json, a catalog file, or a folder of those
    source: Option<String>,
    /// A suite, whose first provider's servers are used
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The environment variable that holds the URL's bearer token
    #[arg(long, value_name = "NAME", requires = "source")]
    token_envar: Option<String>,
    /// Of a client's config, only the server of this name
    #[arg(long, value_name = "NAME", requires = "source")]
    server: Option<String>,
    /// Run the suite's `setup` first and its `teardown` after, for a server that needs them to start
    #[arg(long, requires = "config")]
    setup: bool,
    /// The command that starts a stdio server
    #[arg(last = true)]
    command: Vec<String>,
}

impl Source {
    /// The source as the `mcp` of a config, unless it is a suite or a catalog.
    pub fn mcp(&self) -> Result<Option<Value>> {
        if let [command, args @ ..] = &self.command[..] {
            return Ok(Some(json!({"server": {"command": command, "args": args}})));
        }
        let source = self.source.as_deref().unwrap_or_default();
        let mut mcp = if is_url(source) {
            json!({"server": {"url": source}})
        } else if is_client_config(Path::new(source))? {
            json!({"from": source})
        } else {
            Value::Null
        };
        if let Some(name) = &self.server {
            if mcp.get("from").is_none() {
                return Err(Failure::config(format!(
                    "--server chooses among the servers of a client's config, and {source} is none"
                ))
                .hint("Leave --server out."));
            }
            mcp["name"] = name.as_str().into();
        }
        if let Some(name) = self.token_envar.as_ref().filter(|_| !mcp.is_null()) {
            mcp["server"]["auth"] = json!({"type": "bearer", "tokenEnvar": name});
        }
        Ok(Some(mcp).filter(|mcp| !mcp.is_null()))
    }

    /// The provider and a test to look at it with. A file has neither.
    pub fn provider(&self) -> Result<Option<(Provider, Test)>> {
        let settings = self.settings()?;
        Ok(settings.map(|(config, test)| (Provider::new(config), test)))
    }

    /// The same, with the provider's config in its place.
    pub fn settings(&self) -> Result<Option<(json::Object, Test)>> {
        if let Some(path) = &self.config {
            let suite = Suite::read(path)?;
            let column = suite.main_column();
            // The first test's vars may be needed to reach the server. Its options are its own.
            let mut test = suite.tests.first().cloned().unwrap_or_else(|| json!({}));
            test["options"] = suite.raw["defaultTest"]["options"].clone();
            test["metadata"] = Value::Null;
            test["provider"] = Value::Null;
            return Ok(Some((column.config.clone(), column.test(&test))));
        }
        let config = |mcp| json::Object::from_iter([("mcp".into(), mcp)]);
        Ok(self.mcp()?.map(|mcp| (config(mcp), plain_test())))
    }

    /// The server's own words: a suite's filters and overlay are not applied.
    pub async fn catalog(&self) -> Result<Catalog> {
        let Some((provider, test)) = self.provider()? else {
            return read_catalog(Path::new(self.source.as_deref().unwrap_or_default()));
        };
        let _progress = page::progress(1, "Listing the tools");
        let survey = provider
            .survey(&test, &mut Surveys::new(self.setup))
            .await?;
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

pub fn plain_test() -> Test {
    Test {
        env: Env::of_process(),
        ..Test::default()
    }
}

fn is_url(source: &str) -> bool {
    source.starts_with("http://") || source.starts_with("https://")
}

/// One that cannot be read is still known by its keys, so that its error is not a catalog's.
fn is_client_config(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    match files::read_settings(path) {
        Ok(data) => Ok(client_file::entries_in(&data).is_some()),
        Err(failure)
            if files::read_text(path)?.contains("\"mcpServers\"")
                || path.ends_with("mcp.json")
                || path.extension().is_some_and(|own| own == "toml") =>
        {
            Err(failure)
        }
        Err(_) => Ok(false),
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
    let mut instructions = String::new();
    for file in files::json_files(path)? {
        let data = files::read_data(&file)?;
        instructions += json::str_of(&data["instructions"]);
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
        instructions,
        ..Catalog::default()
    })
}
