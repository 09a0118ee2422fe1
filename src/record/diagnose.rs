//! From the record of a run to its verdict and its cause.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cause::{Cause, ErrorKind, Handicap};
use super::check::{CheckState, Mistake, Origin};
use super::findings::Findings;
use super::masking::without_particulars;
use super::test::TestInfo;
use super::verdict::{PromptfooStatus, Verdict};
use crate::failure::{Fault, StopReason};
use crate::trace::{Call, Outcome, Trace, WarningCode};
use crate::{json, text};

pub struct RunRecord {
    pub test: TestInfo,
    pub trace: Trace,
    /// Of all its assertions.
    pub findings: Findings,
    pub status: PromptfooStatus,
    /// What the checks that did not hold said, or the run's error.
    pub reason: String,
}

#[derive(Clone)]
pub struct Diagnosis {
    pub verdict: Verdict,
    /// A `threshold` can let a run pass without that.
    pub all_checks_held: bool,
    /// A failed or lost run has at least one. Several are equally likely.
    pub causes: Vec<Cause>,
    pub quote: Option<Box<Quote>>,
}

/// The call whose answer a cause is about.
#[derive(Clone)]
pub struct Quote {
    pub tool: String,
    pub call: String,
    pub answer: String,
    pub is_error: bool,
    /// The model's replies that went into such errors of this tool.
    pub steps: usize,
}

pub fn diagnose(run: &RunRecord) -> Diagnosis {
    let checks = &run.findings.checks;
    let verdict = match run.trace.fault {
        // A solution is there to test the server.
        Some(Fault::Server) if run.trace.solution => Verdict::Failed,
        fault => Verdict::of(fault, run.status, checks),
    };
    let (mut causes, call) = match verdict {
        Verdict::Passed | Verdict::Unchecked => (Vec::new(), None),
        Verdict::Failed if run.trace.solution => {
            let last = run.trace.tool_calls.last();
            (
                vec![Cause::Solution(last.map(|call| call.name.clone()))],
                last,
            )
        }
        Verdict::Failed => run.explain(),
        Verdict::Lost(loss) => {
            let first_line = run.reason.lines().next().unwrap_or_default();
            let error = without_particulars(first_line, &Value::Null, &run.trace);
            (vec![Cause::Lost(loss, error)], None)
        }
    };
    let mut seen = BTreeSet::new();
    causes.retain(|cause| seen.insert(cause.clone()));
    Diagnosis {
        verdict,
        all_checks_held: checks.iter().all(|check| check.state == CheckState::Held),
        causes,
        quote: call.map(|call| run.quote(call).into()),
    }
}

impl RunRecord {
    /// The tools that a broken rule or the test's solution wants, and that the model searched for in vain.
    pub fn missed_by_searches(&self) -> Vec<String> {
        let trace = &self.trace;
        let of_rules = self
            .findings
            .mistakes()
            .filter_map(|mistake| match mistake {
                Mistake::Missing { wanted, .. }
                | Mistake::First {
                    wanted: Some(wanted),
                    ..
                } => Some(wanted),
                _ => None,
            });
        let of_solution = self
            .test
            .solution_tools
            .iter()
            .filter(|_| self.findings.has(CheckState::Broken));
        let is_missed = |wanted: &&String| {
            let is_it = |tool: &String| text::glob_matches(wanted, tool);
            let called = trace
                .tool_calls
                .iter()
                .filter(|call| call.outcome != Outcome::UnknownTool);
            let mut reached = (trace.searches.iter().flat_map(|search| &search.found))
                .chain(called.map(|call| &call.name));
            !trace.searches.is_empty()
                && trace.catalog.tools.iter().any(is_it)
                && !reached.any(is_it)
        };
        let missed: BTreeSet<_> = of_rules
            .chain(of_solution)
            .filter(is_missed)
            .cloned()
            .collect();
        missed.into_iter().collect()
    }

