//! Holds a matcher against a result, for `verify`, a pattern's `result` and `answer`. A result has
//! text and perhaps data, and no schema that a matcher could be checked against.

use serde_json::Value;

use super::evidence::{Attempt, Evidence};
use crate::catalog::Shape;
use crate::catalog::meaning::{self, Extent};
use crate::failure::{Failure, Result};
use crate::syntax::matcher::Matcher;
use crate::syntax::range::QUOTE_THE_DATE;
use crate::trace::{Call, Event, Trace};
use crate::{json, limits, text};

/// The form of the result that the matcher is about. `None` when that is JSON, and there is none.
pub fn value_for(matcher: &Matcher, call: &Call) -> Option<Value> {
    // Text that lacks what the matcher is about may be only a summary of the data.
    let data = call
        .structured_content
        .as_ref()
        .filter(|_| !is_all_in_text(matcher, call));
    if matcher.is_structural() {
        data.cloned().or_else(|| json::parse(&call.output).ok())
    } else {
        Some(as_text(matcher, &call.output, data))
    }
}

pub fn matches(matcher: &Matcher, call: &Call) -> bool {
    value_for(matcher, call).is_some_and(|value| matcher.matches(&value))
}

/// Whether a matcher asks for this error, and for nothing that a success might hold as well. So it
/// must not fit the words of the request, which any answer may repeat, and must name an outage as one.
pub fn names_the_error(matcher: &Matcher, call: &Attempt) -> bool {
    let answering = |output: &str| Call {
        output: output.into(),
        outcome: call.outcome,
        ..Call::default()
    };
    let input = call.input.to_string();
    let asked = call.trace.events.iter().filter_map(|event| match event {
        Event::User { text, .. } => Some(text.as_str()),
        _ => None,
    });
    let mut request = asked.chain([call.name.as_str(), &input]);
    let names_trouble =
        (matcher.to_string().split('"')).any(|part| answering(part).reads_like_an_outage());
    !matcher.is_negative()
        && !request.any(|words| matches(matcher, &answering(words)))
        && (names_trouble || !call.reads_like_an_outage())
}

pub fn names_the_last_error(matcher: &Matcher, trace: &Trace) -> bool {
    let last = trace.tool_calls.last();
    last.is_some_and(|call| names_the_error(matcher, &Attempt::of_step(call, trace)))
}

pub fn refuse_cut(matcher: &Matcher, call: &Call) -> Result<()> {
    if call.truncated || (call.structured_content_dropped && !is_all_in_text(matcher, call)) {
        return Err(Failure::config(format!(
            "the result of {} was cut at {} characters, so it cannot be checked",
            call.name,
            limits::RESULT_CHARS
        ))
        .hint("Check a call that asks for less."));
    }
    Ok(())
}

/// For a rule that holds by whether the matcher matches. A typo in the matcher shows only by what
/// it nearly matches.
pub fn refuse_near_miss(
    matcher: &Matcher,
    call: &Call,
    what: &str,
    evidence: &Evidence,
) -> Result<()> {
    let Some(actual) = value_for(matcher, call) else {
        return Ok(());
    };
    refuse_incomparable(matcher, &actual)?;
    let may_be_typo = |text: &str| !evidence.was_given(text);
    let despite_typos = meaning::matches_despite_typos(
        matcher,
        &actual,
        &Shape::unknown(),
        Extent::Some,
        &may_be_typo,
    );
    let is_match = matcher.matches(&actual);
    if is_match != despite_typos || (is_match && looks_in_the_wrong_place(matcher, &actual)) {
        return Err(Failure::config(format!(
            "{matcher} may have a typo, since {what} nearly has what it rules out"
        ))
        .hint("Check its names, its text and its quotes."));
    }
    Ok(())
}

/// A value that is neither inside a range nor outside it must not make a rule hold.
pub fn refuse_incomparable(matcher: &Matcher, actual: &Value) -> Result<()> {
    match matcher.incomparable_in(actual) {
        Some(value) => Err(Failure::config(format!(
            "{} cannot be compared with {matcher}",
            text::clip(&value.to_string(), 100)
        ))
        .hint("Require the range that is right, in place of forbidding the one that is wrong.")),
        None => Ok(()),
    }
}

/// For a matcher of text, in which `{}` can only be a date that had no quotes.
pub fn refuse_unquoted_date(matcher: &Matcher) -> Result<()> {
    if matcher.has_empty_map() {
        return Err(Failure::config(format!("{matcher} has `{{}}` for text")).hint(QUOTE_THE_DATE));
    }
    Ok(())
}

fn is_all_in_text(matcher: &Matcher, call: &Call) -> bool {
    json::parse(&call.output).is_ok_and(|parsed| {
        is_about(matcher, &parsed) && !data_may_say_more(matcher, &parsed, call)
    })
}

/// Whether the value has a key that the matcher names, or is of the kind that it matches.
fn is_about(matcher: &Matcher, value: &Value) -> bool {
    match matcher {
        Matcher::Object(fields) => fields
            .iter()
            .any(|(path, _)| !json::values_at(value, path).is_empty()),
        Matcher::All(all) | Matcher::OneOf(all) => all.iter().any(|one| is_about(one, value)),
        Matcher::Not(inner) => is_about(inner, value),
        Matcher::List(_) | Matcher::Unordered(_) | Matcher::Contains(_) => value.is_array(),
        Matcher::Equal(expected) => {
            std::mem::discriminant(expected) == std::mem::discriminant(value)
        }
        _ => false,
    }
}

/// A `$not` holds for a key that is missing, so text that leaves a key out cannot speak for the data.
fn data_may_say_more(matcher: &Matcher, in_text: &Value, call: &Call) -> bool {
    let missing_from_text = missing_keys(matcher, in_text);
    match &call.structured_content {
        Some(data) => missing_keys(matcher, data) < missing_from_text,
        None => call.structured_content_dropped && missing_from_text > 0,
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
