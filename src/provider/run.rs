//! What one test holds. It outlives the conversation, so that after a failure or an abort the trace
//! is still there, and `teardown` can still run.

use std::sync::Arc;

use super::lock::Lock;
use super::resolved::ResolvedTest;
use crate::driver::user::SimulatedUser;
use crate::host::Commands;
use crate::mcp::Servers;
use crate::recording::Recorder;
use crate::redact::Secrets;
use crate::trace::Trace;

pub(super) struct TestRun {
    pub resolved: ResolvedTest,
    pub trace: Trace,
    pub secrets: Secrets,
    pub recorder: Recorder,
    pub servers: Servers,
    pub commands: Commands,
    pub user: Option<SimulatedUser>,
    pub lock: Option<Lock>,
    pub waited_for_lock_ms: u64,
    /// How many steps of `setup` may have done something. `None` until it is the test's turn.
    pub set_up: Option<usize>,
    /// Held during each step of `setup`. An abort waits for it, since `teardown` may need the result.
    pub step_under_way: Arc<tokio::sync::Mutex<()>>,
}
