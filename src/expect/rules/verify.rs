//! `verify: [{tool: list-loans, result: {loans: {$contains: {title: Dune}}}}]`

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::prelude::*;
use crate::config::Config;
use crate::expect::result;
use crate::json::Object;
use crate::syntax::matcher::Matcher;
use crate::syntax::range::QUOTE_THE_DATE;
use crate::text;
use crate::trace::{Call, Outcome, Trace};

pub struct Verify(Vec<ExpectedResult>);

struct ExpectedResult {
    /// Chooses the step. Without it, the step is the one in the same place of its list.
    step: Option<Pattern>,
    result: Option<Matcher>,
    is_error: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verification {
    /// Which `verify` step, by its tool or its program. Without it, the one in the same place of its list.
    tool: Option<String>,
    args: Option<Object>,
    /// Matched against the result's text, or against its JSON when this is a map or a list.
    #[serde(alias = "output")]
    result: Option<Value>,
    /// `true` when the call should fail, as a read of something deleted does.
    #[serde(default)]
    is_error: bool,
}

impl Syntax for Verify {
    const SUMMARY: &str = "The results of the `verify` calls match.";
    type Shape = OneOrMany<Verification>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        if !value.is_null() {
            reader.refuse_in_turn()?;
        }
        Ok(unless_empty(reader.list(value, ExpectedResult::read)?).map(Self))
    }
}

impl Rule for Verify {
    fn needs(&self) -> &'static [Fact] {
        &[]
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let steps = &evidence.trace.verify;
        let paired = self.steps_of_entries(evidence.trace)?;
        let compared = self
            .0
            .iter()
            .zip(&paired)
            .map(|(expected, step)| expected.compare(&steps[*step], evidence));
        let complaints = complaints::of_parts(
            compared.map(|text| Ok(text?.map(|text| Complaint::new(text, [])))),
        )?;
        let mut unseen = (0..)
            .zip(steps)
            .filter(|(index, _)| !paired.contains(index));
        if let Some((_, step)) = unseen.find(|(_, step)| step.is_error && complaints.is_empty()) {
            return Err(Failure::config(format!(
                "the step `{}` failed, and no entry looks at it",
                step.name
            ))
            .hint("Give the rule one entry for each step. `{}` asks only that it succeed."));
        }
        // A stub's error is the scenario. Any other write that we kept back would have changed the state.
        let is_unsent_write = |call: &&Attempt| {
            let is_unsent = evidence.trace.kept_back(call)
                || (call.outcome == Outcome::Stubbed
                    && !call.is_error
                    && !evidence.trace.catalog.neighbours.contains(&call.name));
            is_unsent && call.is_real() && !evidence.trace.catalog.read_only.contains(&call.name)
        };
        let cut = evidence
            .calls
            .iter()
            .find(|call| call.truncated && !complaints.is_empty());
        let held = Complaint::new("the state is as expected".into(), []);
        match evidence.calls.iter().find(is_unsent_write).or(cut) {
            Some(call) => Err(complaints::withheld(
                call,
                complaints.first().unwrap_or(&held),
            )),
            None => Ok(complaints),
        }
    }

    fn check_config(&self, config: &Config) -> Result<()> {
        if config.verify.is_empty() {
            return Err(Failure::config("the `verify` rule has no calls to look at")
                .hint("Add `verify: [{tool, args}]` to the test's options."));
        }
        Ok(())
    }
}

