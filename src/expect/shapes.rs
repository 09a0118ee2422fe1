//! Shapes that several rules are written in. These types only describe them, for schema.json and
//! index.d.ts; the [`Reader`](super::reader::Reader) reads them.

#![expect(dead_code, reason = "only their JSON Schemas are used")]

use schemars::JsonSchema;

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Either<A, B> {
    A(A),
    B(B),
}
