//! The MCP client: how to reach a server, and how to carry a request to its answer.

pub(crate) mod auth;
mod call;
mod client;
mod connection;
mod explain;
mod handshake;
mod list_changes;
mod listing;
pub(crate) mod placeholders;
mod pool;
mod prestart;
pub(crate) mod sandbox;
mod servers;
pub(crate) mod spec;
mod transport;

pub(crate) use client::{ElicitationHandler, declined};
pub(crate) use transport::{response, stdio};

pub(crate) use pool::Pool;
pub(crate) use servers::{Answer, CallError, ServerOptions, ServerRequest, Servers};
