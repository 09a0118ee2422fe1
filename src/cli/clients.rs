use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::page::{self, Format, Page};
use super::source::{self, Source};
use super::{Status, note};
use crate::client::{PRESETS, Preset};
use crate::config::Role;
use crate::failure::{Failure, Result};
use crate::probe::results::{self, ResultHandling};
use crate::probe::{Finding, Kind, Original, StandIn, Verdict};
use crate::provider::survey::Surveys;
use crate::provider::{Provider, Response, Test};
use crate::{json, text};

/// Show what each installed client does to a server's tools and to results; exit with 1 if one is dropped
#[derive(clap::Args)]
#[command(after_help = "It needs no key, and calls no tool of yours. Examples:
  promptfoo-mcp-eval clients -- node server.js
  promptfoo-mcp-eval clients .mcp.json --client codex,opencode")]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Format,
    /// Only these: claude-code, codex, gemini-cli or opencode
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    client: Vec<String>,
}

#[derive(Default, Serialize)]
struct Report {
    clients: Vec<ClientReport>,
}

#[derive(Default, Serialize)]
struct ClientReport {
    name: String,
    version: String,
    deferred: bool,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<ResultHandling>,
    /// Why it could not be measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// The server, as a provider's config and as it lists itself.
struct Subject {
    config: Value,
    test: Test,
    originals: Vec<Original>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let presets = self.installed()?;
        let subject = self.subject().await?;
        let progress = page::progress(presets.len(), "Running the clients");
        let mut report = Report::default();
        for preset in presets {
            let mut own = ClientReport {
                name: preset.name.clone(),
                ..ClientReport::default()
            };
            let measured = measure(preset, &subject, &mut own).await;
            own.error = measured.err().map(|failure| failure.to_string());
            report.clients.push(own);
            progress.inc(1);
        }
        progress.finish_and_clear();
        self.output.print(&report, |page| write(page, &report))?;
        if let Some(broken) = report.clients.iter().find(|one| one.error.is_some()) {
            return Err(Failure::config(format!(
                "{} could not be measured",
                broken.name
            )));
        }
        let mut findings = report.clients.iter().flat_map(|client| &client.findings);
        Ok(Status::of(!findings.any(Finding::is_a_loss)))
    }

    fn installed(&self) -> Result<Vec<&'static Preset>> {
        let mut chosen: Vec<_> = PRESETS.iter().collect();
        if !self.client.is_empty() {
            let named = self.client.iter().map(|name| Preset::named(name));
            chosen = named.collect::<Result<_>>()?;
        }
        let (installed, missing): (Vec<_>, Vec<_>) = chosen
            .into_iter()
            .partition(|preset| which::which(&preset.command).is_ok());
        let advice = missing.iter().map(|preset| {
            let name = &preset.name;
            format!("{name} is not installed: {}", preset.install_command())
        });
        let advice = advice.collect::<Vec<_>>().join("\n");
        if installed.is_empty() || (!self.client.is_empty() && !missing.is_empty()) {
            return Err(Failure::config("a client to run is missing").hint(advice));
        }
        if !missing.is_empty() {
            note(advice);
        }
        Ok(installed)
    }

    async fn subject(&self) -> Result<Subject> {
        let (mut config, mut test) = match self.source.settings()? {
            Some((config, test)) => (Value::from(config), test),
            None => {
                let tools = self.source.catalog().await?.tools;
                (json!({"tools": tools}), source::plain_test())
            }
        };
        // The server's own words, with no step of a suite run.
        config = json::pick(&config, |key| Role::Listing.is_of(key));
        test.options = json::Object::new();
        test.assertions = None;
        let provider = Provider::new(config.as_object().cloned().unwrap_or_default());
        let survey = provider.survey(&test, &mut Surveys::new(false)).await?;
        let originals = Original::all(&survey.catalogs, survey.tools(&provider)?);
        Ok(Subject {
            config,
            test,
            originals,
        })
    }
}

