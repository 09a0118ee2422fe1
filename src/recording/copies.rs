//! Gives a recorded reply this run's volatile values, where the model had copied the old ones.
//!
//! A long value can only be a copy. A short one, such as `5`, may be an id in one argument and an
//! amount in the next. Its calls reach a live server, so where we cannot tell, nothing is sent.

use serde_json::Value;

use super::volatile::{LiveValue, Volatile, is_distinctive};
use crate::{json, text};

/// `reply` is an API's own JSON. The error names an argument that may or may not be a copy.
pub fn renew(reply: &mut Value, volatile: &Volatile) -> Result<(), String> {
    if let Value::Array(items) = reply {
        for item in items {
            renew(item, volatile)?;
        }
    }
    let tool = json::str_of(&reply["name"]).to_owned();
    for (key, value) in reply.as_object_mut().into_iter().flatten() {
        match (key.as_str(), &*value) {
            ("arguments" | "input", _) => renew_call(value, &tool, volatile)?,
            ("content" | "text", Value::String(text)) => {
                *value = in_text(text, None, volatile)?.into()
            }
            _ => renew(value, volatile)?,
        }
    }
    Ok(())
}

fn renew_call(arguments: &mut Value, tool: &str, volatile: &Volatile) -> Result<(), String> {
    // Some APIs give the arguments as JSON text, which stays as it is unless a value changes.
    if let Value::String(text) = arguments {
        match json::parse(text) {
            Ok(recorded) => {
                let mut renewed = recorded.clone();
                renew_call(&mut renewed, tool, volatile)?;
                if renewed != recorded {
                    *text = renewed.to_string();
                }
            }
            Err(_) => *text = in_text(text, None, volatile)?,
        }
        return Ok(());
    }
    let mut leaves = Vec::new();
    collect_leaves("", arguments, &mut leaves);
    let all: Vec<_> = leaves
        .iter()
        .map(|(name, leaf)| (name.clone(), json::as_text(leaf).into_owned()))
        .collect();
    for ((name, leaf), (_, recorded)) in leaves.into_iter().zip(&all) {
        let renewed = in_text(
            recorded,
            Some(Argument {
                tool,
                name: &name,
                all: &all,
            }),
            volatile,
        )?;
        if renewed != *recorded {
            let number = json::parse(&renewed)
                .ok()
                .filter(|parsed| parsed.is_number() && leaf.is_number());
            *leaf = number.unwrap_or(renewed.into());
        }
    }
    // A map may have ids for keys.
    json::rewrite_keys(arguments, &|key| {
        in_text(key, None, volatile)
            .ok()
            .filter(|_| is_distinctive(key))
    });
    Ok(())
}

#[derive(Clone, Copy)]
struct Argument<'a> {
    tool: &'a str,
    name: &'a str,
    /// The call's arguments, by name and as text.
    all: &'a [(String, String)],
}

/// The value of an argument, or else the model's words, with the live values in it.
fn in_text(text: &str, argument: Option<Argument>, volatile: &Volatile) -> Result<String, String> {
    let mut renewed = text.to_owned();
    for span in volatile.values_in(text).into_iter().rev() {
        let around = [&text[..span.start], &text[span.end..]];
        let live = copy_of(&text[span.clone()], around, argument, volatile);
        if let Some(live) = live.map_err(|why| {
            format!(
                "the recorded reply has {:?}, and {why}",
                text::clip(text, 100)
            )
        })? {
            renewed.replace_range(span, live);
        }
    }
    Ok(renewed)
}

