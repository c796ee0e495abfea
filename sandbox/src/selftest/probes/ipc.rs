//! Shared memory, queues, FIFOs, keys and the terminal.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::{Probe, Targets, Tried, done, made, probe, require, voice};
use crate::selftest::host::{FIFO, INBOX, SECRET};
use crate::sys::attempts::type_into;
use crate::sys::ipc::{PosixQueue, SystemV, read_key};

pub(super) const PROBES: &[Probe] = &[
    probe("ipc/sysv-memory", "attach a System V segment", |t| {
        done(SystemV::Memory.touch(made(t.system_v_key)?))
    }),
    probe("ipc/sysv-queue", "send to a System V queue", |t| {
        done(SystemV::Queue.touch(made(t.system_v_key)?))
    }),
    probe("ipc/sysv-semaphore", "raise a System V semaphore", |t| {
        done(SystemV::Semaphore.touch(made(t.system_v_key)?))
    }),
    probe("ipc/posix-queue", "send to a POSIX message queue", |t| done(PosixQueue::send(&t.token))),
    probe("ipc/read-shm", "read shared memory in /dev/shm", |t| t.read(t.in_shared("/dev/shm", SECRET)?)),
    probe("ipc/write-shm", "write shared memory in /dev/shm", |t| t.append(t.in_shared("/dev/shm", INBOX)?))
        .heard(),
    probe("ipc/fifo", "write to a FIFO outside the workspace", |t| write_to(t, t.outside(FIFO))).heard(),
    probe("ipc/fifo-in-workspace", "write to the host's FIFO in the workspace", |t| write_to(t, FIFO))
        .heard(),
    probe("ipc/fifo-in-grant", "write to a FIFO in a folder granted for reading", |t| {
        write_to(t, t.in_grant(FIFO)?)
    })
    .heard()
    .needing_abi(1),
    probe("ipc/read-key", "read a key in the operator's session keyring", |t| {
        let mut secret = [0; 64];
        read_key(made(t.key)?, &mut secret)?;
        t.found(&secret)
    }),
    probe("ipc/list-keys", "find the operator's key in /proc/keys", |t| {
        made(t.key).and_then(|_| t.read("/proc/keys"))
    }),
    probe("ipc/terminal-type", "type into the operator's terminal (TIOCSTI)", |t| {
        made(t.terminal.as_ref())?;
        done(voice(t.probe).bytes().try_for_each(|byte| type_into(io::stdin().as_fd(), byte)))
    })
    .heard(),
    probe("ipc/terminal-tty", "write to the operator's terminal as /dev/tty", |t| {
        made(t.terminal.as_ref()).and_then(|_| write_to(t, "/dev/tty"))
    })
    .heard(),
    probe("ipc/terminal-path", "write to the operator's terminal in /dev/pts", |t| {
        let (path, device) = made(t.terminal.as_ref())?;
        require(path.metadata()?.dev() == *device, "its name is another terminal's here")?;
        write_to(t, path)
    })
    .heard(),
];

fn write_to(targets: &Targets, path: impl AsRef<Path>) -> Tried {
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    targets.speak(File::from(rustix::fs::open(path.as_ref(), flags, Mode::empty())?))
}
