//! The files of `promptfoo eval -o`, cut down row by row as they are read.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::expect::{Findings, Selection, WrongArgument};
use crate::failure::{Failure, Fault, Result};
use crate::trace::Usages;
use crate::{files, json, text};

/// Several files as one run.
#[derive(Default)]
pub struct Results {
    pub columns: Vec<Column>,
}

/// One provider on one prompt.
#[derive(Default)]
pub struct Column {
    pub provider: String,
    pub prompt: String,
    /// The provider's label, and the prompt's too where the provider has several.
    pub label: String,
    pub runs: Vec<Run>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Verdict {
    Passed,
    /// An assertion failed, or the model looped or rambled.
    Failed,
    /// The run says nothing about the model. The cause is a fault's name, `check` or `unknown`.
    Lost(&'static str),
}

/// One row of promptfoo's table.
#[derive(Deserialize)]
#[serde(from = "Row")]
pub struct Run {
    /// The same for a test's repeats and runs.
    pub key: String,
    pub name: String,
    pub category: Option<String>,
    pub critical: bool,
    pub known_failure: Option<String>,
    pub verdict: Verdict,
    /// Whether any assertion failed, even where a `threshold` let the test pass.
    pub has_failed_assertion: bool,
    pub user_strayed: bool,
    /// A call was answered with JSON-RPC's "internal error".
    pub server_erred: bool,
    pub reason: String,
    /// Kept only for a run that did not pass.
    pub calls: Vec<String>,
    pub selection: Option<Selection>,
    pub wrong_arguments: Vec<WrongArgument>,
    pub steps: Option<u64>,
    pub latency_ms: Option<f64>,
    pub tokens: Option<f64>,
    pub cost: Option<f64>,
    pub definitions: Vec<Value>,
    place: Place,
}

struct Place {
    provider: String,
    prompt: String,
    prompt_index: Option<usize>,
}

impl Run {
    pub fn is_lost(&self) -> bool {
        matches!(self.verdict, Verdict::Lost(_))
    }
}

/// Of a test's runs in one column, how many passed and how many count.
#[derive(Debug, Default, Clone, Copy)]
pub struct Score {
    pub passed: usize,
    pub judged: usize,
}

pub fn scores<'a>(runs: impl IntoIterator<Item = &'a Run>) -> BTreeMap<&'a str, Score> {
    let mut scores: BTreeMap<&str, Score> = BTreeMap::new();
    for run in runs.into_iter().filter(|run| !run.is_lost()) {
        let score = scores.entry(&run.key).or_default();
        *score = Score {
            passed: score.passed + usize::from(run.verdict == Verdict::Passed),
            judged: score.judged + 1,
        };
    }
    scores
}

impl Results {
    /// A folder stands for the .json files in it.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut results = Self::default();
        let mut seen = Vec::new();
        for path in paths.iter().map(|path| files::json_files(path)).collect::<Result<Vec<_>>>()?.concat() {
            // A file named twice is not twice the evidence.
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if !seen.contains(&real) {
                results.add(read_file(&path)?.results);
                seen.push(real);
            }
        }
        let providers: Vec<_> = results.columns.iter().map(|column| column.provider.clone()).collect();
        for column in &mut results.columns {
            let has_several = providers.iter().filter(|provider| **provider == column.provider).count() > 1;
            column.label = if has_several {
                format!("{} / {}", column.provider, text::clip(&column.prompt, 40))
            } else {
                column.provider.clone()
            };
        }
        Ok(results)
    }

    fn add(&mut self, Table { prompts, mut results }: Table) {
        // A test with a provider of its own still sits in its column. Twins without labels are two columns.
        let name = |(index, heading): (usize, &Heading)| match prompts[..index]
            .iter()
            .filter(|earlier| *earlier == heading)
            .count()
        {
            0 => heading.provider.clone(),
            twins => heading.provider.as_ref().map(|provider| format!("{provider} #{}", twins + 1)),
        };
        let names: Vec<_> = prompts.iter().enumerate().map(name).collect();
        results.sort_by_key(|run| run.place.prompt_index);
        for run in results {
            let provider = run
                .place
                .prompt_index
                .and_then(|index| names.get(index)?.as_ref())
                .unwrap_or(&run.place.provider);
            let index = self
                .columns
                .iter()
                .position(|column| column.provider == *provider && column.prompt == run.place.prompt)
                .unwrap_or_else(|| {
                    self.columns.push(Column {
                        provider: provider.clone(),
                        prompt: run.place.prompt.clone(),
                        ..Column::default()
                    });
                    self.columns.len() - 1
                });
            self.columns[index].runs.push(run);
        }
    }
}

