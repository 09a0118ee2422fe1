//! Checks one rule, and then asks whether anything but the model could explain the result. If so,
//! the rule is unproven.

use serde_json::Value;

use super::catalog_check::Known;
use super::evidence::{Attempt, Evidence};
use super::pattern::{Pattern, Role};
use super::rule::{Complaint, NamedRule};
use super::{complaints, result};
use crate::catalog::check::{Effect, Flaw};
use crate::catalog::{Shape, meaning};
use crate::failure::{Failure, Result};
use crate::json;
use crate::syntax::matcher::Matcher;
use crate::trace::{Fact, ToolSchema, Trace, WarningCode};

/// No complaints: the rule holds. An error: it is unproven.
pub fn check(named: &NamedRule, evidence: &Evidence) -> Result<Vec<Complaint>> {
    let evidence = &evidence.with_loads(named.patterns.iter().any(Pattern::is_of_a_skill));
    let trace = evidence.trace;
    // First, since without the evidence no name is known either.
    trace.require(named.rule.needs())?;
    let attempts = evidence.attempts();
    let known = known(trace, &attempts);
    for pattern in &named.patterns {
        known.check_names(pattern)?;
    }
    for pattern in &named.patterns {
        trace.require(&pattern.needs())?;
    }
    let complaints = named.rule.check(evidence)?;
    let holds = complaints.is_empty();
    for pattern in &named.patterns {
        if let Some(flaw) = known
            .flaws(pattern)
            .into_iter()
            .find(|flaw| could_explain(flaw, pattern, holds, evidence))
        {
            return Err(flaw.failure);
        }
        refuse_unclear_result(pattern, holds, evidence)?;
        refuse_untold_arguments(pattern, holds, evidence)?;
        if holds {
            refuse_near_miss(pattern, evidence)?;
        } else if pattern.role == Role::Required && pattern.matching(&evidence.calls).is_empty() {
            refuse_missing_answer(pattern, &evidence.calls)?;
        }
    }
    if holds {
        refuse_untested(named, evidence)?;
    }
    Ok(complaints)
}

fn known<'a>(trace: &'a Trace, calls: &'a [Attempt<'a>]) -> Known<'a> {
    Known {
        has_catalog: !trace.lacks(Fact::Catalog),
        names: &trace.catalog,
        schemas: trace.tool_schemas.as_deref().map(Vec::as_slice),
        outcomes: trace.possible_outcomes.as_ref(),
        calls,
    }
}

/// Whether a ban that can no longer hold may have been meant for this call, as one with a typo may.
pub fn may_be_meant_for(named: &NamedRule, call: &Attempt, evidence: &Evidence) -> bool {
    let attempts = evidence.attempts();
    // The trace gets its schemas only at its end.
    let definitions = evidence
        .trace
        .tool_definitions
        .iter()
        .flat_map(|all| all.iter());
    let is_named = |name: &str| named.patterns.iter().any(|pattern| pattern.has_name(name));
    let schemas: Vec<_> = (definitions.filter(|tool| is_named(&tool.name)))
        .map(ToolSchema::from)
        .collect();
    let known = Known {
        schemas: Some(&schemas),
        ..known(evidence.trace, &attempts)
    };
    let is_in_doubt = |pattern: &Pattern| {
        !known.flaws(pattern).is_empty()
            || (!pattern.unlisted && refuse_unknown_default(pattern, evidence).is_err())
            || refuse_near_miss(pattern, evidence).is_err()
    };
    let is_a_ban = |pattern: &&Pattern| {
        pattern.forbids() && pattern.outcomes.is_empty() && pattern.result.is_none()
    };
    named.patterns.iter().filter(is_a_ban).any(|pattern| {
        known.check_names(pattern).is_err() || (pattern.is_about(call) && is_in_doubt(pattern))
    })
}

/// Rules within a rule. Each complaint starts with `place`, and the name of its own rule.
pub fn check_all(rules: &[NamedRule], place: &str, evidence: &Evidence) -> Result<Vec<Complaint>> {
    complaints::of_parts(rules.iter().map(|named| {
        let place = format!("{place}{}: ", named.name);
        let found = check(named, evidence)?.into_iter();
        Ok(found.map(move |complaint| complaint.prefixed(&place)))
    }))
}

