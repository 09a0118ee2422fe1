//! Which calls `readOnly` keeps from the server. What it lets through may write, so a call must
//! match an exception however the server reads it.

use serde_json::Value;

use crate::catalog::meaning::{self, Extent};
use crate::catalog::{Shape, Tool, check};
use crate::config::{AllowedCall, Config};
use crate::failure::{Failure, Result};
use crate::text::{self, glob_matches};
use crate::trace::{Outcome, PossibleOutcomes};

pub fn blocks(config: &Config, tool: &Tool, arguments: &Value) -> bool {
    let fits =
        |matcher| meaning::matches(matcher, arguments, &Shape::of(tool.schema()), Extent::Every);
    is_guarded(config, tool)
        && !exceptions(config, tool).any(|call| call.matcher.as_ref().is_none_or(fits))
}

/// How a call to the tool can end, unless a stub answers it.
pub fn outcomes(config: &Config, tool: &Tool) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    if !is_guarded(config, tool) || exceptions(config, tool).next().is_some() {
        outcomes.extend(PossibleOutcomes::SENT);
    }
    if is_guarded(config, tool) && exceptions(config, tool).all(|call| call.matcher.is_some()) {
        outcomes.push(Outcome::Blocked);
    }
    outcomes
}

/// A misspelt exception would block the call that the test is about, or let others run.
pub fn check<'a>(
    allowed: &[AllowedCall],
    tools: impl Iterator<Item = &'a Tool> + Clone,
) -> Result<()> {
    for (index, call) in allowed
        .iter()
        .enumerate()
        .filter(|(_, call)| !call.unlisted)
    {
        let place = format!("`readOnly.allow[{index}]`");
        let named = tools.clone().filter(|tool| is_about(call, tool));
        let named: Vec<_> = named.map(|tool| (tool.name(), tool.schema())).collect();
        let is_unknown = |glob: &&str| !named.iter().any(|(name, _)| glob_matches(glob, name));
        if let Some(glob) = call.names().find(is_unknown) {
            let on_server = call
                .server
                .as_ref()
                .map_or(String::new(), |server| format!(" on `{server}`"));
            return Err(Failure::config(format!(
                "{place} names `{glob}`{on_server}, which is not in the catalog"
            ))
            .hint(text::suggest(glob, tools.map(Tool::name))));
        }
        if let Some(flaw) = check::flaws(call.matcher.as_ref(), &[], &named)
            .into_iter()
            .next()
        {
            return Err(flaw.failure.within(place));
        }
    }
    Ok(())
}

fn is_guarded(config: &Config, tool: &Tool) -> bool {
    config.read_only && !tool.is_read_only()
}

fn exceptions<'a>(config: &'a Config, tool: &Tool) -> impl Iterator<Item = &'a AllowedCall> {
    config.allowed.iter().filter(|call| is_about(call, tool))
}

fn is_about(call: &AllowedCall, tool: &Tool) -> bool {
    call.names().any(|glob| glob_matches(glob, tool.name()))
        && (call.server.is_none() || call.server == tool.server)
}
