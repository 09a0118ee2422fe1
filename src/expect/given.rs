//! `$from`: which of a call's values the model had been given, and so did not guess.

use serde_json::Value;

use super::evidence::Attempt;
use crate::json;
use crate::record::Origin;
use crate::syntax::matcher::Mismatch;
use crate::text::{self, glob_matches};
use crate::trace::Event;

/// The source that stands for the user's messages. Any other is a tool's name.
pub const USER: &str = "user";

/// Something that the model had read.
struct Reading<'a> {
    /// `None` for the user's words.
    tool: Option<&'a str>,
    text: &'a str,
    arguments: &'a Value,
}

/// As text, each value among the call's arguments that one of the sources had given by then.
pub fn values_from(sources: &[String], call: &Attempt) -> Vec<String> {
    let readings = read_before(call);
    let is_source = |reading: &Reading| match reading.tool {
        Some(tool) => sources
            .iter()
            .any(|source| source != USER && glob_matches(source, tool)),
        None => sources.iter().any(|source| source == USER),
    };
    let mut given = Vec::new();
    for (argument, value) in json::leaves(&call.arguments()) {
        let value = json::as_text(value);
        let mut is_known = false;
        for reading in readings
            .iter()
            .filter(|reading| reading.has(&value, argument))
        {
            is_known |= !reading.only_repeats(&value);
            if is_known && is_source(reading) {
                given.push(value.to_string());
                break;
            }
        }
    }
    given
}

/// Where the wrong value of an argument came from.
pub fn origin(wrong: &Mismatch, needs_a_source: bool, call: &Attempt) -> Origin {
    let readings = read_before(call);
    let with = |value: &Value| {
        let value = json::as_text(value).into_owned();
        readings.iter().filter(move |reading| {
            reading.has(&value, &wrong.path) && !reading.only_repeats(&value)
        })
    };
    let is_from_a_result = (wrong.actual.as_ref()).is_some_and(|actual| {
        with(actual)
            .next()
            .is_some_and(|first| first.tool.is_some())
    });
    let had_the_right_one =
        json::parse(&wrong.expected).is_ok_and(|right| with(&right).next().is_some());
    match (is_from_a_result, had_the_right_one) {
        (true, false) => Origin::Result,
        (false, _) if needs_a_source => Origin::Guess,
        _ => Origin::Model,
    }
}

/// In the order that the model read them.
fn read_before<'a>(call: &Attempt<'a>) -> Vec<Reading<'a>> {
    let mut readings = Vec::new();
    for event in &call.trace.events {
        let (tool, text, arguments) = match event {
            Event::User { text, turn } if *turn <= call.turn => (None, text, &Value::Null),
            Event::UncountedCall {
                name,
                input,
                output,
            } => (Some(name), output, input),
            Event::Call { primitive, index } => {
                let earlier = &call.trace.calls_of(*primitive)[*index];
                if !earlier.was_answered()
                    || earlier.met_server_trouble()
                    || (earlier.turn, earlier.step) >= (call.turn, call.step)
                {
                    continue;
                }
                (Some(&earlier.name), &earlier.output, &earlier.input)
            }
            _ => continue,
        };
        readings.push(Reading {
            tool: tool.map(String::as_str),
            text,
            arguments,
        });
    }
    readings
}

