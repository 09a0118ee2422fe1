//! Replaces what must not be stored, or differs on every run, with markers that can be turned back.

mod detect;
pub mod encodings;
mod path;
mod replacer;
mod secrets;

pub use detect::names_a_secret;
pub use path::PathMask;
pub use secrets::{MARKER_START, Secrets};
