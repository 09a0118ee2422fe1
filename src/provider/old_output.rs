//! Assertions that were written for the output of promptfoo's own providers. Ours has another
//! shape, so each such assertion either gets what it looks for, or a warning.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Test;
use crate::config::Config;
use crate::json::{self, str_of};
use crate::syntax::template::{Scope, Unknown};
use crate::text::{is_among, regex};
use crate::trace::{Event, Outcome, Trace, Warning, WarningCode};

/// promptfoo's OpenAI providers answer with a line for each MCP call, which starts with this.
const RESULT_MARKER: &str = "MCP Tool ";

/// These read no output, or read calls in any shape.
const SHAPELESS: &str =
    "cost latency guardrails finish-reason tool-call-f1 is-valid-openai-tools-call assert-set";

/// One assertion that reads the output.
struct Reader<'a> {
    kind: &'a str,
    /// What meets the output first: the test's transform, its own, or else its value.
    text: String,
    value: String,
    has_transform: bool,
}

fn readers(test: &Test) -> Vec<Reader<'_>> {
    let of_test = test.options.get("transform").unwrap_or(&Value::Null);
    let mut readers = Vec::new();
    for assertion in test.assertions.iter().flatten() {
        let parts = [of_test, &assertion["transform"], &assertion["value"]];
        let first = parts.into_iter().find(|part| !part.is_null());
        let text = first.map(json::strings).unwrap_or_default().join("\n");
        let value = json::strings(&assertion["value"]).join("\n");
        let value = Scope::new(&test.vars, &|_| None, Unknown::Keep)
            .fill_text(&value)
            .unwrap_or(value);
        let kind = str_of(&assertion["type"]);
        let is_written_for_us =
            value.starts_with("package:promptfoo-mcp-eval:") || text.contains("context.metadata");
        if !is_written_for_us && !kind.contains("trajectory:") && !kind.contains("trace-") {
            let has_transform = !assertion["transform"].is_null() || !of_test.is_null();
            readers.push(Reader {
                kind,
                text,
                value,
                has_transform,
            });
        }
    }
    readers
}

impl Reader<'_> {
    fn plain_kind(&self) -> &str {
        self.kind.trim_start_matches("not-")
    }

    fn is_code(&self) -> bool {
        self.has_transform || ["javascript", "python", "ruby"].contains(&self.plain_kind())
    }

    fn reads_text(&self) -> bool {
        !self.is_code() && !is_among(SHAPELESS, self.plain_kind())
    }

    fn looks_for_results(&self) -> bool {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r"(?i:mcp[ \\s+*.]+tool[ \\s+*.]+\(?(\?:)?(error|result))|Tool[ \\s+*.]+(Error|Result)",
            )
        });
        MARKER.is_match(&self.text) || MARKER.is_match(&self.value)
    }

    /// What it expects, and how to get that now.
    fn mismatch(&self, config: &Config) -> Option<&'static str> {
        static OTHER_CALL_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
            regex(
                r#"tool_use|tool_calls|function_?[cC]all|output\.(content|split|match|trim|to\w+Case|startsWith|includes)|(JSON\.parse|json\.loads)\(output\)|"input""#,
            )
        });
        // Code that tells the shapes apart takes ours too.
        static TAKES_A_LIST: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"Array\.isArray\(output\)|(\?\?|\|\|) output\b|typeof output|isinstance\(output")
        });
        static READS_CALLS: LazyLock<Regex> =
            LazyLock::new(|| regex(r"tool_use|tool_calls|output\[0\]\??\.function"));
        static READS_A_FIELD: LazyLock<Regex> =
            LazyLock::new(|| regex(r#"\boutput(\.\w+\b[^(]|\.\w+$|\[["'])"#));

        let kind = self.plain_kind();
        let text = &self.text;
        let is_calls = !config.executes() && config.output.is_none();
        let is_reply = config.executes() && config.output.is_none();
        let formats = ["response_format", "output_format", "responseSchema"];
        let is_structured = || {
            formats
                .iter()
                .any(|key| config.model.sampling.given().contains_key(*key))
        };
        let wants_calls = || {
            ["tool-call-f1", "is-valid-openai-tools-call"].contains(&kind) && !self.has_transform
        };

        if text.contains("Thinking:") || text.contains("Reasoning:") {
            Some("the model's thinking, which is never part of the output")
        } else if self.looks_for_results() && !config.executes() {
            Some("the results of calls, and with `execute: false` there are none")
        } else if is_calls
            && kind != "finish-reason"
            && OTHER_CALL_SHAPE.is_match(text)
            && !TAKES_A_LIST.is_match(text)
        {
            Some(
                "calls in a vendor's own shape. Here they are always a list of `{function: {name, arguments}}`. Set `output: calls` once it reads that",
            )
        } else if is_reply && (wants_calls() || READS_CALLS.is_match(text)) {
            Some(
                "the model's calls, but the loop now runs until the model answers. Set `execute: false`, or `output: calls`",
            )
        } else if self.is_code()
            && READS_A_FIELD.is_match(&text.replace("output.length", ""))
            && is_structured()
        {
            Some(
                "an object, but structured output stays text here. Read it with `JSON.parse(output)`",
            )
        } else {
            None
        }
    }
}

