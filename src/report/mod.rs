//! Reads promptfoo's results, and says what failed, whose fault it is, what changed, and whether to
//! ship.

pub mod blame;
pub mod compare;
pub mod gate;
mod grading;
pub mod results;
mod row;
pub mod run;
pub mod stats;
pub mod summary;
#[cfg(test)]
mod testing;
