//! The system calls that have no safe wrapper. All of the project's `unsafe` is here.

pub(crate) mod attempts;
mod guest;
pub(crate) mod ipc;
pub(crate) mod notify;

use std::ffi::{CStr, c_char, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::{io, mem, ptr};

use rustix::io::FdFlags;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use seccompiler::sock_filter;

pub(crate) use self::guest::{clear_environment, ignore_broken_pipes, peer, shared_objects};

/// The `argv[0]` under which examroom starts itself to become a room's monitor.
pub(crate) const ROOM_ARGV0: &CStr = c"examroom-room";
/// Likewise, to mount an overlay.
pub(crate) const MOUNTER_ARGV0: &CStr = c"examroom-mounter";
/// Likewise, to remove a site.
pub(crate) const SWEEPER_ARGV0: &CStr = c"examroom-sweeper";
/// The paths under which an engine starts it: as a gate, as a room's init, and as that of a room with its own kernel.
pub(crate) const GATE_ARGV0: &CStr = c"/run/examroom/.entrance/gate";
pub(crate) const GUEST_ARGV0: &CStr = c"/run/examroom/.entrance/init";
pub(crate) const COURIER_ARGV0: &CStr = c"/run/examroom/.entrance/courier";

/// Proof that this process has one thread. Only [`enter`] makes one, before `main` could start another,
/// and the code that it calls starts none.
#[derive(Clone, Copy)]
pub(crate) struct SingleThreaded(());

// Running ahead of `main` makes any program that links this crate able to start rooms, with no hook
// for its author to forget.
#[used]
#[unsafe(link_section = ".init_array")]
static ENTER: extern "C" fn() = enter;

unsafe extern "C" {
    static program_invocation_name: *const c_char;
}

extern "C" fn enter() {
    // SAFETY: glibc and musl point this at argv[0], or at an empty string, before constructors run.
    let name = unsafe { program_invocation_name.as_ref().map(|name| CStr::from_ptr(name)) };
    if name == Some(ROOM_ARGV0) {
        crate::native::monitor_main(SingleThreaded(()));
    } else if name == Some(MOUNTER_ARGV0) {
        crate::native::mounter_main(SingleThreaded(()));
    } else if name == Some(SWEEPER_ARGV0) {
        crate::site::sweeper_main(SingleThreaded(()));
    } else if name == Some(GATE_ARGV0) {
        crate::native::gate_main(SingleThreaded(()));
    } else if name == Some(GUEST_ARGV0) {
        crate::native::guest_main(SingleThreaded(()));
    } else if name == Some(COURIER_ARGV0) {
        crate::native::courier_main(SingleThreaded(()));
    }
}

/// Ends the process without running exit handlers, which a forked child shares with its parent.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` touches no memory of ours and does not return.
    unsafe { libc::_exit(status) }
}

