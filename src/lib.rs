//! Runs a real MCP tool loop under promptfoo. ARCHITECTURE.md shows how the modules fit.
//!
//! The public contract is the npm package and the command. These modules are public for the Node
//! addon, and may change in any release.

pub mod catalog;
pub mod cli;
pub mod config;
pub mod conversation;
pub mod deadline;
pub mod editor;
pub mod expect;
pub mod failure;
pub mod files;
pub mod http;
pub mod intents;
pub mod json;
pub mod limits;
pub mod lint;
pub mod matcher;
pub mod mcp;
pub mod memo;
pub mod model;
pub mod optimize;
pub mod prompts;
pub mod provider;
pub mod recording;
pub mod report;
pub mod secrets;
pub mod stats;
pub mod suite;
pub mod template;
pub mod text;
pub mod trace;

/// The runtime for the addon and the command. Its stacks hold a schema at the depth limit.
///
/// Tests spend their time waiting, so one thread serves them all, and saves waking a second.
pub fn runtime() -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder
        .enable_all()
        .worker_threads(1)
        .thread_name("mcp-eval")
        .thread_stack_size(16 << 20)
        .build()
        .expect("the system can start threads")
}