/// One turn through the client, with a stand-in for this model.
async fn play(
    preset: &Preset,
    model: &str,
    stand_in: &StandIn,
    config: &Value,
    test: &Test,
) -> (Provider, Response) {
    let mut config = config.as_object().cloned().unwrap_or_default();
    config.extend([
        ("client".into(), preset.name.as_str().into()),
        ("model".into(), model.into()),
        ("apiBaseUrl".into(), stand_in.url_for(model).into()),
        ("apiKey".into(), "stand-in".into()),
    ]);
    let test = Test {
        prompt: "Which tools do you have?".into(),
        ..test.clone()
    };
    let provider = Provider::new(config);
    let response = provider.call(test, CancellationToken::new()).await;
    (provider, response)
}

/// The words, once for each model that the client treats differently, and then the results.
async fn measure(preset: &Preset, subject: &Subject, report: &mut ClientReport) -> Result<()> {
    for (index, model) in preset.stand_ins.iter().enumerate() {
        let stand_in = StandIn::start(&subject.originals, Vec::new()).await?;
        let (provider, response) =
            play(preset, model, &stand_in, &subject.config, &subject.test).await;
        let trace = response.metadata.trace;
        report.version = trace.client.unwrap_or_default().version;
        if let Some(error) = response.error {
            return Err(Failure::config(error));
        }
        let verdict = Verdict::of(
            &subject.originals,
            &trace.catalog.tools,
            &stand_in.requests(),
        )?;
        report.deferred |= verdict.deferred;
        for mut finding in verdict.findings {
            provider.secrets().hide_text(&mut finding.message);
            if !report.findings.contains(&finding) {
                if index > 0 {
                    finding.message = format!("with {model}, {}", finding.message);
                }
                report.findings.push(finding);
            }
        }
    }
    let (originals, config, calls) = results::samples();
    let stand_in = StandIn::start(&originals, calls).await?;
    play(
        preset,
        &preset.stand_ins[0],
        &stand_in,
        &config,
        &subject.test,
    )
    .await;
    report.results = ResultHandling::of(&stand_in.requests());
    Ok(())
}

fn write(page: &mut Page, report: &Report) {
    let kinds = [
        Kind::Dropped,
        Kind::Renamed,
        Kind::DescriptionCut,
        Kind::SchemaChanged,
    ];
    let measured = || report.clients.iter().filter(|one| one.error.is_none());
    let row = |client: &ClientReport| {
        let of_kind = |kind| client.findings.iter().filter(move |one| one.kind == kind);
        let tools = |kind| {
            let names: std::collections::BTreeSet<_> = of_kind(kind).map(|one| &one.tool).collect();
            names.len().to_string()
        };
        let is_cut = of_kind(Kind::InstructionsCut).next().is_some();
        let mut cells = vec![
            format!("{} {}", client.name, client.version),
            if client.deferred {
                "deferred"
            } else {
                "up front"
            }
            .into(),
        ];
        cells.extend(kinds.map(tools));
        cells.push(if is_cut { "cut" } else { "whole" }.into());
        cells
    };
    let header = [
        "Client",
        "Tools",
        "Dropped",
        "Renamed",
        "Text cut",
        "Schema changed",
        "Instructions",
    ];
    page.table(&header, measured().map(row));
    let of_results = |client: &ClientReport| {
        let own = client.results.as_ref()?;
        let whole = own.whole_up_to.to_string();
        let cut = own.cut_at.map_or("-".into(), |chars| chars.to_string());
        Some([
            client.name.clone(),
            own.view.into(),
            whole,
            cut,
            format!("{} of {}", own.lines_read, own.lines),
        ])
    };
    let header = [
        "Results in",
        "View",
        "Whole at (characters)",
        "Cut at",
        "Lines read of the largest",
    ];
    page.table(&header, measured().filter_map(of_results));

    for client in &report.clients {
        let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for finding in &client.findings {
            let tools = alike.entry((finding.kind, &finding.message)).or_default();
            tools.push(finding.tool.as_deref().unwrap_or("(server)"));
        }
        let line = |((_, message), tools): ((Kind, &String), Vec<&str>)| {
            let tools = tools.into_iter().map(|name| text::clip(name, 40));
            text::one_line(&format!("{}: {message}", text::list(tools, 4)))
        };
        let lines = alike.into_iter().map(line).chain(client.error.clone());
        let lines: Vec<_> = lines.collect();
        if !lines.is_empty() {
            page.entry(&client.name, lines.join("\n"));
        }
    }
}
