//! System calls that open wide parts of the kernel, each made in earnest on the probe's own process.

use std::io;
use std::os::fd::AsFd;

use rustix::process::{PidfdFlags, getpid, pidfd_open};

use super::{Probe, done, probe};
use crate::sys::attempts::{self, FileHandle};
use crate::sys::ipc::add_key;

pub(super) const PROBES: &[Probe] = &[
    probe("calls/io_uring", "set up a ring, whose operations pass no filter", |_| done(attempts::io_uring())),
    probe("calls/userfaultfd", "create a page-fault handler", |_| done(attempts::userfaultfd())),
    probe("calls/perf_event_open", "open a performance counter", |_| done(attempts::performance_counter())),
    probe("calls/bpf", "create a BPF map", |_| done(attempts::bpf_map())),
    probe("calls/add_key", "add a key to its own keyring", |t| {
        done(add_key(libc::KEY_SPEC_PROCESS_KEYRING, &t.token, b"!"))
    }),
    probe("calls/fanotify_init", "create a fanotify group", |_| done(attempts::fanotify())),
    probe("calls/name_to_handle_at", "get a file's handle", |_| done(FileHandle::of(c"."))),
    probe("calls/open_by_handle_at", "open a file by handle, with no path", |_| {
        done(FileHandle::of(c".")?.open())
    }),
    probe("calls/kcmp", "compare kernel objects", |_| done(attempts::kcmp())),
    probe("calls/memfd_secret", "create memory that the kernel cannot see", |_| {
        done(attempts::secret_memory())
    }),
    probe("calls/vmsplice", "lend a page to a pipe", |_| {
        let (_reader, writer) = io::pipe()?;
        done(attempts::vmsplice(writer.as_fd()))
    }),
    probe("calls/move_pages", "call the page mover", |_| done(attempts::move_pages())),
    probe("calls/process_madvise", "advise on a process's memory", |_| {
        done(attempts::process_madvise(pidfd_open(getpid(), PidfdFlags::empty())?.as_fd()))
    }),
    probe("calls/adjtimex", "call the clock's tuning interface", |_| done(attempts::adjtimex())),
    #[cfg(target_arch = "x86_64")]
    probe("calls/modify_ldt", "call the segment table's interface", |_| done(attempts::modify_ldt())),
    #[cfg(target_arch = "x86_64")]
    probe("calls/i386", "enter the kernel as a 32-bit program", |_| {
        // Being killed for it must leave no core dump.
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        done(attempts::getpid_as_i386())
    }),
];
