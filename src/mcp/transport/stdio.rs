//! A server, or a real client, as a child process that sends one message a line.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Inbox;
pub use super::{Breakage, Duplex};
use crate::failure::Result;
use crate::process::Program;
use crate::process::reaper::Group;
use crate::redact::Secrets;
use crate::{json, limits};

const STDERR_KEPT: usize = 16 << 10;
const STDERR_SHOWN: usize = 1_500;
/// For a server to leave by itself once its input has ended, and again after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Sees all that passes through the process's pipes, and its end.
pub trait Listener: Send + Sync {
    fn before_sending(&self, message: &mut Value);

    /// Returns the messages to pass on through the [`Duplex`].
    fn accept(&self, line: &str) -> Vec<Value>;

    fn mark_broken(&self, how: Breakage);
}

impl Listener for Inbox {
    fn before_sending(&self, message: &mut Value) {
        self.address(message);
        self.note_sent(message);
    }

    fn accept(&self, line: &str) -> Vec<Value> {
        Self::accept(self, line)
    }

    fn mark_broken(&self, how: Breakage) {
        Self::mark_broken(self, how);
    }
}

/// Dropping this kills the server and all that it started.
pub struct Process {
    stop: CancellationToken,
    supervisor: Mutex<Option<AbortOnDropHandle<()>>>,
    stderr: Stderr,
}

#[derive(Clone)]
struct Stderr {
    tail: Arc<Mutex<VecDeque<u8>>>,
    secrets: Secrets,
}

pub fn spawn(
    program: &Program,
    inbox: Arc<dyn Listener>,
    secrets: &Secrets,
) -> Result<(Process, Duplex)> {
    let (mut child, group) = program.spawn()?;
    let pipes = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .zip(child.stderr.take());
    let ((stdin, stdout), stderr_pipe) = pipes.expect("all three were piped");
    let (to_server, outgoing) = mpsc::unbounded_channel();
    let (to_client, incoming) = mpsc::unbounded_channel();
    let stderr = Stderr {
        tail: Arc::default(),
        secrets: secrets.clone(),
    };
    let stop = CancellationToken::new();

    let task = |work| AbortOnDropHandle::new(tokio::spawn(work));
    let noted_in = inbox.clone();
    let supervisor = Supervisor {
        writer: task(Box::pin(write(stdin, outgoing)) as futures::future::BoxFuture<()>),
        reader: task(Box::pin(read(stdout, to_client, inbox.clone()))),
        drain: task(Box::pin(drain(stderr_pipe, stderr.clone()))),
        stderr: stderr.clone(),
        child,
        group,
        inbox,
    };
    let supervisor = Mutex::new(Some(task(Box::pin(supervisor.run(stop.clone())))));
    // A message to a dead server is simply never answered: the supervisor reports the death.
    let send = move |mut message| {
        noted_in.before_sending(&mut message);
        let _ = to_server.send(message);
        Box::pin(async { Ok(()) }) as _
    };
    Ok((
        Process {
            stop,
            supervisor,
            stderr,
        },
        Duplex::new(incoming, send),
    ))
}

impl Process {
    /// Sends SIGKILL at once.
    pub async fn kill(&self) {
        let supervisor = self.supervisor.lock().take();
        if let Some(supervisor) = supervisor {
            supervisor.abort();
            let _ = supervisor.await;
        }
    }

    /// Closes the server's input, then sends SIGTERM, then SIGKILL, as far as is needed.
    pub async fn stop(&self) {
        self.stop.cancel();
        let supervisor = self.supervisor.lock().take();
        if let Some(supervisor) = supervisor {
            let _ = supervisor.await;
        }
    }

    pub fn stderr_tail(&self) -> String {
        self.stderr.stderr_tail()
    }
}

impl Stderr {
    fn stderr_tail(&self) -> String {
        let text = self
            .secrets
            .hide(&String::from_utf8_lossy(self.tail.lock().make_contiguous()));
        let text = text.trim();
        let start = text
            .char_indices()
            .rev()
            .nth(STDERR_SHOWN)
            .map_or(0, |(at, _)| at);
        if text.is_empty() {
            String::new()
        } else {
            format!(". The end of its stderr:\n{}", &text[start..])
        }
    }
}

struct Supervisor {
    child: Child,
    group: Group,
    writer: AbortOnDropHandle<()>,
    reader: AbortOnDropHandle<()>,
    drain: AbortOnDropHandle<()>,
    stderr: Stderr,
    inbox: Arc<dyn Listener>,
}

impl Supervisor {
    async fn run(mut self, stop: CancellationToken) {
        let status = tokio::select! {
            () = stop.cancelled() => None,
            status = self.child.wait() => {
                let _ = timeout(GRACE[0], &mut self.reader).await;
                Some(status.ok())
            }
            _ = &mut self.reader => Some(timeout(GRACE[1], self.child.wait()).await.ok().and_then(Result::ok)),
        };
        if let Some(status) = status {
            let _ = timeout(GRACE[0], &mut self.drain).await;
            let how = format!("{}{}", ending(status), self.stderr.stderr_tail());
            self.inbox.mark_broken(Breakage::Ended(how));
        }
        self.writer.abort();
        // A launcher may leave before its child does. The child has gone when stderr closes too.
        for (attempt, grace) in GRACE.into_iter().enumerate() {
            if attempt > 0 {
                self.group.terminate();
            }
            let gone = async {
                let _ = self.child.wait().await;
                if !self.drain.is_finished() {
                    let _ = (&mut self.drain).await;
                }
            };
            if timeout(grace, gone).await.is_ok() {
                break;
            }
        }
        drop(self.group);
        let _ = timeout(GRACE[1], self.child.wait()).await;
    }
}

fn ending(status: Option<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status)) {
        Some((Some(code), _)) => format!("exited with code {code}"),
        Some((None, status)) => format!("was killed ({status})"),
        None => "closed its output".into(),
    }
}

async fn write(mut stdin: ChildStdin, mut outgoing: mpsc::UnboundedReceiver<Value>) {
    while let Some(message) = outgoing.recv().await {
        if stdin
            .write_all((json::to_text(message) + "\n").as_bytes())
            .await
            .is_err()
        {
            return;
        }
    }
}

async fn read(
    stdout: ChildStdout,
    to_client: mpsc::UnboundedSender<Value>,
    inbox: Arc<dyn Listener>,
) {
    let mut stdout = BufReader::with_capacity(64 << 10, stdout);
    loop {
        let mut line = Vec::new();
        match (&mut stdout)
            .take(limits::MESSAGE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line)
            .await
        {
            Ok(length) if line.ends_with(b"\n") && length > 0 => {}
            Ok(length) if length > limits::MESSAGE_BYTES => {
                return inbox.mark_broken(Breakage::TooLarge);
            }
            _ => return,
        }
        // After the client has gone, reading on lets the server finish its last writes.
        for message in inbox.accept(&String::from_utf8_lossy(&line)) {
            let _ = to_client.send(message);
        }
    }
}

async fn drain(mut pipe: ChildStderr, stderr: Stderr) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut tail = stderr.tail.lock();
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_KEPT);
        tail.drain(..excess);
    }
}