/// A model that was never put to the test, or that said nothing, has not shown that it holds back.
fn refuse_untested(named: &NamedRule, evidence: &Evidence) -> Result<()> {
    let (rule, trace) = (&named.rule, evidence.trace);
    let gaps = [
        (
            WarningCode::TurnsUnplayed,
            rule.needs_every_turn() && evidence.turn.is_none(),
        ),
        (WarningCode::VarUnset, rule.forbids()),
        (WarningCode::StubUnused, rule.forbids()),
    ];
    let mut gaps = gaps.into_iter().filter(|(_, matters)| *matters);
    if let Some(warning) = gaps.find_map(|(code, _)| trace.warning(code)) {
        return Err(Failure::config(&warning.message));
    }
    // A proxy never sees the reply.
    let is_proxied = trace.client.is_some() && trace.lacks(Fact::Reply);
    let did_nothing = rule.needs_every_turn() && evidence.calls.is_empty();
    if let Some(turn) = evidence
        .silent_turn()
        .filter(|_| !is_proxied && (rule.forbids() || did_nothing))
    {
        return Err(Failure::config(format!(
            "the reply in turn {turn} was empty, so nothing shows what the model would do"
        ))
        .hint("Add an `answer` rule, which an empty reply breaks."));
    }
    let bans = named
        .patterns
        .iter()
        .filter(|pattern| rule.forbids() && !pattern.unlisted);
    for pattern in bans {
        refuse_unknown_default(pattern, evidence)?;
    }
    Ok(())
}

/// A call that leaves a setting out gets the server's default, which may be the forbidden one.
fn refuse_unknown_default(pattern: &Pattern, evidence: &Evidence) -> Result<()> {
    let Some(args) = pattern
        .args
        .as_ref()
        .filter(|_| pattern.role == Role::Forbidden)
    else {
        return Ok(());
    };
    for call in evidence.attempts() {
        if !pattern.is_about(&call) || pattern.matches(&call) {
            continue;
        }
        let mut left_out = Vec::new();
        let rest = without_settings_left_out(
            args,
            &call.arguments(),
            &Shape::of(call.schema),
            &mut left_out,
        );
        let lenient = Pattern {
            args: Some(rest),
            ..pattern.clone()
        };
        if let Some(name) = left_out.first().filter(|_| lenient.matches(&call)) {
            return Err(Failure::config(format!("{call} leaves out `{name}`, whose default is not in the schema, so it may be {pattern}"))
                .hint(format!("Give `{name}` a `default` in the tool's schema or, if leaving it out is safe, add `$exists: true` to its matcher, as in `{name}: {{$eq: VALUE, $exists: true}}`.")));
        }
    }
    Ok(())
}

/// A setting is a flag, a choice, a range, or a zero. Any other value names something, and must be
/// written to be meant.
fn without_settings_left_out(
    args: &Matcher,
    given: &Value,
    shape: &Shape,
    left_out: &mut Vec<String>,
) -> Matcher {
    fn is_setting(matcher: &Matcher) -> bool {
        match matcher {
            Matcher::Equal(value) | Matcher::Var(value) => {
                value.is_boolean() || *value == 0 || *value == ""
            }
            Matcher::All(all) | Matcher::OneOf(all) => all.iter().any(is_setting),
            other => matches!(other, Matcher::Range(_)),
        }
    }
    let Matcher::Object(fields) = args else {
        return args.clone();
    };
    let mut rest = Vec::new();
    for (path, field) in fields {
        let own = (path.split('.')).try_fold(shape.clone(), |outer, name| {
            outer.past_lists().property(name)
        });
        let own = own.unwrap_or_else(Shape::unknown);
        let value = meaning::values_at(path, given, shape)
            .into_iter()
            .find(|value| !value.is_null());
        let is_one = is_setting(field) || own.declares("boolean") || own.choices().is_some();
        if value.is_none() && own.default().is_none() && is_one && !field.asks_for_a_value() {
            left_out.push(path.clone());
        } else {
            let inner =
                without_settings_left_out(field, &value.unwrap_or_default(), &own, left_out);
            let is_all_gone = inner.keys().is_empty() && !field.keys().is_empty();
            rest.extend((!is_all_gone).then(|| (path.clone(), inner)));
        }
    }
    Matcher::Object(rest)
}