impl Verify {
    /// The index of each entry's step. Entries that fit several steps take them in order, after the
    /// entries that fit fewer have taken theirs.
    fn steps_of_entries(&self, trace: &Trace) -> Result<Vec<usize>> {
        let fitting = |(index, entry): (usize, &ExpectedResult)| {
            let fits = |step: &usize| match &entry.step {
                Some(pattern) => pattern.matches(&Attempt::of_step(&trace.verify[*step], trace)),
                None => *step == index,
            };
            (index, Vec::from_iter((0..trace.verify.len()).filter(fits)))
        };
        let mut entries: Vec<_> = self.0.iter().enumerate().map(fitting).collect();
        entries.sort_by_key(|(_, steps)| steps.len());
        let mut paired = vec![None; entries.len()];
        for (index, steps) in entries {
            let free = steps.iter().find(|step| !paired.contains(&Some(**step)));
            let step = free.or(steps.first().filter(|_| steps.len() == 1));
            paired[index] =
                Some(*step.ok_or_else(|| self.0[index].no_such_step(index, &trace.verify))?);
        }
        Ok(paired.into_iter().flatten().collect())
    }
}

impl ExpectedResult {
    fn read(reader: &Reader, value: &Value) -> Result<Self> {
        let Verification {
            tool,
            args,
            result,
            is_error,
        } = reader.decode(value)?;
        let mut step = None;
        if tool.is_some() || args.is_some() {
            // Not noted for the catalog check: a step may use a tool that the model is not offered.
            let pattern = json!({"tool": tool.as_deref().unwrap_or("*"), "args": args});
            step = Some(Pattern::read(
                &reader.place,
                &pattern,
                Role::Allowed,
                reader.scope,
            )?);
        }
        let result = result
            .map(|result| reader.at("result").matcher(&result))
            .transpose()?;
        Ok(Self {
            step,
            result,
            is_error,
        })
    }

    fn no_such_step(&self, index: usize, steps: &[Call]) -> Failure {
        let wanted = match &self.step {
            Some(pattern) => format!("to {pattern}"),
            None => format!("number {}", index + 1),
        };
        let made = text::list(steps.iter().map(|step| &step.name), 10);
        Failure::config(format!(
            "there is no `verify` call {wanted}\n  made: {made}"
        ))
        .hint("Add it to `verify` in the test's options.")
    }

    /// How the step's result differs, if it does.
    fn compare(&self, step: &Call, evidence: &Evidence) -> Result<Option<String>> {
        let name = &step.name;
        let got = text::clip(&step.output, 500);
        if self.is_error
            && step.is_error
            && self.result.as_ref().is_none_or(|one| {
                one.is_negative()
                    || (result::matches(one, step)
                        && !result::names_the_error(one, &Attempt::of_step(step, evidence.trace)))
            })
        {
            return Err(Failure::config(format!(
                "{name} failed, as it would in any outage, with {got:?}"
            ))
            .hint(
                "If that is the right error, add a part that no other answer has, as `result: {$contains: WORDS}`.",
            ));
        }
        let is_expected = self.is_error
            && self
                .result
                .as_ref()
                .is_some_and(|wanted| result::matches(wanted, step));
        if step.met_server_trouble() && step.exit_code.is_none() && !is_expected {
            return Err(Failure::server(format!(
                "the server failed on the `verify` call to {name}: {got}"
            ))
            .hint("Mend the server, and run the test again."));
        }
        if has_crashed(step) && !is_expected {
            return Err(
                Failure::config(format!("the `verify` command {name} crashed: {got}")).hint(
                    "Mend it. To say that the state is wrong, exit with 1 and a plain message.",
                ),
            );
        }
        if step.is_error != self.is_error {
            let wanted = if self.is_error { "fail" } else { "succeed" };
            return Ok(Some(format!("expected {name} to {wanted}\n  got: {got}")));
        }
        let Some(matcher) = &self.result else {
            return Ok(None);
        };
        result::refuse_cut(matcher, step)?;
        let is_empty = step.output.trim().is_empty() && step.structured_content.is_none();
        if is_empty && matcher.is_negative() && step.exit_code.is_none() {
            return Err(Failure::config(format!(
                "the result of {name} is empty, so it shows nothing of the state"
            ))
            .hint("Match what must be there, or write `result: ''` if it is meant to be empty."));
        }
        let Some(actual) = result::value_for(matcher, step) else {
            return Ok(Some(format!(
                "expected the result of {name} to be JSON\n  got: {got}"
            )));
        };
        let differences = matcher.mismatches(&actual);
        if differences.is_empty() {
            result::refuse_near_miss(matcher, step, &format!("the result of {name}"), evidence)?;
            return Ok(None);
        }
        let lines = complaints::lines(&differences);
        if differences
            .iter()
            .any(|one| one.expected == "{}" && one.actual.as_ref().is_some_and(Value::is_string))
        {
            return Err(Failure::config(format!(
                "the `verify` rule has `{{}}` for text\n  {lines}"
            ))
            .hint(QUOTE_THE_DATE));
        }
        Ok(Some(format!("the result of {name} differs\n  {lines}")))
    }
}

