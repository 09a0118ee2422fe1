//! Takes out of a recording what must not be stored, or differs on every run, and puts it back.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json;
use crate::redact::PathMask;
use crate::redact::Secrets;

static VOLATILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{volatile:(\d+)\}\}").expect("a valid pattern"));

pub struct Masks {
    secrets: Secrets,
    /// Each spelling of the sandbox's path with its own marker, so that a replay mends no model's
    /// slashes.
    sandbox: Option<PathMask>,
    patterns: Vec<Regex>,
    /// This run's volatile values. A marker's number is a place in this list, from 1.
    values: Vec<String>,
    /// This run's value for each number in the old recording.
    bound: HashMap<String, String>,
}

impl Masks {
    pub fn new(secrets: Secrets, sandbox: Option<String>, patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|error| {
                Failure::config(format!("`recording.volatile` has a bad pattern: {error}"))
            })
        };
        let patterns = patterns.iter().map(compile).collect::<Result<_>>()?;
        let marker = |slash: &str| match slash {
            "/" => "{{sandbox}}".to_owned(),
            other => ["{{sandbox:", other, "}}"].concat(),
        };
        let sandbox = sandbox.map(|path| PathMask::new(&path, marker));
        Ok(Self {
            secrets,
            sandbox,
            patterns,
            values: Vec::new(),
            bound: HashMap::new(),
        })
    }

    /// Notes the volatile values in what a model reads.
    pub fn learn(&mut self, value: &Value) {
        for text in json::strings(value) {
            for found in self
                .patterns
                .iter()
                .flat_map(|pattern| pattern.captures_iter(text))
            {
                let found = found.get(1).unwrap_or_else(|| found.get_match()).as_str();
                if !found.is_empty() && !self.values.iter().any(|known| known == found) {
                    self.values.push(found.to_owned());
                }
            }
        }
    }

    /// Masks secrets and the sandbox's path.
    pub fn hide_private(&self, value: &mut Value) {
        self.secrets.hide_in(value);
        if let Some(mask) = &self.sandbox {
            json::rewrite_strings(value, &mut |text| mask.hidden(text));
        }
    }

    /// Masks volatile values too.
    pub fn hide(&self, value: &mut Value) {
        self.hide_private(value);
        if !self.values.is_empty() {
            json::rewrite_strings(value, &mut |text| self.without_volatile(text));
        }
    }

    fn without_volatile(&self, text: &str) -> Option<String> {
        // A number inside a longer number is another value.
        let splits_a_number = |at: usize| {
            text[..at].ends_with(|c: char| c.is_ascii_digit())
                && text[at..].starts_with(|c: char| c.is_ascii_digit())
        };
        let mut found: Vec<_> = (self.values.iter().enumerate())
            .flat_map(|(index, value)| {
                text.match_indices(value.as_str())
                    .map(move |(at, _)| (at, at + value.len(), index + 1))
            })
            .filter(|(start, end, _)| !splits_a_number(*start) && !splits_a_number(*end))
            .collect();
        found.sort_by_key(|(start, end, _)| (*start, std::cmp::Reverse(*end)));
        let mut out = String::new();
        let mut done = 0;
        for (start, end, number) in found {
            if start >= done {
                out += &format!("{}{{{{volatile:{number}}}}}", &text[done..start]);
                done = end;
            }
        }
        (done > 0).then(|| out + &text[done..])
    }

    /// Pairs the markers of a recorded step with those of the same step now. They are paired by
    /// position, since two values may be equal on one run and not on the next.
    pub fn bind(&mut self, recorded: &Value, live: &Value) {
        let numbers = |value: &Value| {
            VOLATILE
                .captures_iter(&value.to_string())
                .map(|found| found[1].to_owned())
                .collect::<Vec<_>>()
        };
        for (old, new) in numbers(recorded).into_iter().zip(numbers(live)) {
            let value = new
                .parse::<usize>()
                .ok()
                .and_then(|number| self.values.get(number.checked_sub(1)?));
            self.bound.extend(value.map(|value| (old, value.clone())));
        }
    }

    /// Gives something recorded this run's values.
    pub fn restore(&self, value: &mut Value) {
        json::rewrite_strings(value, &mut |text| {
            let text = VOLATILE.replace_all(text, |found: &Captures| {
                self.bound
                    .get(&found[1])
                    .map_or(&found[0], |v| v)
                    .to_owned()
            });
            let text = self
                .sandbox
                .as_ref()
                .map_or_else(|| text.to_string(), |mask| mask.restore(&text));
            Some(self.secrets.revealed(&text).unwrap_or(text))
        });
    }
}

/// A masked value with its volatile markers made alike, for comparing.
pub fn unnumbered(value: &Value) -> Value {
    let mut value = value.clone();
    json::rewrite_strings(&mut value, &mut |text| {
        VOLATILE
            .is_match(text)
            .then(|| VOLATILE.replace_all(text, "{{volatile}}").into())
    });
    value
}
