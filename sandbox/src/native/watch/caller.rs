//! Reads from a thread of the room while it waits in a system call. Every read is bounded.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use crate::Process;
use crate::sys::notify;

/// What records call the room's first process.
pub(super) const INIT: &str = "init";
const PAGE: u64 = 4096;
const MAX_STRING_BYTES: usize = 4096;
const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENT_BYTES: usize = 32 << 10;

pub(super) struct Caller {
    /// The thread's folder in the host's `/proc`.
    proc: PathBuf,
    pub(super) thread: u32,
}

impl Caller {
    pub(super) fn new(thread: u32) -> Self {
        Self { proc: format!("/proc/{thread}").into(), thread }
    }

    /// Its process, and that process's id on the host.
    pub(super) fn process(&self) -> Option<(Process, i32)> {
        let mut status = Vec::with_capacity(PAGE as usize);
        File::open(self.proc.join("status")).ok()?.read_to_end(&mut status).ok()?;
        let status = String::from_utf8_lossy(&status);
        let mut ids = status.lines().find_map(|line| line.strip_prefix("NStgid:"))?.split_whitespace();
        let (on_host, in_room) = (ids.clone().next()?.parse().ok()?, ids.next_back()?.parse().ok()?);
        // Init's children are examroom itself until they start their program, and its path is the host's.
        let program = if status.starts_with("Name:\texamroom-init\n") && self.runs_examroom() {
            INIT.into()
        } else {
            fs::read_link(self.proc.join("exe")).unwrap_or_default().to_string_lossy().into_owned()
        };
        Some((Process { pid: in_room, program }, on_host))
    }

    /// Only root may look into init. Any program that the room starts is open to its operator.
    fn runs_examroom(&self) -> bool {
        let file = |link: &Path| link.metadata().map(|meta| (meta.dev(), meta.ino())).ok();
        let program = self.proc.join("exe");
        file(&program).is_none_or(|theirs| file("/proc/self/exe".as_ref()) == Some(theirs))
            || program.read_link().is_ok_and(|path| path.starts_with(crate::native::ENTRANCE))
    }

    /// As many of the bytes at `address` as can be read.
    pub(super) fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = notify::read_memory(self.thread, address, &mut bytes);
        bytes.truncate(read);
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
