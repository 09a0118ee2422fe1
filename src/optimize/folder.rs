//! The output folder: where each thing is kept, and whether it is this search's.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::claim::{self, Claim};
use super::outcome::Stop;
use crate::catalog::Tool;
use crate::config::decode;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::json;
use crate::suite::Suite;

pub const RESULTS: &str = "results.json";
const CLAIM: &str = "search.json";
const SEAL: &str = "held-out/seal.json";

pub struct Folder(pub PathBuf);

/// Written before the held-out part is first run.
#[derive(Serialize, Deserialize)]
pub struct Seal {
    pub stop: Stop,
    pub iterations: usize,
}

impl Folder {
    pub fn iteration(&self, number: usize) -> PathBuf {
        self.0.join(format!("iteration-{number}"))
    }

    pub fn held_out(&self, side: &str) -> PathBuf {
        self.0.join("held-out").join(side)
    }

    pub fn changes(&self) -> PathBuf {
        self.0.join("changes.txt")
    }

    pub fn write(&self, name: &str, value: impl Serialize) -> Result<()> {
        files::write_json(&self.0.join(name), value, Readers::Anyone)
    }

    pub fn seal(&self) -> Result<Option<Seal>> {
        stored(&self.0.join(SEAL))
    }

    pub fn write_seal(&self, seal: Seal) -> Result<()> {
        self.write(SEAL, seal)
    }

    /// The claim to go on with. An earlier attempt keeps its own version and method.
    pub fn claim(&self, mut claim: Claim, suite: &Suite, tools: &[Tool]) -> Result<Claim> {
        let is_empty =
            std::fs::read_dir(&self.0).map_or(true, |mut entries| entries.next().is_none());
        if is_empty {
            claim.method.get_or_insert_default();
        } else {
            let earlier = self.earlier_attempt(&claim, suite)?;
            (claim.version, claim.method) = (earlier.version, earlier.method);
        }
        self.write(CLAIM, &claim)?;
        let listed: Vec<_> = tools.iter().map(|tool| &tool.listed).collect();
        self.write("tools.json", json!({"tools": listed}))?;
        Ok(claim)
    }

    fn earlier_attempt(&self, now: &Claim, suite: &Suite) -> Result<Claim> {
        let refuse = |what: &str, hint: &str| {
            Err(Failure::config(format!("{} holds {what}", self.0.display())).hint(hint))
        };
        let earlier = stored::<Claim>(&self.0.join(CLAIM)).unwrap_or_default();
        if earlier
            .as_ref()
            .is_some_and(|old| old.version > claim::VERSION)
        {
            return refuse("a search by a newer release", "Upgrade promptfoo-mcp-eval.");
        }
        let Some(earlier) =
            earlier.filter(|old| (old.seed, &old.inputs) == (now.seed, &now.inputs))
        else {
            return refuse(
                "other files, or a search on other tools, tests or settings",
                "Choose another folder with --out.",
            );
        };
        let hint = "Change it back, or choose another folder with --out.";
        if now.method.is_some_and(|method| method != earlier.method()) {
            let method = json::name_of(earlier.method());
            return refuse(&format!("a run with `--method {method}`"), hint);
        }
        match earlier.changed_setting(now, suite, &self.iteration(0).join(RESULTS)) {
            Some(setting) => refuse(
                &format!(
                    "a search on other tools, tests or settings: `{setting}` has changed since"
                ),
                hint,
            ),
            None => Ok(earlier),
        }
    }
}

pub fn stored<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if !path.exists() {
        return Ok(None);
    }
    decode("", files::read_data(path)?).map_err(|failure| failure.within(path.display()))
}
