//! What was wrong with the server in the calls that the model made while it explored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::without_sandbox;
use crate::record::without_particulars;
use crate::report::views;
use crate::trace::{Call, Outcome, Trace};
use crate::{json, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    BrokeDown,
    /// The model says so, of a call that it made.
    Reported,
    NeverWorked,
    UselessError,
    UnmarkedError,
    TooLarge,
    Refused,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// `{tool, args}`, as a step has it.
    pub call: Value,
    /// The server's answer or, for `reported`, the model's words.
    pub text: String,
}

#[derive(Default)]
pub struct Log {
    seen: BTreeSet<(Kind, String, String)>,
    /// By each tool that was called: its first error, until a call works.
    failing: BTreeMap<String, Option<Finding>>,
}

impl Log {
    /// The findings that are new. `problems` are the model's.
    pub fn add(&mut self, trace: &Trace, problems: &[Value]) -> Vec<Finding> {
        let mut found = Vec::new();
        for call in &trace.tool_calls {
            let finding = |kind, text: &str| {
                let mut both =
                    json!([{"tool": call.name, "args": call.input}, text::one_line(text)]);
                without_sandbox(&mut both, trace);
                let text = text::clip(json::str_of(&both[1]), 300).into();
                Finding {
                    kind,
                    call: both[0].take(),
                    text,
                }
            };
            if call.outcome == Outcome::Ok {
                self.failing.insert(call.name.clone(), None);
            } else if call.met_server_error() {
                let first = || Some(finding(Kind::NeverWorked, &call.output));
                self.failing.entry(call.name.clone()).or_insert_with(first);
            }
            let step = finding(Kind::Reported, "").call;
            let is_about_it = |one: &&Value| {
                one["tool"] == step["tool"]
                    && one.get("args").unwrap_or(&json!({})) == &step["args"]
            };
            let own = match (problems.iter().find(is_about_it), kind_of(call)) {
                (Some(problem), _) => finding(Kind::Reported, json::str_of(&problem["what"])),
                (_, Some(Kind::TooLarge)) => finding(
                    Kind::TooLarge,
                    &format!("{} characters", call.output.chars().count()),
                ),
                (_, Some(kind)) => finding(kind, &call.output),
                _ => continue,
            };
            let pattern = match own.kind {
                Kind::TooLarge => String::new(),
                _ => without_particulars(&call.output, &call.input, trace),
            };
            if self.seen.insert((own.kind, call.name.clone(), pattern)) {
                found.push(own.into_step());
            }
        }
        found
    }

    /// `working` are the tools that a proven test's solution calls.
    pub fn tools_that_never_worked(&self, working: &[String]) -> Vec<Finding> {
        let failing = self
            .failing
            .iter()
            .filter(|(tool, _)| !working.contains(tool));
        let findings = failing.filter_map(|(_, finding)| finding.clone());
        findings.map(Finding::into_step).collect()
    }
}

fn kind_of(call: &Call) -> Option<Kind> {
    match call.outcome {
        Outcome::Timeout | Outcome::ServerFailed => Some(Kind::BrokeDown),
        Outcome::ToolError if says_nothing_useful(call) => Some(Kind::UselessError),
        Outcome::ToolError if call.schema_errors.is_empty() => Some(Kind::Refused),
        Outcome::Ok if call.reads_like_an_error() => Some(Kind::UnmarkedError),
        Outcome::Ok if views::clients_that_cut(call).next().is_some() => Some(Kind::TooLarge),
        _ => None,
    }
}

/// It is a few words, and none of them is about the call.
fn says_nothing_useful(call: &Call) -> bool {
    let (said, asked) = (
        text::words(&call.output),
        text::words(&format!("{} {}", call.name, call.input)),
    );
    said.len() < 7 && !said.iter().any(|word| asked.contains(word))
}

impl Finding {
    /// With the placeholder that a suite has, in place of the model's.
    fn into_step(mut self) -> Self {
        let respelt = |text: &str| text.replace("<<sandbox>>", "{{sandbox}}");
        json::rewrite_strings(&mut self.call, &mut |text| Some(respelt(text)));
        self.text = respelt(&self.text);
        self
    }

    pub fn title(&self) -> String {
        let tool = json::str_of(&self.call["tool"]);
        match self.kind {
            Kind::BrokeDown => format!("{tool} broke down or never answered"),
            Kind::Reported => format!("The model reports a bug in {tool}"),
            Kind::NeverWorked => format!("No call to {tool} worked"),
            Kind::UselessError => format!("An error of {tool} does not say what to change"),
            Kind::UnmarkedError => {
                format!("A result of {tool} reads like an error, but lacks isError")
            }
            Kind::TooLarge => format!("A result of {tool} is too large for some clients"),
            Kind::Refused => format!("{tool} refused a call that fits its schema, perhaps rightly"),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}\n{}", self.title(), self.text, self.call)
    }
}
