//! Moves bytes between a command's pipes and examroom.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, OFlags, Uid, fchown, fcntl_setfl};
use rustix::io::{Errno, read, retry_on_intr, write};
use rustix::pipe::{PipeFlags, pipe_with};

use super::channel::Channel;
use super::terminal::{self, Terminal};
use crate::identity::Identity;
use crate::{Command, Error, Input, Output, Stream, interrupt};

const CHUNK: usize = 64 << 10;
/// The most that a pipe can be made to hold. Whatever follows was written after the command ended.
const MAX_QUEUED: u64 = 1 << 20;
/// How long an interrupt that another thread received can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// examroom's ends of one command's three pipes, or of its terminal.
pub(super) struct Relay {
    input: Option<OwnedFd>,
    unsent: Vec<u8>,
    /// Whether examroom's own input follows what is unsent.
    is_relayed: bool,
    outputs: [(Stream, Option<OwnedFd>); 2],
    buffer: Vec<u8>,
    overflowed: bool,
    terminal: Option<Terminal>,
}

/// Why pumping stopped.
pub(super) enum Stop {
    Reply,
    Interrupted,
    OutputLimit,
    Limit(crate::Limit),
}

impl Relay {
    /// Also returns the command's ends, in descriptor order.
    pub(super) fn on_pipes(command: &Command, identity: Identity) -> io::Result<(Self, [OwnedFd; 3])> {
        let pipe = || -> io::Result<_> {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            // Opening /dev/stdout checks the pipe's owner.
            if let Some(owner) = identity.owner() {
                fchown(&reader, Some(Uid::from_raw(owner.uid)), Some(Gid::from_raw(owner.gid)))?;
            }
            Ok((reader, writer))
        };
        let ((their_in, our_in), (our_out, their_out), (our_err, their_err)) = (pipe()?, pipe()?, pipe()?);
        for ours in [&our_in, &our_out, &our_err] {
            fcntl_setfl(ours, OFlags::NONBLOCK)?;
        }
        let (is_relayed, unsent) = (command.input == Input::Relayed, command.feed.clone());
        let input = (is_relayed || !unsent.is_empty()).then_some(our_in);
        let relay = Self { unsent, is_relayed, ..Self::new(input, our_out, Some(our_err), None) };
        Ok((relay, [their_in, their_out, their_err]))
    }

    pub(super) fn on_terminal(terminal: Terminal) -> io::Result<Self> {
        Ok(Self::new(Some(terminal.master.try_clone()?), terminal.master.try_clone()?, None, Some(terminal)))
    }

    /// Like [`Relay::on_pipes`], with the `ends` of a terminal for output.
    pub(super) fn unattended(
        command: &Command,
        identity: Identity,
        ends: Vec<OwnedFd>,
    ) -> io::Result<(Self, [OwnedFd; 3])> {
        let [master, slave] = terminal::sized(ends)?;
        let (relay, [input, ..]) = Self::on_pipes(command, identity)?;
        let outputs = [(Stream::Out, Some(master)), (Stream::Err, None)];
        Ok((Self { outputs, ..relay }, [input, slave.try_clone()?, slave]))
    }

    fn new(input: Option<OwnedFd>, out: OwnedFd, err: Option<OwnedFd>, terminal: Option<Terminal>) -> Self {
        let outputs = [(Stream::Out, Some(out)), (Stream::Err, err)];
        Self {
            input,
            unsent: Vec::new(),
            is_relayed: true,
            outputs,
            buffer: vec![0; CHUNK],
            overflowed: false,
            terminal,
        }
    }

    /// Follows the command into suspension, and returns when examroom is continued.
    pub(super) fn suspend(&mut self) -> io::Result<()> {
        self.terminal.as_mut().map_or(Ok(()), Terminal::suspend)
    }