/// What can be told before the test runs.
pub fn warnings(test: &Test, config: &Config) -> Vec<Warning> {
    let warning = |reader: &Reader| {
        let message = format!(
            "a `{}` assertion seems to expect {}",
            reader.kind,
            reader.mismatch(config)?
        );
        Some(Warning::new(WarningCode::OutputDiffers, message))
    };
    readers(test).iter().filter_map(warning).collect()
}

fn dropped_text(kind: &str) -> String {
    format!(
        "when the model writes text beside a call, the output has only the calls, so a `{kind}` assertion does not see \
         that text. Set `output: transcript` for both, or `output: calls` if that is meant"
    )
}

/// For `plan`, which cannot know whether the model will write any.
pub fn note_on_dropped_text(test: &Test, config: &Config) -> Option<String> {
    let has_tools = config.tools.is_some() || config.mcp.is_some();
    let readers = readers(test);
    let reader = readers.iter().find(|reader| reader.reads_text())?;
    (has_tools && !config.executes() && config.output.is_none()).then(|| dropped_text(reader.kind))
}

/// For a run whose output is its calls.
pub fn warning_of_dropped_text(test: &Test, trace: &Trace) -> Option<Warning> {
    let has_text = |event: &Event| matches!(event, Event::Assistant { text, turn: 1.., .. } if !text.trim().is_empty());
    if trace.tool_calls.is_empty() || !trace.events.iter().any(has_text) {
        return None;
    }
    let readers = readers(test);
    let reader = readers
        .iter()
        .find(|reader| reader.reads_text() || reader.is_code())?;
    Some(Warning::new(
        WarningCode::OutputDiffers,
        dropped_text(reader.kind),
    ))
}

/// `not-icontains: error` failed on a call that failed, and now reads only the reply. It may be
/// meant either way.
pub fn warning_of_unseen_error(test: &Test, trace: &Trace) -> Option<Warning> {
    let failed = trace.tool_calls.iter().find(|call| call.is_error)?;
    let line = format!("{RESULT_MARKER}Error {}", failed.output).to_lowercase();
    let would_have_failed = |reader: &&Reader| {
        let is_negative =
            reader.kind.starts_with("not-") && reader.reads_text() && !reader.looks_for_results();
        is_negative
            && reader
                .value
                .lines()
                .any(|text| line.contains(&text.to_lowercase()))
    };
    let kind = readers(test).iter().find(would_have_failed)?.kind;
    let message = format!(
        "a `{kind}` assertion reads only the model's reply, and not the error of `{}`. To fail on that, use the rule `no_errors`",
        failed.name
    );
    Some(Warning::new(WarningCode::OutputDiffers, message))
}

/// promptfoo's line for each call, for a test that looks for one. Otherwise `not-contains: MCP Tool
/// Error` would pass on a call that failed.
pub fn result_lines(test: &Test, trace: &Trace) -> String {
    let mut lines = String::new();
    if readers(test).iter().any(Reader::looks_for_results) {
        for call in trace
            .tool_calls
            .iter()
            .filter(|call| call.outcome != Outcome::NotExecuted)
        {
            let kind = if call.is_error { "Error" } else { "Result" };
            lines += &format!("{RESULT_MARKER}{kind} ({}): {}\n", call.name, call.output);
        }
    }
    lines
}
