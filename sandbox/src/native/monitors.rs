//! Starts rooms' monitors, ahead of time where that is possible.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Mutex, PoisonError};

use super::channel::Channel;
use crate::sys;

/// A monitor that waits for its plan. It ends if its channels are closed first.
pub(super) struct Monitor {
    pub(super) process: Child,
    /// Leads to the init that it will start.
    pub(super) init: Channel,
    pub(super) lifeline: Channel,
}

static SPARE: Mutex<Option<Monitor>> = Mutex::new(None);

/// Says that a room will be needed, so that its monitor is loaded while the caller does other things.
pub fn prepare() {
    let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    if spare.is_none() {
        *spare = Monitor::start().ok();
    }
}

/// Ends the monitor that [`prepare`] started, if no room has taken it.
pub(crate) fn dismiss_spare() {
    if let Some(Monitor { mut process, init, .. }) = spare() {
        init.hang_up();
        let _ = process.wait();
    }
}

fn spare() -> Option<Monitor> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl Monitor {
    pub(super) fn take() -> io::Result<Self> {
        spare().map_or_else(Self::start, Ok)
    }

    pub(super) fn start() -> io::Result<Self> {
        let ((init, their_init), (lifeline, their_lifeline)) = (UnixStream::pair()?, UnixStream::pair()?);
        let process = std::process::Command::new("/proc/self/exe")
            .arg0(OsStr::from_bytes(sys::ROOM_ARGV0.to_bytes()))
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(their_init))
            .stdout(OwnedFd::from(their_lifeline))
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { process, init: Channel::new(init), lifeline: Channel::new(lifeline) })
    }
}
