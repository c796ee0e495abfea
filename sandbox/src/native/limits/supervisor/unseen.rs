//! Charges a room for files that it is known to have and that cannot be measured.
//!
//! No unprivileged process can get the size of a deleted file that is only mapped, or that waits in a socket.
//! But the host's own total includes it. So while a room has such files, it pays for the growth of that total
//! which its measured files do not explain. Hiding a file then gains nothing.

use std::collections::{HashMap, HashSet};

use rustix::fs::Stat;

/// The least that a name costs, so that empty files cannot use up the host's inodes.
pub(super) const ENTRY_BYTES: u64 = 4096;
/// A file can be written during the survey that first finds it, which shows only in the next.
const SURVEYS_AS_NEW: u8 = 2;

/// What one survey found.
#[derive(Default)]
pub(super) struct Tally {
    /// Bytes in the files that were measured.
    pub(super) bytes: u64,
    /// What the same files add to the host's total, in which each inode counts as an entry.
    pub(super) explained: u64,
    /// Bytes that the kernel spends on descriptors and mappings.
    pub(super) in_kernel: u64,
    /// The inodes of the nameless files that were measured.
    pub(super) measured: HashSet<u64>,
    /// The inodes of the nameless files that are mapped, and how far each can grow through its mappings.
    pub(super) mapped: HashMap<u64, u64>,
    /// Whether there may be files that the survey did not find.
    pub(super) is_partial: bool,
}

impl Tally {
    pub(super) fn add_file(&mut self, stat: &Stat) {
        let bytes = stat.st_blocks.unsigned_abs().saturating_mul(512);
        self.bytes = self.bytes.saturating_add(bytes.max(ENTRY_BYTES));
        self.explained = self.explained.saturating_add(bytes).saturating_add(ENTRY_BYTES);
    }

    pub(super) fn add_name(&mut self) {
        self.bytes = self.bytes.saturating_add(ENTRY_BYTES);
    }
}

#[derive(Default)]
pub(super) struct Unseen {
    /// The unexplained part of the host's total, at the last survey.
    last: Option<i128>,
    /// Its net growth since the room last had nothing unseen.
    growth: u64,
    /// The same, since the last complete survey.
    growth_while_partial: u64,
    /// By inode, the most that each mapped file can hold, and how many surveys have found it.
    files: HashMap<u64, (u64, u8)>,
}

impl Unseen {
    /// The most bytes that the room's unseen files can hold, given the host's total.
    pub(super) fn charge(&mut self, tally: &Tally, total: u64) -> u64 {
        let unexplained = i128::from(total) - i128::from(tally.explained);
        let change = unexplained - self.last.replace(unexplained).unwrap_or(unexplained);
        let grown = |bytes: u64| u64::try_from(i128::from(bytes) + change).unwrap_or(0);

        let mut files = HashMap::new();
        for (inode, reach) in tally.mapped.iter().filter(|(inode, _)| !tally.measured.contains(inode)) {
            // A file that was missed by the last survey may hold all that was charged for it then.
            let (most, age) = self.files.get(inode).copied().unwrap_or((self.growth_while_partial, 0));
            let most = if age < SURVEYS_AS_NEW { most.saturating_add(grown(0)) } else { most };
            files.insert(*inode, (most.max(*reach), age.saturating_add(1)));
        }
        self.files = files;
        self.growth_while_partial = if tally.is_partial { grown(self.growth_while_partial) } else { 0 };
        self.growth = if tally.is_partial || !self.files.is_empty() { grown(self.growth) } else { 0 };

        let most =
            self.files.values().map(|(most, _)| *most).fold(self.growth_while_partial, u64::saturating_add);
        most.min(self.growth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapped(files: &[(u64, u64)]) -> Tally {
        Tally { mapped: files.iter().copied().collect(), ..Tally::default() }
    }

    /// The charge after each survey, from a host total of 1000.
    fn charges<const N: usize>(surveys: [(Tally, u64); N]) -> [u64; N] {
        let mut unseen = Unseen::default();
        unseen.charge(&Tally::default(), 1000);
        surveys.map(|(tally, total)| unseen.charge(&tally, total))
    }

    #[test]
    fn a_room_that_hides_nothing_never_pays_for_its_neighbours() {
        let open_too = Tally { measured: [1].into(), ..mapped(&[(1, 500)]) };
        assert_eq!(charges([(Tally::default(), 5000), (open_too, 9000)]), [0, 0]);
    }

    #[test]
    fn a_file_costs_the_same_once_it_is_hidden() {
        let visible = Tally { explained: 300, ..Tally::default() };
        let surveys = [(visible, 1300), (mapped(&[(1, 0)]), 1300), (mapped(&[(1, 0), (2, 0)]), 1400)];
        assert_eq!(charges(surveys), [0, 300, 400]);
    }

    #[test]
    fn an_old_mapping_pays_for_no_more_than_it_can_hold() {
        let library = || mapped(&[(1, 50)]);
        assert_eq!(charges([(library(), 1000), (library(), 1000), (library(), 9000)]), [0, 0, 50]);
    }

    #[test]
    fn a_room_pays_for_all_growth_until_a_survey_is_complete() {
        let partial = || Tally { is_partial: true, ..Tally::default() };
        let surveys = [(partial(), 1200), (partial(), 1700), (Tally::default(), 1700), (partial(), 1710)];
        assert_eq!(charges(surveys), [200, 700, 0, 10]);
    }
}
