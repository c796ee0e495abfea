//! Seccomp user notification, which seccompiler does not offer. See seccomp_unotify(2).

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use libc::{seccomp_notif, seccomp_notif_resp};
use seccompiler::sock_filter;

use super::check;

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, of Linux 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// Installs a filter on this process, and returns the descriptor on which its notifications arrive.
pub(crate) fn install(program: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // Once a call is being looked at, a signal no longer makes it fail with EINTR.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: seccompiler's `sock_filter` has the kernel's layout, and the kernel copies `len` of them. The
    // result is a new descriptor that nothing else owns.
    unsafe {
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, ptr::from_ref(&program));
        check(listener as libc::c_int).map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Has the kernel switch straight between a caller and the watcher, which is several times quicker.
pub(crate) fn wake_synchronously(listener: BorrowedFd) {
    // SAFETY: the argument is a value, not a pointer. An older kernel refuses it, which is harmless.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

/// Takes the next call. Its caller waits for [`answer`].
pub(crate) fn receive(listener: BorrowedFd) -> io::Result<seccomp_notif> {
    // SAFETY: the struct is plain integers, the kernel demands that it start zeroed, and the request's
    // number encodes its size.
    unsafe {
        let mut call: seccomp_notif = mem::zeroed();
        check(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, ptr::from_mut(&mut call)))
            .map(|_| call)
    }
}

/// Fails the call with `errno`, or lets it go on. An error means that the caller is gone, so that whatever
/// was read under its process id may have been another's.
pub(crate) fn answer(listener: BorrowedFd, id: u64, errno: Option<i32>) -> io::Result<()> {
    let flags = if errno.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 };
    let reply = seccomp_notif_resp { id, val: 0, error: -errno.unwrap_or(0), flags };
    // SAFETY: the kernel only reads the struct, whose size the request's number encodes.
    check(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, ptr::from_ref(&reply)) })
        .map(drop)
}

/// Whether the call's process still waits, and so still has its id.
pub(crate) fn is_waiting(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the kernel only reads the id.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, ptr::from_ref(&id)) == 0 }
}

/// Copies from a waiting thread, and returns how many bytes could be read. Unlike `/proc/PID/mem`, this
/// works on a process that has made itself undumpable.
pub(crate) fn read_memory(thread: u32, address: u64, into: &mut [u8]) -> usize {
    let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
    // SAFETY: the kernel writes at most `into.len()` bytes to `into`, and checks the other address itself.
    usize::try_from(unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) }).unwrap_or(0)
}
