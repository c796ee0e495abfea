//! Reads from a thread of the room while it waits in a system call. Every read is bounded.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use crate::Process;

const PAGE: u64 = 4096;
const MAX_STRING_BYTES: usize = 4096;
const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 32 << 10;

pub(super) struct Caller {
    /// The thread's folder in the host's `/proc`.
    proc: PathBuf,
    memory: OnceCell<Option<File>>,
}

impl Caller {
    pub(super) fn new(thread: u32) -> Self {
        Self { proc: format!("/proc/{thread}").into(), memory: OnceCell::new() }
    }

    /// Its process, and that process's id on the host.
    pub(super) fn process(&self) -> Option<(Process, i32)> {
        let status = fs::read(self.proc.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let mut ids = status.lines().find_map(|line| line.strip_prefix("NStgid:"))?.split_whitespace();
        let (on_host, in_room) = (ids.next()?.parse().ok()?, ids.next_back()?.parse().ok()?);
        // Init's children are examroom itself until they start their program, and its path is the host's.
        let is_ours = status.starts_with("Name:\texamroom-init\n");
        let program = if is_ours {
            "init".into()
        } else {
            fs::read_link(self.proc.join("exe")).ok()?.to_string_lossy().into_owned()
        };
        Some((Process { pid: in_room, program }, on_host))
    }

    /// As many of the bytes at `address` as can be read.
    pub(super) fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let memory = self.memory.get_or_init(|| File::open(self.proc.join("mem")).ok());
        let mut bytes = vec![0; length];
        let read = memory.as_ref().and_then(|memory| memory.read_at(&mut bytes, address).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    pub(super) fn string(&self, mut address: u64) -> OsString {
        let mut text = Vec::new();
        while text.len() < MAX_STRING_BYTES {
            // Most strings are short, and the next page may not be mapped.
            let chunk = self.bytes(
                address,
                (PAGE - address % PAGE).min(if text.is_empty() { 256 } else { PAGE }) as usize,
            );
            let length = chunk.iter().position(|byte| *byte == 0);
            text.extend(&chunk[..length.unwrap_or(chunk.len())]);
            if length.is_some() || chunk.is_empty() {
                break;
            }
            address = address.wrapping_add(chunk.len() as u64);
        }
        text.truncate(MAX_STRING_BYTES);
        OsString::from_vec(text)
    }

    /// A null-terminated array of strings, such as `argv`.
    pub(super) fn strings(&self, address: u64) -> Vec<String> {
        let pointers = self.bytes(address, MAX_ARGUMENTS * 8);
        let pointers = pointers
            .as_chunks()
            .0
            .iter()
            .map(|pointer| u64::from_ne_bytes(*pointer))
            .take_while(|pointer| *pointer != 0);
        let mut total = 0;
        let strings = pointers.map(|pointer| self.string(pointer).to_string_lossy().into_owned());
        let fits = |text: &String| {
            total += text.len();
            total <= MAX_ARGUMENT_BYTES
        };
        strings.take_while(fits).collect()
    }

    /// The path in the room that a call's folder descriptor and path argument stand for.
    pub(super) fn path(&self, folder: u64, address: u64) -> PathBuf {
        let path = PathBuf::from(self.string(address));
        if path.is_absolute() { path } else { self.folder(folder as i32).join(path) }
    }

    pub(super) fn folder(&self, descriptor: i32) -> PathBuf {
        let link = if descriptor == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{descriptor}") };
        fs::read_link(self.proc.join(link)).unwrap_or_default()
    }

    /// A handle on a path of the room, found as the room would find it. Nothing is opened for reading.
    pub(super) fn find(&self, path: &Path) -> Result<OwnedFd, rustix::io::Errno> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let root = open(self.proc.join("root"), flags, Mode::empty())?;
        openat2(root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS)
    }
}

/// The path without `.` and `..`, going by its spelling alone.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidied.pop()),
            Component::CurDir => {}
            _ => tidied.push(part),
        }
    }
    tidied
}
