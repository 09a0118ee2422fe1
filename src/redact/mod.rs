//! Replaces what must not be stored, or differs on every run, with markers that can be turned back.

mod detect;
pub mod encodings;
mod known;
mod path;
mod replacer;
mod secrets;

pub use detect::{is_placeholder, looks_random, names_a_secret};
pub use known::MARKER_START;
pub use path::PathMask;
pub use secrets::Secrets;
