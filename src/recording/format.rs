//! A recording on disk: one file a conversation, and catalogs beside them, stored once each.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conventions::{self, MadeWith};
use super::upgrade::upgrade;
use super::{ModelInput, Speaker};
use crate::failure::{Failure, Fault, Result};
use crate::files::{self, Readers};
use crate::json::Object;
use crate::{config, json};

const VERSION: u64 = 2;
const CATALOG_VERSION: u64 = 1;
pub const CATALOGS: &str = "catalogs";

#[derive(Debug, Clone)]
pub enum Entry {
    Exchange {
        speaker: Speaker,
        input: ModelInput,
        reply: Value,
    },
    /// What the servers offered at this point.
    Listing(Value),
    Request {
        request: Value,
        answer: Value,
    },
}

#[derive(Default)]
pub struct Stored {
    pub entries: Vec<Entry>,
    /// What the test's named results and `today` were.
    pub fixtures: Object,
    /// One that it does not name has version 1.
    pub made_with: MadeWith,
    /// Patterns that this recording needs beside the suite's.
    pub volatile: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    version: u64,
    made_with: MadeWith,
    #[serde(default, skip_serializing)]
    volatile: Vec<String>,
    test: String,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    fixtures: Object,
    steps: Vec<Step>,
}

/// An exchange holds only what changed since the same speaker's last one.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "it is not a whole exchange, listing or request")]
enum Step {
    Exchange {
        speaker: Speaker,
        #[serde(skip_serializing_if = "Option::is_none")]
        settings: Option<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        system: Option<String>,
        /// The name of a file in `catalogs/`.
        #[serde(skip_serializing_if = "Option::is_none")]
        tools: Option<String>,
        /// How many earlier messages still stand, when not all do.
        #[serde(skip_serializing_if = "Option::is_none")]
        keep: Option<usize>,
        reads: Vec<Value>,
        reply: Value,
    },
    Listing {
        listing: String,
    },
    Request {
        request: Value,
        answer: Value,
    },
}

fn catalog_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(CATALOGS).join(format!("{name}.json"))
}

fn read_versioned(path: &Path) -> Result<Value> {
    let value = files::read_data(path)?;
    match value["version"].as_u64() {
        Some(1..=VERSION) => Ok(value),
        Some(version) => Err(Failure::config(format!(
            "{} has format version {version}, and this release reads {VERSION}",
            path.display()
        ))),
        None => Err(Failure::config(format!(
            "{} is not a recording",
            path.display()
        ))),
    }
}

fn read_file(path: &Path) -> Result<File> {
    let mut file = read_versioned(path)?;
    if file["version"] == 1 {
        upgrade(&mut file);
    }
    config::decode("", file).map_err(|failure| {
        Failure::config(format!(
            "{} is damaged: {}",
            path.display(),
            failure.message
        ))
    })
}

pub fn read(path: &Path) -> Result<Stored> {
    expand(path).map_err(|failure| {
        Failure::new(Fault::Recording, failure.message).hint(
            "Restore it from version control, upgrade promptfoo-mcp-eval if it is newer, or \
                 renew it with MCP_EVAL_RECORDING=record.",
        )
    })
}

