//! Reads promptfoo's results, and says what failed, whose fault it is, what changed, and whether to
//! ship.

pub mod blame;
mod calls;
mod catalogs;
pub mod compare;
mod coverage;
pub mod effort;
mod file;
pub mod fixes;
pub mod gate;
pub mod grid;
pub mod growth;
mod listed;
pub mod notices;
pub mod operation;
pub mod order;
pub mod outage;
pub mod pairing;
mod permutation;
mod reader;
pub mod regression;
pub mod results;
pub mod row;
pub mod run;
pub mod server;
#[cfg(test)]
mod simulations;
pub mod stats;
pub mod summary;
#[cfg(test)]
mod testing;
pub mod views;
