//! What a setting is for. Each is marked on its own field, as `#[schemars(extend("x-roles" = […]))]`.

use std::sync::LazyLock;

use schemars::schema_for;
use serde::Deserialize;

use super::{Config, Mcp, ModelConfig, Sampling};
use crate::json;

pub const KEYWORD: &str = "x-roles";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It is read again once `setup` has run, and so may use a named result.
    Late,
    /// A system prompt: it may name a text file, and keeps a placeholder that is no var.
    Prose,
    /// It may name a file of JSON or YAML, and its braces are its own.
    Data,
    /// It says how to reach a model or a server, and changes nothing that the model reads.
    Plumbing,
    /// It sets the scene that a conversation is played in.
    Scene,
    /// The server's own catalog cannot be listed without it.
    Listing,
}

impl Role {
    pub fn is_of(self, key: &str) -> bool {
        static ALL: LazyLock<Vec<(String, Role)>> =
            LazyLock::new(|| {
                // `user` is read by hand, and so is in no schema.
                let mut all = vec![("user".to_owned(), Role::Late)];
                for schema in [
                    schema_for!(Config),
                    schema_for!(Mcp),
                    schema_for!(ModelConfig),
                    schema_for!(Sampling),
                ] {
                    for (key, field) in json::entries(&schema.as_value()["properties"]) {
                        let roles = json::items(&field[KEYWORD]).iter();
                        all.extend(roles.map(|role| {
                            (key.clone(), Role::deserialize(role).expect("a known role"))
                        }));
                    }
                }
                all
            });
        ALL.iter().any(|(own, role)| own == key && *role == self)
    }
}
