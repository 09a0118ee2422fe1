//! Records what models and servers said in one conversation, and plays it back.

mod change;
mod conventions;
mod copies;
pub mod format;
mod masks;
mod name;
mod proposal;
pub mod prune;
mod upgrade;
mod volatile;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Recording, RecordingMode as Mode};
use crate::content::without_thinking;
use crate::failure::{Failure, Fault, Result};
use crate::json::{self, Object};
use crate::redact::Secrets;
use crate::syntax::late_vars::TODAY;
pub use conventions::Convention;
use conventions::MadeWith;
use format::{Entry, Stored};
use masks::Masks;
pub use name::{GradingId, RecordingId};
use volatile::Volatile;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    Model,
    User,
}

/// What a model reads for one reply.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct ModelInput {
    pub settings: Value,
    pub system: String,
    pub tools: Vec<Value>,
    /// For the model under test, only those since its last reply, since its history only grows. The
    /// simulated user's view is made anew each time, and is here whole.
    pub messages: Vec<Value>,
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
    volatile: Volatile,
    existed: bool,
    /// What is still to be replayed.
    old: VecDeque<Entry>,
    old_server_side: Value,
    old_fixtures: Object,
    old_conventions: MadeWith,
    new: Stored,
    /// A live model cannot go on from the middle of it. It is replayed under another date than the
    /// real one or an older convention, or it is of a client, which keeps its own history.
    is_all_or_nothing: bool,
    must_start_over: bool,
    asked_a_model: bool,
    ignored_tools: Vec<String>,
}

impl Recorder {
    pub fn open(
        config: &Recording,
        base: &Path,
        id: RecordingId,
        secrets: &Secrets,
        sandbox: Option<String>,
    ) -> Result<Self> {
        if config.mode == Mode::Off {
            return Ok(Self::default());
        }
        let masks = Masks::new(secrets.clone(), sandbox);
        let mut volatile = Volatile::new(&config.volatile)?;
        for pattern in id.grading.iter().flat_map(|grading| &grading.volatile) {
            volatile.add_pattern(pattern)?;
        }
        let (title, path) = id.locate(&base.join(&config.dir), &masks, &volatile);
        let existed = path.exists();
        let old = if existed && config.mode != Mode::Record {
            format::read(&path)?
        } else {
            Stored::default()
        };
        for pattern in &old.volatile {
            volatile.add_pattern(pattern)?;
        }
        let recording = OpenRecording {
            mode: config.mode,
            path,
            title,
            masks,
            volatile,
            existed,
            old_server_side: server_side(&old.entries),
            old: old.entries.into(),
            old_fixtures: old.fixtures,
            old_conventions: old.made_with,
            new: Stored {
                made_with: conventions::latest(),
                ..Stored::default()
            },
            is_all_or_nothing: false,
            must_start_over: false,
            asked_a_model: false,
            ignored_tools: Vec::new(),
        };
        if !existed && !recording.may_go_live() {
            return Err(stale(
                format!("this test has no recording at {}", recording.path.display()),
                &[],
            ));
        }
        Ok(Self(Some(Arc::new(Mutex::new(recording)))))
    }

    fn lock(&self) -> Option<MutexGuard<'_, OpenRecording>> {
        self.0.as_deref().map(Mutex::lock)
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub fn path(&self) -> Option<PathBuf> {
        Some(self.lock()?.path.clone())
    }

    /// Where another conversation would be, beside this one.
    pub fn path_of(&self, id: RecordingId) -> Option<PathBuf> {
        let own = self.lock()?;
        Some(id.locate(own.path.parent()?, &own.masks, &own.volatile).1)
    }

