//! What promptfoo tells an assertion of ours, and the result of one that cannot be checked.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::json::Object;
use crate::text;
use crate::trace::Trace;

#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assertion {
    pub config: Value,
    /// The test's `metadata.expected`.
    pub expected: Value,
    /// Whether another `expect` of this test has rules in its `config`.
    pub has_own: bool,
    /// Whether another one has no `config`, and so checks `expected`.
    pub has_plain: bool,

    pub vars: Object,
    pub env: Env,
    /// The response's metadata.
    pub metadata: Value,
}

/// The trace of a run that did not break. `definitions` finds a catalog's words by its hash, for a
/// result that does not carry them.
pub fn trace_of(metadata: &Value, definitions: impl Fn(&str) -> Option<Value>) -> Result<Trace> {
    let mut trace = Trace::read(metadata)?;
    if let Some(fault) = trace.fault {
        let fault = fault.name();
        return Err(Failure::config(format!(
            "the run broke (fault: {fault}), so there is no verdict"
        )));
    }
    if trace.tool_definitions.is_none() {
        trace.tool_definitions =
            definitions(&trace.catalog.hash).and_then(|found| serde_json::from_value(found).ok());
    }
    trace.derive_missing_schemas();
    Ok(trace)
}

/// promptfoo's `GradingResult` for a check that is unproven.
pub fn unusable(failure: &Failure) -> Value {
    json!({
        "pass": false,
        "score": 0,
        "reason": text::visible(&failure.to_string()),
        "metadata": {"mcpEval": {"unusable": true}},
    })
}
