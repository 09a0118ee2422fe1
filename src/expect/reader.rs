//! Reads the value of a rule: fills in vars, names the place of a mistake, and notes every call
//! pattern, so that each is checked against the catalog whichever rule it is in.

use std::cell::RefCell;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pattern::{Pattern, Role};
use crate::config::{Text, decode};
use crate::failure::{Failure, Result};
use crate::syntax::matcher::Matcher;
use crate::syntax::template::Scope;

#[derive(Clone)]
pub struct Reader<'a> {
    /// The path of the value in the test's rules, such as `turns.2.must_call[0]`.
    pub place: String,
    pub scope: Scope<'a>,
    /// Whether these are the rules of one turn.
    pub is_in_turn: bool,
    noted: &'a RefCell<Vec<Pattern>>,
}

impl<'a> Reader<'a> {
    pub fn new(scope: Scope<'a>, noted: &'a RefCell<Vec<Pattern>>) -> Self {
        Self {
            place: String::new(),
            scope,
            is_in_turn: false,
            noted,
        }
    }

    /// The reader for the value under `key`.
    pub fn at(&self, key: &str) -> Self {
        let dot = if self.place.is_empty() { "" } else { "." };
        Self {
            place: format!("{}{dot}{key}", self.place),
            ..self.clone()
        }
    }

    /// The value as a type, as it was written.
    pub fn decode<T: DeserializeOwned>(&self, value: &Value) -> Result<T> {
        decode(&self.place, value.clone())
    }

    /// Reads each item of a list, or the one item that stands for a list.
    pub fn list<T>(
        &self,
        value: &Value,
        read: impl Fn(&Self, &Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        // A var that holds a list means what that list would mean in its place.
        let var = value
            .as_str()
            .and_then(|text| self.scope.own_structure(text));
        match var.unwrap_or(value) {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                let mut all = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    let place = format!("{}[{index}]", self.place);
                    all.push(read(
                        &Self {
                            place,
                            ..self.clone()
                        },
                        item,
                    )?);
                }
                Ok(all)
            }
            one => Ok(vec![read(self, one)?]),
        }
    }

    pub fn matcher(&self, value: &Value) -> Result<Matcher> {
        Matcher::new(value, Some(self.scope))
            .map_err(|failure| failure.within(format!("`{}`", self.place)))
    }

    /// A whole number, or a var that holds one. Null switches its rule off.
    pub fn count(&self, value: &Value) -> Result<Option<usize>> {
        let Some(given) = self.decode::<Option<Text>>(value)? else {
            return Ok(None);
        };
        let given = self.scope.fill_text(&given)?;
        let count = given.parse().map_err(|_| {
            Failure::config(format!(
                "`{}` must be a whole number, not {given}",
                self.place
            ))
        })?;
        Ok(Some(count))
    }

    pub fn pattern(&self, value: &Value, role: Role) -> Result<Pattern> {
        let pattern = self.counted_pattern(value, role)?;
        if pattern.times.is_some() {
            let place = &self.place;
            return Err(Failure::config(format!(
                "`{place}` has `times`, which only `must_call` and `must_not_call` take"
            )));
        }
        Ok(pattern)
    }

    /// One pattern, or a list of them.
    pub fn patterns(&self, value: &Value, role: Role) -> Result<Vec<Pattern>> {
        self.list(value, |reader, item| reader.pattern(item, role))
    }

    /// A pattern that may have `times`.
    pub fn counted_pattern(&self, value: &Value, role: Role) -> Result<Pattern> {
        let pattern = Pattern::read(&self.place, value, role, self.scope)?;
        self.noted.borrow_mut().push(pattern.clone());
        self.noted.borrow_mut().extend(pattern.of_sources());
        Ok(pattern)
    }

    /// Has the catalog check that the tools of `pattern` have these arguments.
    pub fn note_arguments(&self, pattern: &Pattern, paths: &[String]) {
        let mut naming = pattern.clone();
        naming.args = None;
        naming.result = None;
        naming.outcomes.clear();
        naming.absent = paths.to_vec();
        self.noted.borrow_mut().push(naming);
    }

    /// Returns what `read` returns, and the patterns that it noted.
    pub fn noting<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Pattern>)> {
        let earlier = self.noted.borrow().len();
        let value = read()?;
        Ok((value, self.noted.borrow()[earlier..].to_vec()))
    }

    /// For a rule that is about the whole conversation.
    pub fn refuse_in_turn(&self) -> Result<()> {
        if self.is_in_turn {
            let (turn, rule) = self.place.rsplit_once('.').unwrap_or_default();
            return Err(Failure::config(format!("`{turn}` cannot have `{rule}`"))
                .hint("It is about the whole conversation. Move it to the top of the rules."));
        }
        Ok(())
    }
}

/// For [`Syntax::read`](super::rule::Syntax::read): an empty list switches a rule off.
pub fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