fn expand(path: &Path) -> Result<Stored> {
    let folder = path.parent().unwrap_or(path);
    let catalog = |name: &str| {
        read_versioned(&catalog_path(folder, name)).map(|mut file| file["catalog"].take())
    };
    let mut inputs: HashMap<Speaker, ModelInput> = HashMap::new();
    let entry = |step| {
        Ok(match step {
            Step::Listing { listing } => Entry::Listing(catalog(&listing)?),
            Step::Request { request, answer } => Entry::Request { request, answer },
            Step::Exchange {
                speaker,
                settings,
                system,
                tools,
                keep,
                reads,
                reply,
            } => {
                let input = inputs.entry(speaker).or_default();
                if let Some(settings) = settings {
                    input.settings = settings;
                }
                if let Some(system) = system {
                    input.system = system;
                }
                if let Some(name) = tools {
                    input.tools = json::items(&catalog(&name)?).to_vec();
                }
                let read_before = input.messages.len();
                input.messages.truncate(keep.unwrap_or(usize::MAX));
                input.messages.extend(reads);
                let start = if speaker == Speaker::Model {
                    read_before
                } else {
                    0
                };
                let input = ModelInput {
                    settings: input.settings.clone(),
                    system: input.system.clone(),
                    tools: input.tools.clone(),
                    messages: input.messages.get(start..).unwrap_or_default().to_vec(),
                };
                Entry::Exchange {
                    speaker,
                    input,
                    reply,
                }
            }
        })
    };
    let file = read_file(path)?;
    let latest = conventions::latest();
    if let Some((name, version)) =
        (file.made_with.iter()).find(|(name, version)| !(1..=latest[name]).contains(version))
    {
        let (path, name) = (path.display(), json::name_of(name));
        return Err(Failure::config(format!(
            "{path} was made with version {version} of `{name}`, which this release does not have"
        )));
    }
    Ok(Stored {
        entries: file.steps.into_iter().map(entry).collect::<Result<_>>()?,
        fixtures: file.fixtures,
        made_with: file.made_with,
        volatile: file.volatile,
    })
}

/// The catalog files that a recording refers to.
pub fn catalogs_of(path: &Path) -> Result<Vec<PathBuf>> {
    let name = |step| match step {
        Step::Exchange { tools, .. } => tools,
        Step::Listing { listing } => Some(listing),
        Step::Request { .. } => None,
    };
    Ok(read_file(path)?
        .steps
        .into_iter()
        .filter_map(name)
        .map(|name| catalog_path(path.parent().unwrap_or(path), &name))
        .collect())
}

/// Catalogs are written first and the recording last, each in one step, so an interruption leaves
/// no half.
pub fn write(path: &Path, test: &str, stored: &Stored) -> Result<()> {
    let store = |catalog: Value| {
        let name = json::digest(catalog.to_string());
        let path = catalog_path(path.parent().unwrap_or(path), &name);
        if read_versioned(&path).is_err() {
            files::write_json(
                &path,
                json!({"version": CATALOG_VERSION, "catalog": catalog}),
                Readers::Anyone,
            )?;
        }
        Ok(name)
    };
    let first = ModelInput::default();
    let mut last: HashMap<Speaker, &ModelInput> = HashMap::new();
    let mut steps = Vec::new();
    for entry in &stored.entries {
        steps.push(match entry {
            Entry::Listing(listing) => Step::Listing {
                listing: store(listing.clone())?,
            },
            Entry::Request { request, answer } => Step::Request {
                request: request.clone(),
                answer: answer.clone(),
            },
            Entry::Exchange {
                speaker,
                input,
                reply,
            } => {
                let before = last.insert(*speaker, input).unwrap_or(&first);
                let earlier = if *speaker == Speaker::Model {
                    &[]
                } else {
                    &before.messages[..]
                };
                let kept = earlier
                    .iter()
                    .zip(&input.messages)
                    .take_while(|(a, b)| a == b)
                    .count();
                Step::Exchange {
                    speaker: *speaker,
                    settings: (input.settings != before.settings).then(|| input.settings.clone()),
                    system: (input.system != before.system).then(|| input.system.clone()),
                    tools: (input.tools != before.tools)
                        .then(|| store(input.tools.clone().into()))
                        .transpose()?,
                    keep: (kept < earlier.len()).then_some(kept),
                    reads: input.messages[kept..].to_vec(),
                    reply: reply.clone(),
                }
            }
        });
    }
    files::write_json(
        path,
        File {
            version: VERSION,
            made_with: stored.made_with.clone(),
            volatile: Vec::new(),
            test: test.to_owned(),
            fixtures: stored.fixtures.clone(),
            steps,
        },
        Readers::Anyone,
    )
}
