use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::page::{Format, Page};
use super::source::{Source, read_catalog};
use super::{Status, note, print};
use crate::catalog::{self, Tool, change};
use crate::failure::Result;
use crate::files::{self, Readers};
use crate::lint::{self, Catalog};
use crate::model::dialect;
use crate::{json, text};

/// List a server's tools, save them, or check them against a saved copy
#[derive(clap::Args)]
#[command(after_help = "Examples:
  promptfoo-mcp-eval tools -- node server.js
  promptfoo-mcp-eval tools http://localhost:3000/mcp --out tools
  promptfoo-mcp-eval tools http://localhost:3000/mcp --check tools")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Format,
    /// Print or write JSON in this form; `openai` is what a `tools:` key takes
    #[arg(long, value_enum)]
    format: Option<Form>,
    /// Write a file for each tool into this folder, or all of them into one .json file
    #[arg(short, long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Show how the tools differ from this file or folder, and exit with 1 if they do
    #[arg(long, value_name = "PATH", conflicts_with_all = ["out", "format"])]
    check: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    Mcp,
    Openai,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let catalog = self.source.catalog().await?;
        let tools = &catalog.tools;
        let form = self.format.unwrap_or(Form::Mcp);
        if let Some(saved) = &self.check {
            return drift(&read_catalog(saved)?.tools, tools, &self.output);
        }
        if let Some(out) = &self.out {
            save(tools, form, out)?;
            note(format!(
                "Wrote {} to {}.",
                text::count(tools.len(), "tool"),
                out.display()
            ));
        }
        if self.format.is_some() && self.out.is_none() {
            print(format!("{:#}", in_form(tools, form)))?;
        } else {
            let advice = lint::lint(
                &catalog,
                &lint::rule_ids()
                    .filter(|id| *id != "tool-count")
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            )?
            .findings;
            self.output.print(in_form(tools, form), |page| {
                inventory(page, &catalog, &advice)
            })?;
        }
        Ok(Status::Fine)
    }
}

fn in_form(tools: &[Tool], form: Form) -> Value {
    match form {
        Form::Mcp => json!({"tools": tools.iter().map(|tool| &tool.listed).collect::<Vec<_>>()}),
        Form::Openai => tools
            .iter()
            .map(|tool| catalog::openai_form(tool.name(), tool.description(), tool.schema()))
            .collect(),
    }
}

fn save(tools: &[Tool], form: Form, out: &Path) -> Result<()> {
    if out.extension().is_some_and(|ending| ending == "json") {
        return files::write_json(out, in_form(tools, form), Readers::Anyone);
    }
    let mut taken = HashSet::new();
    for tool in tools {
        // A server's names are not paths, and some file systems ignore case.
        let names = (1..).map(|n| {
            dialect::plain(
                tool.name(),
                true,
                &if n == 1 {
                    String::new()
                } else {
                    format!("-{n}")
                },
            )
        });
        let name = names
            .into_iter()
            .find(|name| taken.insert(name.to_lowercase()))
            .expect("the candidates never end");
        files::write_json(
            &out.join(format!("{name}.json")),
            in_form(std::slice::from_ref(tool), form),
            Readers::Anyone,
        )?;
    }
    let is_stale = |path: &PathBuf| {
        !taken.contains(
            &path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .to_lowercase(),
        )
    };
    for stale in files::json_files(out)
        .unwrap_or_default()
        .into_iter()
        .filter(is_stale)
    {
        note(format!(
            "{} is no tool of this server. Delete it, or --check will report it.",
            stale.display()
        ));
    }
    Ok(())
}

fn drift(saved: &[Tool], live: &[Tool], output: &Format) -> Result<Status> {
    // The vendors' forms hold only a tool's words. Against such a copy, nothing else can have
    // drifted.
    let is_mcp = saved.iter().any(|tool| {
        ["annotations", "title", "outputSchema"]
            .iter()
            .any(|key| tool.listed.get(key).is_some())
    });
    let comparable = |tools: &[Tool]| {
        if is_mcp {
            tools.iter().map(|tool| tool.listed.clone()).collect()
        } else {
            json::items(&catalog::words(tools)).to_vec()
        }
    };
    let changes = change::of_tools(&comparable(saved), &comparable(live));
    output.print(
        json!({"drifted": !changes.is_empty(), "changes": changes}),
        |page| {
            page.changes(&changes);
            page.say(if changes.is_empty() {
                "No drift.".into()
            } else {
                format!(
                    "{}. To accept, write the copy again with --out.",
                    text::count(changes.len(), "change")
                )
            });
        },
    )?;
    Ok(Status::of(changes.is_empty()))
}

fn inventory(page: &mut Page, catalog: &Catalog, advice: &[lint::Finding]) {
    let tokens: Vec<_> = catalog
        .tools
        .iter()
        .map(|tool| catalog::estimate_tokens(&tool.words().to_string()))
        .collect();
    let row = |(tool, tokens): (&Tool, &usize)| {
        let parameters = tool
            .parameters()
            .map(|(name, _)| format!("{name}{}", if tool.requires(name) { "" } else { "?" }));
        let hints = [
            ("readOnlyHint", "read-only"),
            ("destructiveHint", "destructive"),
            ("idempotentHint", "idempotent"),
            ("openWorldHint", "open-world"),
        ];
        let hints: Vec<_> = hints
            .iter()
            .filter(|(hint, _)| tool.hint(hint) == Some(true))
            .map(|(_, word)| *word)
            .collect();
        [
            tool.name().into(),
            text::clip(&text::one_line(tool.description()), 50).into(),
            text::list(parameters, 8),
            hints.join(", "),
            tokens.to_string(),
        ]
    };
    page.table(
        &["Tool", "Description", "Parameters", "Annotations", "Tokens"],
        catalog.tools.iter().zip(&tokens).map(row),
    );
    let total = format!(
        "{}, about {} tokens on every request.",
        text::count(tokens.len(), "tool"),
        tokens.iter().sum::<usize>()
    );
    page.say(match advice.first() {
        Some(finding) => format!("{total} Warning: {}. {}", finding.message, finding.fix),
        None => format!("{total} Up to 15 tools is fine."),
    });
}
