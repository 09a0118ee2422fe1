//! Cuts each row down to a `Run`. What rows have in common is kept only once.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::calls::CallReader;
use super::catalogs::Catalogs;
use super::notices;
use super::operation::{self, Operation};
use super::row::{Labelled, Row};
use super::run::{Order, Run, Served, Setting};
use crate::config::Env;
use crate::record::{
    Mistake, RunRecord, TestId, TestInfo, Verdict, WrongArgument, diagnose, forbidden_strings,
};
use crate::redact::Secrets;
use crate::syntax::template::{Scope, Unknown};
use crate::trace::{Call, Event, Outcome, Trace};
use crate::{json, text};

const CALLS_KEPT: usize = 10;

/// What to take from the rows beside their diagnoses.
#[derive(Default)]
pub struct ReadOptions {
    /// Of each result. That takes time, and only `report` and `compare` show them.
    pub counts_tokens: bool,
    pub operations: Vec<Operation>,
    /// Keep the transcripts of the tests that have this name.
    pub test: Option<String>,
}

pub struct RowReader {
    options: ReadOptions,
    calls: CallReader,
    catalogs: Catalogs,
    tests: HashMap<TestId, Arc<TestInfo>>,
    /// How many tests of each family have that name.
    namesakes: HashMap<(String, String), usize>,
    env: Env,
    credentials: Secrets,
    /// By the strings that a test forbids.
    private: HashMap<Vec<String>, Secrets>,
}

/// A run, and the column that it belongs to.
pub struct PlacedRun {
    pub run: Run,
    pub provider: String,
    pub prompt: String,
    pub prompt_index: Option<usize>,
    pub row_id: Value,
    /// The test's own `repeat`.
    pub repeat: Option<u64>,
}

impl RowReader {
    pub fn new(options: ReadOptions) -> Self {
        let (env, credentials) = (Env::of_process(), Secrets::default());
        env.tell(&credentials);
        Self {
            env,
            credentials,
            private: HashMap::new(),
            calls: CallReader::new(options.counts_tokens),
            catalogs: Catalogs::default(),
            tests: HashMap::new(),
            namesakes: HashMap::new(),
            options,
        }
    }

    pub fn read(&mut self, mut row: Row) -> PlacedRun {
        let mut record = row.record();
        self.hide_secrets(&row.test_case, &mut record);
        let response = row.response.take().unwrap_or_default();
        let RunRecord {
            trace, findings, ..
        } = &record;
        let diagnosis = diagnose(&record);
        let test = self.shared(&record.test);
        let calls_kept = if diagnosis.verdict == Verdict::Passed {
            0
        } else {
            CALLS_KEPT
        };
        let describe =
            |call: &Call| format!("{} ({})", call.in_brief(), json::name_of(call.outcome));
        let is_asked_for =
            (self.options.test.as_ref()).is_some_and(|name| test.name.contains(name));
        let requests = trace.usage.model.num_requests;
        // Another provider may keep its calls to itself.
        let tells_calls = response.metadata["toolCalls"].is_array();
        let run = Run {
            setting: setting(&row, trace),
            request: request(trace, row.prompt.as_ref()),
            fault: trace.fault,
            stop_reason: trace.stop_reason,
            was_refused: (trace.events.iter()).any(|event| matches!(event, Event::Refusal { .. })),
            made_a_call: tells_calls.then(|| !trace.all_calls().is_empty()),
            served: served(&record),
            calls: trace
                .tool_calls
                .iter()
                .take(calls_kept)
                .map(describe)
                .collect(),
            tool_calls: self.calls.read(trace),
            remarks: if self.options.counts_tokens {
                notices::remarks(&record)
            } else {
                Box::default()
            },
            transcript: is_asked_for.then(|| with_verify_steps(trace).into()),
            required_tools: findings.required_tools.iter().cloned().collect(),
            selection: operation::selection(&self.options.operations, findings, trace),
            wrong_arguments: wrong_arguments(&record),
            steps: (requests > 0).then_some(requests),
            latency_ms: row.latency_ms,
            // No reply is free, so a total of 0 was not counted.
            tokens: (response.token_usage["total"].as_f64())
                .filter(|total| *total > 0.0 && !trace.usage_is_partial),
            cost: response.cost,
            catalog: self.catalogs.of(trace),
            has_instructions: trace.catalog.instructions_hash.is_some(),
            instructions: trace.server_instructions.as_deref().map(Box::from),
            reason: record.reason,
            diagnosis,
            test,
        };
        PlacedRun {
            run,
            provider: row.provider.name(),
            prompt: row.prompt.as_ref().map(Labelled::name).unwrap_or_default(),
            prompt_index: row.prompt_idx,
            repeat: row.test_case["options"]["repeat"].as_u64(),
            row_id: row.id,
        }
    }

