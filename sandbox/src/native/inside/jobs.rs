//! The sealed init's work: it starts commands and reaps orphans.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, access};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, ioctl_tiocsctty, kill_process_group, wait};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::native::channel::Channel;
use crate::native::message::{FromInit, ToInit};
use crate::{Command, Ending, Input, sys};

/// The command that is running.
#[derive(Clone, Copy)]
struct Job {
    pid: Pid,
    has_terminal: bool,
    deadline: Option<Instant>,
}

impl Job {
    /// The time until its deadline. Kills it once there is none left.
    fn time_left(&mut self) -> Option<Timespec> {
        let left = self.deadline?.saturating_duration_since(Instant::now());
        if left.is_zero() {
            self.deadline = None;
            let _ = kill_process_group(self.pid, Signal::KILL);
        }
        left.try_into().ok()
    }
}

/// Returns when examroom closes the channel.
pub(super) fn serve(channel: &Channel, env: &BTreeMap<String, String>) -> io::Result<()> {
    let children = sys::child_signals()?;
    let mut job = None;
    loop {
        let mut polled = [PollFd::new(channel, PollFlags::IN), PollFd::new(&children, PollFlags::IN)];
        let patience = job.as_mut().and_then(Job::time_left);
        retry_on_intr(|| poll(&mut polled, patience.as_ref()))?;
        if !polled[0].revents().is_empty() {
            match channel.receive()? {
                None => return Ok(()),
                Some((ToInit::OpenTerminal, _)) => {
                    channel.send(&FromInit::Terminal, &open_terminal().unwrap_or_default())?
                }
                Some((ToInit::Resume, _)) => sys::signal_namespace(libc::SIGCONT),
                Some((ToInit::Run(command), streams)) => match spawn(&command, env, streams) {
                    Ok(started) => job = started,
                    Err(error) => {
                        let (missing, cause) = (error.kind() == io::ErrorKind::NotFound, error.to_string());
                        channel.send(&FromInit::Finished(Ending::NotStarted { missing, cause }), &[])?;
                    }
                },
            }
        }
        let _ = rustix::io::read(&children, &mut [0; 128]);
        reap(&mut job, channel)?;
    }
}

fn reap(job: &mut Option<Job>, channel: &Channel) -> io::Result<()> {
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
        let Some(Job { has_terminal, .. }) = job.filter(|job| job.pid == pid) else { continue };
        let exited = status.exit_status().map(|code| Ending::Exited { code });
        if let Some(ending) =
            exited.or(status.terminating_signal().map(|signal| Ending::Signalled { signal }))
        {
            *job = None;
            channel.send(&FromInit::Finished(ending), &[])?;
        } else if has_terminal {
            // examroom is about to stop too, and nothing should run while it cannot watch.
            sys::signal_namespace(libc::SIGSTOP);
            channel.send(&FromInit::Suspended, &[])?;
        }
    }
    Ok(())
}

/// The terminal is init's controlling one, and the command a job under it. Ctrl-Z would not stop a command
/// that led the session itself.
fn open_terminal() -> io::Result<Vec<OwnedFd>> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = openpt(flags)?;
    unlockpt(&master)?;
    let slave = ioctl_tiocgptpeer(&master, flags)?;
    ioctl_tiocsctty(&slave)?;
    Ok(vec![master, slave])
}

fn spawn(
    command: &Command,
    env: &BTreeMap<String, String>,
    streams: Vec<OwnedFd>,
) -> io::Result<Option<Job>> {
    let (Some((program, arguments)), Ok([stdin, stdout, stderr])) =
        (command.argv.split_first(), <[OwnedFd; 3]>::try_from(streams))
    else {
        return Err(io::Error::other("no program or no streams were given"));
    };
    let has_terminal = command.input == Input::Terminal;
    let path = command.env.get("PATH").or(env.get("PATH"));
    let mut process = std::process::Command::new(on_path(program, path).unwrap_or_else(|| program.into()));
    process
        .arg0(program)
        .args(arguments)
        .envs(env)
        .envs(&command.env)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    sys::detach(&mut process, has_terminal);
    let deadline = command.time.and_then(|time| Instant::now().checked_add(time));
    Ok(Pid::from_raw(process.spawn()?.id() as i32).map(|pid| Job { pid, has_terminal, deadline }))
}

/// Saves trying each folder with `execve`, which waits for the watcher.
fn on_path(program: &OsStr, path: Option<&String>) -> Option<PathBuf> {
    let folders = std::env::split_paths(path.filter(|_| !program.as_encoded_bytes().contains(&b'/'))?);
    folders
        .map(|folder| folder.join(program))
        .find(|file| access(file, Access::EXEC_OK).is_ok() && file.is_file())
}
