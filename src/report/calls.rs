//! The model's calls to tools, cut down to what they say about the server.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use crate::catalog::estimate_tokens;
use crate::record::without_particulars;
use crate::trace::{Call, Outcome, PossibleOutcomes, Trace};
use crate::{json, text};

const ERROR_CHARS: usize = 300;
/// Parameters are followed this many levels into one another.
pub const PARAMETER_DEPTH: usize = 3;

#[derive(Clone)]
pub struct ToolCall {
    pub tool: Arc<String>,
    /// Stands for this call and those before it, with their arguments but for ids.
    pub route: u64,
    pub outcome: Outcome,
    /// The tool is of the user's other servers.
    pub is_elsewhere: bool,
    /// The dotted paths of its arguments.
    pub parameters: Arc<BTreeSet<String>>,
    /// Only of a call that was sent to the server.
    pub latency_ms: Option<u32>,
    /// Only of an answer from the server, and only if tokens are counted.
    pub result_tokens: Option<u32>,
    /// A limit cut the result short.
    pub was_cut: bool,
    /// From the server, or from a stub in its place.
    pub error: Option<Arc<ErrorText>>,
    /// The server failed inside, or was unavailable.
    pub met_trouble: bool,
    /// It is an error, and the model's next call to that tool succeeded.
    pub was_recovered_from: bool,
}

pub struct ErrorText {
    pub text: String,
    /// The same for texts that differ only in ids, or in the arguments that they repeat.
    pub pattern: String,
}

impl ToolCall {
    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::Stubbed) && self.error.is_none()
    }
}

/// Calls repeat one another, so each name and text is kept once, and each result is counted once.
#[derive(Default)]
pub struct CallReader {
    counts_tokens: bool,
    tools: HashSet<Arc<String>>,
    parameters: HashSet<Arc<BTreeSet<String>>>,
    errors: HashMap<String, Arc<ErrorText>>,
    tokens_by_hash: HashMap<u64, u32>,
}

impl CallReader {
    pub fn new(counts_tokens: bool) -> Self {
        Self {
            counts_tokens,
            ..Self::default()
        }
    }

    pub fn read(&mut self, trace: &Trace) -> Box<[ToolCall]> {
        // Another provider's calls have no times, and may have no results.
        let is_ours = trace.trace_version > 0;
        let (mut calls, mut route) = (Vec::new(), DefaultHasher::new());
        for (index, call) in trace.tool_calls.iter().enumerate() {
            let was_sent = PossibleOutcomes::SENT.contains(&call.outcome);
            let has_result =
                was_sent && call.was_answered() && (is_ours || !call.output.is_empty());
            let error = is_error(call).then(|| self.error(call, trace));
            let arguments = without_particulars(&json::as_text(&call.input), &Value::Null, trace);
            (&call.name, arguments).hash(&mut route);
            calls.push(ToolCall {
                route: route.finish(),
                tool: shared(&mut self.tools, call.name.clone()),
                outcome: call.outcome,
                is_elsewhere: trace.catalog.neighbours.contains(&call.name),
                was_cut: call.truncated,
                met_trouble: call.met_server_trouble(),
                parameters: shared(&mut self.parameters, paths_in(&call.input)),
                latency_ms: (was_sent && is_ours).then_some(call.latency_ms as u32),
                result_tokens: (has_result && self.counts_tokens)
                    .then(|| self.tokens(&call.output)),
                was_recovered_from: error.is_some()
                    && next_try_succeeded(call, &trace.tool_calls[index + 1..]),
                error,
            });
        }
        calls.into()
    }

    fn tokens(&mut self, result: &str) -> u32 {
        let hash = self.tokens_by_hash.hasher().hash_one(result);
        *self
            .tokens_by_hash
            .entry(hash)
            .or_insert_with(|| estimate_tokens(result) as u32)
    }

    fn error(&mut self, call: &Call, trace: &Trace) -> Arc<ErrorText> {
        let text = text::clip(&text::one_line(&call.output), ERROR_CHARS).into_owned();
        let error = self.errors.entry(text).or_insert_with_key(|text| {
            Arc::new(ErrorText {
                text: text.clone(),
                pattern: without_particulars(&call.output, &call.input, trace),
            })
        });
        error.clone()
    }
}

/// What `readOnly`, a client or our own checks said in the server's place is no error of its own.
fn is_error(call: &Call) -> bool {
    call.met_server_error() || (call.outcome == Outcome::Stubbed && call.is_error)
}

/// A call of the same step was made before the model had read the error, so it is no next try.
fn next_try_succeeded(failed: &Call, later: &[Call]) -> bool {
    let has_read_it =
        |call: &Call| failed.step == 0 || (call.turn, call.step) > (failed.turn, failed.step);
    later
        .iter()
        .find(|call| call.name == failed.name && has_read_it(call))
        .is_some_and(|call| call.was_answered() && !is_error(call))
}

fn shared<T: Hash + Eq>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value);
        known.insert(value.clone());
        value
    })
}

/// Models with strict schemas send `null` for a parameter that they do not use.
fn paths_in(arguments: &Value) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    let mut pending = vec![(String::new(), arguments, 1)];
    while let Some((outer, value, depth)) = pending.pop() {
        for (key, inner) in json::past_lists(value).into_iter().flat_map(json::entries) {
            let path = json::join_path(&outer, key);
            if depth < PARAMETER_DEPTH {
                pending.push((path.clone(), inner, depth + 1));
            }
            if !inner.is_null() {
                paths.insert(path);
            }
        }
    }
    paths
}
