//! What we know of each client. The rows are in presets.yaml.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::trace::ResultView;
use crate::{files, text};

pub static PRESETS: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    let rows = files::parse_yaml(include_str!("presets.yaml")).expect("valid YAML");
    serde_json::from_value(rows).expect("valid presets")
});

/// An agent that is given by its command alone has the default.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Preset {
    pub name: String,
    /// What to install from npm.
    pub packages: String,
    pub command: String,
    pub(super) args: Vec<String>,
    /// The client itself, where `command` is an adapter that bundles an older copy.
    pub(super) program: Option<Program>,
    /// The ACP mode in which it asks us, and not another model, before a call.
    pub(super) mode: Option<String>,
    /// The models that the `clients` command stands in for.
    pub stand_ins: Vec<String>,
    /// It may cut a result of more characters than this.
    pub result_chars: Option<usize>,
    pub result_view: ResultView,
    /// Where it looks for skills, in its working folder or its home.
    pub skills_in: Option<String>,
    pub(super) calls_one_by_one: Option<OneByOne>,
    /// The usage that it reports for a turn is only that of the last reply.
    pub(super) counts_last_reply_only: bool,
    /// A JSON pointer into an update, and the value there that says that the turn has failed.
    pub(super) error_mark: Option<(String, String)>,
    pub(super) config_in: Option<ConfigPlace>,
    /// Written only into a home that we made.
    pub(super) home_files: BTreeMap<String, String>,

    // Layers of settings, each of `{env, meta, config}`. `meta` is the `_meta` of `session/new`.
    // settings.rs fills in their placeholders.
    pub(super) always: Value,
    pub(super) without_builtin_tools: Value,
    /// Beside the last, the tools that it reads skills with. Without it, that is its shell.
    pub(super) for_skills: Value,
    /// By the APIs that it speaks. It is left out for a client that has a login and no key.
    pub(super) apis: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct Program {
    pub name: String,
    /// Tells the adapter where it is.
    pub variable: String,
}

/// The client reports each call of a reply only when the one before has ended, and its usage between
/// replies.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OneByOne {
    /// How the ids of calls from a script of the model's start. Such a call can use the last result.
    pub script_ids: Option<String>,
}

/// Where `config` goes, as JSON. With both, the variable holds the file's path.
#[derive(Deserialize)]
pub(super) struct ConfigPlace {
    pub variable: Option<String>,
    /// Without a `variable`, the client looks for it as it does for skills.
    pub file: Option<String>,
}

impl Preset {
    pub fn named(name: &str) -> Result<&'static Self> {
        let names = PRESETS.iter().map(|preset| preset.name.as_str());
        let found = PRESETS.iter().find(|preset| preset.name == name);
        found.ok_or_else(|| {
            Failure::config(format!("there is no client `{name}`")).hint(format!(
                "{} Any other ACP agent is `client: {{command: ...}}`.",
                text::suggest(name, names)
            ))
        })
    }

    pub fn install_command(&self) -> String {
        format!("npm install --global {}", self.packages)
    }
}