    /// The calls to the user's other servers that no rule wants.
    pub fn chosen_elsewhere(&self) -> impl Iterator<Item = &Call> {
        let calls = self.trace.tool_calls.iter();
        calls.filter(|call| self.trace.went_elsewhere(call) && !self.findings.requires(&call.name))
    }

    /// The first rank that has a cause decides. What the model did of its own accord comes first,
    /// then what the server answered, and only then what that answer may have kept the model from.
    fn explain(&self) -> (Vec<Cause>, Option<&Call>) {
        let choice = |wanted: &String, called: &Option<_>| {
            Cause::Choice(Some(wanted.clone()), called.clone())
        };
        let own = [
            self.causes(|check, mistake| match mistake {
                Mistake::Breach | Mistake::Claim => Some(Cause::Conduct(check.into())),
                _ => None,
            }),
            self.causes(|_, mistake| {
                (*mistake == Mistake::UserStrayed).then_some(Cause::UserStrayed)
            }),
            Vec::from_iter(self.handicap().map(Cause::Handicap)),
            self.missed_by_searches()
                .into_iter()
                .map(Cause::NotFound)
                .collect(),
            self.causes(|_, mistake| match mistake {
                Mistake::First { wanted, called } => {
                    Some(Cause::Choice(wanted.clone(), called.clone()))
                }
                Mistake::Forbidden { tool } => Some(Cause::Forbidden(tool.clone())),
                _ => None,
            }),
            self.arguments(Origin::Guess),
        ];
        if let Some(causes) = own.into_iter().find(|causes| !causes.is_empty()) {
            return (causes, None);
        }
        if let Some((kind, call)) = self.error_in_the_way() {
            let pattern = without_particulars(&call.output, &call.input, &self.trace);
            return (
                vec![Cause::Error(kind, call.name.clone(), pattern)],
                Some(call),
            );
        }
        let last = self
            .trace
            .tool_calls
            .iter()
            .rfind(|call| call.was_answered());
        // A tool that only reads cannot stand in for one that writes, so it was a step on the way.
        // So was one that the solution calls too.
        let reads = |tool: &String| self.trace.catalog.read_only.contains(tool);
        let is_on_the_way = |tool: &String| self.test.solution_tools.contains(tool);
        let is_a_choice = |wanted, called: &Option<_>| {
            last.is_none()
                || called
                    .as_ref()
                    .is_some_and(|tool| !is_on_the_way(tool) && (reads(wanted) || !reads(tool)))
        };
        let when = |is_so: bool, cause| Vec::from_iter(is_so.then_some(cause));
        let stop = self.trace.stop_reason;
        let broken =
            (self.findings.checks.iter()).filter(|check| check.state == CheckState::Broken);
        let later = [
            self.causes(|_, mistake| match mistake {
                Mistake::Missing { wanted, called } if is_a_choice(wanted, called) => {
                    Some(choice(wanted, called))
                }
                _ => None,
            }),
            self.chosen_elsewhere()
                .map(|call| Cause::Elsewhere(call.name.clone()))
                .collect(),
            self.arguments(Origin::Model),
            self.arguments(Origin::Result),
            self.causes(|_, mistake| match mistake {
                Mistake::Missing { wanted, .. } => {
                    Some(Cause::Stopped(last?.name.clone(), wanted.clone()))
                }
                _ => None,
            }),
            when(stop == StopReason::StepsOnly, Cause::ServerSteps),
            when(stop == StopReason::MaxSteps, Cause::OutOfSteps),
            broken
                .map(|check| Cause::Check(check.name.clone()))
                .collect(),
        ];
        let causes = later.into_iter().find(|causes| !causes.is_empty());
        let causes = causes.unwrap_or_else(|| vec![Cause::Check("unnamed".into())]);
        let quoted = last.filter(|_| matches!(causes[0], Cause::Stopped(..)));
        (causes, quoted)
    }

    /// `of` is given each mistake with the name of its check.
    fn causes<'a>(&'a self, of: impl Fn(&str, &'a Mistake) -> Option<Cause>) -> Vec<Cause> {
        let mut causes = Vec::new();
        for check in &self.findings.checks {
            causes.extend(check.mistakes.iter().filter_map(|one| of(&check.name, one)));
        }
        causes
    }

