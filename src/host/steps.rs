//! Runs one step of `setup`, `verify` or `teardown`. The model never sees it, and no filter or stub
//! applies to it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::ToolHost;
use super::command::Commands;
use super::results::CallResult;
use crate::catalog::{self, ServerCatalog, Tool, check};
use crate::config::{Action, Phase, Step};
use crate::content::{Part, text_of};
use crate::failure::{Failure, Result};
use crate::syntax::late_vars::LateVars;
use crate::syntax::matcher::Matcher;
use crate::syntax::template;
use crate::trace::{Call, Outcome};
use crate::{json, text};

impl ToolHost<'_> {
    /// A step that ran and failed is a call with `is_error`.
    pub async fn run_step(
        &mut self,
        phase: Phase,
        number: usize,
        written: &Step,
        late: &LateVars,
        commands: &Commands,
    ) -> Result<Call> {
        let step = &written
            .filled(late)
            .map_err(|failure| failure.within(format!("step {number} of `{phase}`")))?;
        let mut call = Call {
            id: format!("{phase}_{number}"),
            start_ms: self.trace.elapsed_ms(),
            ..Call::default()
        };
        let mut result = match step.action() {
            Action::Call { tool } => {
                let tool = tool_of_step(self.servers.catalogs(), phase, tool, step)?.clone();
                check_arguments_of_step(&tool, phase, written, late)?;
                call.name = tool.name().to_owned();
                call.server = tool.server.clone();
                call.input = step.args.clone().into();
                call.schema_errors =
                    catalog::validate(tool.schema(), &call.input).unwrap_or_default();
                let sent = self.send_tool(&tool, &call, None).await;
                sent.map_err(|error| error.failure.within(format!("`{phase}`")))?
            }
            Action::Run { program, args } => {
                let ran = commands.run(program, args, step.timeout).await;
                let ended =
                    ran.map_err(|failure| failure.within(format!("step {number} of `{phase}`")))?;
                call.name = program.to_owned();
                call.input = json!({"args": args});
                call.exit_code = Some(ended.exit_code);
                match ended.exit_code {
                    0 => CallResult::ok(vec![Part::Text(ended.output)]),
                    _ => CallResult::error(Outcome::ToolError, ended.output),
                }
            }
        };
        self.learn_secrets(
            step.name.as_deref().unwrap_or(&call.id),
            &result,
            &call.input,
        );
        call.truncated = self.truncate(&mut result.parts, &call.name);
        call.set_result(result.outcome, result.is_error, text_of(&result.parts));
        call.set_structured(result.structured);
        call.latency_ms = self.trace.elapsed_ms() - call.start_ms;
        Ok(call)
    }
}

/// A misspelt argument would set up, or look at, something else than the test means. What a late
/// var holds is for the server to judge.
pub fn check_arguments_of_step(
    tool: &Tool,
    phase: Phase,
    step: &Step,
    late: &LateVars,
) -> Result<()> {
    let leaf = |value: Value| {
        if template::names_in(json::str_of(&value)).any(|name| late.has(name)) {
            Matcher::Pending
        } else {
            Matcher::Var(value)
        }
    };
    let args = Matcher::with_leaves(&step.args.clone().into(), &leaf);
    let flaws = check::flaws(Some(&args), &[], &[(tool.name(), tool.schema())]);
    match flaws.into_iter().next() {
        Some(flaw) if !step.unlisted => Err(flaw.failure.within(format!("`{phase}`"))),
        _ => Ok(()),
    }
}

pub fn tool_of_step<'a>(
    servers: &'a [Arc<ServerCatalog>],
    phase: Phase,
    name: &str,
    step: &Step,
) -> Result<&'a Tool> {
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
