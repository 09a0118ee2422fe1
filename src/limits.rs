//! The sizes past which we refuse or cut. docs/reference/errors.md states them for users.

/// One message from a server or a model API.
pub const MESSAGE_BYTES: usize = 32 << 20;
/// A whole stream from a model API. Each token comes in a few hundred bytes of JSON.
pub const STREAM_BYTES: usize = 128 << 20;
/// Nested arrays and objects in one message.
pub const JSON_DEPTH: usize = 256;
/// Tools in a catalog, and items in any other list.
pub const TOOLS: usize = 10_000;
/// Schemas within schemas.
pub const SCHEMA_DEPTH: usize = 64;
/// JSON values that inlining `$ref`s may add to one schema.
pub const REF_EXPANSION: usize = 50_000;
/// Values in a YAML file, with its aliases expanded.
pub const YAML_VALUES: usize = 2_000_000;
/// Pairs of a schema and a value that listing a call's schema errors may visit.
pub const VALIDATION_STEPS: usize = 20_000;
/// Characters of one result, for the model and the trace.
pub const RESULT_CHARS: usize = 100_000;
/// Times that one call may come back for more input.
pub const INPUT_ROUNDS: usize = 16;