/// The live value for `old`, or `None` when that is no copy.
fn copy_of<'v>(
    old: &str,
    [before, after]: [&str; 2],
    argument: Option<Argument>,
    volatile: &'v Volatile,
) -> Result<Option<&'v str>, String> {
    // A value is named by the word before it, as in "order 5", or else by its argument.
    let is_in_a_sentence = argument.is_none() || before.contains(' ') || after.contains(' ');
    let name = match argument.filter(|_| !is_in_a_sentence) {
        Some(argument) => argument.name,
        None => before
            .trim_end_matches([' ', '#'])
            .rsplit(' ')
            .next()
            .unwrap_or_default(),
    };
    let lives = volatile.live_values(old);
    // The first ticket and the first customer may both have had the id 1.
    let likeness = |live: &LiveValue| {
        (
            shared_words(live, name),
            argument
                .filter(|_| live.is_of_fixture)
                .map(|own| shared_words(live, own.tool)),
        )
    };
    let Some(live) = lives.iter().max_by_key(|live| likeness(live)) else {
        return Ok(None);
    };
    // `order_total` is no copy of an order's id, but `page` may be one of `next_page`.
    let is_other_quantity = |word: &String| text::is_quantity(word) && !live.name.contains(word);
    let is_quantity = |name: &str| {
        old.parse::<f64>().is_ok() && text::words(name).last().is_some_and(is_other_quantity)
    };
    let is_rival = |other: &&LiveValue| {
        other.is_of_fixture
            && live.is_of_fixture
            && other.text != live.text
            && likeness(other) == likeness(live)
    };
    let new = live.text.as_str();
    if is_quantity(name) {
        return Ok(None);
    } else if let Some(rival) = lives.iter().find(is_rival) {
        return Err(format!(
            "two values from `setup` were {old}, which are now {} and {new}",
            rival.text
        ));
    } else if new == old {
        return Ok(None);
    } else if volatile.has_only_moved(old) {
        return Err(format!(
            "the values of a result are the same but in another order, so {old} is not {new}"
        ));
    }
    let is_named =
        |name: &str| lives.iter().any(|live| shared_words(live, name) > 0) && !is_quantity(name);
    let is_elsewhere = volatile.is_also_constant(old);
    let is_a_copy = if is_in_a_sentence {
        let has_a_unit = after
            .strip_prefix(' ')
            .is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let is_bare = old.parse::<f64>().is_ok() && !is_distinctive(old);
        match argument {
            _ if is_named(name) || before.ends_with(['#', '/', '=']) => Some(true),
            None if is_elsewhere => Some(false),
            None => (!is_bare || !has_a_unit).then_some(true),
            Some(_) => (!is_bare && !is_elsewhere).then_some(true),
        }
    } else {
        let all = argument.iter().flat_map(|argument| argument.all);
        let mut likely: Vec<_> = all
            .filter(|(name, value)| value == old && is_named(name))
            .collect();
        likely.dedup();
        match likely[..] {
            _ if !is_elsewhere => Some(true),
            [(only, _)] => Some(only == name),
            _ => None,
        }
    };
    let is_a_copy = is_a_copy.ok_or_else(|| {
        format!("its {old} may or may not be the volatile value that is now {new}")
    })?;
    Ok(is_a_copy.then_some(new))
}

fn shared_words(live: &LiveValue, name: &str) -> usize {
    let is_shared = |word: &&String| {
        live.name
            .iter()
            .chain(&live.tool)
            .any(|own| own.trim_end_matches('s') == word.trim_end_matches('s'))
    };
    text::words(name).iter().filter(is_shared).count()
}

