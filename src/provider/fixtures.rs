//! `setup`, `verify` and `teardown`: when each step runs, and what its failure means.

use super::Provider;
use super::lock::Lock;
use super::run::TestRun;
use super::test::Test;
use crate::config::{Phase, Step};
use crate::failure::{Failure, Result, StopReason};
use crate::host::ToolHost;
use crate::recording::Convention;
use crate::trace::Call;

impl Provider {
    /// Takes the lock, runs `setup`, and starts the servers after the commands that open it.
    pub(super) async fn set_up(&self, test: &Test, run: &mut TestRun) -> Result<()> {
        if run.resolved.steps.all().next().is_some() {
            run.commands = run.resolved.commands(test, run.recorder.clone());
        }
        if let Some(name) = &run.resolved.config.lock {
            let start_ms = run.trace.elapsed_ms();
            run.lock = Some(Lock::take(name, &run.resolved.folder()).await?);
            run.waited_for_lock_ms = run.trace.elapsed_ms() - start_ms;
        }

        run.set_up = Some(0);
        keep_forbidden_strings_private(test, run);
        let steps = run.resolved.steps.clone();
        let before_servers = steps.before_servers().len();
        for (number, step) in (1..).zip(steps.before_servers()) {
            self.run_setup_step(number, step, run).await?;
        }
        run.resolved.fill_late_vars(test)?;
        // Offline, a server's settings need not even be complete.
        if !run.recorder.is_offline() {
            let specs = self.specs(&run.resolved, test)?;
            run.servers.connect(specs).await?;
        }
        run.servers.refresh().await?;
        // A real client shows for itself what it makes of a list.
        if !run.resolved.config.is_proxied {
            for catalog in run.servers.catalogs() {
                self.caches
                    .checked_listing
                    .try_get(catalog.clone(), |catalog| catalog.check_as_a_client_would())?;
            }
        }
        for (number, step) in (1..).zip(&steps.setup).skip(before_servers) {
            self.run_setup_step(number, step, run).await?;
            // A step may have unlocked the tool of the next one.
            run.servers.refresh().await?;
        }
        keep_forbidden_strings_private(test, run);
        run.resolved.fill_late_vars(test)
    }

    async fn run_setup_step(&self, number: usize, step: &Step, run: &mut TestRun) -> Result<()> {
        let _under_way = run.step_under_way.clone().lock_owned().await;
        // This stands if the step is cut off.
        run.set_up = Some(number);
        let call = self
            .run_step(Phase::Setup, number, step, run)
            .await
            .and_then(|call| {
                if call.is_error {
                    return Err(failed(Phase::Setup, number, &call)
                        .hint("Correct that step. The conversation was not started."));
                }
                Ok(call)
            });
        let call = call.inspect_err(|_| run.set_up = Some(number - 1))?;
        if let Some(name) = &step.name {
            let value = call.value();
            run.recorder.note_fixture(name, &value);
            run.trace.fixtures.insert(name.clone(), value.clone());
            run.resolved.late.set(name, value);
        }
        Ok(())
    }

    /// A server that has died since its last call breaks the run here.
    pub(super) async fn verify(&self, run: &mut TestRun) -> Result<()> {
        for (number, step) in (1..).zip(run.resolved.steps.verify.clone()) {
            let call = self.run_step(Phase::Verify, number, &step, run).await?;
            run.trace.verify.push(call);
        }
        run.servers.check_alive_at_the_end().await
    }

    /// Runs every step of `teardown` that can run, and adds their failures to how the test ended.
    pub(super) async fn tear_down(
        &self,
        test: &Test,
        run: &mut TestRun,
        mut ended: Result<StopReason>,
    ) -> Result<StopReason> {
        // Offline nothing was changed, and a replay that broke off has lost its place.
        let Some(set_up) = run
            .set_up
            .filter(|_| !run.recorder.is_offline() || ended.is_ok())
        else {
            return ended;
        };
        for (number, step) in (1..).zip(run.resolved.steps.teardown.clone()) {
            // `setup` stopped before it made what this step would remove.
            if !run.resolved.steps.is_due(number - 1, set_up)
                || step.waits_for(&run.resolved.late).is_some()
            {
                continue;
            }
            let Err(failure) = self.run_teardown_step(number, &step, test, run).await else {
                continue;
            };
            ended = Err(match ended {
                Ok(_) => failure,
                Err(first) => Failure {
                    message: format!("{}\nThen {}", first.message, failure.message),
                    ..first
                },
            });
        }
        ended
    }

    async fn run_teardown_step(
        &self,
        number: usize,
        step: &Step,
        test: &Test,
        run: &mut TestRun,
    ) -> Result<()> {
        if step.tool.is_some() && !run.recorder.is_offline() {
            let specs = self.specs(&run.resolved, test)?;
            let connected = run.servers.connect_again_if_lost(specs).await;
            connected.map_err(|failure| failure.within(format!("step {number} of `teardown`")))?;
        }
        let call = self.run_step(Phase::Teardown, number, step, run).await?;
        if call.is_error {
            return Err(failed(Phase::Teardown, number, &call).hint(
                "What the test made may still be there. The step must also succeed when the model has changed or removed that.",
            ));
        }
        Ok(())
    }

    async fn run_step(
        &self,
        phase: Phase,
        number: usize,
        step: &Step,
        run: &mut TestRun,
    ) -> Result<Call> {
        let resolved = &run.resolved;
        ToolHost::new(
            &resolved.config,
            &mut run.trace,
            &mut run.servers,
            &run.secrets,
            &self.caches.catalog,
        )
        .run_step(phase, number, step, &resolved.late, &run.commands)
        .await
    }
}

/// Those that have a value by now.
fn keep_forbidden_strings_private(test: &Test, run: &TestRun) {
    let strings = test.private_strings(&run.resolved.late);
    if !strings.is_empty() && run.recorder.follows(Convention::PrivateValues) {
        run.secrets.forbid(&strings);
    }
}

fn failed(phase: Phase, number: usize, call: &Call) -> Failure {
    let Call { name, output, .. } = call;
    Failure::config(format!(
        "step {number} of `{phase}`, `{name}`, failed: {output}"
    ))
}
