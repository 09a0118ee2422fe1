//! Records what models and servers said in one conversation, and plays it back.

mod change;
pub mod format;
mod masks;
pub mod prune;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Recording, RecordingMode as Mode};
use crate::failure::{Failure, Fault, Result};
use crate::json;
use crate::redact::Secrets;
use format::Entry;
use masks::{Masks, unnumbered};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    Model,
    User,
}

/// Everything that a model reads for one reply.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ModelInput {
    pub settings: Value,
    pub system: String,
    pub tools: Vec<Value>,
    pub messages: Vec<Value>,
}

/// Which conversation a recording is of.
pub struct RecordingId {
    /// For people: the start of the file's name.
    pub title: String,
    /// All that tells this conversation from the suite's others.
    pub identity: Value,
}

/// One test's recording. Without a `recording` key it does nothing.
/// Clones write to the same recording.
#[derive(Default, Clone)]
pub struct Recorder(Option<Arc<Mutex<OpenRecording>>>);

struct OpenRecording {
    mode: Mode,
    path: PathBuf,
    title: String,
    masks: Masks,
    existed: bool,
    /// What is still to be replayed.
    old: VecDeque<Entry>,
    old_requests: Vec<Value>,
    new: Vec<Entry>,
    asked_a_model: bool,
}

impl Recorder {
    pub fn open(
        config: &Recording,
        base: &Path,
        mut recording_id: RecordingId,
        secrets: &Secrets,
        sandbox: Option<String>,
    ) -> Result<Self> {
        if config.mode == Mode::Off {
            return Ok(Self::default());
        }
        let masks = Masks::new(secrets.clone(), sandbox, &config.volatile)?;
        masks.hide_private(&mut recording_id.identity);
        let title = secrets.hide(&recording_id.title);
        let path = base.join(&config.dir).join(format!(
            "{}-{}.json",
            slug(&title),
            json::digest(&recording_id.identity)
        ));
        let existed = path.exists();
        let old = if existed && config.mode != Mode::Record {
            format::read(&path)?
        } else {
            Vec::new()
        };
        let old_requests = requests(&old);
        let recording = OpenRecording {
            mode: config.mode,
            path,
            title,
            masks,
            existed,
            old: old.into(),
            old_requests,
            new: Vec::new(),
            asked_a_model: false,
        };
        if !existed && !recording.may_go_live() {
            return Err(stale(format!(
                "this test has no recording at {}",
                recording.path.display()
            )));
        }
        Ok(Self(Some(Arc::new(Mutex::new(recording)))))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn path(&self) -> Option<PathBuf> {
        Some(self.0.as_ref()?.lock().path.clone())
    }

    pub fn name(&self) -> Option<String> {
        Some(self.path()?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn is_offline(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|recording| recording.lock().mode == Mode::Offline)
    }

    /// Whether the models may never be called in this test.
    pub fn has_replies(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|recording| !recording.lock().old.is_empty())
    }

    /// The recorded reply, if the model read the same then as now. `None` means: ask it.
    pub fn replay(&self, speaker: Speaker, input: &ModelInput) -> Result<Option<Value>> {
        let Some(mut recording) = self.0.as_deref().map(Mutex::lock) else {
            return Ok(None);
        };
        let live = json::to_value(recording.masked(input));
        let change = match recording
            .take(|entry| matches!(entry, Entry::Exchange { speaker: own, .. } if *own == speaker))
        {
            Some(Entry::Exchange {
                input, mut reply, ..
            }) => {
                let recorded = json::to_value(input);
                let Some(change) = change::between(&unnumbered(&recorded), &unnumbered(&live))
                else {
                    recording.masks.bind(&recorded, &live);
                    recording.masks.restore(&mut reply);
                    return Ok(Some(reply));
                };
                change
            }
            _ => "the conversation now goes on past its end".into(),
        };
        if recording.may_go_live() {
            recording.old.clear();
            return Ok(None);
        }
        Err(stale(format!(
            "the recording no longer fits, since {change}"
        )))
    }

    pub fn record(&self, speaker: Speaker, input: ModelInput, mut reply: Value, replayed: bool) {
        let Some(mut recording) = self.0.as_deref().map(Mutex::lock) else {
            return;
        };
        let input = recording.masked(&input);
        recording.masks.hide(&mut reply);
        recording.asked_a_model |= !replayed;
        recording.new.push(Entry::Exchange {
            speaker,
            input,
            reply,
        });
    }

    pub fn record_listing(&self, listing: impl Serialize) {
        let Some(mut recording) = self.0.as_deref().map(Mutex::lock) else {
            return;
        };
        let mut listing = json::to_value(listing);
        recording.masks.hide_private(&mut listing);
        recording.new.push(Entry::Listing(listing));
    }

    /// The listing that was made at this point of the recording, if one was.
    pub fn replay_listing(&self) -> Option<Value> {
        let mut recording = self.0.as_ref()?.lock();
        let Some(Entry::Listing(mut listing)) = recording
            .old
            .pop_front_if(|entry| matches!(entry, Entry::Listing(_)))
        else {
            return None;
        };
        recording.masks.restore(&mut listing);
        Some(listing)
    }

    pub fn record_request(&self, mut request: Value, answer: impl Serialize) {
        let Some(mut recording) = self.0.as_deref().map(Mutex::lock) else {
            return;
        };
        let mut answer = json::to_value(answer);
        recording.masks.hide(&mut request);
        recording.masks.hide_private(&mut answer);
        recording.new.push(Entry::Request { request, answer });
    }

    /// The server's recorded answer to this request.
    pub fn replay_request(&self, mut live: Value) -> Result<Value> {
        let mut recording = self
            .0
            .as_ref()
            .ok_or_else(|| stale("there is no recording".into()))?
            .lock();
        recording.masks.hide(&mut live);
        let Some(Entry::Request {
            request,
            mut answer,
        }) = recording.take(|entry| matches!(entry, Entry::Request { .. }))
        else {
            return Err(stale(format!(
                "the recording has no answer from the server to {live}"
            )));
        };
        if let Some(change) = crate::catalog::change::changed(
            "a request to the server",
            &unnumbered(&request),
            &unnumbered(&live),
        ) {
            return Err(stale(format!(
                "the recording no longer fits, since {change}"
            )));
        }
        recording.masks.restore(&mut answer);
        Ok(answer)
    }

    /// Writes the recording if anything in it is new. A run that broke never replaces an existing
    /// one. A run that the server broke is not written at all, since it would pass offline. A model
    /// that loops has not broken the run.
    pub fn save(&self, fault: Option<Fault>) -> Result<()> {
        let broke = fault.is_some_and(|fault| fault != Fault::Model);
        let Some(recording) = self.0.as_deref().map(Mutex::lock) else {
            return Ok(());
        };
        let is_new = recording.asked_a_model
            || (!broke && requests(&recording.new) != recording.old_requests);
        if !recording.may_go_live()
            || !is_new
            || (broke && recording.existed)
            || fault == Some(Fault::Server)
        {
            return Ok(());
        }
        format::write(&recording.path, &recording.title, &recording.new).map_err(|failure| {
            Failure {
                fault: Fault::Recording,
                ..failure
            }
        })
    }
}

impl OpenRecording {
    fn may_go_live(&self) -> bool {
        matches!(self.mode, Mode::Auto | Mode::Record)
    }