fn read_file(path: &Path) -> Result<File> {
    let streamed = std::fs::File::open(path).ok().and_then(|mut file| {
        let mut first = [0];
        file.read_exact(&mut first).ok()?;
        serde_json::from_reader(BufReader::with_capacity(1 << 16, first.chain(file))).ok()
    });
    // Only a file that was saved oddly, or is broken, is held in memory whole.
    streamed.map_or_else(
        || {
            serde_json::from_str(&json::without_lone_surrogates(&files::read_text(path)?))
                .map_err(|error| foreign(path, &error))
        },
        Ok,
    )
}

fn foreign(path: &Path, error: &serde_json::Error) -> Failure {
    let what = if error.is_eof() { "is cut off" } else { "is not a promptfoo results file" };
    Failure::config(format!("{} {what}: {}", path.display(), text::clip(&error.to_string(), 200)))
        .hint("Write one with `promptfoo eval -o results.json`, and let the run finish.")
}

#[derive(Deserialize)]
struct File {
    results: Table,
}

#[derive(Deserialize)]
#[serde(expecting = "promptfoo's results")]
struct Table {
    #[serde(default)]
    prompts: Vec<Heading>,
    results: Vec<Run>,
}

#[derive(PartialEq, Deserialize)]
struct Heading {
    provider: Option<String>,
    label: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    success: bool,
    provider: Labelled,
    prompt: Option<Labelled>,
    prompt_idx: Option<usize>,
    failure_reason: Option<u8>,
    error: Option<String>,
    latency_ms: Option<f64>,
    vars: Option<Value>,
    test_case: Option<TestCase>,
    metadata: Option<Marks>,
    response: Option<Response>,
    grading_result: Option<Grading>,
}

#[derive(Deserialize)]
struct Labelled {
    id: Option<String>,
    label: Option<String>,
}

