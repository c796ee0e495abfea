//! Moves bytes between a command's pipes and examroom.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Gid, OFlags, Uid, fchown, fcntl_setfl};
use rustix::io::{Errno, ioctl_fionread, read, write};
use rustix::pipe::{PipeFlags, pipe_with};

use super::channel::Channel;
use crate::identity::Identity;
use crate::{Error, Input, Output, Stream, interrupt};

const CHUNK: usize = 64 << 10;
/// How long an interrupt that another thread received can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// examroom's ends of one command's three pipes.
pub(super) struct Relay {
    input: Option<OwnedFd>,
    unsent: Vec<u8>,
    outputs: [(Stream, Option<OwnedFd>); 2],
    buffer: Vec<u8>,
    overflowed: bool,
}

/// Why pumping stopped.
pub(super) enum Stop {
    Reply,
    Interrupted,
    OutputLimit,
}

impl Relay {
    /// Also returns the command's ends, in descriptor order.
    pub(super) fn new(input: Input, identity: Identity) -> io::Result<(Self, [OwnedFd; 3])> {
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
        let relay = Self {
            input: (input == Input::Relayed).then_some(our_in),
            unsent: Vec::new(),
            outputs: [(Stream::Out, Some(our_out)), (Stream::Err, Some(our_err))],
            buffer: vec![0; CHUNK],
            overflowed: false,
        };
        Ok((relay, [their_in, their_out, their_err]))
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
            let queued = self.outputs[index].1.as_ref().and_then(|pipe| ioctl_fionread(pipe).ok());
            for _ in 0..queued.unwrap_or(0).div_ceil(CHUNK as u64) {
                self.copy_out(index, output, allowance)?;
            }
        }
        Ok(!self.overflowed)
    }

    fn copy_out(&mut self, index: usize, output: &mut dyn Output, allowance: &mut u64) -> Result<(), Error> {
        let (stream, slot) = &mut self.outputs[index];
        let Some(pipe) = slot else { return Ok(()) };
        let count = match read(pipe, &mut self.buffer[..]) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Ok(0) | Err(_) => {
                *slot = None;
                return Ok(());
            }
            Ok(count) => count as u64,
        };
        let allowed = count.min(*allowance);
        *allowance -= allowed;
        self.overflowed |= allowed < count;
        match output.receive(*stream, &self.buffer[..allowed as usize]) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => *slot = None,
            other => other.map_err(Error::Output)?,
        }
        Ok(())
    }

    fn copy_in(&mut self, stdin: BorrowedFd) {
        let Some(pipe) = &self.input else { return };
        let moved = if self.unsent.is_empty() {
            read(stdin, &mut self.buffer[..]).inspect(|count| self.unsent.extend(&self.buffer[..*count]))
        } else {
            write(pipe, &self.unsent).inspect(|count| drop(self.unsent.drain(..*count)))
        };
        if !matches!(moved, Ok(1..) | Err(Errno::AGAIN | Errno::INTR)) {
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
