//! Joins the operator's terminal to one of the room's own. The room never holds the operator's.

mod screen;

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Signal, getpid, kill_process};
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, Winsize, tcflush, tcgetattr, tcgetwinsize, tcsetattr,
    tcsetwinsize,
};
use signal_hook::SigId;

pub use self::screen::Screen;

/// Asks the terminal for its status. Replies come in order, so this one marks the end of any others.
const STATUS_QUERY: &[u8] = b"\x1b[5n";
const STATUS_REPLY: &[u8] = b"\x1b[0n";
const USUAL_SIZE: Winsize = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
const REPLY_WAIT: Duration = Duration::from_millis(500);

/// While it lives, the operator's terminal is raw, so that the room's terminal interprets Ctrl-C and the like.
pub(super) struct Terminal {
    pub(super) master: OwnedFd,
    saved: Option<Termios>,
    screen: Screen,
    resized: Arc<AtomicBool>,
    handler: SigId,
}

impl Terminal {
    /// Takes the two ends that init made. Also returns the command's three standard descriptors.
    pub(super) fn join(ends: Vec<OwnedFd>) -> io::Result<(Self, [OwnedFd; 3])> {
        let [master, slave] = sized(ends)?;
        let resized = Arc::new(AtomicBool::new(true));
        let handler = signal_hook::flag::register(libc::SIGWINCH, Arc::clone(&resized))?;
        let saved = tcgetattr(io::stdin()).ok();
        let terminal = Self { master, saved, screen: Screen::default(), resized, handler };
        if let Some(saved) = &terminal.saved {
            tcsetattr(&slave, OptionalActions::Now, saved)?;
        }
        terminal.copy_size();
        terminal.make_raw()?;
        Ok((terminal, [slave.try_clone()?, slave.try_clone()?, slave]))
    }

    /// Passes on a change of size, and returns the new rows and columns.
    pub(super) fn follow_size(&self) -> Option<(u16, u16)> {
        self.resized.swap(false, Ordering::Relaxed).then(|| self.copy_size())
    }

    /// Draws the command's output, less the sequences that could harm the operator's terminal.
    pub(super) fn show(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        out.write_all(&self.screen.filter(bytes)).and_then(|()| out.flush())
    }

    /// Stops examroom as Ctrl-Z would have, and returns when it is continued.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        self.hand_back();
        kill_process(getpid(), Signal::TSTP)?;
        self.resized.store(true, Ordering::Relaxed);
        self.make_raw()
    }

    fn copy_size(&self) -> (u16, u16) {
        let size = tcgetwinsize(io::stdin()).or_else(|_| tcgetwinsize(io::stdout())).unwrap_or(USUAL_SIZE);
        let _ = tcsetwinsize(&self.master, size);
        (size.ws_row, size.ws_col)
    }

    fn make_raw(&self) -> io::Result<()> {
        let Some(mut raw) = self.saved.clone() else { return Ok(()) };
        raw.make_raw();
        Ok(tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?)
    }

    /// Undoes the command's modes, and keeps the terminal's replies to it from reaching the operator's shell.
    fn hand_back(&mut self) {
        let asked = self.screen.expects_reply();
        let query = if asked && self.saved.is_some() { STATUS_QUERY } else { b"" };
        let mut out = io::stdout().lock();
        let _ = out.write_all(&[&self.screen.restore()[..], query].concat()).and_then(|()| out.flush());
        let Some(saved) = &self.saved else { return };
        if asked {
            swallow_replies();
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        }
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, saved);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.handler);
        self.hand_back();
    }
}

/// The master and the slave that init made, ready for use.
pub(super) fn sized(ends: Vec<OwnedFd>) -> io::Result<[OwnedFd; 2]> {
    let [master, slave] =
        <[OwnedFd; 2]>::try_from(ends).map_err(|_| io::Error::other("it has no terminal to give"))?;
    fcntl_setfl(&master, OFlags::NONBLOCK)?;
    tcsetwinsize(&master, USUAL_SIZE)?;
    Ok([master, slave])
}

fn swallow_replies() {
    let (stdin, deadline) = (io::stdin(), Instant::now() + REPLY_WAIT);
    let mut heard = Vec::new();
    while !heard.ends_with(STATUS_REPLY) {
        let left =
            deadline.checked_duration_since(Instant::now()).and_then(|left| Timespec::try_from(left).ok());
        let mut byte = [0];
        let ready = left.is_some() && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], left.as_ref()) == Ok(1);
        if !ready || rustix::io::read(&stdin, &mut byte) != Ok(1) {
            return;
        }
        heard.extend(byte);
    }
}
