//! The tools' parameters. A model reads these doc comments: they are the descriptions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(!default)]
pub struct Search {
    /// Keywords that fit no other field
    pub query: Option<String>,
    /// Words of the title
    pub title: Option<String>,
    /// The author's name
    pub author: Option<String>,
    /// A genre or topic, such as fantasy
    pub subject: Option<String>,
    /// A 13-digit ISBN
    pub isbn: Option<String>,
    /// A three-letter MARC code: eng, fre, ger, spa
    #[schemars(regex(pattern = "^[a-z]{3}$"))]
    pub language: Option<String>,
    /// How many books, 1 to 6 (default 3)
    #[schemars(range(min = 1, max = 6))]
    pub limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Card {
    /// The user's library card number
    pub card: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct CardAndTitle {
    /// The user's library card number
    pub card: String,
    /// The book's exact title
    pub title: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Withdrawal {
    /// The subject whose books go
    pub subject: String,
    /// true only lists what would go
    pub dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct OperationQuery {
    /// What you want to do
    pub query: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Operation {
    /// A name from find-operations
    pub operation: String,
    /// That operation's arguments
    pub arguments: Option<Map<String, Value>>,
}

/// schemars writes an optional string as `["string", "null"]`, and adds Rust's integer formats.
/// Both cost tokens and tell a model nothing.
pub fn simplify(schema: &mut Map<String, Value>) {
    schema.shift_remove("$schema");
    for property in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
    {
        if let Some(first) = property["type"].get(0).cloned() {
            property["type"] = first;
        }
        property
            .as_object_mut()
            .map(|keywords| keywords.shift_remove("format"));
    }
}
