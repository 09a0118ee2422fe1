//! Which of a baseline's failures may come from an outage that its rival did not meet.

use std::collections::HashSet;

use super::calls::ToolCall;
use super::pairing::Pair;
use super::run::Run;

/// The baseline's errors at calls that were answered when the rival made them, in the same test and
/// after the same calls. Whatever their words, the model did not cause those.
pub struct Outage<'a>(HashSet<&'a str>);

impl<'a> Outage<'a> {
    pub fn in_baseline(tests: &[Pair<'a>]) -> Self {
        let calls = |runs: &[&'a Run]| Vec::from_iter(runs.iter().flat_map(|run| &run.tool_calls));
        let mut errors = HashSet::new();
        for [baseline, rival] in tests {
            let answered = calls(rival).into_iter().filter(|call| call.has_succeeded());
            let answered: HashSet<_> = answered.map(|call| call.route).collect();
            let same = calls(baseline)
                .into_iter()
                .filter(|call| answered.contains(&call.route));
            errors.extend(same.filter_map(error_of));
        }
        Self(errors)
    }

    pub fn was_met_by(&self, run: &Run) -> bool {
        let mut errors = run.tool_calls.iter().filter_map(error_of);
        run.met_server_trouble() || errors.any(|error| self.0.contains(error))
    }
}

fn error_of(call: &ToolCall) -> Option<&str> {
    Some(&call.error.as_ref()?.pattern)
}