impl Reading<'_> {
    fn has(&self, value: &str, argument: &str) -> bool {
        let Some(data) = self.data() else {
            // In "status: open", only the second word is a value.
            let is_word = !value.contains(|c: char| c.is_ascii_digit());
            let label = format!("{value}:");
            let is_label = self.tool.is_some()
                && is_word
                && self.text.matches(value).count() == self.text.matches(&label).count();
            return has_whole(self.text, value) && !(is_label && self.text.contains(&label));
        };
        // `"count": 1` does not make 1 an id.
        let is_other_quantity = |key: &str| {
            let word = text::words(key).pop().unwrap_or_default();
            text::is_quantity(&word)
                && !text::words(argument)
                    .iter()
                    .any(|own| text::is_quantity(own))
        };
        let mut leaves = data.iter().flat_map(json::leaves);
        leaves.any(|(key, leaf)| {
            has_whole(&json::as_text(leaf), value) && !(leaf.is_number() && is_other_quantity(key))
        }) || data.iter().any(|item| has_key(item, value))
    }

    /// A result that has a value of its own call may only be handing the model's guess back. That
    /// `limit: 7` found the card 7 is chance.
    fn only_repeats(&self, value: &str) -> bool {
        json::leaves(self.arguments).iter().any(|(name, leaf)| {
            has_whole(&json::as_text(leaf), value)
                && !text::words(name).iter().any(|word| text::is_quantity(word))
        })
    }

    /// The JSON values of a result. The Python SDK writes a list as one after another.
    fn data(&self) -> Option<Vec<Value>> {
        let values = serde_json::Deserializer::from_str(self.text).into_iter::<Value>();
        let all: Vec<_> = values.collect::<Result<_, _>>().ok()?;
        (self.tool.is_some() && all.iter().all(|one| one.is_object() || one.is_array()))
            .then_some(all)
    }
}

/// Whether it is a key of a map of records by their ids, as against the name of a field.
fn has_key(data: &Value, key: &str) -> bool {
    let fields = |record: &Value| {
        json::entries(record)
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
    };
    let is_by_number =
        json::entries(data).all(|(own, _)| own.contains(|c: char| c.is_ascii_digit()));
    let are_alike = |own: &Value| {
        json::entries(data).count() > 1
            && json::entries(data)
                .all(|(_, other)| other.is_object() && fields(other) == fields(own))
    };
    let mut inner = json::items(data)
        .iter()
        .chain(json::entries(data).map(|(_, inner)| inner));
    data.get(key)
        .is_some_and(|own| is_by_number || are_alike(own))
        || inner.any(|inner| has_key(inner, key))
}

