//! The thread that all tests share, with their time limits and what they reuse from one another.

pub mod cache;
pub mod deadline;

/// The runtime for the addon and the command. Its stacks hold a schema at the depth limit.
///
/// Tests spend their time waiting, so one thread serves them all, and saves waking a second.
pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .worker_threads(1)
        .thread_name("mcp-eval")
        .thread_stack_size(16 << 20)
        .build()
        .expect("the system can start threads")
}