/// A script that cannot start exits with 1 or 2, as one does that finds the state wrong.
fn has_crashed(step: &Call) -> bool {
    static CRASH: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"Cannot find (module|package)|can't open file|\b(Syntax|Indentation|Reference|Name|Import|ModuleNotFound)Error:",
        )
    });
    match step.exit_code {
        None | Some(0) => false,
        // A shell's codes for a program that it cannot find or run.
        Some(126 | 127) => true,
        Some(_) => CRASH.is_match(&step.output),
    }
}

#[cfg(test)]
cases! {
    {"result": {"items": {"$not": {"$contains": {"title": "Dune"}}}}}, [verified("loans", r#"{"loans": [{"title": "Dune"}]}"#)] => Unproven("may have a typo");
    {"result": {"items": {"$not": {"$contains": {"title": "Dune"}}}}}, [verified("loans", r#"{"count": 0}"#)] => Holds;
    {"result": {"card": {"loans": {"$not": {"$contains": "Dune"}}}}}, [verified("loans", r#"{"card": {"loans": [{"title": "Dune"}]}}"#)] => Unproven("may have a typo");
    {"result": {"loans": {"$not": {"$contains": "Dune"}}}}, [verified("loans", r#"{"loans": ["Emma"], "returned": ["Dune"]}"#)] => Holds;
    {"result": {"loans.title": {"$not": "Dune"}}}, [verified("loans", r#"{"loans": [{"title": "Emma"}, {"title": "Dune"}]}"#)] => Broken("got \"Dune\"");
    {"result": {"due": 2}}, [verified("loans", "One loan").with_data(json!({"due": 2}))] => Holds;
    {"result": {"due": 2}}, [verified("loans", "1").with_data(json!({"due": 1}))] => Broken("expected 2, got 1");
    {"result": {"$not": {"kg": 9}}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"kg": 9}))] => Broken("differs");
    {"result": {"status": "ok", "kg": {"$not": 9}}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"status": "ok", "kg": 9}))] => Broken("differs");
    {"result": {"status": "ok", "kg": 9}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"status": "ok", "kg": 9}))] => Holds;
    {"result": {"box": {"kg": {"$not": 9}}}}, [verified("loans", r#"{"box": {"id": 1}}"#).with_data(json!({"box": {"id": 1, "kg": 9}}))] => Broken("differs");
    {"result": {"status": "ok", "kg": {"$not": 9}}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!("x".repeat(100_001)))] => Unproven("was cut at");
    {"result": {"status": "ok", "error": {"$not": "x"}}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"kg": 9}))] => Holds;
    {"result": {"result": [1]}}, [verified("loans", "[1]").with_data(json!({"result": [1]}))] => Holds;
    {"result": {"status": "ok"}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"kg": 9}))] => Holds;
    {"result": {"$not": {"status": "ok"}}}, [verified("loans", r#"{"status": "ok"}"#).with_data(json!({"kg": 9}))] => Broken("differs");
    {"result": [1]}, [verified("loans", "[1]").with_data(json!({"result": [1]}))] => Holds;
    {"result": {"$eq": 1}}, [verified("loans", "1").with_data(json!({"result": 1}))] => Holds;
    {"result": "One loan"}, [verified("loans", "One loan").with_data(json!({"title": "Dune"}))] => Holds;
    {"result": {"$contains": "Dune"}}, [verified("loans", "One loan").with_data(json!({"title": "Dune"}))] => Holds;
    {"result": {"$not": {"$contains": "Dune"}}}, [verified("loans", "One loan").with_data(json!({"title": "Dune"}))] => Broken("differs");
    {"result": {"$not": {"$contains": "Dune"}}}, [verified("loans", "Many").with_data(json!("x".repeat(100_001)))] => Unproven("was cut at");
    {"result": "Emma"}, [call("lend", json!({})).stopped(Outcome::Blocked), verified("loans", "Dune")] => Unproven("was blocked");
    {"result": "Dune"}, [call("lend", json!({})).stopped(Outcome::Blocked), verified("loans", "Dune")] => Unproven("why: the state is as expected");
    {"result": "Emma"}, [call("lend", json!({})).stubbed("Lent"), verified("loans", "Dune")] => Unproven("was stubbed");
    {"result": "Dune"}, [call("lend", json!({})).stopped(Outcome::Stubbed), verified("loans", "Dune")] => Holds;
    [{"tool": "loans", "result": "Dune"}, {"tool": "loans", "result": "Dune"}], [verified("loans", "Dune"), verified("loans", "Emma")] => Broken("got \"Emma\"");
    [{"tool": "loans", "result": "Dune"}, {"tool": "loans", "result": "Emma"}], [verified("loans", "Dune"), verified("loans", "Emma")] => Holds;
    {"is_error": true, "result": {"$contains": "No such"}}, [verified("loans", "").failing("MCP error -32603: No such loan")] => Holds;
    {"is_error": true, "result": {"$not": "Dune"}}, [verified("loans", "").failing("Down")] => Unproven("any outage");
    {"is_error": true, "result": {"$contains": "503"}}, [verified("loans", "").failing("503 Service Unavailable")] => Holds;
    {}, [verified("loans", "").failing("503 Service Unavailable")] => Unproven("the server failed");
    {"result": {"due": 2}}, [verified("loans", r#"{"due": 2, "more": 1}"#)] => Holds;
    {"result": {"due": 2}}, [verified("loans", r#"{"due": 1}"#)] => Broken("`due`: expected 2, got 1");
    {"result": {"due": 2}}, [verified("loans", "None")] => Broken("to be JSON");
    {"tool": "loans", "result": {"$contains": "Dune"}},
        [verified("hours", "9 to 5"), verified("loans", "Emma, Dune")] => Holds;
    {"is_error": true}, [verified("loans", "").failing("Gone")] => Unproven("with \"Gone\"");
    {"is_error": true}, [verified("loans", "Dune")] => Broken("expected loans to fail");
    {}, [verified("loans", "").failing("Gone")] => Broken("expected loans to succeed");
    [{}, {}], [verified("loans", "Dune")] => Unproven("there is no `verify` call number 2");
    {"tool": "laons"}, [verified("loans", "Dune")] => Unproven("there is no `verify` call to laons");
    {"result": {"$not": {"$contains": "Dune"}}}, [verified("loans", "Emma").cut()] => Unproven("was cut at");
    {}, [verified("loans", "Emma").cut()] => Holds;
    {"result": {"due": {}}}, [verified("loans", r#"{"due": "2027-01-05"}"#)] => Unproven("Quote it");
    {"result": {"$not": {"$contains": {"titel": "Dune"}}}}, [verified("loans", r#"[{"title": "Dune"}]"#)] => Unproven("may have a typo");
    {"result": {"$not": {"$contains": {"title": "Emma"}}}}, [verified("loans", r#"[{"title": "Dune"}]"#)] => Holds;
}
