//! What was read of the few runs that are being looked at.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::lock;

const CAPACITY: usize = 6;

/// The latest comes last.
#[derive(Default)]
pub(crate) struct Cache<T>(Mutex<Vec<(PathBuf, Arc<Mutex<T>>)>>);

impl<T: Default> Cache<T> {
    /// Only callers with the same key wait for each other.
    pub(crate) fn with<R>(&self, key: &Path, act: impl FnOnce(&mut T) -> R) -> R {
        let mut slots = lock(&self.0);
        let known = slots.iter().position(|(known, _)| known == key);
        let slot = known.map(|at| slots.remove(at).1).unwrap_or_default();
        slots.push((key.into(), Arc::clone(&slot)));
        if slots.len() > CAPACITY {
            slots.remove(0);
        }
        drop(slots);
        act(&mut lock(&slot))
    }
}