    fn take(&mut self, wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
        self.old.remove(self.old.iter().position(wanted)?)
    }

    fn masked(&mut self, input: &ModelInput) -> ModelInput {
        let mut read = json::to_value((&input.system, &input.tools, &input.messages));
        self.masks.hide_private(&mut read);
        self.masks.learn(&read);
        self.masks.hide(&mut read);
        let mut settings = input.settings.clone();
        self.masks.hide_private(&mut settings);
        let (system, tools, messages) =
            serde_json::from_value(read).expect("masking changes only text");
        ModelInput {
            settings,
            system,
            tools,
            messages,
        }
    }
}

fn requests(entries: &[Entry]) -> Vec<Value> {
    entries
        .iter()
        .filter_map(|entry| {
            if let Entry::Request { request, .. } = entry {
                Some(unnumbered(request))
            } else {
                None
            }
        })
        .collect()
}

fn stale(message: String) -> Failure {
    Failure::new(Fault::Recording, message).hint(
        "Run with MCP_EVAL_RECORDING=auto and a key to record what changed. \
         If a value differs on every run, add a pattern to `recording.volatile`.",
    )
}

fn slug(title: &str) -> String {
    let words = title
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let slug: String = words
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase()
        .chars()
        .take(60)
        .collect();
    if slug.is_empty() {
        "test".into()
    } else {
        slug.trim_end_matches('-').to_owned()
    }
}
