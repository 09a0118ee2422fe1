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
            return drift(&read_catalog(saved)?, &catalog, &self.output);
        }
        if let Some(out) = &self.out {
            save(&catalog, form, out)?;
            note(format!(
                "Wrote {} to {}.",
                text::count(tools.len(), "tool"),
                out.display()
            ));
        }
        if self.format.is_some() && self.out.is_none() {
            print(format!("{:#}", in_form(tools, &catalog.instructions, form)))?;
        } else {
            let advice = lint::lint(
                &catalog,
                &lint::rule_ids()
                    .filter(|id| *id != "tool-count")
                    .map(str::to_owned)
                    .collect::<Vec<_>>(),
            )?
            .findings;
            self.output
                .print(in_form(tools, &catalog.instructions, form), |page| {
                    inventory(page, &catalog, &advice)
                })?;
        }
        Ok(Status::Fine)
    }
}

/// In a folder, the file for the server's instructions. No tool's file has a dot in its name.
const INSTRUCTIONS: &str = "server.instructions.json";

fn in_form(tools: &[Tool], instructions: &str, form: Form) -> Value {
    if form == Form::Openai {
        let of_tool =
            |tool: &Tool| catalog::openai_form(tool.name(), tool.description(), tool.schema());
        return tools.iter().map(of_tool).collect();
    }
    let mut all = json!({"tools": tools.iter().map(|tool| &tool.listed).collect::<Vec<_>>()});
    if !instructions.is_empty() {
        all["instructions"] = instructions.into();
    }
    all
}

fn save(
    Catalog {
        tools,
        instructions,
        ..
    }: &Catalog,
    form: Form,
    out: &Path,
) -> Result<()> {
    let mut copies = Vec::new();
    if out.extension().is_some_and(|ending| ending == "json") {
        copies.push((out.to_owned(), in_form(tools, instructions, form)));
    } else {
        // A server's names are not paths, and some file systems ignore case.
        let mut taken = HashSet::new();
        for tool in tools {
            let endings = (1..).map(|n| {
                if n == 1 {
                    String::new()
                } else {
                    format!("-{n}")
                }
            });
            let mut names = endings.map(|ending| dialect::plain(tool.name(), true, &ending));
            let name = names
                .find(|name| taken.insert(name.to_lowercase()))
                .expect("the candidates never end");
            copies.push((
                out.join(format!("{name}.json")),
                in_form(std::slice::from_ref(tool), "", form),
            ));
        }
        if form == Form::Mcp && (!instructions.is_empty() || out.join(INSTRUCTIONS).exists()) {
            copies.push((out.join(INSTRUCTIONS), in_form(&[], instructions, form)));
        }
    }
    for (path, _) in &copies {
        files::refuse_to_replace(path, "a copy of these tools", |text| is_a_copy(text, tools))?;
    }
    for (path, copy) in &copies {
        files::write_json(path, copy, Readers::Anyone)?;
    }
    for other in files::json_files(out).unwrap_or_default() {
        if copies.iter().all(|(path, _)| *path != other) {
            note(format!(
                "{} is no tool of this server. Delete it, or --check will report it.",
                other.display()
            ));
        }
    }
    Ok(())
}

/// Whether a file has one of our two forms and nothing beside it, and is of this server or as we wrote it.
fn is_a_copy(text: &str, live: &[Tool]) -> bool {
    let data = json::parse(text).unwrap_or_default();
    let is_mcp = json::entries(&data).all(|(key, _)| key == "tools" || key == "instructions");
    let Some(saved) = data
        .get("tools")
        .unwrap_or(&data)
        .as_array()
        .filter(|_| is_mcp)
    else {
        return false;
    };
    let is_live = |saved: &Value| {
        let name = &saved.get("function").unwrap_or(saved)["name"];
        live.iter().any(|tool| name == tool.name())
    };
    saved
        .iter()
        .all(|tool| tool.get("inputSchema").or(tool.get("function")).is_some())
        && (saved.iter().any(is_live) || text.lines().eq(format!("{data:#}").lines()))
}

fn drift(saved: &Catalog, live: &Catalog, output: &Format) -> Result<Status> {
    // The vendors' forms hold only a tool's words. Against such a copy, nothing else can have drifted.
    let is_whole = !saved.is_from_model_api;
    let [old, new] = [saved, live].map(|own| {
        let of_tool = |tool: &Tool| {
            if is_whole {
                tool.listed.clone()
            } else {
                tool.words()
            }
        };
        own.tools.iter().map(of_tool).collect::<Vec<_>>()
    });
    let mut changes = change::of_tools(&old, &new);
    let [old, new] = [saved, live].map(|own| own.instructions.as_str().into());
    changes.extend(change::changed("the server's instructions", &old, &new).filter(|_| is_whole));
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
