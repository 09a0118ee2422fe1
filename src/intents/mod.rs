//! Tests that we write for users: from their case files, or from a model's reading of a catalog.

pub mod import;
pub mod starter;
pub mod store;
pub mod tests_file;
pub mod write;
pub mod yaml;
