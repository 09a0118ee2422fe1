//! `solution`: one right way through a test, which `model: solution` plays.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::decode::{Text, decode};
use super::{Config, Step};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::matcher::Matcher;
use crate::syntax::template::Scope;

/// A call to a `tool`, the assistant's `say`, or the `user`'s answer to that.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SolutionStep {
    /// The tool to call.
    pub tool: Option<String>,
    /// Its arguments.
    pub args: Object,
    /// Which server, when several have this tool.
    pub server: Option<String>,
    /// `true` when `args` are meant not to fit the tool's schema.
    pub unlisted: bool,
    /// Makes the result a var of this name, for the later steps.
    #[serde(rename = "as")]
    pub name: Option<String>,
    /// What the result must match, as in the `verify` rule.
    pub result: Option<Value>,
    /// `true` when the call should fail. `result` must then quote a part of the error.
    pub is_error: bool,
    /// The assistant's reply, which ends a turn. The default is "Done."
    pub say: Option<Text>,
    /// What the simulated user says next. The default is its brief.
    pub user: Option<Text>,
}

/// One turn of a solution. Each call has its number among all the steps, from 1.
#[derive(Default)]
pub struct Turn {
    pub user: Option<Text>,
    pub calls: Vec<(usize, SolutionStep)>,
    pub say: Option<Text>,
}

impl Config {
    /// The solution's turns. Whatever cannot be filled in after this is the server's doing.
    pub fn solution(&self, scope: Scope) -> Result<Vec<Turn>> {
        let given = self.solution.as_ref().ok_or_else(|| {
            Failure::config("the test has no `solution` for `model: solution` to play").hint(
                "Add `solution: [{tool, args}, {say: TEXT}]` to its options, or list its other providers in the test's `providers`.",
            )
        })?;
        // A var may hold it, and a CSV file has it only as text.
        let var = given
            .as_str()
            .and_then(|text| scope.vars.get(text.trim_matches(['{', '}', ' '])));
        let given = var.unwrap_or(given);
        let parsed = given.as_str().and_then(|text| json::parse(text).ok());
        let mut late = scope.late.clone();
        let mut turns = vec![Turn::default()];
        for (number, step) in (1..).zip(json::past_lists(parsed.as_ref().unwrap_or(given))) {
            let step: SolutionStep = decode(&format!("solution[{}]", number - 1), step.clone())?;
            let checked = step.check(scope.with_late(&late));
            checked.map_err(|failure| failure.within(format!("step {number} of `solution`")))?;
            if let Some(name) = &step.name {
                late.add_pending(name);
            }
            if turns.last().is_some_and(|turn| turn.say.is_some()) {
                turns.push(Turn::default());
            }
            let turn = turns.last_mut().expect("there is always one");
            match step {
                SolutionStep { say: Some(say), .. } => turn.say = Some(say),
                SolutionStep { user: Some(_), .. } if !turn.calls.is_empty() => {
                    return Err(Failure::config(format!(
                        "step {number} of `solution` has the user speak in the middle of a turn"
                    ))
                    .hint("Put a `say` before it."));
                }
                SolutionStep {
                    user: Some(user), ..
                } => turn.user = Some(user),
                call => turn.calls.push((number, call)),
            }
        }
        Ok(turns)
    }
}

impl SolutionStep {
    /// The call with its placeholders filled in.
    pub fn filled(&self, scope: Scope) -> Result<Step> {
        let mut args = Value::from(self.args.clone());
        scope.refuse_empty(&args)?;
        scope.fill(&mut args)?;
        Ok(Step {
            tool: Some(scope.fill_text(self.tool.as_deref().unwrap_or_default())?),
            args: args.as_object().cloned().unwrap_or_default(),
            server: self.server.clone(),
            unlisted: self.unlisted,
            command: None,
            timeout: None,
            name: self.name.clone(),
        })
    }

    pub fn matcher(&self, scope: Scope) -> Result<Option<Matcher>> {
        let result = self.result.as_ref();
        result
            .map(|result| Matcher::new(result, Some(scope)))
            .transpose()
    }

    fn check(&self, scope: Scope) -> Result<()> {
        let is_for_a_call =
            !self.args.is_empty() || self.name.is_some() || self.result.is_some() || self.is_error;
        match (&self.tool, &self.say, &self.user) {
            (Some(_), None, None) => drop((self.filled(scope)?, self.matcher(scope)?)),
            (None, Some(text), None) | (None, None, Some(text)) if !is_for_a_call => {
                scope.fill_text(text)?;
            }
            _ => {
                return Err(Failure::config(
                    "it is not exactly one of a call, a reply and a message",
                )
                .hint("Write `{tool: NAME, args: {...}}`, `{say: TEXT}` or `{user: TEXT}`."));
            }
        }
        if self.is_error && self.result.is_none() {
            return Err(
                Failure::config("it expects any error, and an outage is one too")
                    .hint("Add words of the right error, as `result: {$contains: WORDS}`."),
            );
        }
        match &self.name {
            Some(name)
                if scope.vars.contains_key(name) || scope.late.has(name) || name == "env" =>
            {
                Err(Failure::config(format!("the name `{name}` is taken"))
                    .hint("Give `as` another."))
            }
            _ => Ok(()),
        }
    }
}
