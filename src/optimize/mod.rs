//! A referee for changes to a server. It holds tests out, tries each change on the rest, and says
//! once whether the gain is proven. Anyone may propose the changes, and rewrite.rs has a model do so.
//!
//! Each step is in the output folder once it is done, so any command can go on from there.

mod control;
mod evidence;
mod folder;
mod goal;
mod objection;
mod orders;
mod outcome;
mod proof;
mod referee;
pub mod rewrite;
mod settings;
mod split;
mod statements;
mod trial;
mod words;

pub use folder::{Claim, Folder, OUTCOME};
pub use goal::{Goal, Saving};
pub use outcome::{Method, Outcome, Stop};
pub use referee::Referee;
pub use words::Words;
