//! Notices the first look for a folder that the room's root lacks, by whatever call and at no cost to it.
//!
//! A placeholder would show in `ls /` and invite the look. Instead the root is an overlay, whose cache of
//! names also remembers those that were not found, and `RESOLVE_CACHED` asks that cache without filling it.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::Events;
use crate::{Event, FileAccess};

/// The room's root, and the paths directly in it that have not been looked for yet.
#[derive(Default)]
pub(super) struct Tripwires(Mutex<Option<(OwnedFd, Vec<PathBuf>)>>);

impl Tripwires {
    pub(super) fn set(&self, root: OwnedFd, paths: Vec<PathBuf>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((root, paths));
    }

    pub(super) fn check(&self, events: &Events) {
        let Some((root, paths)) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) else { return };
        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::CACHED);
        let was_missed = |path: &mut PathBuf| {
            let found = openat2(&*root, path.file_name().unwrap_or_default(), flags, Mode::empty(), resolve);
            found.is_err_and(|error| error == Errno::NOENT)
        };
        for path in paths.extract_if(.., was_missed) {
            let path = path.to_string_lossy().into_owned();
            events.send(Event::File { process: None, path, access: FileAccess::OpenedHidden });
        }
    }
}
