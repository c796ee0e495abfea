//! System V objects, POSIX message queues and keys, for the self-test.

use std::ffi::{CStr, CString, c_int, c_long};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use super::check;

const NEW: c_int = libc::IPC_CREAT | libc::IPC_EXCL | 0o600;

/// The kinds of System V object.
#[derive(Clone, Copy)]
pub(crate) enum SystemV {
    Memory,
    Queue,
    Semaphore,
}

impl SystemV {
    /// Makes an object. It fails if the key is taken, so the object is never another program's.
    pub(crate) fn create(self, key: c_int) -> io::Result<SystemVObject> {
        self.id(key, NEW).map(|id| SystemVObject(self, id))
    }

    /// Attaches the segment, sends to the queue or raises the semaphore.
    pub(crate) fn touch(self, key: c_int) -> io::Result<()> {
        let id = self.id(key, 0)?;
        // A message is its type and then its text.
        let message: [c_long; 2] = [1, 0];
        let mut raise = libc::sembuf { sem_num: 0, sem_op: 1, sem_flg: libc::IPC_NOWAIT as _ };
        // SAFETY: the kernel picks a free address for the segment, which is never read. The message holds the
        // one byte named, and `raise` is the one operation named.
        check(unsafe {
            match self {
                Self::Memory => {
                    -c_int::from(libc::shmat(id, ptr::null(), libc::SHM_RDONLY).addr() == usize::MAX)
                }
                Self::Queue => libc::msgsnd(id, message.as_ptr().cast(), 1, libc::IPC_NOWAIT),
                Self::Semaphore => libc::semop(id, &mut raise, 1),
            }
        })
        .map(drop)
    }

    fn id(self, key: c_int, flags: c_int) -> io::Result<c_int> {
        // SAFETY: these take no pointer.
        check(unsafe {
            match self {
                Self::Memory => libc::shmget(key, 1, flags),
                Self::Queue => libc::msgget(key, flags),
                Self::Semaphore => libc::semget(key, 1, flags),
            }
        })
    }
}

/// It is removed when dropped.
pub(crate) struct SystemVObject(SystemV, c_int);

impl Drop for SystemVObject {
    fn drop(&mut self) {
        // SAFETY: IPC_RMID uses no buffer.
        unsafe {
            match self.0 {
                SystemV::Memory => libc::shmctl(self.1, libc::IPC_RMID, ptr::null_mut()),
                SystemV::Queue => libc::msgctl(self.1, libc::IPC_RMID, ptr::null_mut()),
                SystemV::Semaphore => libc::semctl(self.1, 0, libc::IPC_RMID),
            }
        };
    }
}

/// A POSIX message queue with room for one byte. It is removed when dropped.
pub(crate) struct PosixQueue(CString);

impl PosixQueue {
    pub(crate) fn create(name: &str) -> io::Result<Self> {
        let name = CString::new(name)?;
        open_queue(&name, libc::O_CREAT | libc::O_EXCL).map(|_| Self(name))
    }

    pub(crate) fn send(name: &str) -> io::Result<()> {
        let queue = open_queue(&CString::new(name)?, libc::O_WRONLY | libc::O_NONBLOCK)?;
        // SAFETY: the kernel reads the one byte named, and a null time-out is none.
        let sent = unsafe {
            libc::syscall(libc::SYS_mq_timedsend, queue.as_raw_fd(), c"!".as_ptr(), 1usize, 0usize, 0usize)
        };
        check(sent as c_int).map(drop)
    }
}

impl Drop for PosixQueue {
    fn drop(&mut self) {
        // SAFETY: the name is a C string that outlives the call.
        unsafe { libc::syscall(libc::SYS_mq_unlink, self.0.as_ptr()) };
    }
}

fn open_queue(name: &CStr, flags: c_int) -> io::Result<OwnedFd> {
    // struct mq_attr: flags, most messages, largest message, current messages, padding.
    let size: [c_long; 8] = [0, 1, 1, 0, 0, 0, 0, 0];
    // SAFETY: the kernel only reads the name and the struct, and returns a descriptor that nothing else owns.
    unsafe {
        let queue = libc::syscall(libc::SYS_mq_open, name.as_ptr(), flags, 0o600, size.as_ptr());
        check(queue as c_int).map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Gives this thread, and what it starts, a session keyring that ends with them.
pub(crate) fn join_new_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    check(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) } as c_int)
        .map(drop)
}

/// Adds a key to the keyring with this `KEY_SPEC_*` id, and returns its serial number.
pub(crate) fn add_key(keyring: c_int, name: &str, secret: &[u8]) -> io::Result<c_int> {
    let name = CString::new(name)?;
    // SAFETY: the kernel only reads the two C strings, and `secret` for its own length.
    let serial = unsafe {
        libc::syscall(
            libc::SYS_add_key,
            c"user".as_ptr(),
            name.as_ptr(),
            secret.as_ptr(),
            secret.len(),
            keyring,
        )
    };
    check(serial as c_int)
}

/// Fills `into` with the start of a key.
pub(crate) fn read_key(serial: c_int, into: &mut [u8]) -> io::Result<()> {
    // SAFETY: the kernel writes at most the buffer's length.
    let read =
        unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_READ, serial, into.as_mut_ptr(), into.len()) };
    check(read as c_int).map(drop)
}