    pub fn name(&self) -> Option<String> {
        Some(self.path()?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn is_offline(&self) -> bool {
        self.lock()
            .is_some_and(|recording| recording.mode == Mode::Offline)
    }

    /// Which version to follow in this test: the recorded one in a replay, and else the latest. Ask only
    /// where they differ, since a replay that then stops fitting is recorded anew from its start.
    pub fn version(&self, of: Convention) -> usize {
        let latest = conventions::latest()[&of];
        let Some(mut recording) = self
            .lock()
            .filter(|own| own.is_replaying() && !own.asked_a_model)
        else {
            return latest;
        };
        let version = recording.old_conventions.get(&of).copied().unwrap_or(1);
        recording.is_all_or_nothing |= version < latest;
        recording.new.made_with.insert(of, version);
        version
    }

    /// Whether that is the latest.
    pub fn follows(&self, convention: Convention) -> bool {
        self.version(convention) == conventions::latest()[&convention]
    }

    /// Tools that no model is offered, though an older recording may have them.
    pub fn ignore_tools(&self, names: &[String]) {
        if !names.is_empty()
            && self.version(Convention::Catalog) == 1
            && let Some(mut recording) = self.lock()
        {
            recording.ignored_tools = names.to_vec();
        }
    }

    /// Stands for a setting that must not be stored, and is the same whatever its secrets and sandbox.
    pub fn digest(&self, setting: impl Serialize) -> String {
        self.lock()
            .map(|recording| json::digest(recording.masks.hidden(setting)))
            .unwrap_or_default()
    }

    /// Notes a named result of `setup`. The ids and times in it may differ from the recorded ones.
    pub fn note_fixture(&self, name: &str, value: &Value) {
        let Some(mut recording) = self.lock() else {
            return;
        };
        let live = recording.masks.hidden(value);
        if let Some(recorded) = recording.old_fixtures.get(name).cloned() {
            recording.volatile.add_fixture(name, &recorded, &live);
        }
        recording.new.fixtures.insert(name.to_owned(), live);
    }

    /// The date for `today: true`. A replay has the recorded one, since the model's "tomorrow" was
    /// reckoned from that.
    pub fn today(&self, real: String) -> String {
        let Some(mut recording) = self.lock() else {
            return real;
        };
        let recorded = recording.old_fixtures.get(TODAY).and_then(Value::as_str);
        let today = recorded.unwrap_or(&real).to_owned();
        recording.volatile.set_today(&today, &real);
        recording.is_all_or_nothing |= today != real;
        recording
            .new
            .fixtures
            .insert(TODAY.into(), today.as_str().into());
        today
    }

    pub fn note_client(&self) {
        if let Some(mut recording) = self.lock() {
            recording.is_all_or_nothing = true;
        }
    }

    /// Whether there is an earlier run to play back.
    pub fn is_replaying(&self) -> bool {
        self.lock()
            .is_some_and(|recording| recording.is_replaying())
    }

    /// Whether the replay stopped fitting, and a live model cannot take over.
    pub fn must_start_over(&self) -> bool {
        self.lock()
            .is_some_and(|recording| recording.must_start_over)
    }

    /// Whether the models may never be called in this test.
    pub fn has_replies(&self) -> bool {
        self.lock()
            .is_some_and(|recording| !recording.old.is_empty())
    }

    /// Whether no further reply can be had, recorded or live.
    pub fn is_used_up(&self) -> bool {
        self.lock().is_some_and(|recording| {
            !recording.may_go_live()
                && !recording
                    .old
                    .iter()
                    .any(|entry| matches!(entry, Entry::Exchange { .. }))
        })
    }

    /// The recorded reply, if the model read the same then as now. `None` means: ask it.
    pub fn replay(&self, speaker: Speaker, input: &ModelInput) -> Result<Option<Value>> {
        let Some(mut recording) = self.lock() else {
            return Ok(None);
        };
        match recording.reply_to(speaker, input) {
            Ok(reply) => Ok(Some(reply)),
            Err(failure) if !recording.may_go_live() => Err(failure),
            Err(failure) if recording.is_all_or_nothing && recording.is_replaying() => {
                recording.must_start_over = true;
                Err(failure)
            }
            Err(_) => {
                recording.old.clear();
                Ok(None)
            }
        }
    }

    pub fn record(&self, speaker: Speaker, input: ModelInput, reply: Value, replayed: bool) {
        let Some(mut recording) = self.lock() else {
            return;
        };
        let input = serde_json::from_value(recording.masks.hidden(input))
            .expect("masking changes only text");
        let reply = recording.masks.hidden(reply);
        recording.asked_a_model |= !replayed;
        recording.new.entries.push(Entry::Exchange {
            speaker,
            input,
            reply,
        });
    }

    /// A live server must not be sent the marker of a secret that this run does not have.
    pub fn refuse_markers(&self, request: &Value) -> Result<()> {
        let is_at_risk = |own: &OpenRecording| {
            own.is_replaying() && !own.asked_a_model && own.mode != Mode::Offline
        };
        let at_risk = self.lock().filter(|own| is_at_risk(own));
        let Some(marker) = at_risk.and_then(|own| own.masks.secrets.marker_left_in(request)) else {
            return Ok(());
        };
        let why = format!("a recorded call holds {marker}, which has no value in this run");
        Err(self.give_up(
            Failure::new(Fault::Recording, why)
                .hint("Set that variable, or record again with MCP_EVAL_RECORDING=auto."),
        ))
    }

    /// Ends a replay that cannot go on. `auto` then runs the test live, from its start.
    pub fn give_up(&self, why: Failure) -> Failure {
        if let Some(mut recording) = self.lock() {
            recording.must_start_over = recording.may_go_live();
        }
        why
    }

    pub fn record_listing(&self, listing: impl Serialize) {
        let Some(mut recording) = self.lock() else {
            return;
        };
        let listing = recording.masks.hidden(listing);
        recording.new.entries.push(Entry::Listing(listing));
    }

    /// The listing that was made at this point of the recording, if one was.
    pub fn replay_listing(&self) -> Option<Value> {
        let mut recording = self.lock()?;
        let Some(Entry::Listing(mut listing)) = recording
            .old
            .pop_front_if(|entry| matches!(entry, Entry::Listing(_)))
        else {
            return None;
        };
        recording.masks.restore(&mut listing);
        Some(listing)
    }

    /// The same beside live servers, whose recorded answers are not taken.
    pub fn next_listing(&self) -> Option<Value> {
        let is_a_request = |entry: &mut Entry| matches!(entry, Entry::Request { .. });
        while self.lock()?.old.pop_front_if(is_a_request).is_some() {}
        self.replay_listing()
    }

    pub fn record_request(&self, request: Value, answer: impl Serialize) {
        let Some(mut recording) = self.lock() else {
            return;
        };
        let request = recording.masks.hidden(request);
        let answer = recording.masks.hidden(answer);
        recording
            .new
            .entries
            .push(Entry::Request { request, answer });
    }

    /// The server's recorded answer to this request.
    pub fn replay_request(&self, live: Value) -> Result<Value> {
        let mut recording = self
            .lock()
            .ok_or_else(|| stale("there is no recording".into(), &[]))?;
        let live = recording.masks.hidden(live);
        let Some(Entry::Request {
            request,
            mut answer,
        }) = recording.take(|entry| matches!(entry, Entry::Request { .. }))
        else {
            return Err(stale(
                format!("the recording has no answer from the server to {live}"),
                &[],
            ));
        };
        let mut request = recording.masks.hidden(request);
        recording.volatile.reconcile(&mut request, &live);
        if let Some(change) =
            crate::catalog::change::changed("a request to the server", &request, &live)
        {
            return Err(no_longer_fits(&change, &[]));
        }
        recording.masks.restore(&mut answer);
        Ok(answer)
    }

    /// Writes the recording if anything in it is new. A run that broke never replaces an existing
    /// one. A run that the server broke is not written at all, since it would pass offline. A model
    /// that loops has not broken the run.
    pub fn save(&self, fault: Option<Fault>) -> Result<()> {
        let broke = fault.is_some_and(|fault| fault != Fault::Model);
        let Some(mut recording) = self.lock() else {
            return Ok(());
        };
        if !recording.may_go_live() || (broke && recording.existed) || fault == Some(Fault::Server)
        {
            return Ok(());
        }
        // Its calls would be replayed, and then all be made again.
        if broke && recording.is_all_or_nothing {
            return Ok(());
        }
        if !recording.asked_a_model && (broke || recording.has_the_old_server_side()) {
            return Ok(());
        }
        recording.hide_later_secrets();
        format::write(&recording.path, &recording.title, &recording.new).map_err(|failure| {
            Failure {
                fault: Fault::Recording,
                ..failure
            }
        })
    }
}

impl OpenRecording {
    fn is_replaying(&self) -> bool {
        self.existed && self.mode != Mode::Record
    }

    fn may_go_live(&self) -> bool {
        matches!(self.mode, Mode::Auto | Mode::Record)
    }

    /// An answer is recorded before the secrets in it are known.
    fn hide_later_secrets(&mut self) {
        for value in self.new.fixtures.values_mut() {
            *value = self.masks.hidden(&*value);
        }
        for entry in &mut self.new.entries {
            if let Entry::Request { answer, .. } = entry {
                *answer = self.masks.hidden(&*answer);
            }
        }
    }

    fn take(&mut self, wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
        self.old.remove(self.old.iter().position(wanted)?)
    }

    fn reply_to(&mut self, speaker: Speaker, live: &ModelInput) -> Result<Value> {
        if self.mode != Mode::Offline {
            // The live servers answer for themselves.
            while self
                .old
                .pop_front_if(|entry| !matches!(entry, Entry::Exchange { .. }))
                .is_some()
            {}
        }
        let Some(Entry::Exchange {
            mut input,
            mut reply,
            ..
        }) = self
            .take(|entry| matches!(entry, Entry::Exchange { speaker: own, .. } if *own == speaker))
        else {
            return Err(no_longer_fits(
                "the conversation now goes on past its end",
                &[],
            ));
        };
        if input.tools != live.tools {
            input
                .tools
                .retain(|tool| !self.ignored_tools.iter().any(|name| tool["name"] == **name));
        }
        // The recorded side is masked again, since it may have a secret that was not known then.
        let mut recorded = self.masks.hidden(input);
        let mut live = self.masks.hidden(live);
        if speaker == Speaker::User {
            for view in [&mut recorded, &mut live] {
                json::rewrite_strings(&mut view["messages"], &mut |text| {
                    Some(without_thinking(text).trim().into())
                });
            }
        }
        self.volatile
            .reconcile(&mut recorded["messages"], &live["messages"]);
        for part in ["system", "tools"] {
            if recorded[part] != live[part] {
                self.volatile.reconcile(&mut recorded[part], &live[part]);
            }
        }
        if recorded != live {
            let change = change::between(
                &self.volatile.blanked(&recorded),
                &self.volatile.blanked(&live),
            );
            let patterns =
                proposal::patterns(&self.volatile, &recorded["messages"], &live["messages"]);
            return Err(no_longer_fits(
                change
                    .as_deref()
                    .unwrap_or("a volatile value now stands in another place"),
                &patterns,
            ));
        }
        copies::renew(&mut reply, &self.volatile).map_err(|why| no_longer_fits(&why, &[]))?;
        self.masks.restore(&mut reply);
        Ok(reply)
    }

    /// No model reads a `verify` answer, but `offline` serves it.
    fn has_the_old_server_side(&mut self) -> bool {
        let mut old = self.masks.hidden(&self.old_server_side);
        let new = server_side(&self.new.entries);
        self.volatile.reconcile(&mut old, &new);
        old == new
    }
}

/// The listings, the requests and their answers.
fn server_side(entries: &[Entry]) -> Value {
    let own = |entry: &Entry| match entry {
        Entry::Exchange { .. } => None,
        Entry::Listing(listing) => Some(listing.clone()),
        Entry::Request { request, answer } => Some(json!([request, answer])),
    };
    entries.iter().filter_map(own).collect()
}

fn no_longer_fits(change: &str, patterns: &[String]) -> Failure {
    stale(
        format!("the recording no longer fits, since {change}"),
        patterns,
    )
}

fn stale(message: String, patterns: &[String]) -> Failure {
    let in_yaml: Vec<_> = patterns
        .iter()
        .map(|pattern| format!("'{}'", pattern.replace('\'', "''")))
        .collect();
    let what = if patterns.is_empty() {
        "a pattern".into()
    } else {
        in_yaml.join(", ")
    };
    Failure::new(Fault::Recording, message).hint(format!(
        "Run with MCP_EVAL_RECORDING=auto and a key to record what changed. \
         If a value differs on every run, add {what} to `recording.volatile`."
    ))
}
