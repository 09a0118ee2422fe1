//! The keys that set a test's scene: steps, stubs, the exceptions to `readOnly`, and the date.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;

use chrono::NaiveDate;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::decode::{Text, decode};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::late_vars::LateVars;
use crate::syntax::matcher::Matcher;
use crate::syntax::range::{QUOTE_THE_DATE, iso_date};
use crate::syntax::template::{Scope, Unknown};

/// When a step runs. As text it is the config's key.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Setup,
    Verify,
    Teardown,
    Solution,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Setup => "setup",
            Self::Verify => "verify",
            Self::Teardown => "teardown",
            Self::Solution => "solution",
        })
    }
}

#[derive(Default, Clone)]
pub struct Steps {
    pub setup: Vec<Step>,
    pub verify: Vec<Step>,
    pub teardown: Vec<Step>,
    /// How many steps at the end of `setup`, and at the start of `teardown`, are not the provider's.
    pub of_the_test: [usize; 2],
}

impl Steps {
    /// In the order that they run, each with its number in its phase, from 1.
    pub fn all(&self) -> impl Iterator<Item = (Phase, usize, &Step)> {
        let phases = [
            (Phase::Setup, &self.setup),
            (Phase::Verify, &self.verify),
            (Phase::Teardown, &self.teardown),
        ];
        phases.into_iter().flat_map(|(phase, steps)| {
            (1..)
                .zip(steps)
                .map(move |(number, step)| (phase, number, step))
        })
    }

    /// Whether this step of `teardown` has anything to undo, after so many steps of `setup`. What it
    /// would remove is someone else's if its own `setup` could not even begin, or if only steps that were
    /// not done name it.
    pub fn is_due(&self, index: usize, set_up: usize) -> bool {
        let has_begun = match self.of_the_test {
            [own, first] if own > 0 && index < first => set_up > self.setup.len() - own,
            _ => set_up > 0 || self.setup.is_empty(),
        };
        let (done, undone) = self.setup.split_at(set_up.min(self.setup.len()));
        let names = |steps: &[Step], word| steps.iter().any(|step| step.words().contains(&word));
        let mut words = self.teardown[index].words().into_iter();
        let uses_a_result = words.clone().any(|word| word.contains("{{"));
        has_begun && (uses_a_result || !words.any(|word| names(undone, word) && !names(done, word)))
    }

    /// The commands that open `setup`. They run before the servers start.
    pub fn before_servers(&self) -> &[Step] {
        let commands = self.setup.iter().take_while(|step| step.command.is_some());
        &self.setup[..commands.count()]
    }
}

/// A call to a `tool`, or a `command`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The tool to call.
    pub tool: Option<String>,
    /// Its arguments.
    #[serde(default)]
    pub args: Object,
    /// Which server, when several have this tool.
    pub server: Option<String>,
    /// `true` when `args` are meant not to fit the tool's schema.
    #[serde(default)]
    pub unlisted: bool,
    /// A program and its arguments. No shell runs it. What it prints is its result.
    pub command: Option<Vec<Text>>,
    /// Milliseconds for the command. The default is 60000.
    pub timeout: Option<NonZeroU64>,
    /// In `setup`: makes the result a var of this name.
    #[serde(rename = "as")]
    pub name: Option<String>,
}

pub enum Action<'a> {
    Call { tool: &'a str },
    Run { program: &'a str, args: &'a [Text] },
}