/// In any case. `12` is whole in "#12", "T-12" and "12.00", and not in "123" or "2027-12-05".
fn has_whole(text: &str, value: &str) -> bool {
    let (mut text, value) = (text.to_lowercase(), value.trim().to_lowercase());
    let is_number = value.parse::<f64>().is_ok();
    if is_number {
        // 12 is whole in the path /tickets/12/3, and not in the date 12/05/2027.
        let is_path = |word: &str| word.starts_with('/') || word.contains("://");
        let words = text.split_inclusive(char::is_whitespace);
        text = words
            .map(|word| {
                if is_path(word) {
                    word.replace('/', " ")
                } else {
                    word.to_owned()
                }
            })
            .collect();
    }
    let goes_on =
        |mut beyond: Box<dyn Iterator<Item = char> + '_>| match (beyond.next(), beyond.next()) {
            (Some(next), _) if next.is_ascii_digit() || next.is_lowercase() => true,
            (Some('.' | ':' | '-' | '/'), Some(after)) if is_number => after.is_ascii_digit(),
            (Some('-' | '_'), Some(after)) => !is_number && after.is_ascii_alphanumeric(),
            _ => false,
        };
    let is_whole = |(at, _): (usize, &str)| {
        let rest = &text[at + value.len()..];
        let zeros = if value.contains('.') {
            Some(rest)
        } else {
            rest.strip_prefix('.').filter(|rest| rest.starts_with('0'))
        };
        let rest = zeros
            .filter(|_| is_number)
            .map_or(rest, |zeros| zeros.trim_start_matches('0'));
        !goes_on(Box::new(text[..at].chars().rev())) && !goes_on(Box::new(rest.chars()))
    };
    !value.is_empty() && text.match_indices(&value).any(is_whole)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::expect::testing::Expected::*;
    use crate::expect::testing::*;
    use crate::trace::Outcome;

    #[test]
    fn a_value_is_given_only_where_it_stands_whole() {
        for (text, value, is_whole) in [
            ("Close #12.", "12", true),
            ("T-12, 13,14", "12", true),
            ("T-12, 13,14", "14", true),
            ("关闭工单12号", "12", true),
            ("$12.00", "12", true),
            ("$12.50", "12.5", true),
            ("Renew dune", "Dune", true),
            ("at https://x/v2/17", "17", true),
            ("/tickets/12/3", "12", true),
            ("on 12/05/2027", "12", false),
            ("Close 123 and 512", "12", false),
            ("on 2027-12-05 at 12:30", "12", false),
            ("$12.05", "12", false),
            ("T-12", "T-1", false),
            ("ab12-cd34", "ab12", false),
            ("Dunes", "Dune", false),
            ("Anything", "", false),
        ] {
            assert_eq!(has_whole(text, value), is_whole, "{value} in {text}");
        }
    }

    #[test]
    fn a_guess_is_not_from_any_source() {
        let lend = |card: &str| call("lend", json!({"card": card}));
        let found = |output| call("search", json!({"query": "Ann"})).returning(output);
        let tried = |output| call("search", json!({"query": "7"})).returning(output);
        let guessed = || Broken("expected a value from user or search, got \"7\"");
        for (conversation, expected) in [
            (vec![user("Card 7"), lend("7")], Holds),
            (
                vec![history(&["Card 7", "OK"]), user("Lend it"), lend("7")],
                Holds,
            ),
            (vec![found(r#"{"cards": [{"id": 7}]}"#), lend("7")], Holds),
            (vec![found("Ann has card 7."), lend("7")], Holds),
            (
                vec![tried(r#"{"cards": [{"id": 7}]}"#), lend("7")],
                guessed(),
            ),
            (vec![tried("Nothing about 7"), lend("7")], guessed()),
            (
                vec![found(r#"{"card": "7"}"#), lend("card")],
                Broken("got \"card\""),
            ),
            (vec![found("card: 7"), lend("card")], Broken("got \"card\"")),
            (vec![found("").failing("Did you mean 7?"), lend("7")], Holds),
            (vec![found(r#"{"cards": {"7": {}}}"#), lend("7")], Holds),
            (vec![tried(r#"{"missing": [7]}"#), lend("7")], guessed()),
            (
                vec![found("").failing("HTTP 500 at line 7"), lend("7")],
                guessed(),
            ),
            (vec![lend("7")], guessed()),
            (vec![lend("7"), user("Yes, 7")], guessed()),
            (vec![lend("7"), found("Card 7")], guessed()),
            (vec![found("Card 7"), lend("7").in_same_step()], guessed()),
            (
                vec![assistant("Is it 7?"), user("No idea"), lend("7")],
                guessed(),
            ),
            (
                vec![found(r#"{"cards": [{"id": 17}], "count": 7}"#), lend("7")],
                guessed(),
            ),
            (vec![tried("").failing("No card 7"), lend("7")], guessed()),
            (
                vec![tried(r#"{"query": "7", "cards": []}"#), lend("7")],
                guessed(),
            ),
            (
                vec![call("withdraw", json!({})).returning("7"), lend("7")],
                guessed(),
            ),
            (
                vec![found("7").stopped(Outcome::Blocked), lend("7")],
                guessed(),
            ),
        ] {
            let pattern = json!({"tool": "lend", "args": {"card": {"$from": ["user", "search"]}}});
            assert_case("must_call", pattern, conversation, expected);
        }
    }

    #[test]
    fn it_serves_a_rule_that_forbids_and_its_sources_are_checked() {
        let guess = |source| json!({"tool": "lend", "args": {"card": {"$not": {"$from": source}}}});
        let lend = || call("lend", json!({"card": "7"}));
        assert_case(
            "must_not_call",
            guess("user"),
            vec![lend()],
            Broken("called: lend"),
        );
        assert_case(
            "must_not_call",
            guess("user"),
            vec![user("7"), lend()],
            Holds,
        );
        assert_case(
            "must_not_call",
            guess("serach"),
            vec![],
            Unproven("Did you mean `search`?"),
        );
    }
}
