//! Decides whether a draft is kept: it must be solvable, and able to fail.

use serde_json::{Value, json};

use super::draft::{self, Draft};
use super::stage::{Stage, Verdict};
use crate::failure::{Failure, Result};
use crate::intents::tests_file::defuse;
use crate::trace::Trace;
use crate::{json, text};

pub enum Proof {
    /// The test and perhaps its twin, and what kept a fresh model from trying them.
    Kept(Vec<Value>, Option<Failure>),
    /// For the model, which may repair the draft.
    Refused(String),
}

pub async fn prove(mut draft: Draft, stage: &Stage<'_>) -> Result<Proof> {
    if let Some(why) = fault_of(&mut draft, stage).await? {
        return Ok(Proof::Refused(why));
    }
    let mut tests = vec![draft.to_test(stage)];
    let is_fair = draft
        .vague
        .as_ref()
        .is_some_and(|own| draft.gives_too_much(&own.request, stage).is_none());
    if let Some(twin) = draft.to_twin(stage).filter(|_| is_fair)
        && matches!(stage.run(&twin, false).await?.0, Verdict::Passed)
        && matches!(stage.run(&idle(&twin), false).await?.0, Verdict::Failed(_))
        && matches!(stage.run(&twin, false).await?.0, Verdict::Passed)
    {
        tests.push(twin);
    }
    let mut stop = None;
    for test in &mut tests {
        let review = match stage.run(test, true).await {
            Ok((Verdict::Passed, _)) => continue,
            Ok((Verdict::Failed(why) | Verdict::Undecided(why), trace)) => {
                format!(
                    "A fresh model did not solve it. {}",
                    in_brief(&why, &trace, 300)
                )
            }
            Err(failure) => {
                stop = Some(failure);
                "No fresh model has tried it.".into()
            }
        };
        test["metadata"]["review"] = defuse(&review).into();
    }
    Ok(Proof::Kept(tests, stop))
}

/// The solution runs first and last, so that what the other runs leave behind is noticed.
async fn fault_of(draft: &mut Draft, stage: &Stage<'_>) -> Result<Option<String>> {
    let refused = |what: &str, why: &str, trace: &Trace| {
        Ok(Some(format!("{what}: {}", in_brief(why, trace, 900))))
    };
    let trace = match stage.run(&draft.to_test(stage), false).await? {
        (Verdict::Passed, trace) => trace,
        (Verdict::Failed(why) | Verdict::Undecided(why), trace) => {
            return refused("its solution does not pass", &why, &trace);
        }
    };
    if let Err(why) = learn_from(&trace, draft, stage) {
        return Ok(Some(why));
    }
    let test = draft.to_test(stage);
    let mut reply = Value::from(trace.last_reply());
    draft::without_sandbox(&mut reply, &trace);
    let Some(wrong) = draft
        .wrong
        .as_ref()
        .filter(|wrong| !wrong.replace.is_empty())
    else {
        return Ok(Some("it has no `wrong`".into()));
    };
    let mistaken = draft.mistaken(wrong, json::str_of(&reply));
    for (what, failing) in [
        ("doing nothing", idle(&test)),
        ("the solution with `wrong`", mistaken.to_test(stage)),
    ] {
        match stage.run(&failing, false).await? {
            (Verdict::Failed(_), _) => {}
            (Verdict::Passed, _) => return Ok(Some(format!("{what} passes it"))),
            (Verdict::Undecided(why), trace) => {
                return refused(&format!("{what} never came to the checks"), &why, &trace);
            }
        }
    }
    match stage.run(&test, false).await? {
        (Verdict::Passed, _) => Ok(None),
        (Verdict::Failed(why) | Verdict::Undecided(why), trace) => {
            refused("its solution passes only the first time", &why, &trace)
        }
    }
}

fn idle(test: &Value) -> Value {
    let mut test = test.clone();
    test["options"]["solution"] = json!([]);
    test
}

/// Ties the answer to the result that gave it, and finds the values that had to be looked up.
fn learn_from(trace: &Trace, draft: &mut Draft, stage: &Stage) -> Result<(), String> {
    let calls = &trace.tool_calls;
    let has = |text: &str, value: &str| text::whole_words(value).is_match(text);
    for value in &draft.answer {
        if let Some(source) = calls.iter().rposition(|call| has(&call.output, value)) {
            let known = &mut draft.solution[source].has;
            known.extend(
                (!known.iter().any(|own| has(&json::as_text(own), value))).then(|| json!(value)),
            );
        }
    }
    if draft.verify.is_empty() && draft.solution.iter().all(|step| step.has.is_empty()) {
        return Err(
            "no result holds the answer, and no `has` checks what it is worked out from".into(),
        );
    }
    for (index, (call, step)) in calls.iter().zip(&draft.solution).enumerate() {
        for (name, value) in
            json::entries(&call.input).filter(|(_, own)| own.is_string() || own.is_number())
        {
            let value = json::as_text(value);
            let was_looked_up = !value.trim().is_empty()
                && calls[..index]
                    .iter()
                    .any(|earlier| has(&earlier.output, &value))
                && !calls[..index]
                    .iter()
                    .any(|earlier| has(&earlier.input.to_string(), &value));
            let is_id = text::names_an_id(name);
            if !was_looked_up || !(is_id || draft::has_placeholder(&step.args[name])) {
                continue;
            }
            if has(&draft.request, &value) {
                return Err(format!(
                    "the request holds {value}, which the solution looks up"
                ));
            }
            // A guessed id does harm only where it writes.
            let only_reads = stage
                .tools
                .iter()
                .any(|tool| tool.name() == call.name && tool.is_read_only());
            let place = (call.name.clone(), name.clone());
            if is_id && !only_reads && !draft.ids.contains(&place) {
                draft.ids.push(place);
            }
        }
    }
    Ok(())
}

fn in_brief(reason: &str, trace: &Trace, chars: usize) -> String {
    let mut reason = Value::from(text::one_line(reason));
    draft::without_sandbox(&mut reason, trace);
    text::clip(json::str_of(&reason), chars).into_owned()
}
