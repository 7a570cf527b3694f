//! Runs a command that may never end.
//!
//! It stays in our process group, so that Ctrl-C reaches it too.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// A command that prints more is taken to be in a loop, before it fills the disk.
pub const MAX_PRINTED_MIB: u64 = 64;
/// How much of what it printed is read, and how many lines are shown from each end of that.
const SHOWN_BYTES: u64 = 1 << 20;
const SHOWN_LINES: usize = 15;

pub enum End {
    Exited(ExitStatus),
    TimedOut,
    PrintedTooMuch,
}

/// What it prints goes to the file `log`: a pipe would be held open by whatever it leaves running.
pub fn run(words: &[OsString], log: &Path, timeout: Duration) -> io::Result<End> {
    let log = File::create(log)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
    let start = Instant::now();
    let end = loop {
        if let Some(status) = child.try_wait()? {
            return Ok(End::Exited(status));
        } else if start.elapsed() > timeout {
            break End::TimedOut;
        } else if log.metadata().is_ok_and(|log| log.len() > MAX_PRINTED_MIB << 20) {
            break End::PrintedTooMuch;
        }
        let pause =
            (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(20));
        std::thread::sleep(pause);
    };
    kill(&mut child)?;
    child.wait().map(|_| end)
}

/// A wrapper script is seldom the process that hangs, so its descendants go too.
#[cfg(target_os = "linux")]
fn kill(child: &mut Child) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};

    let with_parent = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let parent = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        Some((pid, Pid::from_raw(parent.parse().ok()?)?))
    };
    let all: Vec<_> =
        std::fs::read_dir("/proc").into_iter().flatten().filter_map(with_parent).collect();
    let mut parents = vec![Pid::from_child(child)];
    child.kill()?;
    while let Some(parent) = parents.pop() {
        for &(pid, _) in all.iter().filter(|(_, its_parent)| *its_parent == parent) {
            // It may have ended by itself since.
            let _ = kill_process(pid, Signal::KILL);
            parents.push(pid);
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn kill(child: &mut Child) -> io::Result<()> {
    child.kill()
}

/// The first and the last lines of a log, indented. A compiler's cause is at one end or the other.
pub fn excerpt(log: &Path) -> String {
    let mut bytes = vec![];
    // A log that the command has deleted has nothing to show.
    let _ = File::open(log).and_then(|log| log.take(SHOWN_BYTES).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let text = anstream::adapter::strip_str(&text).to_string();
    let mut lines: Vec<_> = text.trim_end().lines().collect();
    if lines.len() > 2 * SHOWN_LINES {
        lines.splice(SHOWN_LINES..lines.len() - SHOWN_LINES, ["..."]);
    }
    lines.iter().map(|line| format!("\n  {line:.400}")).collect()
}
