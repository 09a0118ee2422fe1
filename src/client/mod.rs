//! Runs a real client over the Agent Client Protocol (ACP), with our proxy as its only MCP server.

mod agent;
mod launch;
mod moves;
pub mod names;
mod permission;
mod presets;
mod reported;
mod session;
mod settings;
pub mod skills;
mod turn;
mod usage;

pub use launch::Launch;
pub use moves::{EndReason, Move, TurnEnd};
pub use presets::{PRESETS, Preset};
pub use session::{Relayed, Session};
