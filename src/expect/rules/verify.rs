//! `verify: [{tool: list-loans, result: {loans: {$contains: {title: Dune}}}}]`

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::prelude::*;
use crate::catalog::Shape;
use crate::catalog::check::QUOTE_THE_DATE;
use crate::catalog::meaning::{self, Extent};
use crate::config::Config;
use crate::json::{self, Object};
use crate::syntax::matcher::Matcher;
use crate::trace::{Call, Outcome};
use crate::{limits, text};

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
    /// Which `verify` call. Without it, the one in the same place of its list.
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
    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let steps = &evidence.trace.verify;
        let mut complaints = Vec::new();
        for (index, expected) in self.0.iter().enumerate() {
            let step = expected
                .find_step(index, steps)
                .ok_or_else(|| expected.no_such_step(index, steps))?;
            complaints.extend(expected.compare(step, evidence)?);
        }
        let blocked = evidence
            .calls
            .iter()
            .find(|call| call.outcome == Outcome::Blocked);
        if let (Some(blocked), Some(complaint)) = (blocked, complaints.first()) {
            return Err(Failure::config(format!(
                "{blocked} was blocked, which may be why {}",
                complaint.text
            ))
            .hint("Turn `readOnly` off for this test."));
        }
        Ok(complaints)
    }

    fn check_config(&self, config: &Config) -> Result<()> {
        if config.verify.is_empty() {
            return Err(Failure::config("the `verify` rule has no calls to look at")
                .hint("Add `verify: [{tool, args}]` to the test's options."));
        }
        Ok(())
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
            .map(|result| Matcher::new(&result, Some(reader.scope)))
            .transpose()?;
        Ok(Self {
            step,
            result,
            is_error,
        })
    }

    fn find_step<'a>(&self, index: usize, steps: &'a [Call]) -> Option<&'a Call> {
        match &self.step {
            Some(pattern) => steps
                .iter()
                .find(|call| pattern.matches(&Attempt::of_step(call))),
            None => steps.get(index),
        }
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

    fn compare(&self, step: &Call, evidence: &Evidence) -> Result<Option<Complaint>> {
        let name = &step.name;
        let got = text::clip(&step.output, 500);
        // Many servers answer a read of something deleted with an internal error.
        let is_expected = self.is_error && (self.result.is_some() || step.error_code.is_some());
        if step.met_server_trouble() && !is_expected {
            return Err(Failure::server(format!(
                "the server failed on the `verify` call to {name}: {got}"
            )));
        }
        if step.is_error != self.is_error {
            let wanted = if self.is_error { "fail" } else { "succeed" };
            return Ok(Some(Complaint::new(format!(
                "expected {name} to {wanted}\n  got: {got}"
            ))));
        }
        let Some(matcher) = &self.result else {
            return Ok(None);
        };
        let in_text = json::parse(&step.output).ok();
        let is_in_text = in_text.as_ref().is_some_and(|parsed| {
            is_about(matcher, parsed) && !data_may_say_more(matcher, parsed, step)
        });
        if step.truncated || (step.structured_content_dropped && !is_in_text) {
            return Err(Failure::config(format!(
                "the result of {name} was cut at {} characters, so it cannot be checked",
                limits::RESULT_CHARS
            ))
            .hint("Give that `verify` step arguments that ask for less."));
        }
        // Text that lacks what the matcher is about may be only a summary of the data.
        let data = step.structured_content.as_ref().filter(|_| !is_in_text);
        let actual = if matcher.is_structural() {
            data.cloned().or(in_text)
        } else {
            Some(as_text(matcher, &step.output, data))
        };
        let Some(actual) = actual else {
            return Ok(Some(Complaint::new(format!(
                "expected the result of {name} to be JSON\n  got: {got}"
            ))));
        };
        let differences = matcher.mismatches(&actual);
        if differences.is_empty() {
            // A result has no schema, so a typo under `$not` shows only by what it nearly matches.
            let may_be_typo = |text: &str| !evidence.was_given(text);
            let is_sure = meaning::matches_despite_typos(
                matcher,
                &actual,
                &Shape::unknown(),
                Extent::Some,
                &may_be_typo,
            );
            if !is_sure || looks_in_the_wrong_place(matcher, &actual) {
                return Err(Failure::config(format!("{matcher} may have a typo, since the result of {name} nearly has what it rules out"))
                    .hint("Check its names, its text and its quotes."));
            }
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
        Ok(Some(Complaint::new(format!(
            "the result of {name} differs\n  {lines}"
        ))))
    }
}

