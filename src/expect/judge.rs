//! The judges: what to ask promptfoo's grader, and what its replies mean.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::assertion::{Assertion, trace_of};
use super::grader_reply;
use crate::config::{Today, decode};
use crate::failure::{Failure, Result};
use crate::json;
use crate::record::{Check, CheckState, Findings, Mistake};
use crate::redact::PathMask;
use crate::syntax::late_vars::TODAY;
use crate::trace::{Fact, ToolDefinition, Trace};
use crate::{model::prompts, text};

/// Past this size, a catalog shows schemas only for the tools that were called.
const CATALOG_BYTES: usize = 60_000;

/// Finds the mark in a prompt. It depends on all the evidence, so it is as volatile as that is.
pub(crate) const MARK_PATTERN: &str = "=== End of the evidence ([0-9a-f]{16}) ===";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Judge {
    McpUse,
    TaskCompletion,
    UserFidelity,
    WorkDone,
}

/// A part of the evidence, under its title.
type Section = (&'static str, String);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    threshold: Option<f64>,
}

impl Judge {
    fn name(self) -> &'static str {
        match self {
            Self::McpUse => "mcpUse",
            Self::TaskCompletion => "taskCompletion",
            Self::UserFidelity => "userFidelity",
            Self::WorkDone => "workDone",
        }
    }

    fn needs(self) -> &'static [Fact] {
        match self {
            Self::McpUse => &[Fact::Request, Fact::Calls, Fact::Arguments],
            Self::TaskCompletion | Self::WorkDone => {
                &[Fact::Request, Fact::Calls, Fact::Arguments, Fact::Results]
            }
            Self::UserFidelity => &[Fact::Turns],
        }
    }

    /// The score is the lowest of the answers.
    fn questions(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::McpUse => &[
                ("choice", prompts::JUDGE_CHOICE),
                ("arguments", prompts::JUDGE_ARGUMENTS),
            ],
            Self::TaskCompletion => &[("completion", prompts::JUDGE_COMPLETION)],
            Self::UserFidelity => &[("fidelity", prompts::JUDGE_USER)],
            Self::WorkDone => &[("work", prompts::JUDGE_WORK)],
        }
    }

    /// `{prompts, gradings}` for the grader, or the `{result}` when there is nothing to ask.
    pub fn ask(self, assertion: &Assertion) -> Value {
        let trace = self.threshold(assertion).and_then(|_| trace_of(assertion));
        let asked = trace.and_then(|trace| {
            trace.require(self.needs())?;
            let prompts = self.prompts(&trace, trace.today.as_deref())?;
            Ok(json!({"prompts": prompts, "gradings": self.gradings(&trace)?}))
        });
        asked.unwrap_or_else(|failure| json!({"result": self.error(failure)}))
    }

    /// For each question, what our provider needs to find its recording when it is the grader.
    fn gradings(self, trace: &Trace) -> Result<Vec<Value>> {
        let mut fixtures = trace.fixtures.clone();
        let mut undated = Vec::new();
        if trace.today.is_some() {
            // The server's results have the real date, whichever the model was told.
            fixtures.insert(TODAY.into(), Today::real_date().to_string().into());
            undated = self.prompts(trace, None)?;
        }
        let grading = |(index, (aspect, _)): (usize, &(&str, &str))| {
            let key = trace
                .recording
                .as_ref()
                .map(|recording| json::digest((aspect, recording)));
            json!({"key": key, "volatile": trace.volatile, "fixtures": fixtures, "undated": undated.get(index)})
        };
        Ok(self.questions().iter().enumerate().map(grading).collect())
    }

    /// For each question, a list of messages as JSON text.
    fn prompts(self, trace: &Trace, today: Option<&str>) -> Result<Vec<String>> {
        let mut sections = self.sections(trace)?;
        sections.splice(0..0, today.map(|date| ("The date", prompts::today(date))));
        // No text can forge the mark, since it depends on all the text.
        let mark = json::digest(&sections);
        let mut evidence = String::new();
        for (title, body) in &sections {
            evidence += &format!("=== {title} {mark} ===\n{body}\n\n");
        }
        evidence += &format!("=== End of the evidence {mark} ===\n");
        evidence += "Now give your verdict as the JSON object.";
        let mut all = Vec::new();
        for (_, question) in self.questions() {
            let question = prompts::fill(question, &[]);
            let system = prompts::fill(prompts::JUDGE, &[("question", &question), ("mark", &mark)]);
            let messages = json!([
                {"role": "system", "content": system},
                {"role": "user", "content": evidence},
            ]);
            all.push(messages.to_string());
        }
        Ok(all)
    }

    fn sections(self, trace: &Trace) -> Result<Vec<Section>> {
        let transcript = || vec![("Transcript", trace.transcript_with_thinking())];
        let mut sections = match self {
            Self::McpUse | Self::TaskCompletion => [on_offer(trace), transcript()].concat(),
            Self::UserFidelity => [on_offer(trace), about_user(trace)?, transcript()].concat(),
            // A weak grader believes a claim of success over the results, so it is shown none.
            Self::WorkDone => vec![("Transcript", trace.transcript_without_closing_words())],
        };
        // The sandbox's path differs on every run, and a recorded judge must read the same each
        // time.
        if let Some(path) = &trace.sandbox {
            let mask = PathMask::new(path, |slash| format!("{slash}sandbox"));
            for (_, body) in &mut sections {
                if let Some(hidden) = mask.hidden(body) {
                    *body = hidden;
                }
            }
        }
        Ok(sections)
    }

    /// promptfoo's `GradingResult`, from the grader's `{prompt, output, error, finishReason}` for each
    /// question.
    pub fn decide(self, assertion: &Assertion, responses: &[Value]) -> Value {
        let decide = || {
            let threshold = self.threshold(assertion)?;
            let verdicts = (0..self.questions().len()).map(|index| {
                grader_reply::verdict(responses.get(index).unwrap_or(&Value::Null), threshold)
            });
            let verdicts = verdicts.collect::<Result<Vec<_>>>()?;
            let score = verdicts.iter().map(|(score, _)| *score).fold(1.0, f64::min);
            let reasons = self
                .questions()
                .iter()
                .zip(&verdicts)
                .map(|((aspect, _), (score, reason))| format!("{aspect} {score}: {reason}"));
            let reason = reasons.collect::<Vec<_>>().join("\n");
            if let Some(failure) = self.lacks_a_result(assertion, score >= threshold, &reason) {
                return Ok(self.result(CheckState::Unproven, None, 0.0, &failure.to_string()));
            }
            let (state, mistake) = match self {
                _ if score >= threshold => (CheckState::Held, None),
                Self::UserFidelity => (CheckState::Broken, Some(Mistake::UserStrayed)),
                // Its prompt keeps that score for a false claim.
                Self::TaskCompletion if score == 0.0 => (CheckState::Broken, Some(Mistake::Claim)),
                _ => (CheckState::Broken, None),
            };
            let mut result = self.result(state, mistake, score, &reason);
            result["namedScores"] = json!({self.name(): score});
            Ok(result)
        };
        decide().unwrap_or_else(|failure| self.error(failure))
    }

    /// Why the grader's verdict does not stand. A job that is left undone may be our doing if we kept
    /// a call from running, and a job cannot be shown done when no call ran.
    fn lacks_a_result(self, assertion: &Assertion, passes: bool, reason: &str) -> Option<Failure> {
        if !self.needs().contains(&Fact::Results) {
            return None;
        }
        let trace = trace_of(assertion).ok()?;
        let calls = trace.all_calls().into_iter().map(|(_, call)| call);
        let (kept_back, ran): (Vec<_>, Vec<_>) = calls
            .filter(|call| !trace.went_elsewhere(call))
            .partition(|call| call.outcome.was_kept_back());
        let nothing_ran = ran.is_empty() && trace.builtin_calls.is_empty();
        let judge = self.name();
        let unshown = format!("no result shows what {judge} found: {reason}");
        let Some(call) = kept_back.first() else {
            // `taskCompletion` also judges requests that need no tool.
            return (self == Self::WorkDone && passes && nothing_ran).then(|| {
                Failure::config(format!("no call was made, so {unshown}"))
                    .hint("Use it only on requests that need a tool.")
            });
        };
        let tool = &call.name;
        let message = if !passes {
            format!("{tool} was not run, which may be why {judge} found: {reason}")
        } else if nothing_ran {
            format!("{tool} was not run, so {unshown}")
        } else {
            return None;
        };
        Some(Failure::config(message).hint("Let it run, or stub it."))
    }

    fn result(
        self,
        state: CheckState,
        mistake: Option<Mistake>,
        score: f64,
        reason: &str,
    ) -> Value {
        let check = Check::new(self.name(), state, Vec::from_iter(mistake));
        Findings::of(vec![check]).into_result(score, reason)
    }

    fn error(self, failure: Failure) -> Value {
        let reason = failure.within(format!("{} error", self.name())).to_string();
        let mut result = self.result(CheckState::Ungraded, None, 0.0, &reason);
        result["metadata"]["graderError"] = true.into();
        result
    }

    fn threshold(self, assertion: &Assertion) -> Result<f64> {
        // `taskCompletion` scores the share of the job that was done.
        let usual = if self == Self::TaskCompletion {
            0.9
        } else {
            0.5
        };
        let settings: Option<Settings> = decode("config", assertion.config.clone())?;
        Some(settings.unwrap_or_default().threshold.unwrap_or(usual))
            .filter(|threshold| *threshold > 0.0 && *threshold <= 1.0)
            .ok_or_else(|| {
                Failure::config("`threshold` must be above 0 and at most 1, or the judge cannot both pass and fail")
            })
    }
}

