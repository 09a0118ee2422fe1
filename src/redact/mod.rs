//! Replaces what must not be stored, or differs on every run, with markers that can be turned back.

mod detect;
pub mod encodings;
mod known;
mod path;
mod replacer;
mod secrets;

pub use detect::{
    in_cookie, in_setting, is_placeholder, looks_random, named_arguments, names_a_secret,
};
pub use known::MARKER_START;
pub use path::PathMask;
pub use secrets::{Secrets, markers_in};
