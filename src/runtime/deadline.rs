//! Time limits on other parties, which do not count our own delays against them.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

/// Ends a moment after we notice the deadline. If we were paused or busy, an answer may be waiting
/// unread.
pub async fn overdue(deadline: Instant) {
    sleep_until(deadline).await;
    sleep(Duration::from_millis(100)).await;
}

/// The work's result, or `None` when it is [`overdue`].
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let Some(deadline) = Instant::now().checked_add(limit) else {
        return Some(work.await);
    };
    tokio::select! {
        biased;
        result = work => Some(result),
        () = overdue(deadline) => None,
    }
}
