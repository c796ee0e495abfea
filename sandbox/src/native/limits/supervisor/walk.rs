//! Adds up the folders that a room writes, one entry at a time, while the room changes them.

use std::collections::HashSet;
use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, openat2, statat};
use rustix::io::Errno;

use super::unseen::Tally;

/// Each level holds a descriptor. Whatever lies deeper is not seen.
const MAX_DEPTH: usize = 500;

pub(super) struct Walk {
    /// The folders that are being listed, with those yet to start at the bottom.
    open: Vec<Dir>,
    /// The files with several names that have been counted.
    linked: HashSet<u64>,
}

impl Walk {
    pub(super) fn new(folders: &[File]) -> io::Result<Self> {
        let open = folders.iter().map(|folder| list(folder.as_fd(), c".")).collect::<Result<_, _>>()?;
        Ok(Self { open, linked: HashSet::new() })
    }

    /// Counts one entry. Returns false if there was none left.
    pub(super) fn step(&mut self, tally: &mut Tally) -> bool {
        let is_deepest = self.open.len() >= MAX_DEPTH;
        let Some(folder) = self.open.last_mut() else { return false };
        let entry = match folder.read() {
            Some(Ok(entry)) => entry,
            end => {
                tally.is_partial |= end.is_some();
                self.open.pop();
                return true;
            }
        };
        let name = entry.file_name();
        if name == c"." || name == c".." {
            return true;
        }
        let look = |folder: BorrowedFd| -> Result<(Stat, Option<Result<Dir, Errno>>), Errno> {
            let stat = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            let enter = || if is_deepest { Err(Errno::LOOP) } else { list(folder, name) };
            Ok((stat, FileType::from_raw_mode(stat.st_mode).is_dir().then(enter)))
        };
        match folder.fd().and_then(look) {
            Ok((stat, None)) if stat.st_nlink > 1 && !self.linked.insert(stat.st_ino) => tally.add_name(),
            Ok((stat, inside)) => {
                tally.add_file(&stat);
                // What is mounted in a container's root is counted apart, if it is the room's.
                tally.is_partial |= matches!(inside, Some(Err(error)) if error != Errno::XDEV);
                self.open.extend(inside.into_iter().flatten());
            }
            // It may have been renamed rather than removed.
            Err(_) => tally.is_partial = true,
        }
        true
    }
}

/// The monitor's capabilities in the room's namespace open the room's folders whatever their modes.
fn list(parent: BorrowedFd, name: &CStr) -> Result<Dir, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Dir::new(openat2(parent, name, flags, Mode::empty(), ResolveFlags::NO_XDEV)?)
}
