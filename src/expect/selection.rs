//! What the model chose, beside what the rules expect. `report` counts precision and recall by it.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::{Attempt, Evidence, Kind};
use super::pattern::Role;
use super::rule::Choice;
use super::rules::Rules;
use crate::json;
use crate::record::Selection;
use crate::syntax::matcher::Matcher;
use crate::text;

/// A longer value is free text, and no choice among operations.
const LONGEST_CHOICE: usize = 120;

/// The choice of tool.
pub fn of_tool(choice: &Choice, evidence: &Evidence) -> Selection {
    if let Some(right) = right_calls(choice, evidence).first() {
        return Selection {
            expected: Some(right.name.clone()),
            selected: Some(right.name.clone()),
        };
    }
    let selected = evidence
        .calls
        .first()
        .filter(|call| !is_expected(choice, call));
    Selection {
        expected: choice.names().first().map(|name| (*name).to_owned()),
        selected: selected.map(|call| call.name.clone()),
    }
}

/// The choice of value, for each argument that the expected call names. Any of them may turn out to
/// be the operation behind a generic tool, which only `report --operation` knows.
pub fn of_arguments(choice: &Choice, evidence: &Evidence) -> BTreeMap<String, Selection> {
    let mut alternatives: BTreeMap<String, Vec<&Matcher>> = BTreeMap::new();
    for args in choice.patterns().iter().flat_map(|pattern| &pattern.args) {
        for (path, matcher) in fields("", args) {
            alternatives.entry(path).or_default().push(matcher);
        }
    }
    let calls = right_calls(choice, evidence);
    let mut selections = BTreeMap::new();
    for (path, matchers) in alternatives {
        let values: Vec<_> = calls
            .iter()
            .flat_map(|call| json::values_at(&call.input, &path))
            .collect();
        let right = values
            .iter()
            .find(|value| matchers.iter().any(|matcher| matcher.matches(value)));
        let expected = match (right, matchers[0]) {
            (Some(&value), _) | (None, Matcher::Equal(value) | Matcher::Var(value)) => {
                json::as_text(value).into_owned()
            }
            (None, matcher) => matcher.to_string(),
        };
        let selected = match right {
            Some(_) => Some(expected.clone()),
            None => values.first().map(|value| json::as_text(value).into()),
        };
        // It is left out and not cut, since half a secret would no longer be recognised.
        let is_short = |value: &String| value.len() <= LONGEST_CHOICE;
        if is_short(&expected) {
            let selection = Selection {
                expected: Some(expected),
                selected: selected.filter(is_short),
            };
            selections.insert(path, selection);
        }
    }
    selections
}

/// The names and globs of the tools that any rule requires, itself or as the source of a `$from`.
pub fn required_tools(rules: &Rules) -> BTreeSet<String> {
    let patterns = rules.0.iter().flat_map(|named| &named.patterns);
    patterns
        .filter(|pattern| pattern.role == Role::Required && pattern.kind == Kind::Tool)
        .filter(|pattern| pattern.times.as_ref().is_none_or(|times| *times.end() > 0))
        .flat_map(|pattern| {
            let sources = pattern.of_sources().map(|sources| sources.names);
            [pattern.names.clone(), sources.unwrap_or_default()].concat()
        })
        .collect()
}

fn is_expected(choice: &Choice, call: &Attempt) -> bool {
    choice
        .names()
        .iter()
        .any(|name| text::glob_matches(name, &call.name))
}

/// The real calls to an expected tool. Only `first` minds a call that comes before them.
fn right_calls<'a>(choice: &Choice, evidence: &Evidence<'a>) -> Vec<Attempt<'a>> {
    let considered = match choice {
        Choice::Sometime(_) => evidence.calls.len(),
        Choice::First(_) | Choice::NoCall => 1,
    };
    let calls = evidence.calls.iter().take(considered);
    calls
        .filter(|call| is_expected(choice, call) && call.is_real())
        .copied()
        .collect()
}

/// The matchers of single values, by their dotted paths.
fn fields<'a>(path: &str, matcher: &'a Matcher) -> Vec<(String, &'a Matcher)> {
    match matcher {
        Matcher::Object(inner) => inner
            .iter()
            .flat_map(|(key, field)| fields(&json::join_path(path, key), field))
            .collect(),
        _ if matcher.is_structural() || !matcher.sources().is_empty() => Vec::new(),
        _ => vec![(path.to_owned(), matcher)],
    }
}
