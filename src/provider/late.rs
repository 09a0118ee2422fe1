//! Finds which late vars a test will have, and checks that nothing needs one before its time.

use serde_json::Value;

use crate::config::{self, Role, Steps, Today};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::late_vars::{LateVars, SANDBOX, TODAY};
use crate::syntax::template::{self, Scope, Unknown};

/// `today` and each `as` of `setup`, all pending. `raw` is the config under the test's options.
pub fn announced(raw: &mut Object, scope: Scope) -> Result<LateVars> {
    let mut late = LateVars::default();
    if let Some(given) = raw.get_mut(TODAY) {
        // Here, since `today: '{{today}}'` means the test's own var.
        scope
            .fill(given)
            .map_err(|failure| failure.within("`today`"))?;
        if config::decode::<Today>(TODAY, given.clone())? != Today::Untold {
            if scope
                .vars
                .get(TODAY)
                .is_some_and(|own| own != given || !own.is_string())
            {
                return Err(is_also_a_var(TODAY));
            }
            late.add_pending(TODAY);
        }
    }
    let mut steps = raw.get("setup").cloned().unwrap_or_default();
    // A var may hold the steps. What is wrong with them is reported when they are read.
    let _ = scope.with_unknown(Unknown::Keep).fill(&mut steps);
    for name in json::past_lists(&steps)
        .iter()
        .filter_map(|step| step["as"].as_str())
    {
        let is_a_name = template::names_in(&format!("{{{{{name}}}}}")).eq([name]);
        if !is_a_name || late.has(name) || [SANDBOX, TODAY, "env"].contains(&name) {
            return Err(Failure::config(format!("a step of `setup` cannot have `as: {name}`"))
                .hint("Give each step a name of its own, of letters, digits and `_`. `env`, `sandbox` and `today` are taken."));
        }
        if scope.vars.contains_key(name) {
            return Err(is_also_a_var(name));
        }
        late.add_pending(name);
    }
    Ok(late)
}

fn is_also_a_var(name: &str) -> Failure {
    Failure::config(format!(
        "`{name}` is a var of the test, and its settings give it another value"
    ))
    .hint("Rename that var, or remove it.")
}

/// `scope` has every late var still pending.
pub fn check_order(raw: &Object, steps: &Steps, scope: Scope) -> Result<()> {
    let too_early = |place: String, name: String| {
        Failure::config(format!("{place} needs `{name}` before it has a value"))
    };
    for (key, value) in raw
        .iter()
        .filter(|(key, _)| !Role::Late.is_of(key) && !Role::Data.is_of(key))
    {
        if let Some(name) = scope.pending_in(value) {
            return Err(too_early(format!("`{key}`"), name)
                .hint("That setting is read before `setup` runs."));
        }
    }
    let mut so_far = scope.late.clone();
    so_far.set(TODAY, Value::Null);
    let check_servers = |so_far: &LateVars| {
        let needed = raw
            .get("mcp")
            .and_then(|mcp| scope.with_late(so_far).pending_in(mcp));
        needed.map_or(Ok(()), |name| {
            Err(too_early("`mcp`".into(), name)
                .hint("Only the commands that open `setup` run before the servers start."))
        })
    };
    for (index, step) in steps.setup.iter().enumerate() {
        if index == steps.before_servers().len() {
            check_servers(&so_far)?;
        }
        if let Some(name) = step.waits_for(&so_far) {
            return Err(too_early(format!("step {} of `setup`", index + 1), name)
                .hint("Put it after the step that has that name."));
        }
        if let Some(name) = &step.name {
            so_far.set(name, Value::Null);
        }
    }
    Ok(())
}
