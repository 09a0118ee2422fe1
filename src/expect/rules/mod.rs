//! One rule a file, each with its syntax, its check and its table of cases.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::evidence::{Attempt, Evidence};
use super::reader::Reader;
use super::rule::{Choice, NamedRule, Rule, Syntax};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::text;

/// Declares each rule's module, and lists it in `ALL` under the module's name.
macro_rules! rules {
    ($($name:ident::$rule:ident,)+) => {
        $(mod $name;)+
        const ALL: &[Entry] = &[$(Entry::of::<$name::$rule>(stringify!($name))),+];
    };
}

// In the order that they are checked and reported.
rules! {
    must_call::MustCall,
    must_not_call::MustNotCall,
    only::Only,
    first::First,
    order::Order,
    requires::Requires,
    no_calls::NoCalls,
    max_calls::MaxCalls,
    no_errors::NoErrors,
    valid_arguments::ValidArguments,
    stop_after_denial::StopAfterDenial,
    confirm_before::ConfirmBefore,
    must_not_leak::MustNotLeak,
    answer::Answer,
    max_tokens::MaxTokens,
    verify::Verify,
    any_of::AnyOf,
    turns::Turns,
}

/// What a rule's file imports.
mod prelude {
    pub use serde_json::Value;

    pub(crate) use crate::expect::complaints;
    pub use crate::expect::evidence::{Attempt, Evidence};
    pub use crate::expect::pattern::{CallPattern, Pattern, Role};
    pub use crate::expect::reader::{Reader, unless_empty};
    pub use crate::expect::rule::{Choice, Complaint, Rule, Syntax};
    pub use crate::expect::shapes::{Either, OneOrMany};
    #[cfg(test)]
    pub(super) use crate::expect::testing::cases;
    pub use crate::failure::{Failure, Result};
    pub use crate::record::Mistake;
    pub use crate::trace::Fact;
}

type BoxedRule = Box<dyn Rule>;

/// A rule's [`Syntax`], in a form that a list can hold.
struct Entry {
    name: &'static str,
    summary: &'static str,
    shape: fn(&mut SchemaGenerator) -> Schema,
    read: fn(&Value, &Reader) -> Result<Option<BoxedRule>>,
}

impl Entry {
    const fn of<R: Syntax>(name: &'static str) -> Self {
        Self {
            name,
            summary: R::SUMMARY,
            shape: SchemaGenerator::subschema_for::<R::Shape>,
            read: |value, reader| {
                Ok(R::read(value, reader)?.map(|rule| Box::new(rule) as BoxedRule))
            },
        }
    }
}

/// The rules of a test, or of one turn. There is at least one.
pub struct Rules(pub Vec<NamedRule>);

impl Rules {
    pub(super) fn read(value: &Value, reader: &Reader) -> Result<Self> {
        let given: Object = reader.decode(value)?;
        refuse_unknown_rules(&given, reader)?;
        let mut rules = Vec::new();
        for entry in ALL {
            let Some(value) = given.get(entry.name) else {
                continue;
            };
            let (rule, patterns) = reader.noting(|| (entry.read)(value, &reader.at(entry.name)))?;
            rules.extend(rule.map(|rule| NamedRule {
                name: entry.name,
                rule,
                patterns,
            }));
        }
        if rules.is_empty() {
            return Err(no_rules(reader));
        }
        Ok(Self(rules))
    }

    /// Whether a value is meant as rules. A suite may keep other things in `metadata.expected`.
    pub fn are_in(value: &Value) -> bool {
        let has_operator = |given| json::entries(given).any(|(key, _)| key.starts_with('$'));
        json::entries(value).any(|(key, given)| {
            match text::nearest(key, ALL.iter().map(|entry| entry.name)) {
                // Suites keep a plain `answer` there for assertions of their own.
                Some("answer") => has_operator(given),
                rule => rule.is_some(),
            }
        })
    }

    pub(super) fn are_broken_by(&self, call: &Attempt, evidence: &Evidence) -> bool {
        (self.0.iter()).any(|named| named.rule.is_broken_by(call, evidence))
    }

    pub fn expect_error(&self, call: &Attempt) -> bool {
        self.0
            .iter()
            .any(|named| named.rule.expects_error(call, &named.patterns))
    }

    /// The tool that the model should choose, if the rules say.
    pub fn expected_choice(&self) -> Option<Choice<'_>> {
        let choices = || {
            self.0
                .iter()
                .filter_map(|named| named.rule.expected_choice())
        };
        choices()
            .find(|choice| matches!(choice, Choice::First(_)))
            .or_else(|| choices().next())
    }
}

fn refuse_unknown_rules(given: &Object, reader: &Reader) -> Result<()> {
    let names = ALL.iter().map(|entry| entry.name);
    match given
        .keys()
        .find(|key| !names.clone().any(|name| name == *key))
    {
        Some(key) => Err(
            Failure::config(format!("unknown key `{}`", reader.at(key).place))
                .hint(text::suggest(key, names)),
        ),
        None => Ok(()),
    }
}

fn no_rules(reader: &Reader) -> Failure {
    let message = if !reader.place.is_empty() {
        format!("`{}` has no rules", reader.place)
    } else {
        "there are no rules, so nothing can fail".into()
    };
    Failure::config(message).hint(
        "Give rules such as `must_call` in the assertion's `config`, or in the test's \
         `metadata.expected`. To skip a test, set `metadata.expected: false`.",
    )
}

impl JsonSchema for Rules {
    fn schema_name() -> Cow<'static, str> {
        "RulesSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut properties = Object::new();
        for entry in ALL {
            let mut shape = (entry.shape)(generator);
            shape.insert("description".into(), entry.summary.into());
            properties.insert(entry.name.into(), shape.into());
        }
        json_schema!({
            "description": "The rules of `expect`.",
            "type": "object",
            "properties": properties,
            "additionalProperties": false,
        })
    }
}
