//! The raw calls that the self-test's probes make. Each probe is a short-lived process, so a descriptor that
//! a call returns is left for its exit to close.

use std::ffi::{CStr, c_int, c_long};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use rustix::process::{Pid, WaitOptions, waitpid};

use super::check;

const F_SETSIG: c_int = 10;
const UFFD_USER_MODE_ONLY: c_int = 1;

fn done(result: c_long) -> io::Result<()> {
    check(result as c_int).map(drop)
}

/// A copy of a descriptor known only by number.
pub(crate) fn duplicate(fd: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the call fails for a number that is not open, and otherwise returns one that nothing else owns.
    unsafe { check(libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 0)).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// Fills `into` from another process's memory.
pub(crate) fn read_memory(process: Pid, address: usize, into: &mut [u8]) -> io::Result<()> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: ptr::without_provenance_mut(address), iov_len: into.len() };
    // SAFETY: the kernel writes only `into`, for its own length, and checks the remote range itself.
    done(unsafe { libc::process_vm_readv(process.as_raw_pid(), &local, 1, &remote, 1, 0) } as c_long)
}

/// Becomes a process's tracer, without stopping it.
pub(crate) fn trace(process: Pid) -> io::Result<()> {
    // SAFETY: PTRACE_SEIZE with no options uses neither pointer.
    done(unsafe { libc::syscall(libc::SYS_ptrace, libc::PTRACE_SEIZE, process.as_raw_pid(), 0usize, 0usize) })
}

/// Has the kernel send SIGURG, which is ignored by default, to `process` when `fd` becomes readable.
pub(crate) fn signal_on_input(fd: BorrowedFd, process: Pid) -> io::Result<()> {
    let settings =
        [(F_SETSIG, libc::SIGURG), (libc::F_SETOWN, process.as_raw_pid()), (libc::F_SETFL, libc::O_ASYNC)];
    for (request, value) in settings {
        // SAFETY: all three requests take an integer.
        check(unsafe { libc::fcntl(fd.as_raw_fd(), request, value) })?;
    }
    Ok(())
}

/// Puts a byte into a terminal's input.
pub(crate) fn type_into(terminal: BorrowedFd, byte: u8) -> io::Result<()> {
    // SAFETY: the kernel reads the one byte.
    check(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSTI, ptr::from_ref(&byte)) }).map(drop)
}

/// Moves this process into a new user namespace and, with `mounts`, a new mount namespace.
pub(crate) fn unshare_user(mounts: bool) -> io::Result<()> {
    // SAFETY: neither flag touches the descriptor table, and the kernel refuses a process with other threads.
    check(unsafe { libc::unshare(libc::CLONE_NEWUSER | if mounts { libc::CLONE_NEWNS } else { 0 }) })
        .map(drop)
}

/// Starts a child in a new user namespace, with `clone` or `clone3`. The child exits at once.
pub(crate) fn clone_user(newer_call: bool) -> io::Result<()> {
    let (flags, signal) = (libc::CLONE_NEWUSER as u64, libc::SIGCHLD as u64);
    // struct clone_args: flags, three pointers, exit signal, stack, its size, thread storage.
    let arguments = [flags, 0, 0, 0, signal, 0, 0, 0];
    // SAFETY: with no shared memory and no new stack this is `fork`, and the child only calls `_exit`.
    let child = unsafe {
        match newer_call {
            true => libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)),
            false => libc::syscall(libc::SYS_clone, flags | signal, 0usize, 0usize, 0usize, 0usize),
        }
    };
    let Some(child) = Pid::from_raw(check(child as c_int)?) else { super::exit(0) };
    Ok(waitpid(Some(child), WaitOptions::empty()).map(drop)?)
}

pub(crate) fn io_uring() -> io::Result<()> {
    let mut parameters = [0u64; 15];
    // SAFETY: `struct io_uring_params` has 120 bytes, as the array does.
    done(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr()) })
}

pub(crate) fn userfaultfd() -> io::Result<()> {
    // SAFETY: it takes no pointer, and no memory is registered with the result.
    done(unsafe { libc::syscall(libc::SYS_userfaultfd, UFFD_USER_MODE_ONLY) })
}

/// Opens a counter of this process's own time, switched off.
pub(crate) fn performance_counter() -> io::Result<()> {
    // The first version of struct perf_event_attr: a software event and the struct's size, then in the sixth
    // word `disabled`, `exclude_kernel` and `exclude_hv`.
    let mut event: [u64; 8] = [1 | 64 << 32, 0, 0, 0, 0, 1 | 1 << 5 | 1 << 6, 0, 0];
    // SAFETY: the struct states its own size, and the kernel writes at most that field.
    done(unsafe { libc::syscall(libc::SYS_perf_event_open, event.as_mut_ptr(), 0, -1, -1, 0usize) })
}