    /// Copies in both directions until init has something to say. `allowance` is the output still allowed.
    pub(super) fn pump(
        &mut self,
        init: &Channel,
        output: &mut dyn Output,
        allowance: &mut u64,
    ) -> Result<Stop, Error> {
        let stdin = io::stdin();
        loop {
            if interrupt::requested() {
                return Ok(Stop::Interrupted);
            }
            if let Some(limit) = output.limit_reached() {
                return Ok(Stop::Limit(limit));
            }
            if let Some((rows, columns)) = self.terminal.as_ref().and_then(Terminal::follow_size) {
                output.resized(rows, columns).map_err(Error::Output)?;
            }
            let input = match &self.input {
                Some(pipe) if !self.unsent.is_empty() => Some((pipe.as_fd(), PollFlags::OUT)),
                Some(_) if may_read(&stdin) => Some((stdin.as_fd(), PollFlags::IN)),
                _ => None,
            };
            let readable =
                |index: usize| self.outputs[index].1.as_ref().map(|pipe| (pipe.as_fd(), PollFlags::IN));
            let [out, err, input, reply] =
                ready([readable(0), readable(1), input, Some((init.as_fd(), PollFlags::IN))])?;
            for (index, _) in [out, err].into_iter().enumerate().filter(|(_, ready)| *ready) {
                self.copy_out(index, output, allowance)?;
            }
            if self.overflowed {
                return Ok(Stop::OutputLimit);
            }
            if reply {
                return Ok(Stop::Reply);
            }
            if input {
                self.copy_in(stdin.as_fd());
            }
        }
    }

    /// Passes on what the pipes hold now, not waiting for processes that still have them open.
    /// Returns whether the output stayed within its allowance.
    pub(super) fn drain(&mut self, output: &mut dyn Output, allowance: &mut u64) -> Result<bool, Error> {
        for index in 0..self.outputs.len() {
            let mut drained = 0;
            while drained < MAX_QUEUED && !self.overflowed {
                match self.copy_out(index, output, allowance)? {
                    0 => break,
                    count => drained += count,
                }
            }
        }
        Ok(!self.overflowed)
    }

    /// Returns how many bytes there were.
    fn copy_out(&mut self, index: usize, output: &mut dyn Output, allowance: &mut u64) -> Result<u64, Error> {
        let (stream, slot) = &mut self.outputs[index];
        let Some(pipe) = slot else { return Ok(0) };
        let count = match retry_on_intr(|| read(&*pipe, &mut self.buffer[..])) {
            Err(Errno::AGAIN) => return Ok(0),
            Ok(0) | Err(_) => {
                *slot = None;
                return Ok(0);
            }
            Ok(count) => count as u64,
        };
        let allowed = count.min(*allowance);
        *allowance -= allowed;
        self.overflowed |= allowed < count;
        let bytes = &self.buffer[..allowed as usize];
        match output.receive(*stream, bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => *slot = None,
            other => other.map_err(Error::Output)?,
        }
        // A terminal that has hung up sends SIGHUP, which ends the run in good order.
        let _ = self.terminal.as_mut().map(|terminal| terminal.show(bytes));
        Ok(count)
    }

    fn copy_in(&mut self, stdin: BorrowedFd) {
        let Some(pipe) = &self.input else { return };
        let moved = if self.unsent.is_empty() {
            read(stdin, &mut self.buffer[..]).inspect(|count| self.unsent.extend(&self.buffer[..*count]))
        } else {
            write(pipe, &self.unsent).inspect(|count| drop(self.unsent.drain(..*count)))
        };
        let is_fed = self.unsent.is_empty() && !self.is_relayed;
        if is_fed || !matches!(moved, Ok(1..) | Err(Errno::AGAIN | Errno::INTR)) {
            // A terminal has no end to close, and takes Ctrl-D for it.
            let _ = self.terminal.as_ref().filter(|_| !stdin.is_terminal()).map(|_| write(pipe, b"\x04"));
            self.input = None;
        }
    }
}

/// A background job that reads its terminal is stopped.
fn may_read(stdin: &io::Stdin) -> bool {
    !stdin.is_terminal()
        || rustix::termios::tcgetpgrp(stdin).ok().is_none_or(|group| group == rustix::process::getpgrp())
}

fn ready<const N: usize>(wanted: [Option<(BorrowedFd, PollFlags)>; N]) -> Result<[bool; N], Error> {
    let mut polled: Vec<_> = wanted.iter().flatten().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
    match poll(&mut polled, Some(&TICK)) {
        Ok(_) | Err(Errno::INTR) => {}
        Err(error) => return Err(Error::Lost(error.into())),
    }
    let mut results = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(wanted.map(|entry| entry.is_some() && results.next() == Some(true)))
}
