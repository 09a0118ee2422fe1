//! Reads promptfoo's results, and says what failed, whose fault it is, what changed, and whether to
//! ship.

pub mod blame;
pub mod compare;
pub mod gate;
mod grading;
mod listed;
mod pairing;
mod permutation;
pub mod results;
mod row;
pub mod run;
mod signature;
#[cfg(test)]
mod simulations;
pub mod stats;
pub mod summary;
#[cfg(test)]
mod testing;
