//! A group is a job object. Windows kills its processes when our handle closes, however we end.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::process::{Child, Command};
use win32job::{ExtendedLimitInfo, Job};

use crate::files;

static JOBS: Mutex<BTreeMap<u64, Job>> = Mutex::new(BTreeMap::new());
static STARTED: AtomicU64 = AtomicU64::new(0);

/// A server and what it starts. Dropping it kills whatever is left.
pub struct Group(u64);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        let mut child = command.spawn()?;
        let handle = child
            .raw_handle()
            .expect("a child that was never awaited has its handle");
        // One that has ended already cannot join, and how it ended is the news.
        if let Err(error) = job.assign_process(handle as isize)
            && child.try_wait()?.is_none()
        {
            return Err(error.into());
        }
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        JOBS.lock().insert(number, job);
        Ok((child, Self(number)))
    }

    /// Windows has no gentle way to ask.
    pub fn terminate(&self) {
        JOBS.lock().remove(&self.0);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.terminate();
    }
}

pub fn reap(folder: Option<&Path>) {
    JOBS.lock().clear();
    // Nobody is left to tell if this fails.
    let _ = folder.map(|folder| files::retry_while_locked(|| std::fs::remove_dir_all(folder)));
}
