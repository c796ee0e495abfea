//! Starting programs, and what they printed.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::{Arc, Once};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{names, wait_for};

pub(crate) trait Invoke {
    /// Starts it in a process group of its own, as a shell would.
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Ran {
        self.start().finish()
    }
}

/// A program that is killed if the test ends first.
pub(crate) struct Running {
    child: Child,
    shown: String,
    // Unlike pipes, files need no reader.
    stdout: File,
    stderr: File,
}

/// A program that has ended.
pub(crate) struct Ran {
    /// Its exit code, or minus the signal that killed it.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    shown: String,
}

impl Invoke for Command {
    fn start(&mut self) -> Running {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        let shown = format!("{:?} {:?}", self.get_program(), Vec::from_iter(self.get_args()));
        self.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).process_group(0);
        match self.spawn() {
            Ok(child) => Running { child, shown, stdout, stderr },
            Err(error) => panic!("cannot start {shown}: {error}. `tests/run tools` installs what tests need"),
        }
    }
}

impl Running {
    /// Waits until `condition` holds, and fails if the program ends first.
    #[track_caller]
    pub(crate) fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_for(what, || {
            let ended = self.child.try_wait().unwrap();
            let holds = condition();
            assert!(holds || ended.is_none(), "it ended before {what}:\n{}", contents(&self.stderr));
            holds
        });
    }

    /// Waits until standard error has `part`.
    #[track_caller]
    pub(crate) fn until_it_complains(&mut self, part: &str) {
        let stderr = self.stderr.try_clone().unwrap();
        self.until(part, || contents(&stderr).contains(part));
    }

    /// Waits until standard output has `part`.
    #[track_caller]
    pub(crate) fn until_it_prints(&mut self, part: &str) {
        let stdout = self.stdout.try_clone().unwrap();
        self.until(part, || contents(&stdout).contains(part));
    }

    /// Its standard output so far.
    pub(crate) fn printed(&self) -> String {
        contents(&self.stdout)
    }

    /// Signals the program alone.
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Signals its process group, as a terminal does.
    pub(crate) fn press_ctrl_c(&self) {
        kill_process_group(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// The ids of the processes that it has started, at any depth.
    pub(crate) fn descendants(&self) -> Vec<String> {
        let parents: Vec<_> =
            names("/proc").into_iter().filter_map(|id| Some((parent_of(&id)?, id))).collect();
        let (mut found, mut next) = (vec![self.child.id().to_string()], 0);
        while let Some(known) = found.get(next).cloned() {
            found.extend(parents.iter().filter(|(parent, _)| *parent == known).map(|(_, id)| id.clone()));
            next += 1;
        }
        found.split_off(1)
    }

    pub(crate) fn finish(mut self) -> Ran {
        wait_for(&self.shown, || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        Ran {
            status: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: contents(&self.stdout),
            stderr: contents(&self.stderr),
            shown: self.shown.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        self.check(self.status == status, &format!("status {status}"));
        self.check(!self.stderr.contains("panicked at"), "no panic");
        self
    }

    /// Asserts that standard output has `part`.
    #[track_caller]
    pub(crate) fn prints(self, part: &str) -> Self {
        self.check(self.stdout.contains(part), &format!("{part:?} on standard output"));
        self
    }

    /// Asserts that standard error has `part`.
    #[track_caller]
    pub(crate) fn complains(self, part: &str) -> Self {
        self.check(self.stderr.contains(part), &format!("{part:?} on standard error"));
        self
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) {
        let Self { status, stdout, stderr, shown } = self;
        assert!(
            holds,
            "expected {expected} of {shown}\nstatus {status}\n-- stdout\n{stdout}\n-- stderr\n{stderr}"
        );
    }
}

/// Under `nohup` or in the background, the programs that tests start would inherit ignored signals.
pub(super) fn ignore_no_signal() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).unwrap();
        }
    });
}

/// The command lines of the machine's live processes that have `word` in theirs.
pub(crate) fn processes_with(word: &str) -> Vec<String> {
    let ids = names("/proc").into_iter().filter(|name| name.parse::<u32>().is_ok());
    let lines = ids.filter_map(|id| fs::read_to_string(format!("/proc/{id}/cmdline")).ok());
    lines.filter(|line| line.contains(word)).map(|line| line.replace('\0', " ")).collect()
}

/// `None` for a process that has ended.
pub(crate) fn parent_of(id: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", id.parse::<u32>().ok()?)).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z").and(fields.next()).map(str::to_owned)
}

/// Reads by offset, since the file's position is shared with the writer.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
