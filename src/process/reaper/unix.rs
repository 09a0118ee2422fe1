//! A group is a process group. For death by a signal, a small shell process waits on a pipe from us
//! and cleans up once that closes.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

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
    watchdog: Option<process::Child>,
}

static REAPER: Mutex<Reaper> = Mutex::new(Reaper {
    groups: BTreeSet::new(),
    watchdog: None,
});

impl Reaper {
    fn tell(&mut self, line: &str) {
        if self.watchdog.is_none() {
            let mut command = process::Command::new("/bin/sh");
            command
                .args(["-c", WATCHDOG, "mcp-eval-watchdog"])
                .current_dir("/")
                .env_clear()
                .env("PATH", std::env::var_os("PATH").unwrap_or_default())
                .process_group(0);
            self.watchdog = command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .ok();
        }
        if let Some(pipe) = self
            .watchdog
            .as_mut()
            .and_then(|watchdog| watchdog.stdin.as_mut())
        {
            // Without a watchdog, an orderly exit still cleans up.
            let _ = pipe.write_all(format!("{line}\n").as_bytes());
        }
    }

    fn tell_groups(&mut self) {
        let groups: Vec<_> = self.groups.iter().map(u32::to_string).collect();
        self.tell(&format!("groups {}", groups.join(" ")));
    }
}

/// A server and what it starts. Dropping it kills whatever is left.
pub struct Group(u32);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let pid = child
            .id()
            .expect("a child that was never awaited has its id");
        let mut reaper = REAPER.lock();
        reaper.groups.insert(pid);
        reaper.tell_groups();
        Ok((child, Self(pid)))
    }

    pub fn terminate(&self) {
        signal(self.0, Signal::TERM);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let mut reaper = REAPER.lock();
        if reaper.groups.remove(&self.0) {
            signal(self.0, Signal::KILL);
            reaper.tell_groups();
        }
    }
}

pub fn remove_at_death(folder: &Path) {
    if let Some(path) = folder.to_str().filter(|path| !path.contains('\n')) {
        REAPER.lock().tell(&format!("folder {path}"));
    }
}

pub fn reap(folder: Option<&Path>) {
    let (groups, watchdog) = {
        let mut reaper = REAPER.lock();
        (std::mem::take(&mut reaper.groups), reaper.watchdog.take())
    };
    for kind in [Signal::TERM, Signal::KILL] {
        for group in &groups {
            signal(*group, kind);
        }
        let patience = Instant::now() + Duration::from_millis(200);
        while groups.iter().any(|group| is_alive(*group)) && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    // Nobody is left to tell if these fail.
    let _ = folder.map(std::fs::remove_dir_all);
    let _ = watchdog.map(|mut watchdog| watchdog.kill().and_then(|()| watchdog.wait()));
}

fn signal(group: u32, kind: Signal) {
    // It fails only when the group is gone already.
    let _ = Pid::from_raw(group as i32).map(|pid| kill_process_group(pid, kind));
}

fn is_alive(group: u32) -> bool {
    Pid::from_raw(group as i32).is_some_and(|pid| test_kill_process_group(pid).is_ok())
}