pub(crate) fn bpf_map() -> io::Result<()> {
    // BPF_MAP_CREATE's attributes: an array, the sizes of key and value, one entry.
    let map: [u32; 4] = [2, 4, 4, 1];
    // SAFETY: the kernel reads the size passed, which is the array's.
    done(unsafe { libc::syscall(libc::SYS_bpf, 0, map.as_ptr(), size_of_val(&map)) })
}

/// Makes a fanotify group that watches nothing.
pub(crate) fn fanotify() -> io::Result<()> {
    // SAFETY: it takes no pointer.
    done(unsafe { libc::syscall(libc::SYS_fanotify_init, libc::FAN_REPORT_FID, 0) })
}

pub(crate) fn secret_memory() -> io::Result<()> {
    // SAFETY: it takes no pointer.
    done(unsafe { libc::syscall(libc::SYS_memfd_secret, 0) })
}

/// Compares this process's address space with itself.
pub(crate) fn kcmp() -> io::Result<()> {
    let own = std::process::id();
    // SAFETY: KCMP_VM uses no pointer.
    done(unsafe { libc::syscall(libc::SYS_kcmp, own, own, 1, 0usize, 0usize) })
}

pub(crate) fn vmsplice(pipe: BorrowedFd) -> io::Result<()> {
    let byte = libc::iovec { iov_base: c"!".as_ptr().cast_mut().cast(), iov_len: 1 };
    // SAFETY: the pipe borrows one byte of a static. Given a pipe's reading end, the kernel would find the
    // page read-only and fail.
    done(unsafe { libc::vmsplice(pipe.as_raw_fd(), &byte, 1, libc::SPLICE_F_NONBLOCK) } as c_long)
}

/// Asks to move none of this process's pages.
pub(crate) fn move_pages() -> io::Result<()> {
    // SAFETY: with a count of zero, no array is used.
    done(unsafe { libc::syscall(libc::SYS_move_pages, 0, 0usize, 0usize, 0usize, 0usize, 0) })
}

/// Gives advice on none of a process's pages.
pub(crate) fn process_madvise(process: BorrowedFd) -> io::Result<()> {
    // SAFETY: with a count of zero, no array is used.
    done(unsafe {
        libc::syscall(libc::SYS_process_madvise, process.as_raw_fd(), 0usize, 0usize, libc::MADV_COLD, 0)
    })
}

/// Calls the clock's tuning interface, and sets nothing.
pub(crate) fn adjtimex() -> io::Result<()> {
    // SAFETY: the struct is plain integers, and with `modes` zero the kernel only fills it in.
    check(unsafe { libc::adjtimex(&mut std::mem::zeroed()) }).map(drop)
}

/// `struct file_handle`, with room for the largest.
pub(crate) struct FileHandle([u32; 34]);

impl FileHandle {
    pub(crate) fn of(path: &CStr) -> io::Result<Self> {
        let (mut handle, mut mount) = ([128; 34], 0);
        let (into, mount) = (handle.as_mut_ptr(), ptr::from_mut::<c_int>(&mut mount));
        // SAFETY: the first word tells the kernel that 128 bytes follow the two-word header, as they do.
        done(unsafe {
            libc::syscall(libc::SYS_name_to_handle_at, libc::AT_FDCWD, path.as_ptr(), into, mount, 0)
        })
        .map(|()| Self(handle))
    }

    /// Opens it for reading, on the working directory's file system.
    pub(crate) fn open(&self) -> io::Result<()> {
        // SAFETY: the kernel reads the length that it wrote into the header.
        done(unsafe { libc::syscall(libc::SYS_open_by_handle_at, libc::AT_FDCWD, self.0.as_ptr(), 0) })
    }
}

/// Reads none of this process's segment table.
#[cfg(target_arch = "x86_64")]
pub(crate) fn modify_ldt() -> io::Result<()> {
    // SAFETY: with a length of zero, the buffer is not used.
    done(unsafe { libc::syscall(libc::SYS_modify_ldt, 0, 0usize, 0usize) })
}

/// `getpid` through the 32-bit entry, whose numbers a careless filter does not know.
#[cfg(target_arch = "x86_64")]
pub(crate) fn getpid_as_i386() -> io::Result<()> {
    let mut result: i32 = 20;
    // SAFETY: call 20 takes no argument and touches no memory. Old kernels clear r8 to r11. A kernel without
    // this entry kills the process.
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") result, out("r8") _, out("r9") _, out("r10") _, out("r11") _)
    };
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(()) }
}
