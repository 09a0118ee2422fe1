use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};

use super::Status;
use super::page::Format;
use super::source::Source;
use crate::client::{PRESETS, Preset};
use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::intents::starter;
use crate::provider::survey::Surveys;
use crate::redact;
use crate::{editor, json, text};

const SKILL: &str = include_str!("../../skills/promptfoo-mcp-eval/SKILL.md");

/// The first of these keys that is set chooses the model.
const MODELS: [(&str, &str); 2] = [
    ("ANTHROPIC_API_KEY", "anthropic:messages:claude-haiku-4-5"),
    ("OPENAI_API_KEY", "openai:gpt-5.4-mini"),
];

/// Write a first suite for a server. It overwrites nothing, and runs no tool that writes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  promptfoo-mcp-eval init -- node server.js
  promptfoo-mcp-eval init .mcp.json
  promptfoo-mcp-eval init http://localhost:3000/mcp --token-envar MCP_TOKEN
  promptfoo-mcp-eval init --skill claude-code")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Format,
    /// The model to test [default: a small one of the vendor whose key is set, else ollama:qwen3]
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// The folder to write into
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    out: PathBuf,
    /// Write no suite, but the skill that teaches this coding agent to test and improve a server
    #[arg(long, value_name = "CLIENT", group = "from", conflicts_with = "model", value_parser = PossibleValuesParser::new(agents()))]
    skill: Option<String>,
}

fn agents() -> impl Iterator<Item = &'static str> {
    PRESETS
        .iter()
        .filter(|preset| preset.skills_in.is_some())
        .map(|preset| preset.name.as_str())
}

impl Args {
    fn write_skill(&self, client: &str) -> Result<Status> {
        let folder = self.out.join(
            Preset::named(client)?
                .skills_in
                .as_deref()
                .unwrap_or_default(),
        );
        let path = folder.join("promptfoo-mcp-eval/SKILL.md");
        if path.symlink_metadata().is_ok() && files::read_text(&path)? != SKILL {
            return Err(Failure::config(format!(
                "{} exists already with other text, so nothing was written",
                path.display()
            ))
            .hint("Move it away to get this release's."));
        }
        files::write_whole(&path, SKILL, Readers::Anyone)?;
        self.output.print(json!({"files": [path]}), |page| {
            page.say(format!(
                "Wrote {}. Next, ask {client} to test and improve your MCP server.",
                path.display()
            ));
        })?;
        Ok(Status::Fine)
    }

