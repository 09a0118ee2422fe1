//! The assertions: `expect`, which holds rules against a trace, and the judges.

mod assertion;
mod bans;
mod catalog_check;
pub(crate) mod complaints;
mod evidence;
mod given;
mod grade;
mod grader_reply;
pub mod judge;
mod pattern;
mod proof;
#[cfg(test)]
mod properties;
mod reader;
mod result;
mod rule;
mod rules;
mod selection;
mod shapes;
#[cfg(test)]
mod testing;

pub use assertion::{Assertion, unusable};
pub use grade::expect;

pub(crate) use bans::Bans;
pub(crate) use catalog_check::Known;
pub(crate) use grade::{broken_bans, parsed};
pub(crate) use result::{matches as result_matches, names_the_last_error};
pub(crate) use rules::Rules;