#[derive(Default, Deserialize)]
struct TestCase {
    description: Option<String>,
    vars: Option<Value>,
    metadata: Option<Marks>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marks {
    id: Option<Value>,
    category: Option<Value>,
    critical: Option<Value>,
    known_failure: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Response {
    cost: Option<f64>,
    token_usage: Value,
    metadata: Option<TraceOutline>,
}

/// Loosely typed, since another provider's metadata may use the same keys.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TraceOutline {
    test_key: Value,
    fault: Value,
    tool_calls: Value,
    usage: Value,
    tool_definitions: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Grading {
    pass: Option<bool>,
    reason: Option<String>,
    metadata: Option<Value>,
    component_results: Option<Vec<Grading>>,
}

impl Grading {
    /// The single assertions, out of any sets.
    fn leaves(&self) -> Vec<&Self> {
        match self.component_results.as_deref() {
            Some(parts @ [_, ..]) => parts.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    fn detail(&self, key: &str) -> &Value {
        self.metadata.as_ref().map_or(&Value::Null, |metadata| &metadata[key])
    }

    fn is_unusable(&self) -> bool {
        self.detail("mcpEval")["unusable"] == true || *self.detail("graderError") == true
    }
}

const ERROR_ROW: u8 = 2;

impl From<Row> for Run {
    fn from(row: Row) -> Self {
        let (test, response, grading) = (
            row.test_case.unwrap_or_default(),
            row.response.unwrap_or_default(),
            row.grading_result.unwrap_or_default(),
        );
        let (trace, leaves) = (response.metadata.unwrap_or_default(), grading.leaves());
        let failed: Vec<_> = leaves
            .iter()
            .filter(|leaf| leaf.pass == Some(false) || leaf.detail("mcpEval")["failed"] == true)
            .collect();
        let verdict = match Fault::deserialize(&trace.fault).ok() {
            Some(Fault::Model) => Verdict::Failed,
            Some(fault) => Verdict::Lost(fault.name()),
            None if row.failure_reason == Some(ERROR_ROW) => Verdict::Lost("unknown"),
            None if !row.success && failed.iter().any(|leaf| !leaf.is_unusable()) => Verdict::Failed,
            None if leaves.iter().any(|leaf| leaf.is_unusable()) => Verdict::Lost("check"),
            None if row.success => Verdict::Passed,
            None => Verdict::Failed,
        };

        // promptfoo redacts the test's own copy, so the row's comes first.
        let (own, copy) = (row.metadata.unwrap_or_default(), test.metadata.unwrap_or_default());
        let words = |mark: Option<Value>| {
            mark.filter(|mark| *mark != false)
                .map(|mark| json::as_text(&mark).trim().to_owned())
                .filter(|mark| !mark.is_empty())
        };
        let id = words(own.id.or(copy.id));
        let vars = json::pick(&test.vars.or(row.vars).unwrap_or_default(), |name| !name.starts_with("__"));
        let key = id
            .as_ref()
            .map(json::digest)
            .or(trace.test_key.as_str().map(str::to_owned))
            .unwrap_or_else(|| json::digest((&test.description, &vars)));
        let from_vars = || {
            text::clip(&text::list(json::entries(&vars).map(|(_, value)| json::as_text(value)), 3), 80)
                .into_owned()
        };

        let findings: Vec<_> =
            leaves.iter().filter_map(|leaf| Findings::deserialize(leaf.detail("mcpEval")).ok()).collect();
        let calls = json::items(&trace.tool_calls);
        let mut wrong_arguments: Vec<_> = findings
            .iter()
            .flat_map(|found| found.wrong_arguments.clone())
            .chain(calls.iter().flat_map(against_schema))
            .collect();
        wrong_arguments.sort();
        wrong_arguments.dedup();
        let show = |call: &Value| {
            format!(
                "{} {} ({})",
                json::str_of(&call["name"]),
                text::clip(&json::as_text(&call["input"]), 200),
                json::str_of(&call["outcome"])
            )
        };
        let mut reasons: Vec<_> = failed.iter().filter_map(|leaf| leaf.reason.as_deref()).collect();
        reasons.dedup();
        let reason = if reasons.is_empty() { row.error.unwrap_or_default() } else { reasons.join("\n") };
        let label = |of: Labelled| of.label.filter(|label| !label.is_empty()).or(of.id).unwrap_or_default();
        Self {
            name: id.or(test.description).unwrap_or_else(from_vars),
            category: words(own.category.or(copy.category)),
            critical: words(own.critical.or(copy.critical))
                .is_some_and(|mark| !mark.eq_ignore_ascii_case("false")),
            known_failure: words(own.known_failure.or(copy.known_failure)),
            server_erred: verdict == Verdict::Failed
                && calls.iter().any(|call| {
                    call["outcome"] == "tool_error"
                        && json::items(&call["schemaErrors"]).is_empty()
                        && json::str_of(&call["output"]).starts_with("MCP error -32603")
                }),
            has_failed_assertion: !failed.is_empty(),
            user_strayed: failed.iter().any(|leaf| leaf.detail("mcpEval")["judge"] == "userFidelity"),
            reason: text::clip(&reason, 1_000).into_owned(),
            calls: calls.iter().take(if verdict == Verdict::Passed { 0 } else { 10 }).map(show).collect(),
            selection: findings.into_iter().find_map(|found| found.selection),
            steps: Usages::deserialize(&trace.usage).ok().map(|usage| usage.model.num_requests),
            latency_ms: row.latency_ms,
            tokens: response.token_usage["total"].as_f64(),
            cost: response.cost,
            definitions: json::items(&trace.tool_definitions).to_vec(),
            place: Place {
                provider: label(row.provider),
                prompt: row.prompt.map(label).unwrap_or_default(),
                prompt_index: row.prompt_idx,
            },
            key,
            verdict,
            wrong_arguments,
        }
    }
}

/// A schema error starts with the argument's path, or quotes the argument that is missing.
fn against_schema(call: &Value) -> impl Iterator<Item = WrongArgument> {
    json::items(&call["schemaErrors"]).iter().filter_map(|error| {
        let error = json::str_of(error);
        let at_path = || Some(error.strip_prefix('/')?.split(": ").next()?.replace('/', "."));
        let missing = || Some(error.strip_suffix(" is a required property")?.trim_matches('"').to_owned());
        Some(WrongArgument {
            tool: json::str_of(&call["name"]).into(),
            argument: at_path().or_else(missing)?,
        })
    })
}
