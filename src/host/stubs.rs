//! Which calls a stub answers. A stub that misses lets the real tool run, so it is checked against
//! the schema first, and then matches as a rule that forbids does.

use serde_json::Value;

use crate::catalog::check::{self, Effect};
use crate::catalog::{Shape, Tool, meaning};
use crate::config::Stub;
use crate::failure::Result;
use crate::text::glob_matches;

pub fn check<'a>(stubs: &[Stub], tools: impl Iterator<Item = &'a Tool> + Clone) -> Result<()> {
    for (index, stub) in stubs.iter().enumerate().filter(|(_, stub)| !stub.unlisted) {
        let named = tools
            .clone()
            .filter(|tool| glob_matches(&stub.tool, tool.name()));
        let tools: Vec<_> = named.map(|tool| (tool.name(), tool.schema())).collect();
        let flaws = check::flaws(stub.matcher.as_ref(), &[], &tools);
        if let Some(flaw) = flaws
            .into_iter()
            .find(|flaw| flaw.effect != Effect::Rounded)
        {
            return Err(flaw.failure.within(format!("`stubs[{index}]`")));
        }
    }
    Ok(())
}

pub fn applies(stub: &Stub, tool: &Tool, arguments: &Value) -> bool {
    let fits = |matcher| {
        meaning::matches(
            matcher,
            arguments,
            &Shape::of(tool.schema()),
            meaning::Extent::Some,
        )
    };
    glob_matches(&stub.tool, tool.name()) && stub.matcher.as_ref().is_none_or(fits)
}
