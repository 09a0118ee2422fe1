use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio::sync::mpsc;

use super::source::Source;
use super::{Status, note, print};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::files::{self, Readers};
use crate::json::{self, Object};
use crate::provider::proxied::News;
use crate::trace::{Call, Trace};

/// Stand between a client and a server on stdio, and save the session's calls
#[derive(clap::Args)]
#[command(
    after_help = "In a client's config, make this the command of the server.

Example:
  promptfoo-mcp-eval proxy --trace /path/to/session.json -- node /path/to/server.js"
)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Where the trace goes. An earlier session's calls are never overwritten
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
}

impl Args {
    pub(super) async fn run(self) -> Result<Status> {
        let (provider, test) = self.source.provider()?.ok_or_else(|| {
            Failure::config("the source is no server")
                .hint("Give a URL, a client's config, a suite, or a command after `--`.")
        })?;
        let (output, mut outgoing) = mpsc::unbounded_channel::<Value>();
        // A client that is slow to read must not hold up the thread that reads from it.
        let printer = tokio::task::spawn_blocking(move || {
            while let Some(message) = outgoing.blocking_recv() {
                print(message.to_string())?;
            }
            Ok::<_, Failure>(())
        });
        let mut file = TraceFile {
            path: self.trace,
            is_ours: false,
            end_of_calls: 0,
        };
        // This stays if we are killed before the client has listed the tools, and is no pass.
        let mut unstarted = Trace::new();
        (unstarted.fault, unstarted.stop_reason) = (Some(Fault::Client), StopReason::Failed);
        file.save_whole(unstarted)?;
        let served = provider
            .proxy(&test, tokio::io::stdin(), output, |news| match news {
                News::Whole(trace) => file.save_whole(*trace),
                News::Call { call, is_answered } => file.add(&call, is_answered),
            })
            .await;
        let printed = printer.await.unwrap_or(Ok(()));
        served.and(printed).map(|()| Status::Fine)
    }
}

/// A desktop app starts its servers again and again, and often makes no call.
struct TraceFile {
    path: PathBuf,
    /// It has a call of this session.
    is_ours: bool,
    /// `toolCalls` is its last key, so that a call can be added here.
    end_of_calls: u64,
}

impl TraceFile {
    fn save_whole(&mut self, trace: Trace) -> Result<()> {
        let _turn = (!self.is_ours).then(|| lock_folder_of(&self.path));
        if !self.is_ours && !is_free(&self.path) {
            if trace.all_calls().is_empty() {
                return Ok(());
            }
            let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
            let mut numbered = (2..).map(|n| self.path.with_file_name(format!("{stem}-{n}.json")));
            self.path = numbered.find(|path| is_free(path)).unwrap_or_default();
            note(format!("The trace goes to {}.", self.path.display()));
        }
        self.is_ours = !trace.all_calls().is_empty();
        let mut whole: Object = json::entries(&json::to_value(trace))
            .map(|(key, own)| (key.clone(), own.clone()))
            .collect();
        let calls = whole.shift_remove_entry("toolCalls");
        whole.extend(calls);
        let text = as_plain_text(&whole.into()) + "\n";
        self.end_of_calls = text.len().saturating_sub(END.len()) as u64;
        files::write_whole(&self.path, &text, Readers::Owner)
    }

    /// One write, which leaves the file valid.
    fn add(&mut self, call: &Call, is_answered: bool) -> Result<()> {
        let text = format!(",\n{}", as_plain_text(&json::to_value(call)));
        let write = || {
            let mut file = std::fs::File::options().write(true).open(&self.path)?;
            let width = file.metadata()?.len().saturating_sub(self.end_of_calls) as usize;
            let padding = " ".repeat(width.saturating_sub(text.len() + END.len()));
            file.seek(SeekFrom::Start(self.end_of_calls))?;
            file.write_all([&text, END, &padding].concat().as_bytes())
        };
        write().map_err(|error| {
            Failure::config(format!("cannot write {}: {error}", self.path.display()))
        })?;
        if is_answered {
            self.end_of_calls += text.len() as u64;
        }
        Ok(())
    }
}

/// What follows the last call.
const END: &str = "\n  ]\n}\n";

/// promptfoo takes a file's text for a template. In indented JSON these occur only in strings.
fn as_plain_text(value: &Value) -> String {
    format!("{value:#}")
        .replace("{{", r"\u007b\u007b")
        .replace("{%", r"\u007b%")
        .replace("{#", r"\u007b#")
}

/// Whether nothing would be lost by writing there.
fn is_free(path: &Path) -> bool {
    let earlier = files::read_data(path).and_then(|data| Trace::read(&data));
    let is_empty = path
        .metadata()
        .is_ok_and(|file| file.is_file() && file.len() == 0);
    !path.exists() || is_empty || earlier.is_ok_and(|trace| trace.all_calls().is_empty())
}

/// Two proxies must not both find one file free. Windows cannot lock a folder.
fn lock_folder_of(path: &Path) -> Option<std::fs::File> {
    let folder = std::path::absolute(path).ok()?.parent()?.to_owned();
    std::fs::create_dir_all(&folder).ok()?;
    let folder = std::fs::File::open(folder).ok()?;
    folder.lock().ok().map(|()| folder)
}