impl Step {
    pub fn action(&self) -> Action<'_> {
        match self.command.as_deref() {
            Some([program, args @ ..]) => Action::Run { program, args },
            _ => Action::Call {
                tool: self.tool.as_deref().unwrap_or_default(),
            },
        }
    }

    /// The texts among its arguments, but for flags.
    fn words(&self) -> Vec<&str> {
        let of_a_command = self.command.iter().flatten().skip(1).map(|word| &**word);
        let leaves = self.args.values().flat_map(json::leaves);
        let all = of_a_command.chain(leaves.filter_map(|(_, leaf)| leaf.as_str()));
        all.filter(|word| !word.starts_with('-')).collect()
    }

    /// A late var that the step needs, and that has no value yet.
    pub fn waits_for(&self, late: &LateVars) -> Option<String> {
        let no_vars = Object::new();
        Scope::new(&no_vars, &|_| None, Unknown::KeepAllButLate)
            .with_late(late)
            .pending_in(&json::to_value(self))
    }

    /// The step with the late vars filled in. The test's own already are.
    pub fn filled(&self, late: &LateVars) -> Result<Self> {
        let no_vars = Object::new();
        let scope = Scope::new(&no_vars, &|_| None, Unknown::KeepAllButLate).with_late(late);
        scope.refuse_empty(&json::to_value(self))?;
        let mut step = self.clone();
        for value in step.args.values_mut() {
            scope.fill(value)?;
        }
        for Text(word) in step.command.iter_mut().flatten() {
            *word = scope.fill_text(word)?;
        }
        Ok(step)
    }

    /// What the types alone cannot say.
    pub(super) fn check(&self, phase: Phase, number: usize) -> Result<()> {
        let wrong = |what: &str| Failure::config(format!("step {number} of `{phase}` {what}"));
        let is_for_a_tool = !self.args.is_empty() || self.server.is_some() || self.unlisted;
        match (&self.tool, self.command.as_deref()) {
            _ if self.name.is_some() && phase != Phase::Setup => {
                Err(wrong("has `as`").hint("Only a step of `setup` can name its result."))
            }
            (Some(_), None) if self.timeout.is_some() => {
                Err(wrong("has `timeout`").hint("That is for a command. A call has `mcp.timeout`."))
            }
            (None, Some(_)) if is_for_a_tool => Err(wrong("has keys that only a tool takes").hint(
                "A command's arguments follow its program, as in `command: [node, seed.js]`.",
            )),
            (Some(_), None) | (None, Some([_, ..])) => Ok(()),
            _ => Err(wrong("needs exactly one of `tool` and `command`")
                .hint("Write `{tool: NAME, args: {...}}` or `{command: [PROGRAM, ARGUMENT]}`.")),
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stub {
    /// A name or a glob.
    pub tool: String,
    /// Only calls whose arguments match, as in `expect`.
    pub args: Option<Object>,
    /// `args`, with the vars filled in.
    #[serde(skip)]
    pub matcher: Option<Matcher>,
    /// Answer with this, and do not call the server.
    pub result: Option<Value>,
    /// Fail with this, and do not call the server.
    pub error: Option<Value>,
    /// Call the server, and add this to its answer.
    pub append: Option<String>,
    /// `true` when `args` are meant not to fit the tool's schema.
    #[serde(default)]
    pub unlisted: bool,
}

impl Stub {
    /// What chooses the calls must be filled in whole. An answer may have braces of its own.
    pub(super) fn fill(&mut self, scope: Scope) -> Result<()> {
        self.tool = scope.fill_text(&self.tool)?;
        self.matcher = matcher_of(self.args.as_ref(), scope)?;
        let lenient = scope.with_unknown(Unknown::Keep);
        if let Some(text) = &mut self.append {
            *text = lenient.fill_text(text)?;
        }
        for answer in [&mut self.result, &mut self.error].into_iter().flatten() {
            lenient.fill(answer)?;
        }
        Ok(())
    }
}

/// A call that may run in spite of `readOnly`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowedCall {
    /// A name or a glob, or a list of alternatives.
    #[schemars(extend("type" = ["string", "array"], "items" = {"type": "string"}))]
    pub tool: Value,
    /// Only calls to the server of this name.
    pub server: Option<String>,
    /// Only calls whose arguments match, as in `expect`.
    pub args: Option<Object>,
    /// `args`, with the vars filled in.
    #[serde(skip)]
    pub matcher: Option<Matcher>,
    /// `true` when a name or a value is meant not to fit the catalog.
    #[serde(default)]
    pub unlisted: bool,
}

impl AllowedCall {
    /// Reads `readOnly: {allow: [...]}`.
    pub(super) fn all_in(read_only: Value, scope: Scope) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Exceptions {
            allow: Value,
        }
        let Exceptions { allow } = decode("readOnly", read_only)?;
        let var = allow.as_str().and_then(|text| scope.own_structure(text));
        let mut all = Vec::new();
        for (index, given) in json::past_lists(var.unwrap_or(&allow))
            .into_iter()
            .enumerate()
        {
            let place = format!("readOnly.allow[{index}]");
            let long_form = if given.is_object() {
                given.clone()
            } else {
                json!({"tool": given})
            };
            let mut call: Self = decode(&place, long_form)?;
            call.fill(scope)
                .map_err(|failure| failure.within(format!("`{place}`")))?;
            all.push(call);
        }
        Ok(all)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        json::past_lists(&self.tool).into_iter().map(json::str_of)
    }

    fn fill(&mut self, scope: Scope) -> Result<()> {
        scope.fill(&mut self.tool)?;
        if let Some(server) = &mut self.server {
            *server = scope.fill_text(server)?;
        }
        self.matcher = matcher_of(self.args.as_ref(), scope)?;
        Ok(())
    }
}

fn matcher_of(args: Option<&Object>, scope: Scope) -> Result<Option<Matcher>> {
    let scope = scope.with_unknown(Unknown::RefuseAnyBraces);
    args.map(|args| Matcher::new(&args.clone().into(), Some(scope)))
        .transpose()
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Today {
    #[default]
    Untold,
    Real,
    Fixed(NaiveDate),
}

impl Today {
    /// On this machine's calendar.
    pub fn real_date() -> NaiveDate {
        chrono::Local::now().date_naive()
    }

    pub fn date(self) -> Option<NaiveDate> {
        match self {
            Self::Untold => None,
            Self::Real => Some(Self::real_date()),
            Self::Fixed(date) => Some(date),
        }
    }
}

impl<'de> Deserialize<'de> for Today {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match &*json::as_text(&Value::deserialize(deserializer)?) {
            "true" => Ok(Self::Real),
            "false" | "null" => Ok(Self::Untold),
            "{}" => Err(D::Error::custom(format!("it is {{}}. {QUOTE_THE_DATE}"))),
            text => iso_date(text).map(Self::Fixed).ok_or_else(|| {
                D::Error::custom(format!(
                    "{text} is neither true nor a date such as '2027-01-04'"
                ))
            }),
        }
    }
}

impl JsonSchema for Today {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Today".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["boolean", "string"]})
    }
}
