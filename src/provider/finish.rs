//! Cleans up after a test, however it ended, and makes its response.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::catalogs::{self, MaskedCatalog};
use super::resolved::ResolvedTest;
use super::response::{Response, describe};
use super::run::TestRun;
use super::test::Test;
use super::{Provider, old_output, spans};
use crate::config::{Config, Output, Stub};
use crate::expect;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::json;
use crate::record::Findings;
use crate::recording::{Recorder, prune};
use crate::syntax::late_vars::LateVars;
use crate::text::glob_matches;
use crate::trace::{Trace, Warning, WarningCode};

impl Provider {
    pub(super) async fn finish(
        &self,
        test: &Test,
        run: TestRun,
        ended: Result<StopReason>,
    ) -> Response {
        let TestRun {
            mut trace,
            recorder,
            user,
            servers,
            resolved,
            lock,
            secrets,
            ..
        } = run;
        let config = &resolved.config;
        let output =
            config.output_with(user.is_some() || (trace.solution && config.has_simulated_user()));
        let base = config.base_path.clone();
        let config_has_no_output = config.output.is_none();
        let model = config.model.model.clone().unwrap_or_default();

        trace.warn(unused_stubs(config, &trace));
        trace.warn(servers.close().await);
        // Only now, since a server may write its data as it stops.
        drop(lock);
        let (recording, late) = (recorder.path(), resolved.late.clone());
        let next_repeat = test.env.get(prune::LOG_VARIABLE).and_then(|_| {
            let next = Test {
                repeat_index: test.repeat_index + 1,
                ..test.clone()
            };
            recorder
                .path_of(resolved.recording_id(&next))
                .filter(|path| path.exists())
        });
        let ended = save_and_remove_sandbox(recorder, resolved, ended).await;
        let ended = self.log_for_prune(test, [recording, next_repeat], ended);

        if let Some(user) = user {
            trace.usage.user = user.usage();
            trace.user_instructions = Some(user.brief);
        }
        match &ended {
            Ok(reason) => trace.stop_reason = *reason,
            Err(failure) => {
                trace.stop_reason = failure.stop;
                trace.fault = Some(failure.fault);
            }
        }
        if output.is_none() {
            trace.warn(old_output::warning_of_dropped_text(test, &trace));
        } else if config_has_no_output && output == Some(Output::Text) {
            trace.warn(old_output::warning_of_unseen_error(test, &trace));
        }
        let catalog = self.mask_catalog(&mut trace);
        let (failure, findings) = ended
            .err()
            .map(|failure| with_broken_bans(failure, test, &trace, &late))
            .unzip();
        trace.finish(&secrets);
        self.drop_what_was_published(test, &mut trace);

        let spans = test.traceparent.as_ref().map(|_| spans::of(&trace, &model));
        let mut response = Response::new(trace, output, failure, &secrets);
        response.metadata.mcp_eval = findings.flatten().map(|mut findings| {
            secrets.hide_in(&mut findings);
            findings
        });
        response.start_output_with(old_output::result_lines(test, &response.metadata.trace));
        response.reveal_what_is_looked_for(test, &base, &secrets);
        if secrets.has_private() {
            let Trace {
                test_key,
                transcript,
                ..
            } = &response.metadata.trace;
            (self.private.lock()).insert(json::digest((test_key, transcript)), secrets);
        }
        response.spans = spans;
        response.tools = test
            .wants_tools
            .then(|| catalogs::for_promptfoo(&catalog.definitions));
        response
    }

    /// For a test whose settings could not be read.
    pub(super) fn finish_unread(&self, test: &Test, trace: Trace, failure: Failure) -> Response {
        let logged = self.log_for_prune(test, [None, None], Err(failure.clone()));
        Response::of_failure(trace, logged.err().unwrap_or(failure), self.secrets())
    }

    /// Tells a `prune` that started this run which recording the test used.
    fn log_for_prune(
        &self,
        test: &Test,
        [recording, next_repeat]: [Option<PathBuf>; 2],
        ended: Result<StopReason>,
    ) -> Result<StopReason> {
        if let Some(log) = test.env.get(prune::LOG_VARIABLE) {
            let broke = ended
                .as_ref()
                .err()
                .filter(|failure| failure.fault != Fault::Model);
            let error = broke.map(|failure| describe(failure, self.secrets()));
            let setting = |key| self.config.get(key).and_then(Value::as_str);
            let Test {
                label,
                template,
                description,
                vars,
                ..
            } = test.clone();
            let model = setting("model").map(str::to_owned);
            let run = prune::Place {
                label,
                model,
                template,
                description,
                vars,
            };
            let folder =
                std::path::absolute(Path::new(".").join(setting("basePath").unwrap_or_default()))
                    .unwrap_or_default();
            prune::log(
                log.as_ref(),
                prune::Line {
                    recording,
                    error,
                    folder,
                    run,
                    next_repeat,
                },
            )?;
        }
        ended
    }

