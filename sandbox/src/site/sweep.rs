//! Removing a site without keeping anyone waiting.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use examroom_trees::{Error, remove_small_tree, remove_tree};

use crate::sys::{self, SingleThreaded};

/// Beyond this, starting another process is quicker.
const ENTRIES_REMOVED_AT_ONCE: u64 = 128;

/// Removes the site that `lock` is held on. A failure leaves it for the next sweep.
pub(super) fn discard(path: &Path, lock: &File) {
    let removed = remove_small_tree(path, ENTRIES_REMOVED_AT_ONCE);
    if matches!(removed, Err(Error::OverLimit { .. })) && start_sweeper(lock).is_err() {
        let _ = remove_tree(path);
    }
}

/// The sweeper's standard input both names the site and keeps it locked.
fn start_sweeper(lock: &File) -> io::Result<()> {
    let mut sweeper = Command::new("/proc/self/exe");
    sweeper.arg0(OsStr::from_bytes(sys::SWEEPER_ARGV0.to_bytes())).env_clear().current_dir("/");
    sweeper.stdin(lock.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    sweeper.status().map(drop)
}

/// The sweeper's whole life. It forks, so that nobody has to wait for it.
pub(crate) fn sweeper_main(alone: SingleThreaded) -> ! {
    if sys::close_inherited(alone).is_ok()
        && !matches!(sys::fork(alone), Ok(Some(_)))
        && let Ok(site) = fs::read_link("/proc/self/fd/0")
        && site.file_name().is_some_and(super::is_site_name)
    {
        let _ = rustix::process::nice(10);
        let _ = remove_tree(&site);
    }
    sys::exit(0)
}