    pub(super) async fn run(self) -> Result<Status> {
        if let Some(client) = &self.skill {
            return self.write_skill(client);
        }
        let (mut mcp, (provider, test)) = self
            .source
            .mcp()?
            .zip(self.source.provider()?)
            .ok_or_else(|| {
                Failure::config("`init` needs a live server")
                    .hint("Give its URL, a client's config file, or its command after `--`.")
            })?;
        let paths = ["promptfooconfig.yaml", "tests.yaml"]
            .map(|name| self.out.strip_prefix(".").unwrap_or(&self.out).join(name));
        if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Failure::config(format!(
                "{} exists already, so nothing was written",
                taken.display()
            ))
            .hint("Choose another folder with --out."));
        }
        let model = self.model.unwrap_or_else(|| {
            MODELS
                .iter()
                .find(|(key, _)| test.env.get(key).is_some())
                .map_or("ollama:qwen3", |(_, model)| model)
                .into()
        });
        provider.model(
            crate::config::ModelConfig {
                model: Some(model.clone()),
                ..Default::default()
            },
            &test,
        )?;
        let tools = provider
            .survey(&test, &mut Surveys::new(false))
            .await?
            .tools(&provider)?;
        if tools.is_empty() {
            return Err(Failure::server("the server lists no tools")
                .hint("Check that this is the right server, and the right credentials."));
        }

        let variables = mcp
            .get_mut("server")
            .map(|server| without_secrets(server, &test.env))
            .unwrap_or_default();
        if self.out != Path::new(".") {
            let here = std::env::current_dir().unwrap_or_default();
            if let Some(file) = mcp["from"].as_str() {
                mcp["from"] = json!(seen_from(&self.out, &here, file));
            } else if mcp["server"].get("command").is_some() {
                mcp["server"]["cwd"] = json!(here);
            }
        }
        let header = editor::suite::header(&self.out).unwrap_or_default();
        files::write_whole(
            &paths[1],
            &(header.clone() + &starter::tests(&tools)),
            Readers::Anyone,
        )?;
        files::write_whole(
            &paths[0],
            &(header + &starter::config(&mcp, &model, &tools)?),
            Readers::Anyone,
        )?;
        let blocked = tools.iter().filter(|tool| !tool.is_read_only()).count();
        let written = json!({"files": paths, "model": model, "tools": tools.len(), "blocked": blocked, "variables": variables});
        self.output.print(written, |page| {
            let [config, tests] = paths.each_ref().map(|path| path.display());
            let tools = text::count(tools.len(), "tool");
            page.say(format!(
                "Wrote {config} and {tests} for {tools} on {model}."
            ));
            if blocked > 0 {
                let blocked = text::count(blocked, "tool");
                page.say(format!(
                    "Calls to the {blocked} without readOnlyHint are blocked."
                ));
            }
            if !variables.is_empty() {
                let names = text::list(&variables, 9);
                page.say(format!("The suite holds no credential. Before you run it, put each in its environment variable: {names}."));
            }
            let eval = format!("npx promptfoo eval -c {config} -o results.json");
            page.entry(
                "Next, have a strong model write real tests, and run them:",
                format!("npx promptfoo-mcp-eval explore -c {config} --model MODEL --out {tests}\n{eval}\nnpx promptfoo-mcp-eval report results.json\nnpx promptfoo-mcp-eval gate results.json"),
            );
            page.entry(
                format!("Or teach your coding agent the whole job. CLIENT is one of {}:", text::list(agents(), 9)),
                "npx promptfoo-mcp-eval init --skill CLIENT",
            );
        })?;
        Ok(Status::Fine)
    }
}

/// Suites are committed, so each credential gives way to `${NAME}`. Returns those names.
fn without_secrets(server: &mut Value, env: &Env) -> BTreeSet<String> {
    let mut variables: Vec<(String, String)> = Vec::new();
    let mut without = |setting: &str, text: &str| {
        let mut found = redact::in_setting(setting, text);
        if found.is_empty() && redact::looks_random(text) && !Path::new(text).exists() {
            found.push(("mcp".into(), text.into()));
        }
        let mut text = text.to_owned();
        for (name, value) in found {
            let Some(at) = text
                .rfind(&value)
                .filter(|_| !value.is_empty() && !value.contains("${") && !value.starts_with("--"))
            else {
                continue;
            };
            let mut name = text::words(&name).join("_").to_uppercase();
            if !redact::names_a_secret(&name) {
                name += "_SECRET";
            }
            let holder = env
                .iter()
                .find(|(name, own)| *own == value && redact::names_a_secret(name));
            name = holder.map_or(name, |(name, _)| name.into());
            while variables
                .iter()
                .any(|(own, other)| *own == name && *other != value)
            {
                name += "_2";
            }
            text.replace_range(at..at + value.len(), &format!("${{{name}}}"));
            variables.push((name, value));
        }
        text
    };
    if let Some(url) = server.get_mut("url") {
        *url = without("url", json::str_of(url)).into();
    }
    if let Some(args) = server.get_mut("args") {
        let given: Vec<_> = json::strings(args).into_iter().map(str::to_owned).collect();
        *args = redact::named_arguments(&given)
            .map(|(flag, text)| without(flag, text))
            .collect();
    }
    variables.into_iter().map(|(name, _)| name).collect()
}

/// A path for the suite in `folder`. It stays relative where it can, since suites are committed.
fn seen_from(folder: &Path, here: &Path, file: &str) -> PathBuf {
    let steps = folder
        .components()
        .filter(|step| *step != Component::CurDir);
    let up = |step| matches!(step, Component::Normal(_)).then_some("..");
    let way_back: Option<PathBuf> = steps.map(up).collect();
    way_back.unwrap_or_else(|| here.to_owned()).join(file)
}
