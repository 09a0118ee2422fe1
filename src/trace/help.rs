//! How a model found its way to the tools: by a search, or by a skill.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Call, Outcome};

#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    pub query: String,
    /// The tools, by the servers' names for them.
    pub found: Vec<String>,
    pub turn: u32,
    pub step: u32,
}

/// It is held as a call, so that a pattern can match it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredLoad", into = "StoredLoad")]
#[schemars(with = "StoredLoad")]
pub struct SkillLoad(pub Call);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(inline)]
struct StoredLoad {
    name: String,
    /// Left out for the skill's own text.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    turn: u32,
    step: u32,
}

impl SkillLoad {
    pub fn new(name: &str, file: Option<&str>, turn: u32, step: u32) -> Self {
        Self(Call {
            name: name.into(),
            input: file.map_or(json!({}), |file| json!({"file": file})),
            outcome: Outcome::Ok,
            turn,
            step,
            ..Call::default()
        })
    }
}

impl From<StoredLoad> for SkillLoad {
    fn from(own: StoredLoad) -> Self {
        Self::new(&own.name, own.file.as_deref(), own.turn, own.step)
    }
}

impl From<SkillLoad> for StoredLoad {
    fn from(SkillLoad(call): SkillLoad) -> Self {
        let file = call.input["file"].as_str().map(str::to_owned);
        Self {
            name: call.name,
            file,
            turn: call.turn,
            step: call.step,
        }
    }
}