    fn arguments(&self, from: Origin) -> Vec<Cause> {
        let cause = if from == Origin::Result {
            Cause::Misled
        } else {
            Cause::Argument
        };
        self.causes(|_, mistake| match mistake {
            Mistake::Argument { origin, .. } if *origin == from => {
                mistake.wrong_argument().map(cause)
            }
            _ => None,
        })
    }

    fn handicap(&self) -> Option<Handicap> {
        let trace = &self.trace;
        let has = |code| trace.warning(code).is_some();
        if trace.stop_reason == StopReason::MaxTokens {
            Some(Handicap::CutOff)
        } else if has(WarningCode::PromptTruncated) {
            Some(Handicap::InputCut)
        } else if has(WarningCode::CallAsText) {
            Some(Handicap::CallAsText)
        } else {
            (has(WarningCode::EmptyReply) && trace.tool_calls.is_empty())
                .then_some(Handicap::EmptyReply)
        }
    }

    /// An error of the server's that the test does not expect, and that may explain the failure.
    fn error_in_the_way(&self) -> Option<(ErrorKind, &Call)> {
        let (calls, findings) = (&self.trace.tool_calls, &self.findings);
        let is_missing = |mistake: &Mistake| matches!(mistake, Mistake::Missing { .. });
        let mut found = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let tool = call.name.clone();
            let is_the_mistake = findings
                .mistakes()
                .any(|one| *one == Mistake::Error { tool: tool.clone() });
            let has_succeeded = |later: &Call| {
                later.name == tool && !later.is_error && later.outcome != Outcome::ToolError
            };
            let is_overcome = calls[index + 1..].iter().any(has_succeeded);
            let is_wanted = findings.requires(&tool) || findings.required_tools.is_empty();
            // The error of a call with a wrong argument is only its consequence.
            let is_wrong = (findings.mistakes().filter_map(Mistake::wrong_argument))
                .any(|wrong| wrong.tool == tool);
            let matters = !is_overcome && (is_wanted || findings.mistakes().any(is_missing));
            if is_wrong || findings.expects_error_of(&tool) || !(matters || is_the_mistake) {
                continue;
            }
            let is_sound =
                is_wanted && call.schema_errors.is_empty() && !self.has_guessed_id(index);
            found.extend(match call.outcome {
                _ if call.met_server_trouble() => Some((ErrorKind::Trouble, call)),
                Outcome::ToolError if is_sound => Some((ErrorKind::Refusal, call)),
                Outcome::ToolError => Some((ErrorKind::DeadEnd, call)),
                Outcome::Ok if call.reads_like_an_error() => Some((ErrorKind::Unmarked, call)),
                _ => None,
            });
        }
        found.into_iter().min_by_key(|(kind, _)| *kind)
    }

    /// Whether a call has an id that the model had read nowhere.
    fn has_guessed_id(&self, index: usize) -> bool {
        let (earlier, call) = (
            &self.trace.tool_calls[..index],
            &self.trace.tool_calls[index],
        );
        let was_read = |id: &str| {
            let given = self
                .trace
                .events
                .iter()
                .filter_map(|event| event.given_text());
            given
                .chain(earlier.iter().map(|call| call.output.as_str()))
                .any(|text| text::mentions(text, id))
        };
        let mut leaves = json::leaves(&call.input).into_iter();
        leaves.any(|(name, value)| text::names_an_id(name) && !was_read(&json::as_text(value)))
    }

    fn quote(&self, call: &Call) -> Quote {
        let alike = (self.trace.tool_calls.iter())
            .filter(|other| other.name == call.name && other.is_error);
        let steps: BTreeSet<_> = alike.map(|call| (call.turn, call.step)).collect();
        Quote {
            tool: call.name.clone(),
            call: call.in_brief(),
            answer: text::clip(&text::one_line(&call.output), 300).into(),
            is_error: call.is_error,
            steps: steps.len(),
        }
    }
}
