//! The driver behind `model: solution`: it plays a test's solution as the assistant.

use std::collections::VecDeque;

use super::Test;
use crate::config::{Config, SolutionStep, Text, Turn};
use crate::content::{Arguments, text_of};
use crate::driver::Driver;
use crate::driver::opening::Opening;
use crate::expect::{self, Bans};
use crate::failure::{Failure, Result, StopReason};
use crate::host::{CallRequest, CallResult, CallTarget, FormFiller, PendingCall, ToolHost};
use crate::syntax::late_vars::LateVars;
use crate::syntax::template::{Scope, Unknown};
use crate::text;
use crate::trace::{Call, Event, Outcome};

/// The reply of a turn that has no `say`.
pub const DONE: &str = "Done.";

pub struct SolutionLoop<'a> {
    turns: VecDeque<Turn>,
    test: &'a Test,
    bans: &'a Bans,
    /// With the solution's own named results so far.
    late: LateVars,
}

impl Test {
    pub(super) fn with_scope<T>(&self, late: &LateVars, work: impl FnOnce(Scope) -> T) -> T {
        let env = |name: &str| self.env.get(name).map(str::to_owned);
        work(Scope::new(&self.vars, &env, Unknown::Refuse).with_late(late))
    }
}

/// The solution's turns, and the config to play them under. In that, a script stands in for the
/// simulated user, so that no model is needed.
pub fn prepare(config: &Config, opening: &Opening, scope: Scope) -> Result<(Vec<Turn>, Config)> {
    let turns = config.solution(scope)?;
    let mut config = config.clone();
    let mut user = config.user.take().unwrap_or_default();
    let scripted = user.turns.len() + usize::from(opening.awaits_reply());
    for turn in turns.iter().skip(scripted) {
        let brief = user.instructions.clone().ok_or_else(|| {
            let turns = text::count(turns.len(), "turn");
            Failure::config(format!(
                "the solution has {turns}, and the test has {scripted}"
            ))
            .hint("Each `say` ends a turn. Remove one, or add a message to `user.turns`.")
        })?;
        let said = turn.user.as_deref().map(|text| scope.fill_text(text));
        user.turns.push(Text(said.transpose()?.unwrap_or(brief)));
    }
    config.user = Some(user);
    Ok((turns, config))
}

impl<'a> SolutionLoop<'a> {
    pub fn new(turns: Vec<Turn>, test: &'a Test, bans: &'a Bans, late: LateVars) -> Self {
        let turns = turns.into();
        Self {
            turns,
            test,
            bans,
            late,
        }
    }

    fn accept(
        &self,
        number: usize,
        written: &SolutionStep,
        step: u32,
        host: &mut ToolHost,
    ) -> Result<PendingCall> {
        let call = self
            .test
            .with_scope(&self.late, |scope| written.filled(scope));
        let call =
            call.map_err(|failure| fails(format!("step {number} of the solution: {failure}")))?;
        let (catalog, name) = (host.catalog(), call.tool.unwrap_or_default());
        let is_it = |index: &usize| {
            catalog.own_name(*index) == name
                && (call.server.is_none() || catalog.shown[*index].server == call.server)
        };
        let target = match (0..catalog.shown.len()).find(is_it) {
            Some(index) => CallTarget::Listed(index),
            None => CallTarget::Unknown {
                name,
                known: catalog.names.tools.clone(),
            },
        };
        Ok(host.accept(CallRequest {
            id: format!("solution_{number}"),
            target,
            arguments: Arguments::Object(call.args),
            step,
        }))
    }

    /// The reply is written beforehand, so it would be right whatever the server had answered.
    fn check(
        &mut self,
        number: usize,
        step: &SolutionStep,
        result: CallResult,
        host: &ToolHost,
    ) -> Result<()> {
        let mut call = Call::default();
        call.set_result(result.outcome, result.is_error, text_of(&result.parts));
        call.set_structured(result.structured);
        let place = format!(
            "step {number} of the solution, {},",
            step.tool.as_deref().unwrap_or_default()
        );
        let got = text::clip(&call.output, 500);
        let is_meant = step.is_error
            || call.outcome == Outcome::Stubbed
            || self.bans.expect_the_last_error(host.trace);
        match (call.is_error, call.outcome) {
            (true, Outcome::Blocked) if !is_meant => {
                return Err(Failure::config(format!("{place} was blocked")).hint(
                    "Allow it under `readOnly`, or give the test a solution that keeps its rules.",
                ));
            }
            (true, _) if !is_meant => {
                return Err(Failure::server(format!("{place} failed: {got}"))
                    .hint("Mend the server or the solution. If that error is right, add `is_error: true` to the step, with its words as `result`."));
            }
            (false, _) if step.is_error => {
                return Err(fails(format!(
                    "{place} should have failed, and gave: {got}"
                )));
            }
            _ => {}
        }
        let matcher = self
            .test
            .with_scope(&self.late, |scope| step.matcher(scope));
        if let Some(matcher) = matcher.map_err(|failure| fails(format!("{place} {failure}")))? {
            // Words that are only in the result's data would not have reached a model.
            let mut read = call.clone();
            read.structured_content
                .take_if(|_| !matcher.is_structural());
            if !expect::result_matches(&matcher, &read) {
                return Err(fails(format!(
                    "{place} should give {matcher}, and gave: {got}"
                )));
            }
            if step.is_error && !expect::names_the_last_error(&matcher, host.trace) {
                return Err(fails(format!(
                    "{place} failed, and {matcher} does not tell the right error from this one: {got}"
                )));
            }
        }
        if let Some(name) = &step.name {
            self.late.set(name, call.value());
        }
        Ok(())
    }
}

impl Driver for SolutionLoop<'_> {
    async fn play_turn(
        &mut self,
        _message: Option<&str>,
        host: &mut ToolHost<'_>,
        user: Option<&dyn FormFiller>,
    ) -> Result<StopReason> {
        let Turn { calls, say, .. } = self.turns.pop_front().unwrap_or_default();
        for (step, (number, written)) in (1..).zip(&calls) {
            host.list().await?;
            let pending = self.accept(*number, written, step, host)?;
            if host.config.executes() {
                let result = host.call(pending, user).await?;
                self.check(*number, written, result, host)?;
            } else if written.name.is_some() {
                break;
            }
        }
        if !calls.is_empty() && !host.config.executes() {
            return Ok(StopReason::Selected);
        }
        let reply = self.test.with_scope(&self.late, |scope| {
            scope.fill_text(say.as_deref().unwrap_or(DONE))
        });
        let reply = reply.map_err(|failure| fails(format!("the solution's reply: {failure}")))?;
        host.trace
            .events
            .push(Event::assistant(&reply, host.trace.turns));
        Ok(StopReason::Answered)
    }
}

fn fails(message: String) -> Failure {
    Failure::server(message).hint("Mend the server or, if its change is meant, the solution.")
}
