//! Finds the files that have no name and live on because a process holds them: deleted files, `memfd`s and
//! shared memory.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};

use rustix::fs::{AtFlags, Dir, FileType, makedev, statat};

use super::census::{Proc, Process};
use super::unseen::Tally;

/// The kernel's memory for an open file, and for a mapping.
const DESCRIPTOR_BYTES: u64 = 512;
const MAPPING_BYTES: u64 = 256;
/// A guess at the buffers of a pipe or a socket, which `/proc` does not show.
const BUFFER_BYTES: u64 = 32 << 10;

/// Which files to count, by the device that they are on.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Only(u64),
    Except([u64; 2]),
}

pub(super) struct Holdings {
    wanted: Wanted,
    /// The folders of the processes that are yet to be read.
    waiting: Vec<String>,
    /// The process that is being read, and its list of descriptors.
    reading: Option<(String, Dir)>,
    /// Devices and inodes.
    seen: HashSet<(u64, u64)>,
}

impl Holdings {
    pub(super) fn new(wanted: Wanted, processes: Vec<Process>) -> Self {
        let waiting = processes.into_iter().filter(|process| !process.is_init());
        let waiting = waiting.filter_map(|process| process.folder).collect();
        Self { wanted, waiting, reading: None, seen: HashSet::new() }
    }

    /// Looks at one descriptor, or at one process's mappings. Returns false if there was none left.
    pub(super) fn step(&mut self, proc: &Proc, tally: &mut Tally) -> bool {
        let outcome = match self.reading.take() {
            Some((folder, mut list)) => match list.read() {
                Some(Ok(entry)) => {
                    let outcome =
                        self.descriptor(proc, &folder, &list, &entry.file_name().to_string_lossy(), tally);
                    self.reading = Some((folder, list));
                    outcome
                }
                _ => self.mappings(proc, &folder, tally),
            },
            None => {
                let Some(folder) = self.waiting.pop() else { return false };
                proc.list(&format!("{folder}/fd")).map(|list| self.reading = Some((folder, list)))
            }
        };
        // Either the process is closed to the monitor, or what it held may have moved to another.
        tally.is_partial |= outcome.is_err();
        true
    }

    fn descriptor(
        &mut self,
        proc: &Proc,
        folder: &str,
        list: &Dir,
        name: &str,
        tally: &mut Tally,
    ) -> io::Result<()> {
        if name.starts_with('.') {
            return Ok(());
        }
        let stat = statat(list.fd()?, name, AtFlags::empty())?;
        tally.in_kernel += DESCRIPTOR_BYTES;
        let mut is_new = || self.seen.insert((stat.st_dev, stat.st_ino));
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if stat.st_nlink == 0 && self.wanted.has(stat.st_dev) && is_new() => {
                tally.add_file(&stat);
                tally.measured.insert(stat.st_ino);
            }
            FileType::Fifo if is_new() => tally.in_kernel += BUFFER_BYTES,
            FileType::Socket if is_new() => {
                tally.in_kernel += BUFFER_BYTES;
                // Descriptors that wait in a socket hold their files, and no process lists them.
                let info = proc.read(&format!("{folder}/fdinfo/{name}"))?;
                let mut waiting = info.lines().filter_map(|line| line.strip_prefix("scm_fds:"));
                tally.is_partial |= waiting.any(|count| count.trim() != "0");
            }
            _ => {}
        }
        Ok(())
    }

    fn mappings(&self, proc: &Proc, folder: &str, tally: &mut Tally) -> io::Result<()> {
        for line in BufReader::with_capacity(1 << 16, proc.file(&format!("{folder}/maps"))?).split(b'\n') {
            tally.in_kernel += MAPPING_BYTES;
            if let Some(Mapping { inode, reach, .. }) =
                Mapping::parse(&line?).filter(|mapping| self.wanted.has(mapping.device))
            {
                let known = tally.mapped.entry(inode).or_default();
                *known = reach.max(*known);
            }
        }
        Ok(())
    }
}

impl Wanted {
    fn has(self, device: u64) -> bool {
        match self {
            Self::Only(wanted) => device == wanted,
            Self::Except(others) => !others.contains(&device),
        }
    }
}

/// A mapping of a file that has no name.
#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    device: u64,
    inode: u64,
    /// How far into the file the process could write through it.
    reach: u64,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let line = String::from_utf8_lossy(line.strip_suffix(b" (deleted)")?);
        let mut fields = line.split_whitespace();
        let mut field = || fields.next();
        let (range, rights, offset, device, inode) = (field()?, field()?, field()?, field()?, field()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
        let reach = hex(offset)?.saturating_add(hex(end)?.saturating_sub(hex(start)?));
        let device = makedev(hex(major)? as u32, hex(minor)? as u32);
        Some(Self {
            device,
            inode: inode.parse().ok()?,
            reach: if rights.ends_with('s') { reach } else { 0 },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_mapping_of_a_deleted_file_can_make_it_grow() {
        let mapping = |reach| Some(Mapping { device: makedev(254, 1), inode: 77, reach });
        assert_eq!(Mapping::parse(b"7000-9000 rw-s 00001000 fe:01 77   /a \xff (deleted)"), mapping(0x3000));
        assert_eq!(Mapping::parse(b"7000-9000 rw-p 00001000 fe:01 77   /a (deleted)"), mapping(0));
        assert_eq!(Mapping::parse(b"7000-9000 rw-s 00001000 fe:01 77   /a"), None);
    }
}
