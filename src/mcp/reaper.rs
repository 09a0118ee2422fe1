//! Sees to it that no server process and no sandbox outlives us.
//!
//! Each server leads its own process group, so that whatever a launcher such as npx starts is
//! stopped with it. [`reap_all`] covers an orderly exit. For death by a signal, when no code of ours
//! runs, a small shell process waits on a pipe from us and cleans up once that closes.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[cfg(unix)]
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
while read -r kind rest; do
  case $kind in groups) groups=$rest ;; folder) folder=$rest ;; esac
done
for group in $groups; do kill -TERM -$group; done
[ -z "$groups" ] || sleep 0.2
for group in $groups; do kill -KILL -$group; done
[ -z "$folder" ] || rm -rf -- "$folder"
"#;

struct Reaper {
    groups: BTreeSet<u32>,
    folder: Option<PathBuf>,
    watchdog: Option<Child>,
}

static REAPER: Mutex<Reaper> = Mutex::new(Reaper { groups: BTreeSet::new(), folder: None, watchdog: None });

pub const FOLDER_PREFIX: &str = "mcp-eval-sandboxes-";

impl Reaper {
    fn tell(&mut self, line: &str) {
        #[cfg(unix)]
        if self.watchdog.is_none() {
            let mut command = Command::new("/bin/sh");
            command
                .args(["-c", WATCHDOG, "mcp-eval-watchdog"])
                .current_dir("/")
                .env_clear()
                .env("PATH", std::env::var_os("PATH").unwrap_or_default());
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
            self.watchdog =
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        }
        if let Some(pipe) = self.watchdog.as_mut().and_then(|watchdog| watchdog.stdin.as_mut()) {
            // Without a watchdog, an orderly exit still cleans up.
            let _ = pipe.write_all(format!("{line}\n").as_bytes());
        }
    }

    fn tell_groups(&mut self) {
        let groups: Vec<_> = self.groups.iter().map(u32::to_string).collect();
        self.tell(&format!("groups {}", groups.join(" ")));
    }
}

/// A server's process group. Dropping it kills whatever is left of the group.
pub struct Group(u32);

impl Group {
    pub fn led_by(pid: u32) -> Self {
        let mut reaper = REAPER.lock();
        reaper.groups.insert(pid);
        reaper.tell_groups();
        Self(pid)
    }

    pub fn terminate(&self) {
        signal(self.0, false);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let mut reaper = REAPER.lock();
        if reaper.groups.remove(&self.0) {
            signal(self.0, true);
            reaper.tell_groups();
        }
    }
}

/// The folder that holds this process's sandboxes.
pub fn folder() -> std::io::Result<PathBuf> {
    let mut reaper = REAPER.lock();
    if let Some(folder) = &reaper.folder {
        return Ok(folder.clone());
    }
    let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir()?.keep();
    // Servers compare resolved paths, and macOS's temporary folder is behind a link.
    let folder = if cfg!(unix) { folder.canonicalize()? } else { folder };
    if let Some(path) = folder.to_str().filter(|path| !path.contains('\n')) {
        reaper.tell(&format!("folder {path}"));
    }
    Ok(reaper.folder.insert(folder).clone())
}

/// Stops every server and removes every sandbox before it returns. For the end of the process.
pub fn reap_all() {
    let (groups, folder, watchdog) = {
        let mut reaper = REAPER.lock();
        (std::mem::take(&mut reaper.groups), reaper.folder.take(), reaper.watchdog.take())
    };
    for forced in [false, true] {
        groups.iter().for_each(|group| signal(*group, forced));
        let patience = Instant::now() + Duration::from_millis(200);
        while groups.iter().any(|group| is_alive(*group)) && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    // Nobody is left to tell if these fail.
    let _ = folder.map(std::fs::remove_dir_all);
    let _ = watchdog.map(|mut watchdog| watchdog.kill().and_then(|()| watchdog.wait()));
}

#[cfg(unix)]
fn signal(group: u32, forced: bool) {
    use rustix::process::{Pid, Signal, kill_process_group};
    // It fails only when the group is gone already.
    let _ = Pid::from_raw(group as i32)
        .map(|pid| kill_process_group(pid, if forced { Signal::KILL } else { Signal::TERM }));
}

#[cfg(unix)]
fn is_alive(group: u32) -> bool {
    rustix::process::Pid::from_raw(group as i32)
        .is_some_and(|pid| rustix::process::test_kill_process_group(pid).is_ok())
}

#[cfg(not(unix))]
fn signal(group: u32, _forced: bool) {
    let _ = Command::new("taskkill")
        .args(["/T", "/F", "/PID", &group.to_string()])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
}

#[cfg(not(unix))]
fn is_alive(_group: u32) -> bool {
    false
}