/// Each text and number, with the name of the argument that holds it.
fn collect_leaves<'a>(name: &str, value: &'a mut Value, leaves: &mut Vec<(String, &'a mut Value)>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect_leaves(name, item, leaves);
            }
        }
        Value::Object(object) => {
            for (name, item) in object {
                collect_leaves(name, item, leaves);
            }
        }
        Value::String(_) | Value::Number(_) => leaves.push((name.to_owned(), value)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The id was 5 and is 9, and the key was `k-17` and is `k-23`.
    fn renewed(user: &str, arguments: Value) -> Result<Value, String> {
        let mut volatile = Volatile::new(&[r#""(?:id|key)":"([^"]+)""#.into()]).unwrap();
        let mut recorded =
            json!([user, {"tool": "open_ticket", "result": r#"{"id":"5","key":"k-17"}"#}]);
        volatile.reconcile(
            &mut recorded,
            &json!([user, {"tool": "open_ticket", "result": r#"{"id":"9","key":"k-23"}"#}]),
        );
        let mut reply = json!({"id": "call_5", "index": 5, "arguments": arguments.to_string()});
        renew(&mut reply, &volatile)?;
        assert_eq!(
            [&reply["id"], &reply["index"]],
            [&json!("call_5"), &json!(5)]
        );
        Ok(json::parse(json::str_of(&reply["arguments"])).unwrap())
    }

    #[test]
    fn only_a_copy_gets_the_live_value() {
        for (user, recorded, live) in [
            (
                "Pay",
                json!({"order": "5", "note": "5.00 on 5-1"}),
                json!({"order": "9", "note": "5.00 on 5-1"}),
            ),
            (
                "Pay",
                json!({"ids": [5], "limit": 5}),
                json!({"ids": [9], "limit": 5}),
            ),
            (
                "Pay",
                json!({"url": "/orders/5?k=k-17", "k-17": 1}),
                json!({"url": "/orders/9?k=k-23", "k-23": 1}),
            ),
            (
                "Pay 5",
                json!({"orderId": "5", "tip": "5"}),
                json!({"orderId": "9", "tip": "5"}),
            ),
            ("Pay 5.00", json!({"order": 5}), json!({"order": 9})),
            (
                "Pay",
                json!({"note": "For ticket 5, see #5"}),
                json!({"note": "For ticket 9, see #9"}),
            ),
            (
                "Pay 5",
                json!({"ticket": 5, "ticket_count": 5}),
                json!({"ticket": 9, "ticket_count": 5}),
            ),
            ("Pay 5", json!({"amount": "5"}), json!({"amount": "5"})),
        ] {
            assert_eq!(renewed(user, recorded), Ok(live));
        }
    }

    #[test]
    fn a_value_from_setup_is_renewed_only_where_the_model_copied_it() {
        let mut volatile = Volatile::default();
        volatile.set_today("2027-01-04", "2027-03-01");
        volatile.add_fixture("customer", &json!({"id": 1}), &json!({"id": 4}));
        let ticket = |id, left, made| json!({"id": id, "left": left, "made": made});
        volatile.add_fixture(
            "ticket",
            &ticket(1, 2, "2027-01-04"),
            &ticket(7, 3, "2027-03-01"),
        );
        let mut read = json!("Customer 1 has ticket 1, of 2027-01-04");
        let now = json!("Customer 4 has ticket 7, of 2027-03-01");
        assert!(volatile.reconcile(&mut read, &now).is_none());

        let renewed = |mut reply: Value| renew(&mut reply, &volatile).map(|()| reply);
        let update = |id, customer| json!({"name": "update_ticket", "input": {"id": id, "customer_id": customer, "left": 2, "due": "2027-01-04"}});
        assert_eq!(renewed(update(1, 1)), Ok(update(7, 4)));
        assert_eq!(
            renewed(json!({"text": "Ticket #1 of customer 1"})),
            Ok(json!({"text": "Ticket #7 of customer 4"}))
        );
        let unclear = renewed(json!({"name": "show", "input": {"id": 1}}));
        assert!(unclear.unwrap_err().contains("now 4 and 7"));
    }

    #[test]
    fn values_that_changed_places_are_not_swapped() {
        let renewed = |now: &str| {
            let mut volatile = Volatile::new(&[r"id=(\w+)".into()]).unwrap();
            volatile.reconcile(&mut json!("id=a1 id=a2"), &json!(now));
            let mut reply = json!({"input": {"id": "a1"}});
            renew(&mut reply, &volatile).map(|()| reply["input"]["id"].take())
        };
        assert_eq!(renewed("id=a2 id=a3"), Ok(json!("a2")));
        assert!(
            renewed("id=a2 id=a1")
                .unwrap_err()
                .contains("another order")
        );
    }

    #[test]
    fn a_value_that_may_be_either_is_not_sent() {
        let in_prose = renewed("Pay", json!({"note": "Deliver in 5 days"}));
        assert!(in_prose.unwrap_err().contains("may or may not"));
        for recorded in [json!({"order": 5}), json!({"order_id": 5, "user_id": 5})] {
            assert!(
                renewed("I am user 5", recorded)
                    .unwrap_err()
                    .contains("may or may not be the volatile value")
            );
        }
    }
}