    /// A row may be another provider's, and promptfoo's own assertions quote what they looked for.
    fn hide_secrets(&mut self, test: &Value, record: &mut RunRecord) {
        let env = |name: &str| self.env.get(name).map(str::to_owned);
        let scope = Scope::new(&record.test.vars, &env, Unknown::Refuse);
        let rules = [&test["assert"], &test["metadata"]["expected"]];
        let strings = rules.map(|rules| forbidden_strings(rules, scope)).concat();
        let secrets = self.private.entry(strings).or_insert_with_key(|strings| {
            let secrets = self.credentials.of_test(String::new());
            secrets.forbid(strings);
            secrets
        });
        if secrets.has_private() {
            record.trace.hide_secrets(secrets);
        }
        secrets.hide_text(&mut record.reason);
        secrets.hide_text(&mut record.test.name);
    }

    /// The tests of one family would all have one name, so the later ones get a number.
    fn shared(&mut self, test: &TestInfo) -> Arc<TestInfo> {
        let numbered = || {
            let mut test = test.clone();
            let key = (test.id.family.clone(), test.name.clone());
            let count = self.namesakes.entry(key).or_default();
            *count += 1;
            if *count > 1 {
                test.name += &format!(" #{count}");
            }
            Arc::new(test)
        };
        self.tests
            .entry(test.id.clone())
            .or_insert_with(numbered)
            .clone()
    }
}

fn with_verify_steps(trace: &Trace) -> String {
    let step = |call: &Call| {
        let result = text::one_line(&call.output);
        format!(
            "\nVerify: {} gave {}",
            call.in_brief(),
            text::clip(&result, 500)
        )
    };
    let steps = String::from_iter(trace.verify.iter().map(step));
    format!("{}{steps}", trace.transcript)
        .trim_start()
        .to_owned()
}

fn setting(row: &Row, trace: &Trace) -> Setting {
    let catalog = &trace.catalog;
    let system = trace
        .events
        .iter()
        .find(|event| matches!(event, Event::System { .. }));
    let prompt = row.prompt.as_ref().map(|prompt| &prompt.label);
    let offering = json::digest((
        catalog.tools.is_empty(),
        &catalog.skills_hash,
        catalog.tool_search,
        catalog.result_view,
    ));
    Setting {
        model: row.provider.id.clone(),
        words: json::digest((&catalog.hash, &catalog.instructions_hash, &offering)),
        offering,
        rest: json::digest((&trace.client, prompt, system, &trace.settings_hash)),
        order: Order {
            kind: catalog.order,
            shuffle: (!catalog.shuffled.is_empty()).then(|| json::digest(&catalog.shuffled).into()),
        },
        has_overlay: catalog.overlay,
        is_offline: trace.offline,
        is_solution: trace.solution,
    }
}

/// A simulated user words its messages anew each time, so its brief stands for them.
fn request(trace: &Trace, prompt: Option<&Labelled>) -> Option<String> {
    let said = trace.events.iter().filter_map(|event| match event {
        Event::User { text, .. } => Some(text),
        _ => None,
    });
    let texts: Vec<_> = match &trace.user_instructions {
        Some(brief) => [brief]
            .into_iter()
            .chain(prompt.and_then(|prompt| prompt.raw.as_ref()))
            .collect(),
        None => said.collect(),
    };
    let words: Vec<_> = texts
        .into_iter()
        .flat_map(|text| text::words(&text.to_lowercase()))
        .collect();
    (!words.is_empty()).then(|| json::digest(words.join(" ")))
}

fn served(
    RunRecord {
        trace, findings, ..
    }: &RunRecord,
) -> Served {
    let of_call = |(_, call): (_, &Call)| match call.outcome {
        Outcome::Ok => Served::Success,
        _ if !call.met_server_error() => Served::NoCall,
        _ if findings.expects_error_of(&call.name) => Served::AsExpected,
        _ => Served::Error,
    };
    let by_steps = if trace.verify.is_empty() {
        Served::NoCall
    } else {
        Served::AsExpected
    };
    trace
        .all_calls()
        .into_iter()
        .map(of_call)
        .fold(by_steps, Served::max)
}

fn wrong_arguments(
    RunRecord {
        trace, findings, ..
    }: &RunRecord,
) -> Vec<WrongArgument> {
    let mut wrong: Vec<_> = findings
        .mistakes()
        .filter_map(Mistake::wrong_argument)
        .collect();
    for call in &trace.tool_calls {
        wrong.extend(call.invalid_arguments.iter().map(|argument| WrongArgument {
            tool: call.name.clone(),
            argument: argument.clone(),
        }));
    }
    wrong.sort();
    wrong.dedup();
    wrong
}
