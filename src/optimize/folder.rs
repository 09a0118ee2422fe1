//! The output folder: where each thing is kept.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::goal::{Goal, Saving};
use crate::config::decode;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers, Snapshot, Watch};

/// Of folders in format 1 and 2, only outcome.json is read.
pub const VERSION: u32 = 3;
pub const CLAIM: &str = "search.json";
pub const RESULTS: &str = "results.json";
pub const OVERLAY: &str = "overlay.json";
pub const OUTCOME: &str = "outcome.json";
pub const TRIAL: &str = "trial.json";
pub const SEAL: &str = "held-out/sealed.json";
const RUNNING: &str = "held-out/running.json";

#[derive(Clone)]
pub struct Folder(pub PathBuf);

/// What the folder was started with.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub version: u32,
    /// From the folder, so that a copy of a project tries its own server.
    pub suite: PathBuf,
    pub seed: u64,
    pub held_out: f64,
    pub goal: Goal,
    pub allow_writes: bool,
    pub settings: BTreeMap<String, String>,
}

/// What became of one change on the training tests.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    /// The pass rates of the last change that was kept, and of this one if it was run.
    pub before: f64,
    pub after: Option<f64>,
    pub keep: bool,
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub savings: Vec<Saving>,
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}, since {}",
            if self.keep { "kept" } else { "not kept" },
            self.why
        )?;
        match self.after {
            Some(after) => write!(
                f,
                " ({:.1}% → {:.1}% pass)",
                self.before * 100.0,
                after * 100.0
            ),
            None => Ok(()),
        }
    }
}

/// The held-out tests' first run, in a form that no search of the project's files will show.
#[derive(Serialize, Deserialize)]
pub struct Seal {
    /// How many distinct requests they have that training has not.
    pub requests: usize,
    /// The files that those tests rest on.
    pub files: Watch,
    /// Its results and recordings.
    pub run: Snapshot,
}

impl Folder {
    pub fn iteration(&self, number: usize) -> Self {
        self.inner(&format!("iteration-{number}"))
    }

    pub fn inner(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }

    pub fn evidence(&self) -> PathBuf {
        self.0.join("evidence.md")
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        if !path.exists() {
            return Ok(None);
        }
        decode("", files::read_data(&path)?).map_err(|failure| failure.within(path.display()))
    }

    pub fn write(&self, name: &str, value: impl Serialize) -> Result<()> {
        files::write_json(&self.0.join(name), value, Readers::Anyone)
    }

    /// That of a folder of any release, once nothing can change it.
    pub fn final_outcome(&self) -> Result<Option<Value>> {
        let is_old = self
            .version()
            .is_some_and(|version| version < VERSION.into());
        let is_final = |outcome: &Value| is_old || outcome["providers"].get(0).is_some();
        Ok(self.read(OUTCOME)?.filter(is_final))
    }

    fn version(&self) -> Option<u64> {
        self.read::<Value>(CLAIM).ok()??["version"].as_u64()
    }

    /// `None` for a folder that is empty, or not there.
    pub fn claim(&self) -> Result<Option<Claim>> {
        let is_empty = std::fs::read_dir(&self.0).map_or(true, |mut all| all.next().is_none());
        let (what, hint) = match self.version().map(|version| version.cmp(&VERSION.into())) {
            None if is_empty => return Ok(None),
            Some(std::cmp::Ordering::Equal) => return self.read(CLAIM),
            None => ("other files", "Choose another folder."),
            Some(std::cmp::Ordering::Greater) => {
                ("a run of a newer release", "Upgrade promptfoo-mcp-eval.")
            }
            Some(std::cmp::Ordering::Less) => (
                "a search of an earlier release, which cannot go on",
                "Start in another folder. To go on from its descriptions, give `optimize try` the overlay.json of one of its iterations.",
            ),
        };
        Err(Failure::config(format!("{} holds {what}", self.0.display())).hint(hint))
    }

    /// Those that have ended, from iteration 1.
    pub fn trials(&self) -> Result<Vec<Trial>> {
        (1..)
            .map_while(|number| self.iteration(number).read(TRIAL).transpose())
            .collect()
    }

    pub fn seal(&self) -> Result<Option<Seal>> {
        self.read(SEAL)
    }

    /// Where held-out runs work until they have ended: outside the project, so that an interruption
    /// leaves nothing to find. The same one comes back until it is removed.
    pub fn out_of_sight(&self) -> Result<Self> {
        let place = |id: u32| std::env::temp_dir().join(format!("mcp-eval-held-out-{id}"));
        if let Some(earlier) = self.read(RUNNING)?.map(place).filter(|path| path.exists()) {
            return Ok(Self(earlier));
        }
        let id = fastrand::u32(..);
        files::make_private_folder(&place(id))?;
        self.write(RUNNING, id).map(|()| Self(place(id)))
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.0, files::under(&self.0))
    }
}