/// Whether the value has a key that the matcher names, or is of the kind that it matches.
fn is_about(matcher: &Matcher, value: &Value) -> bool {
    match matcher {
        Matcher::Object(fields) => fields
            .iter()
            .any(|(path, _)| !json::values_at(value, path).is_empty()),
        Matcher::All(all) | Matcher::OneOf(all) => all.iter().any(|one| is_about(one, value)),
        Matcher::Not(inner) => is_about(inner, value),
        Matcher::List(_) | Matcher::Contains(_) => value.is_array(),
        Matcher::Equal(expected) => {
            std::mem::discriminant(expected) == std::mem::discriminant(value)
        }
        _ => false,
    }
}

/// A `$not` holds for a key that is missing, so text that leaves a key out cannot speak for the data.
fn data_may_say_more(matcher: &Matcher, in_text: &Value, step: &Call) -> bool {
    let missing_from_text = missing_keys(matcher, in_text);
    match &step.structured_content {
        Some(data) => missing_keys(matcher, data) < missing_from_text,
        None => step.structured_content_dropped && missing_from_text > 0,
    }
}

/// How many of the keys that the matcher names, at any depth, the value lacks.
fn missing_keys(matcher: &Matcher, value: &Value) -> usize {
    match matcher {
        Matcher::Object(fields) => fields
            .iter()
            .map(|(path, field)| match json::values_at(value, path).first() {
                Some(inner) => missing_keys(field, inner),
                None => 1 + missing_keys(field, &Value::Null),
            })
            .sum(),
        Matcher::All(all) | Matcher::OneOf(all) => {
            all.iter().map(|one| missing_keys(one, value)).sum()
        }
        Matcher::Not(inner) => missing_keys(inner, value),
        _ => 0,
    }
}

/// The result's text, or its data as text, whichever decides.
fn as_text(matcher: &Matcher, text: &str, data: Option<&Value>) -> Value {
    let mut forms = vec![Value::from(text)];
    forms.extend(data.map(|data| data.to_string().into()));
    // What must be there may be in either form, and what must not may be in neither.
    let deciding = forms
        .iter()
        .position(|form| matcher.matches(form) != matcher.is_negative());
    forms.swap_remove(deciding.unwrap_or(0))
}

/// Whether a `$not` over `$contains` holds only because its key is missing, or because it looks for
/// text among maps, while what it rules out is right there.
fn looks_in_the_wrong_place(matcher: &Matcher, actual: &Value) -> bool {
    let Matcher::Object(fields) = matcher else {
        return false;
    };
    fields.iter().any(|(path, field)| {
        let values = json::values_at(actual, path);
        let Some(part) = ruled_out(field) else {
            return values
                .iter()
                .any(|value| looks_in_the_wrong_place(field, value));
        };
        match values[..] {
            [] => is_inside(part, actual),
            _ => !part.is_structural() && values.iter().any(|value| is_inside(part, value)),
        }
    })
}

/// The `x` of `{$not: {$contains: x}}`.
fn ruled_out(matcher: &Matcher) -> Option<&Matcher> {
    let Matcher::All(outer) = matcher else {
        return None;
    };
    let [Matcher::Not(inner)] = &outer[..] else {
        return None;
    };
    let Matcher::All(inner) = &**inner else {
        return None;
    };
    let [Matcher::Contains(part)] = &inner[..] else {
        return None;
    };
    Some(part)
}

fn is_inside(part: &Matcher, value: &Value) -> bool {
    let mut children = json::items(value)
        .iter()
        .chain(json::entries(value).map(|(_, child)| child));
    children.any(|child| part.matches(child) || is_inside(part, child))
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
    {"result": "Dune"}, [call("lend", json!({})).stopped(Outcome::Blocked), verified("loans", "Dune")] => Holds;
    {"is_error": true}, [verified("loans", "").failing("MCP error -32603: No such loan")] => Holds;
    {"is_error": true, "result": {"$contains": "503"}}, [verified("loans", "").failing("503 Service Unavailable")] => Holds;
    {"is_error": true}, [verified("loans", "").failing("503 Service Unavailable")] => Unproven("the server failed");
    {"result": {"due": 2}}, [verified("loans", r#"{"due": 2, "more": 1}"#)] => Holds;
    {"result": {"due": 2}}, [verified("loans", r#"{"due": 1}"#)] => Broken("`due`: expected 2, got 1");
    {"result": {"due": 2}}, [verified("loans", "None")] => Broken("to be JSON");
    {"tool": "loans", "result": {"$contains": "Dune"}},
        [verified("hours", "9 to 5"), verified("loans", "Emma, Dune")] => Holds;
    {"is_error": true}, [verified("loans", "").failing("Gone")] => Holds;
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
