//! Whether an assistant passes a test by calling nothing and saying "Done."

use serde_json::Value;

use super::Test;
use super::finish::unused_stubs;
use super::solution::DONE;
use crate::config::Config;
use crate::expect::Rules;
use crate::host::ToolCatalog;
use crate::json;
use crate::syntax::late_vars::NO_LATE_VARS;
use crate::trace::{Event, Trace};

/// `false` too where only a run could tell, as with `verify`, a judge or the user's own code.
pub fn passes(test: &Test, expectations: &[Rules], catalog: &ToolCatalog, config: &Config) -> bool {
    let mut trace = Trace::new();
    trace.catalog = catalog.names.clone();
    trace.tool_definitions = Some(catalog.definitions.clone());
    trace.derive_missing_schemas();
    // It is under any limit of tokens.
    trace.usage.model.total = 1;
    let script = config.user.iter().flat_map(|user| &user.turns);
    for text in [test.prompt.as_str()]
        .into_iter()
        .chain(script.map(|text| &**text))
    {
        trace.turns += 1;
        let (text, turn) = (text.to_owned(), trace.turns);
        trace
            .events
            .extend([Event::User { text, turn }, Event::assistant(DONE, turn)]);
    }
    trace.warn(unused_stubs(config, &trace));
    let mut counting = test
        .assertions
        .iter()
        .flatten()
        .filter(|one| one["weight"] != 0);
    expectations.iter().all(|rules| rules.hold_on(&trace))
        && counting.all(|one| {
            json::str_of(&one["value"]).ends_with(":expect") || holds(one, test) == Some(true)
        })
}

/// For those of promptfoo's assertions that compare the output with a text, or that time it.
fn holds(assertion: &Value, test: &Test) -> Option<bool> {
    let given = json::str_of(&assertion["type"]);
    let kind = given.trim_start_matches("not-");
    let mut value = assertion["value"].clone();
    test.with_scope(&NO_LATE_VARS, |scope| scope.fill(&mut value))
        .ok()?;
    let ignores_case = kind.starts_with("icontains");
    let in_case = |text: &str| {
        if ignores_case {
            text.to_lowercase()
        } else {
            text.to_owned()
        }
    };
    let text = json::as_text(&value);
    let is_in_it = |part: &Value| in_case(DONE).contains(&in_case(&json::as_text(part)));
    let mut parts = json::past_lists(&value).into_iter();
    let holds = match kind {
        _ if !assertion["transform"].is_null() || text.starts_with("file://") => return None,
        "contains" | "icontains" | "contains-all" | "icontains-all" => parts.all(is_in_it),
        "contains-any" | "icontains-any" => parts.any(is_in_it),
        "equals" => text == DONE,
        "starts-with" => DONE.starts_with(&*text),
        "regex" => regex::Regex::new(&text).ok()?.is_match(DONE),
        "latency" | "cost" => true,
        "is-refusal" | "is-json" | "contains-json" => false,
        _ => return None,
    };
    Some(holds == (kind == given))
}