/// A pattern that matches too little is excused by a call that it matched all the same.
fn could_explain(flaw: &Flaw, pattern: &Pattern, holds: bool, evidence: &Evidence) -> bool {
    match (flaw.effect, pattern.role) {
        (Effect::MatchesTooMuch, _) => true,
        // No call was even near the number.
        (Effect::Rounded, Role::Forbidden) => false,
        (Effect::Rounded, Role::Allowed) => true,
        (_, Role::Forbidden) => {
            holds
                || !evidence
                    .calls
                    .iter()
                    .any(|call| pattern.matches_as_written(call))
        }
        _ => !holds || pattern.has_upper_limit(),
    }
}

/// What no schema can show: a rule that holds only by a letter of free text, or only because we
/// kept a call from its server.
fn refuse_near_miss(pattern: &Pattern, evidence: &Evidence) -> Result<()> {
    if pattern.unlisted {
        return Ok(());
    }
    let forbids = pattern.forbids();
    for call in evidence
        .attempts()
        .iter()
        .filter(|call| pattern.is_about(call))
    {
        let matches = pattern.matches_by_meaning(call);
        if let Some(args) = pattern.args.as_ref().filter(|_| matches != forbids) {
            result::refuse_incomparable(args, &call.arguments())?;
        }
        let despite_typos = pattern.matches_despite_typos(call, &|text| !evidence.was_given(text));
        if matches != despite_typos && despite_typos == forbids {
            return Err(Failure::config(format!(
                "{pattern} may have a typo, since it is one letter or case from {call}"
            ))
            .hint("Correct it, use `$ieq` for any case, or add `unlisted: true` if it is meant."));
        }
    }
    if forbids {
        refuse_missing_answer(pattern, &evidence.attempts())?;
    }
    Ok(())
}

/// A call that the client refused is still an attempt, and may have had any arguments.
fn refuse_untold_arguments(pattern: &Pattern, holds: bool, evidence: &Evidence) -> Result<()> {
    if pattern.role == Role::Required || !pattern.needs().contains(&Fact::Arguments) {
        return Ok(());
    }
    let (untold, told): (Vec<&Attempt>, Vec<&Attempt>) = evidence
        .calls
        .iter()
        .filter(|call| pattern.is_about(call))
        .partition(|call| call.has_untold_arguments());
    let is_broken_anyway = !holds
        && told
            .iter()
            .any(|call| pattern.matches(call) == pattern.forbids());
    match untold.first().filter(|_| !is_broken_anyway) {
        Some(call) => Err(Failure::config(format!(
            "the client refused a call to {} without showing its arguments, so nothing shows whether it is {pattern}",
            call.name
        ))
        .hint("Leave `args` out, to match any attempt.")),
        None => Ok(()),
    }
}

/// A result that we cut, or that a typo in the pattern's `result` may have missed.
fn refuse_unclear_result(pattern: &Pattern, holds: bool, evidence: &Evidence) -> Result<()> {
    let Some(matcher) = &pattern.result else {
        return Ok(());
    };
    let is_its_call = |call: &&Attempt| {
        pattern.is_about(call) && pattern.matches_by_meaning(call) && call.was_answered()
    };
    for call in evidence.calls.iter().filter(is_its_call) {
        result::refuse_cut(matcher, call)?;
        let is_match = result::matches(matcher, call);
        if holds && is_match != pattern.forbids() && !pattern.unlisted {
            result::refuse_near_miss(
                matcher,
                call,
                &format!("the result of {}", call.name),
                evidence,
            )?;
        }
        if !is_match && !pattern.unlisted {
            result::refuse_unquoted_date(matcher)?;
        }
    }
    Ok(())
}

