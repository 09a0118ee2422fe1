//! Reads promptfoo's results, and says what failed, whose fault it is, what changed, and whether to ship.

pub mod blame;
pub mod compare;
pub mod gate;
pub mod results;
mod row;
pub mod summary;
