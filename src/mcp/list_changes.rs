//! What calls have done to a server's list of tools, so that it is not listed after each one for
//! ever.

use std::collections::HashMap;

/// A read-only tool that has succeeded this often with the list unchanged is taken not to change
/// it.
const QUIET_AFTER: u32 = 5;

/// A request that was sent since the last listing.
pub struct SentRequest {
    /// The server, and the tool or else the method.
    pub name: String,
    /// It was a call to a read-only tool, and succeeded.
    pub only_read: bool,
}

/// For each tool, how often the list stayed the same after it. `None` once it has not.
#[derive(Default)]
pub struct ListChanges(HashMap<String, Option<u32>>);

impl ListChanges {
    pub fn are_quiet(&self, sent: &[SentRequest]) -> bool {
        sent.iter().all(|one| {
            self.0
                .get(&one.name)
                .is_some_and(|calm| *calm >= Some(QUIET_AFTER))
        })
    }

    pub fn note(&mut self, sent: &[SentRequest], changed: bool) {
        for one in sent {
            let calm = self.0.entry(one.name.clone()).or_insert(Some(0));
            *calm = calm
                .filter(|_| !changed)
                .map(|calm| calm.saturating_add(one.only_read.into()));
        }
    }
}
