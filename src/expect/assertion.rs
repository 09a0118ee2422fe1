//! What promptfoo tells an assertion of ours, and the result of one that cannot be checked.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::catalog::{self, Tool};
use crate::config::Env;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::record::{Check, CheckState, Findings};
use crate::syntax::late_vars::{LateVars, SANDBOX, TODAY};
use crate::trace::messages::without_server;
use crate::trace::{Fact, ForeignResponse, Outcome, ToolDefinition, Trace, Warning, WarningCode};

#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Assertion {
    pub config: Value,
    /// The test's `metadata.expected`.
    pub expected: Value,
    /// The `config` of each `expect` of this test, this one among them.
    pub configs: Vec<Value>,
    /// It has `weight: 0`.
    pub is_optional: bool,
    pub vars: Object,
    pub env: Env,
    /// The response's metadata.
    pub metadata: Value,
    /// Given when the provider is not ours.
    pub response: Option<ForeignResponse>,
}

/// The trace of a run that did not break.
pub fn trace_of(assertion: &Assertion) -> Result<Trace> {
    // promptfoo's `echo` provider hands over the file that `proxy` wrote as its output.
    let echoed = assertion
        .response
        .as_ref()
        .and_then(ForeignResponse::trace_in_output);
    let metadata = echoed.as_ref().unwrap_or(&assertion.metadata);
    if let Some(response) = assertion
        .response
        .as_ref()
        .filter(|_| !Trace::is_in(metadata))
    {
        return foreign_trace(response, metadata)
            .map_err(|failure| failure.within("the provider's response"));
    }
    let trace = Trace::read(metadata)?;
    if let Some(fault) = trace.fault {
        let fault = fault.name();
        return Err(Failure::config(format!(
            "the run broke (fault: {fault}), so there is no verdict"
        )));
    }
    Ok(trace)
}

/// With `metadata.tools`, the rules and the calls are checked against that catalog.
fn foreign_trace(response: &ForeignResponse, metadata: &Value) -> Result<Trace> {
    let mut trace = Trace::of_foreign(response, metadata)?;
    let Some(given) = metadata.get("tools").filter(|tools| tools[0].is_object()) else {
        trace.unreported.push(Fact::Catalog);
        return Ok(trace);
    };
    let tools = catalog::read_tools(given).map_err(|failure| failure.within("`metadata.tools`"))?;
    let name_of = |tool: &Tool| without_server(tool.name()).to_owned();
    let has_arguments = !trace.lacks(Fact::Arguments);
    let mut warnings = Vec::new();
    for call in &mut trace.tool_calls {
        match tools.iter().find(|tool| name_of(tool) == call.name) {
            Some(tool) if has_arguments => match catalog::validate(tool.schema(), &call.input) {
                Ok(errors) => call.schema_errors = errors,
                Err(why) => warnings.push(Warning::new(
                    WarningCode::SchemaInvalid,
                    format!("the schema of `{}` cannot be used: {why}", call.name),
                )),
            },
            Some(_) => {}
            None => call.set_result(Outcome::UnknownTool, true, "It is not in `metadata.tools`."),
        }
    }
    trace.warn(warnings);
    let definition = |tool: &Tool| ToolDefinition {
        name: name_of(tool),
        description: tool.description().to_owned(),
        input_schema: tool.schema().clone(),
        new_name: None,
    };
    trace.catalog.tools = tools.iter().map(name_of).collect();
    trace.tool_definitions = Some(Arc::new(tools.iter().map(definition).collect()));
    trace.derive_missing_schemas();
    Ok(trace)
}

/// The late vars that a finished test had.
pub fn late_vars_in(metadata: &Value) -> LateVars {
    let mut late = LateVars::default();
    if Trace::is_in(metadata) {
        let own = [SANDBOX, TODAY]
            .into_iter()
            .filter_map(|name| Some((name, metadata.get(name)?)));
        let named =
            json::entries(&metadata["fixtures"]).map(|(name, value)| (name.as_str(), value));
        for (name, value) in own.chain(named) {
            late.set(name, value.clone());
        }
    }
    late
}

/// promptfoo's `GradingResult` for a check that is unproven.
pub fn unusable(failure: &Failure) -> Value {
    let check = Check::new("expect", CheckState::Unproven, Vec::new());
    Findings::of(vec![check]).into_result(0.0, &failure.to_string())
}
