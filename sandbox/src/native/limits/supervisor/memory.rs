//! The memory that a room's processes have in use, without a cgroup to count it.
//!
//! Reserved address space is not counted, nor are pages of files, which the kernel can drop.

use std::collections::BTreeSet;
use std::io;

use super::census::{Census, Process, size_of_key};

/// A thread's stack and records in the kernel.
const THREAD_BYTES: u64 = 32 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct Pages {
    pub(super) private: u64,
    /// What the processes have touched of shared memory.
    pub(super) shared: u64,
}

impl Pages {
    /// An upper bound, in which a page counts once for each process that has it. It costs nothing more.
    pub(super) fn at_most(processes: &[Process]) -> Self {
        processes.iter().map(Self::resident).fold(Self::default(), Self::plus)
    }

    /// Each page once. The kernel walks every page table for this.
    pub(super) fn exactly(census: &Census, processes: &[Process], borrowers: &BTreeSet<u32>) -> Self {
        let share = |process: &Process| {
            let path = format!("{}/smaps_rollup", process.folder.as_ref()?);
            let text = match census.proc().read(&path) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    return Some(Self::resident(process));
                }
                other => other.ok()?,
            };
            let size = |key| size_of_key(&text, key).unwrap_or(0);
            Some(Self {
                private: size("Pss_Anon") + size("SwapPss") + in_kernel(process),
                shared: size("Pss_Shmem"),
            })
        };
        let owners = processes.iter().rev().filter(|process| !borrowers.contains(&process.inner_id));
        owners.filter_map(share).fold(Self::default(), Self::plus)
    }

    pub(super) fn total(self) -> u64 {
        self.private + self.shared
    }

    fn resident(process: &Process) -> Self {
        Self { private: process.anonymous + in_kernel(process), shared: process.shared }
    }

    fn plus(self, other: Self) -> Self {
        Self { private: self.private + other.private, shared: self.shared + other.shared }
    }
}

fn in_kernel(process: &Process) -> u64 {
    process.page_tables + process.threads * THREAD_BYTES
}