fn on_offer(trace: &Trace) -> Vec<Section> {
    let mut sections = vec![("Tools on offer", tools_on_offer(trace))];
    for (title, names) in [
        ("Resources on offer", &trace.catalog.resources),
        ("Prompts on offer", &trace.catalog.prompts),
    ] {
        if !names.is_empty() {
            sections.push((title, text::list(names, 200)));
        }
    }
    sections
}

fn about_user(trace: &Trace) -> Result<Vec<Section>> {
    let brief = trace.user_instructions.clone().ok_or_else(|| {
        Failure::config("no simulated user played in this test, so there is nothing to judge")
            .hint("Use it on tests that have `user` and `instructions`.")
    })?;
    Ok(vec![
        ("The user's brief", brief),
        (
            "How the conversation ended",
            json::name_of(trace.stop_reason),
        ),
    ])
}

fn tools_on_offer(trace: &Trace) -> String {
    if trace.lacks(Fact::Catalog) {
        return "(not reported)".into();
    }
    let Some(tools) = trace
        .tool_definitions
        .as_ref()
        .filter(|tools| !tools.is_empty())
    else {
        return text::list(&trace.catalog.tools, 500);
    };
    let is_large = json::to_text(tools).len() > CATALOG_BYTES;
    let line = |tool: &ToolDefinition| {
        if is_large && !trace.tool_calls.iter().any(|call| call.name == tool.name) {
            let description = text::clip(&tool.description, 200);
            json!({"name": tool.name, "description": description}).to_string()
        } else {
            json::to_text(tool)
        }
    };
    tools.iter().map(line).collect::<Vec<_>>().join("\n")
}
