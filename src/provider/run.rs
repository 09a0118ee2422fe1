//! What one test holds. It outlives the conversation, so that after a failure or an abort the trace
//! is still there, and `teardown` can still run.

use std::sync::Arc;

use super::lock::Lock;
use super::resolved::ResolvedTest;
use crate::driver::user::SimulatedUser;
use crate::host::Commands;
use crate::mcp::Servers;
use crate::recording::Recorder;
use crate::trace::Trace;

pub(super) struct TestRun {
    pub resolved: ResolvedTest,
    pub trace: Trace,
    pub recorder: Recorder,
    pub servers: Servers,
    pub commands: Commands,
    pub user: Option<SimulatedUser>,
    pub lock: Option<Lock>,
    pub waited_for_lock_ms: u64,
    /// From here on `setup` may have done something, so `teardown` is due.
    pub has_begun: bool,
    /// Held during each step of `setup`. An abort waits for it, since `teardown` may need the result.
    pub step_under_way: Arc<tokio::sync::Mutex<()>>,
}
