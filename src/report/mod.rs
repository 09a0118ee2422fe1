//! Reads promptfoo's results, and says what failed, whose fault it is, what changed, and whether to
//! ship.

pub mod blame;
mod calls;
mod catalogs;
mod cause;
pub mod compare;
mod coverage;
mod file;
pub mod fixes;
pub mod gate;
mod grading;
pub mod grid;
pub mod growth;
mod listed;
mod masking;
mod mistake;
pub mod notices;
pub mod operation;
pub mod order;
mod pairing;
mod permutation;
pub mod results;
mod row;
pub mod run;
pub mod server;
mod signature;
#[cfg(test)]
mod simulations;
pub mod stats;
pub mod summary;
#[cfg(test)]
mod testing;
