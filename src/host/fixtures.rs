//! `setup` and `verify`: calls that the model never sees, and that no filter or stub applies to.

use std::fmt;
use std::sync::Arc;

use super::ToolHost;
use crate::catalog::{self, ServerCatalog, Tool, check};
use crate::config::{Config, Step};
use crate::content::text_of;
use crate::failure::{Failure, Result};
use crate::syntax::matcher::Matcher;
use crate::text;
use crate::trace::Call;

/// When a step runs. As text it is the config's key.
#[derive(Clone, Copy)]
pub enum Phase {
    Setup,
    Verify,
}

impl Phase {
    /// Every step of a test, in the order that they run.
    pub fn steps_of(config: &Config) -> impl Iterator<Item = (Self, &Step)> {
        let setup = config.setup.iter().map(|step| (Self::Setup, step));
        setup.chain(config.verify.iter().map(|step| (Self::Verify, step)))
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Setup => "setup",
            Self::Verify => "verify",
        })
    }
}

impl ToolHost<'_> {
    pub(super) async fn run_setup(&mut self) -> Result<()> {
        for (number, step) in (1..).zip(&self.config.setup) {
            let Call {
                is_error,
                name,
                output,
                ..
            } = self.run_step(Phase::Setup, number, step).await?;
            if is_error {
                return Err(Failure::config(format!(
                    "step {number} of `setup`, `{name}`, failed: {output}"
                ))
                .hint("Correct that step. The conversation was not started."));
            }
            // A step may have unlocked the tool of the next one.
            self.servers.refresh().await?;
        }
        Ok(())
    }

    pub(super) async fn run_verify(&mut self) -> Result<()> {
        for (number, step) in (1..).zip(&self.config.verify) {
            let call = self.run_step(Phase::Verify, number, step).await?;
            self.trace.verify.push(call);
        }
        Ok(())
    }

    async fn run_step(&mut self, phase: Phase, number: usize, step: &Step) -> Result<Call> {
        let tool = tool_of_step(self.servers.catalogs(), phase, step)?.clone();
        check_step(&tool, phase, step)?;
        let mut call = Call {
            id: format!("{phase}_{number}"),
            name: step.tool.clone(),
            server: tool.server.clone(),
            input: step.args.clone().into(),
            start_ms: self.trace.elapsed_ms(),
            ..Call::default()
        };
        call.schema_errors = catalog::validate(tool.schema(), &call.input).unwrap_or_default();
        let sent = self.send_tool(&tool, &call, None).await;
        let mut result = sent.map_err(|error| error.failure.within(format!("`{phase}`")))?;
        call.truncated = self.truncate(&mut result.parts, &call.name);
        call.set_result(result.outcome, result.is_error, text_of(&result.parts));
        call.set_structured(result.structured);
        call.latency_ms = self.trace.elapsed_ms() - call.start_ms;
        Ok(call)
    }
}

/// A misspelt argument would set up, or look at, something else than the test means.
pub fn check_step(tool: &Tool, phase: Phase, step: &Step) -> Result<()> {
    let args = Matcher::of_given(&step.args.clone().into());
    match check::flaws(Some(&args), &[], &[(tool.name(), tool.schema())])
        .into_iter()
        .next()
    {
        Some(flaw) if !step.unlisted => Err(flaw.failure.within(format!("`{phase}`"))),
        _ => Ok(()),
    }
}

pub fn tool_of_step<'a>(
    servers: &'a [Arc<ServerCatalog>],
    phase: Phase,
    step: &Step,
) -> Result<&'a Tool> {
    let name = &step.tool;
    let tools = servers
        .iter()
        .flat_map(|server| &server.tools)
        .filter(|tool| step.server.is_none() || tool.server == step.server);
    let named: Vec<_> = tools.clone().filter(|tool| tool.name() == name).collect();
    match named[..] {
        [tool] => Ok(tool),
        [] => Err(
            Failure::config(format!("`{phase}` names `{name}`, which no server has"))
                .hint(text::suggest(name, tools.map(Tool::name))),
        ),
        _ => Err(Failure::config(format!(
            "`{phase}` names `{name}`, which several servers have"
        ))
        .hint("Add `server: NAME` to that step.")),
    }
}