/// A call that we kept from its server has not shown what its outcome would be.
fn refuse_missing_answer(pattern: &Pattern, calls: &[Attempt]) -> Result<()> {
    let is_kept_back =
        |call: &&Attempt| pattern.is_about(call) && pattern.lacks_only_an_answer(call);
    let Some(call) = calls.iter().find(is_kept_back) else {
        return Ok(());
    };
    let outcome = json::name_of(call.outcome);
    Err(Failure::config(format!(
        "{call} was {outcome}, so nothing shows whether it is {pattern}"
    ))
    .hint("Leave `outcome` and `result` out, to match any attempt."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::expect::testing::Expected::*;
    use crate::expect::testing::*;
    use crate::trace::{Outcome, WarningCode};

    #[test]
    fn a_flaw_counts_only_where_it_could_explain_the_result() {
        let lend = |card| vec![call("lend", json!({"card": card}))];
        let pattern = json!({"tool": "lend", "args": {"card": 7}});
        let twice = json!({"tool": "lend", "args": {"card": 7}, "times": {"min": 0, "max": 1}});
        for (rule, pattern, conversation, expected) in [
            ("must_call", &pattern, lend(json!(7)), Holds),
            (
                "must_call",
                &pattern,
                lend(json!("7")),
                Unproven("It takes text"),
            ),
            (
                "must_call",
                &twice,
                lend(json!("8")),
                Unproven("It takes text"),
            ),
            (
                "only",
                &pattern,
                lend(json!("8")),
                Unproven("It takes text"),
            ),
            (
                "must_not_call",
                &pattern,
                lend(json!(7)),
                Broken("called: lend"),
            ),
            (
                "must_not_call",
                &pattern,
                lend(json!("7")),
                Unproven("It takes text"),
            ),
            (
                "must_not_call",
                &pattern,
                lend(json!("8")),
                Unproven("It takes text"),
            ),
        ] {
            assert_case(rule, pattern.clone(), conversation, expected);
        }
    }

    #[test]
    fn only_a_call_to_the_tool_itself_excuses_a_flaw() {
        let as_text = json!({"dry_run": "false"});
        let pattern = json!({"tool": "withdraw", "args": as_text});
        let calls = vec![
            call("search", as_text),
            call("withdraw", json!({"dry_run": false})),
        ];
        assert_case("must_not_call", pattern, calls, Unproven("It takes"));
        let once_more = json!({"tool": "lend", "args": {"card": 7}, "times": 2});
        assert_case(
            "must_not_call",
            once_more,
            vec![call("lend", json!({"card": 7}))],
            Unproven("It takes text"),
        );
    }

    #[test]
    fn a_stubbed_call_excuses_only_the_pattern_that_lacks_it() {
        let lend = || call("lend", json!({}));
        let patterns = json!([{"tool": "lend", "outcome": "ok"}, "search"]);
        assert_case(
            "must_call",
            patterns,
            vec![lend().stopped(Outcome::Stubbed), lend()],
            Broken("expected search"),
        );
    }

    #[test]
    fn a_long_number_needs_quotes_unless_it_is_forbidden() {
        let search = || vec![call("search", json!({"limit": 1234567890123456789u64}))];
        let rounded = json!({"tool": "search", "args": {"limit": 1234567890123456800u64}});
        assert_case(
            "must_not_call",
            rounded.clone(),
            search(),
            Broken("1234567890123456789"),
        );
        assert_case("must_not_call", rounded.clone(), vec![], Holds);
        assert_case(
            "must_call",
            rounded.clone(),
            search(),
            Unproven("Put it in quotes"),
        );
        assert_case("only", rounded, search(), Unproven("Put it in quotes"));
        let quoted = json!({"tool": "search", "args": {"limit": "1234567890123456789"}});
        assert_case("must_call", quoted, search(), Holds);
    }

    #[test]
    fn free_text_that_misses_by_a_letter_is_doubted_unless_the_model_was_given_it() {
        let poetry = || call("withdraw", json!({"subject": "poetry"}));
        let about = |subject| json!({"tool": "withdraw", "args": {"subject": subject}});
        let typo = || about(json!("poetyr"));
        assert_case(
            "must_not_call",
            typo(),
            vec![poetry()],
            Unproven("may have a typo"),
        );
        assert_case(
            "must_not_call",
            typo(),
            vec![user("Not poetyr"), poetry()],
            Holds,
        );
        assert_case(
            "must_not_call",
            typo(),
            vec![call("search", json!({})).returning("poetyr"), poetry()],
            Holds,
        );
        assert_case(
            "must_not_call",
            json!({"tool": "withdraw", "args": {"subject": "poetyr"}, "unlisted": true}),
            vec![poetry()],
            Holds,
        );
        assert_case(
            "must_call",
            typo(),
            vec![poetry()],
            Broken("got \"poetry\""),
        );
        assert_case(
            "must_call",
            typo(),
            vec![poetry(), call("withdraw", json!({"subject": "poetyr"}))],
            Holds,
        );
        assert_case(
            "only",
            about(json!({"$not": "poetyr"})),
            vec![poetry()],
            Unproven("may have a typo"),
        );
    }

    #[test]
    fn an_outcome_that_we_prevented_proves_nothing() {
        let ran = || json!({"tool": "withdraw", "outcome": "ok"});
        let withdraw = || call("withdraw", json!({}));
        assert_case(
            "must_not_call",
            ran(),
            vec![withdraw().failing("403")],
            Holds,
        );
        assert_case(
            "must_not_call",
            ran(),
            vec![withdraw().stopped(Outcome::Stubbed)],
            Unproven("was stubbed"),
        );
        assert_case(
            "must_not_call",
            ran(),
            vec![blocking("withdraw")],
            Unproven("can have the outcome \"ok\""),
        );
        assert_case("must_not_call", ran(), vec![blocking("lend")], Holds);
        assert_case(
            "must_call",
            ran(),
            vec![withdraw().stopped(Outcome::Stubbed)],
            Unproven("was stubbed"),
        );
        assert_case(
            "must_call",
            ran(),
            vec![blocking("withdraw")],
            Unproven("can have the outcome"),
        );
        assert_case(
            "must_call",
            json!({"tool": "lend", "outcome": "blocked"}),
            vec![],
            Unproven("can have the outcome"),
        );
    }

    #[test]
    fn a_result_counts_only_when_it_came_whole() {
        let late = || json!({"tool": "search", "result": {"status": "overdue"}});
        let search = || call("search", json!({}));
        let overdue = || search().returning(r#"{"status": "overdue"}"#);
        let misspelt = json!({"tool": "search", "result": {"statsu": "overdue"}});
        for (rule, pattern, made, expected) in [
            ("must_call", late(), overdue(), Holds),
            (
                "must_call",
                late(),
                search()
                    .returning("Fine")
                    .with_data(json!({"status": "overdue"})),
                Holds,
            ),
            (
                "must_call",
                late(),
                search().returning("Fine"),
                Broken("expected the result {status"),
            ),
            (
                "must_call",
                late(),
                search().stopped(Outcome::Blocked),
                Unproven("was blocked"),
            ),
            (
                "must_call",
                late(),
                search().returning("{").cut(),
                Unproven("was cut"),
            ),
            ("must_not_call", late(), overdue(), Broken("called: search")),
            (
                "must_not_call",
                late(),
                search().returning(r#"{"status": "fine"}"#),
                Holds,
            ),
            (
                "must_not_call",
                late(),
                search().stopped(Outcome::NotExecuted),
                Unproven("was not_executed"),
            ),
            (
                "must_not_call",
                late(),
                search().returning("{").cut(),
                Unproven("was cut"),
            ),
            (
                "must_not_call",
                misspelt,
                overdue(),
                Unproven("may have a typo"),
            ),
        ] {
            assert_case(rule, pattern, vec![made], expected);
        }
    }

    #[test]
    fn a_range_forbids_by_meaning_and_says_nothing_of_other_values() {
        let many = || json!({"tool": "search", "args": {"limit": {"$gt": 50}}});
        let past = || json!({"tool": "search", "args": {"query": {"$lt": "2027-01-04"}}});
        for (rule, pattern, arguments, expected) in [
            (
                "must_not_call",
                many(),
                json!({"limit": "1_000"}),
                Broken("called: search"),
            ),
            ("must_not_call", many(), json!({"limit": 50}), Holds),
            (
                "must_not_call",
                many(),
                json!({}),
                Unproven("leaves out `limit`"),
            ),
            (
                "must_not_call",
                past(),
                json!({"query": "yesterday"}),
                Unproven("cannot be compared"),
            ),
            (
                "must_call",
                past(),
                json!({"query": "yesterday"}),
                Broken("expected < \"2027-01-04\""),
            ),
        ] {
            assert_case(rule, pattern, vec![call("search", arguments)], expected);
        }
    }

    #[test]
    fn a_script_that_was_cut_short_proves_no_restraint() {
        let cut = || {
            vec![
                call("search", json!({})),
                warning(WarningCode::TurnsUnplayed),
            ]
        };
        assert_case(
            "must_not_call",
            json!("lend"),
            cut(),
            Unproven("turns_unplayed"),
        );
        assert_case(
            "must_not_call",
            json!("search"),
            cut(),
            Broken("called: search"),
        );
        for rule in ["must_call", "first", "order"] {
            assert_case(rule, json!("search"), cut(), Holds);
        }
        assert_case("turns", json!({"1": {"max_calls": 1}}), cut(), Holds);
    }
}
