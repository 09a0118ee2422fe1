//! What users can write inside a value of a suite: `{{templates}}`, and `$operators` that match
//! JSON.

pub mod matcher;
pub mod template;
