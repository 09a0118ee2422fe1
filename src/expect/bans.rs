//! What a test's rules forbid, for the provider, which acts on that while the test runs.

use super::assertion::Assertion;
use super::evidence::Evidence;
use super::rules::Rules;
use super::{proof, selection};
use crate::failure::Result;
use crate::syntax::late_vars::LateVars;
use crate::text::glob_matches;
use crate::trace::{Outcome, Trace};

/// The rules of each `expect` that counts.
pub struct Bans(Result<Vec<Rules>>);

impl Bans {
    pub fn of(assertions: &[Assertion], late: &LateVars) -> Self {
        let counting = assertions.iter().filter(|one| !one.is_optional);
        // With no rule at all, nothing was meant to be forbidden.
        let with_rules = counting.filter(|one| {
            one.config.as_object().is_some_and(|own| !own.is_empty())
                || one.config.is_string()
                || Rules::are_in(&super::grade::parsed(&one.expected))
        });
        let rules = with_rules.filter_map(|one| one.rules_of(&one.config, late).transpose());
        Self(rules.collect())
    }

    /// Whether the call at this place among all of the trace's goes against a rule. Rules that cannot
    /// be read may forbid anything.
    pub fn forbid(&self, trace: &Trace, seq: u32) -> bool {
        let Ok(all) = &self.0 else {
            return true;
        };
        if all.is_empty() {
            return false;
        }
        let mut evidence = Evidence::new(trace);
        evidence.calls.retain(|call| call.seq <= seq);
        let last = evidence.calls.last();
        last.is_some_and(|call| {
            all.iter().flat_map(|rules| &rules.0).any(|named| {
                named.rule.is_broken_by(call, &evidence)
                    || proof::may_be_meant_for(named, call, &evidence)
            })
        })
    }

    /// Whether a rule asks for the last call's error, or for that call though it was blocked.
    pub fn expect_the_last_error(&self, trace: &Trace) -> bool {
        let evidence = Evidence::new(trace);
        let Some(call) = evidence.calls.last() else {
            return false;
        };
        self.0.iter().flatten().any(|rules| {
            let mut required = selection::required_tools(rules).into_iter();
            rules.expect_error(call)
                || (call.outcome == Outcome::Blocked
                    && required.any(|glob| glob_matches(&glob, &call.name)))
        })
    }
}
