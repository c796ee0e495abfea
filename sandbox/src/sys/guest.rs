//! What it takes to run examroom in a container.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::SingleThreaded;

/// This program's loader, unless it is static, and all of its libraries by the names that they were found under.
pub(crate) fn shared_objects() -> (Option<PathBuf>, Vec<PathBuf>) {
    type Found = Vec<(u64, PathBuf)>;
    extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the C library passes a valid entry, whose name is null or a string, and the pointer given below.
        let (info, found) = unsafe { (&*info, &mut *found.cast::<Found>()) };
        // SAFETY: as above.
        let name = unsafe { info.dlpi_name.as_ref().map(|name| CStr::from_ptr(name)) }.unwrap_or_default();
        found.push((info.dlpi_addr, OsStr::from_bytes(name.to_bytes()).into()));
        0
    }
    let mut found = Found::new();
    // SAFETY: `found` outlives the call, and `getauxval` takes only a number.
    let base = unsafe {
        libc::dl_iterate_phdr(Some(note), (&raw mut found).cast());
        libc::getauxval(libc::AT_BASE)
    };
    // The first is the program, and the kernel's own has no path.
    let found = Vec::from_iter(found.into_iter().skip(1).filter(|(_, path)| path.is_absolute()));
    let loader = found.iter().find(|(address, _)| *address == base).map(|(_, path)| path.clone());
    (loader, found.into_iter().map(|(_, path)| path).collect())
}

/// Who is at the other end. The id of a process outside this PID namespace is 0.
pub(crate) fn peer(stream: &UnixStream) -> libc::ucred {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes to `peer`, and none on failure.
    unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    peer
}

/// Forgets the variables that the engine set.
pub(crate) fn clear_environment(_: SingleThreaded) {
    // SAFETY: no other thread can be reading them.
    unsafe { libc::clearenv() };
}

/// As Rust does before `main`. It undoes this for the programs that it starts.
pub(crate) fn ignore_broken_pipes() {
    // SAFETY: SIG_IGN installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
}
