//! How much one object may unpack to.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

const ALLOWANCE: u64 = 256 << 20;
const RATIO: u64 = 100;
/// This bounds a scan's time, and its temporary files.
const MOST: u64 = 16 << 30;
/// What an archive's member costs, besides its bytes. Empty ones take time too.
const MEMBER: u64 = 1024;

/// The bytes that are left, or none once more were asked for. Every layer draws on it.
#[derive(Clone, Default)]
pub(super) struct Budget(Rc<Cell<Option<u64>>>);

impl Budget {
    pub(super) fn for_object(bytes: u64) -> Self {
        Self(Rc::new(Cell::new(Some(bytes.saturating_mul(RATIO).saturating_add(ALLOWANCE).min(MOST)))))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0.get().is_none()
    }

    pub(super) fn spend(&self, bytes: u64) -> io::Result<()> {
        self.0.update(|left| left?.checked_sub(bytes));
        if self.is_spent() { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
    }

    pub(super) fn spend_on_member(&self) -> io::Result<()> {
        self.spend(MEMBER)
    }

    pub(super) fn meter<R: Read>(&self, reader: R) -> Metered<R> {
        Metered { reader, budget: self.clone() }
    }
}

pub(super) struct Metered<R> {
    reader: R,
    budget: Budget,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.budget.spend(count as u64).map(|()| count)
    }
}

#[cfg(test)]
mod tests {
    use super::Budget;

    #[test]
    fn a_large_object_earns_no_more_than_16_gib() {
        let budget = Budget::for_object(4 << 30);
        assert!(budget.spend(16 << 30).is_ok() && budget.spend(1).is_err());
    }
}
