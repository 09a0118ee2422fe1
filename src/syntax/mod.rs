//! What users can write inside a value of a suite: `{{templates}}`, and `$operators` that match
//! JSON.

pub mod late_vars;
pub mod matcher;
mod operators;
pub mod range;
pub mod template;
