//! Runs a real MCP tool loop under promptfoo. ARCHITECTURE.md shows how the modules fit.
//!
//! The product is the npm package and the command. What is public here is what the Node addon
//! imports.

pub mod cli;
pub mod config;
pub mod expect;
pub mod failure;
pub mod json;
pub mod process;
pub mod provider;

mod catalog;
mod client;
mod content;
mod driver;
mod editor;
mod explore;
mod files;
mod grader;
mod host;
mod http;
mod intents;
mod limits;
mod lint;
mod mcp;
mod model;
mod optimize;
mod probe;
mod proxy;
mod record;
mod recording;
mod redact;
mod report;
mod runtime;
mod suite;
mod syntax;
mod text;
mod trace;

pub use runtime::runtime;