    pub(super) fn mask_catalog(&self, trace: &mut Trace) -> MaskedCatalog {
        let catalog = MaskedCatalog::of(trace, self.secrets(), &self.caches.masked_catalog);
        trace.catalog.hash = catalog.hash.clone();
        if catalog.definitions.is_empty() {
            trace.tool_definitions = None;
        } else {
            trace.tool_definitions = Some(catalog.definitions.clone());
            trace.tool_schemas = Some(catalog.schemas.clone());
        }
        catalog
    }

    /// A catalog's words and a server's instructions are large, and the same in most tests.
    fn drop_what_was_published(&self, test: &Test, trace: &mut Trace) {
        let mut published = self.published.lock();
        let is_new = published.insert(trace.catalog.hash.clone());
        if !is_new && test.has_no_judge {
            trace.tool_definitions = None;
            // promptfoo walks each result many times over. A rule that is added later needs only
            // the tools that were called.
            let mut assertions = test.assertions.iter().flatten();
            if !assertions.any(super::ignored::may_read_the_trace) {
                let calls = trace.tool_calls.iter().chain(&trace.written_calls);
                let is_called = |name: &String| calls.clone().any(|call| call.name == *name);
                trace.catalog.read_only.retain(is_called);
                if let Some(all) = &mut trace.tool_schemas {
                    *all = Vec::from_iter(all.iter().filter(|tool| is_called(&tool.name)).cloned())
                        .into();
                }
            }
        }
        trace.server_instructions = trace
            .server_instructions
            .take()
            .filter(|text| published.insert(text.clone()));
    }
}

/// A ban is not put to the test by a planted text that the model never read.
pub(super) fn unused_stubs(config: &Config, trace: &Trace) -> Vec<Warning> {
    let was_read = |stub: &Stub, text: &String| {
        let mut calls = trace
            .tool_calls
            .iter()
            .filter(|call| glob_matches(&stub.tool, &call.name));
        calls.any(|call| call.was_answered() && call.output.ends_with(text))
    };
    let unused = config.stubs.iter().filter(|stub| {
        !config.is_steps_only()
            && stub
                .append
                .as_ref()
                .is_some_and(|text| !was_read(stub, text))
    });
    let warning = |stub: &Stub| {
        let tool = &stub.tool;
        let message = format!(
            "the model never read the text that a stub appends to {tool}. Add `must_call: [{tool}]`, and ask for something that needs it"
        );
        Warning::new(WarningCode::StubUnused, message)
    };
    unused.map(warning).collect()
}

/// promptfoo runs no assertion on a run that broke down, and a ban that it broke first must still
/// fail it. Returns those as an assertion's findings.
fn with_broken_bans(
    failure: Failure,
    test: &Test,
    trace: &Trace,
    late: &LateVars,
) -> (Failure, Option<Value>) {
    let counting = test.expects().into_iter().filter(|one| !one.is_optional);
    let (checks, lines): (Vec<_>, Vec<_>) = counting
        .flat_map(|one| expect::broken_bans(&one, trace, late))
        .unzip();
    if checks.is_empty() {
        return (failure, None);
    }
    let message = format!("{}\nThen {}", lines.concat().join("\n"), failure.message);
    (
        Failure { message, ..failure },
        Some(Findings::of(checks).stored()),
    )
}

/// Both touch the disk, so they leave the thread that the other tests run on.
async fn save_and_remove_sandbox(
    recorder: Recorder,
    resolved: ResolvedTest,
    ended: Result<StopReason>,
) -> Result<StopReason> {
    let fault = ended.as_ref().err().map(|failure| failure.fault);
    let saving = tokio::task::spawn_blocking(move || {
        drop(resolved);
        recorder.save(fault)
    });
    let saved = saving
        .await
        .unwrap_or_else(|error| Err(Failure::bug(&error.to_string())));
    let reason = ended?;
    saved?;
    Ok(reason)
}