/// Returns the child's id in the parent and `None` in the child.
pub(crate) fn fork(_: SingleThreaded) -> io::Result<Option<Pid>> {
    // SAFETY: with one thread, no lock can be held by a thread that the child lacks.
    check(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Moves this process into new namespaces.
pub(crate) fn unshare(_: SingleThreaded, flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the hazard is a descriptor table that other threads no longer share, and there are none.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Closes every descriptor above standard error. Call it before this process opens any of its own.
pub(crate) fn close_inherited(_: SingleThreaded) -> io::Result<()> {
    // SAFETY: `main` has not run and the monitor has opened nothing, so no Rust value owns one of these.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, c_int::MAX, 0) } as c_int).map(drop)
}

/// The flags of a descriptor known only by number, or `None` if it is not open.
pub(crate) fn descriptor_flags(fd: c_int) -> Option<FdFlags> {
    // SAFETY: F_GETFD reads a flag and fails for a number that is not open.
    check(unsafe { libc::fcntl(fd, libc::F_GETFD) }).ok().map(|flags| FdFlags::from_bits_retain(flags as u32))
}

/// Gives every signal its default action and unblocks it: both survive `execve`.
pub(crate) fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: SIG_DFL installs no handler. The call fails harmlessly for signals that cannot be set.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    // SAFETY: an all-zero sigset_t is the empty set, and it outlives the call.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
}

/// Whether this process ignores the signal.
pub(crate) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks SIGCHLD and returns a descriptor that is readable when it is pending.
pub(crate) fn child_signals() -> io::Result<OwnedFd> {
    // SAFETY: the set is initialised before use and outlives the calls; `signalfd` returns a new
    // descriptor that nothing else owns.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        check(libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut()))?;
        check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))
            .map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Makes `command` start with no signal blocked: in a session of its own, or else as the foreground job of
/// this session's terminal, which must be its standard input.
pub(crate) fn detach(command: &mut std::process::Command, as_job: bool) {
    // SAFETY: between fork and exec the closure makes only async-signal-safe calls, on a set that lives on
    // its stack, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            let mut signals = mem::zeroed();
            if as_job {
                // A background job that takes the terminal is stopped, unless it blocks this.
                libc::sigaddset(&mut signals, libc::SIGTTOU);
                libc::sigprocmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
                check(libc::setpgid(0, 0))?;
                check(libc::tcsetpgrp(0, libc::getpid()))?;
            } else {
                check(libc::setsid())?;
            }
            libc::sigemptyset(&mut signals);
            check(libc::sigprocmask(libc::SIG_SETMASK, &signals, ptr::null_mut())).map(drop)
        });
    }
}

/// Sends a signal to every process of this PID namespace but its init, which must be the caller.
pub(crate) fn signal_namespace(signal: c_int) {
    if rustix::process::getpid().is_init() {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(-1, signal) };
    }
}

/// Kills every process of this PID namespace but its init and the caller. It must hold only one room.
pub(crate) fn kill_room_mates() {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(-1, libc::SIGKILL) };
}

/// Whether two processes have one address space. False too if the kernel will not say.
pub(crate) fn shares_memory(one: u32, other: u32) -> bool {
    const KCMP_VM: c_int = 1;
    // SAFETY: for this comparison, `kcmp` takes only numbers.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0 }
}

/// Sets `MOUNT_ATTR_*` flags on a mount, optionally on those below it too, and makes it private.
pub(crate) fn set_mount_flags(mount: BorrowedFd, flags: u64, recursive: bool) -> io::Result<()> {
    mount_setattr(mount, [flags, 0, libc::MS_PRIVATE, 0], recursive)
}

/// Shows a detached mount's files under the ids that `namespace` maps their owners to.
pub(crate) fn map_mount_ids(mount: BorrowedFd, namespace: BorrowedFd) -> io::Result<()> {
    mount_setattr(mount, [libc::MOUNT_ATTR_IDMAP, 0, 0, namespace.as_raw_fd() as u64], false)
}

fn mount_setattr(mount: BorrowedFd, attr: [u64; 4], recursive: bool) -> io::Result<()> {
    let at = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: `struct mount_attr` is four u64s (set, clear, propagation, userns_fd), which the kernel
    // only reads, and the size passed is the array's.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            at,
            attr.as_ptr(),
            size_of_val(&attr),
        )
    };
    check(result as c_int).map(drop)
}

/// Attaches a classic BPF program to a socket.
pub(crate) fn filter_socket(socket: BorrowedFd, program: &[sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    let (value, size) = (ptr::from_ref(&program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: seccompiler's `sock_filter` is `repr(C)` with the kernel's layout, and the kernel copies
    // `len` of them without writing.
    check(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, value, size)
    })
    .map(drop)
}

/// Makes a raw IPv6 socket report each datagram's destination.
pub(crate) fn report_ipv6_destination(socket: BorrowedFd) -> io::Result<()> {
    let on: c_int = 1;
    let (value, size) = (ptr::from_ref(&on).cast(), size_of_val(&on) as libc::socklen_t);
    // SAFETY: the option's value is one int, which outlives the call.
    check(unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO, value, size)
    })
    .map(drop)
}

/// The version of Landlock's interface, as the kernel itself reports it.
pub(crate) fn landlock_abi() -> io::Result<c_int> {
    // SAFETY: with LANDLOCK_CREATE_RULESET_VERSION, the pointer must be null and is not used.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) } as c_int)
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
