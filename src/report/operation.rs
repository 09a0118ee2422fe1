//! The operation behind a generic tool, such as the `name` of an `invoke` tool.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::catalogs;
use super::run::Run;
use crate::catalog::Shape;
use crate::failure::Failure;
use crate::record::{Findings, Mistake, Selection};
use crate::trace::Trace;
use crate::{json, text};

/// Between a tool and its operation. No vendor allows it in a tool's name.
pub const SEPARATOR: char = ':';
const OPERATION_CHARS: usize = 120;

/// `TOOL.ARGUMENT`. Both may have dots of their own, so it is split only against a tool's name.
#[derive(Clone)]
pub struct Operation(String);

impl FromStr for Operation {
    type Err = &'static str;

    fn from_str(given: &str) -> Result<Self, Self::Err> {
        match given.split_once('.') {
            Some((tool, argument)) if !tool.is_empty() && !argument.is_empty() => {
                Ok(Self(given.to_owned()))
            }
            _ => Err("write it as TOOL.ARGUMENT, such as invoke.operation"),
        }
    }
}

impl Operation {
    /// The argument's path, if this is about that tool.
    pub fn argument_of(&self, tool: &str) -> Option<&str> {
        self.0.strip_prefix(tool)?.strip_prefix('.')
    }

    /// With a typo, the figures would silently be those of the generic tool.
    pub fn check<'a>(&self, runs: impl Iterator<Item = &'a Run> + Clone) -> Result<(), Failure> {
        let mut known = BTreeSet::new();
        for catalog in catalogs::distinct(runs.clone().map(|run| &run.catalog)) {
            for tool in catalog.definitions() {
                let names = Shape::of(&tool.input_schema).names();
                known.extend(names.iter().map(|name| json::join_path(&tool.name, name)));
            }
        }
        // A nested or free-form argument is known by its use.
        for call in runs.flat_map(|run| &run.tool_calls) {
            let paths = call.parameters.iter();
            known.extend(paths.map(|path| json::join_path(&call.tool, path)));
        }
        if known.contains(&self.0) {
            return Ok(());
        }
        Err(
            Failure::config(format!("--operation: no tool has the argument {}", self.0))
                .hint(text::suggest(&self.0, known.iter().map(String::as_str))),
        )
    }
}

/// The run's selection, with each generic tool as `TOOL:OPERATION`.
pub fn selection(
    operations: &[Operation],
    findings: &Findings,
    trace: &Trace,
) -> Option<Selection> {
    let Selection { expected, selected } = findings.selection.as_ref()?;
    let argument_of = |tool: &str| operations.iter().find_map(|one| one.argument_of(tool));
    let named = |tool: &str, operation: Option<&str>| {
        let operation = text::clip(operation.unwrap_or("(none)"), OPERATION_CHARS);
        format!("{tool}{SEPARATOR}{operation}")
    };
    let as_called = |tool: &String| {
        let Some(argument) = argument_of(tool) else {
            return tool.clone();
        };
        let calls = trace.tool_calls.iter().filter(|call| call.name == *tool);
        let mut values = calls.flat_map(|call| json::values_at(&call.input, argument));
        named(tool, values.next().map(json::as_text).as_deref())
    };
    let mut selection = Selection {
        expected: expected.clone(),
        selected: selected.as_ref().map(as_called),
    };
    let Some((tool, argument)) = expected
        .as_ref()
        .and_then(|tool| Some((tool, argument_of(tool)?)))
    else {
        return Some(selection);
    };
    let was_wrong = findings
        .mistakes()
        .filter_map(Mistake::wrong_argument)
        .any(|wrong| wrong.tool == *tool && wrong.argument == argument);
    match findings.argument_selections.get(argument) {
        Some(operation) => {
            selection.expected = Some(named(tool, operation.expected.as_deref()));
            if selected == expected {
                selection.selected = Some(named(tool, operation.selected.as_deref()));
            }
        }
        // A result without `argumentSelections` says only that the operation was wrong.
        None if was_wrong => selection.expected = Some(named(tool, Some("(another)"))),
        // The rules name no operation, so the one that was called is as right as any.
        None if selected == expected => selection.expected = selection.selected.clone(),
        None => {}
    }
    Some(selection)
}
