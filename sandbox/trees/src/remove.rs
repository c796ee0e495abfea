//! Removal of a tree of any depth and with any modes.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use crate::cursor::{Access, Cursor, Folder, open_root};
use crate::limits::Budget;
use crate::names::as_path;
use crate::{Error, Limit};

/// Removes a file, a link or a whole folder. It is fine if nothing is there.
///
/// A link is removed, not followed. A mount point is an error, and what is mounted there is left alone.
pub fn remove_tree(path: &Path) -> Result<(), Error> {
    remove_small_tree(path, u64::MAX)
}

/// Like [`remove_tree`], but stops with [`Error::OverLimit`] once it has met `max_entries` entries.
pub fn remove_small_tree(path: &Path, max_entries: u64) -> Result<(), Error> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::wrong_tree(path, "a tree to remove must be given by its own name"));
    };
    let handle = match open_root(if parent.as_os_str().is_empty() { Path::new(".") } else { parent }) {
        Ok(handle) => Arc::new(handle),
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(()),
        Err(cause) => return Err(Error::io("open", parent, cause)),
    };
    let parent = Folder { root: parent, path: b"", handle: &handle, access: Access::AsIs };
    remove_within(parent, name.as_bytes(), max_entries)
}

/// Removes `name` from `parent`, whose own mode is not changed.
pub(crate) fn remove(parent: Folder<'_>, name: &[u8]) -> Result<(), Error> {
    remove_within(parent, name, u64::MAX)
}

fn remove_within(parent: Folder<'_>, name: &[u8], max_entries: u64) -> Result<(), Error> {
    let mut budget = Budget::new(Limit::Entries, max_entries);
    if unlink(parent, name)? {
        return Ok(());
    }
    let root = parent.root.join(as_path(parent.path));
    let mut cursor = Cursor::new(root.into(), parent.handle.clone(), Access::AsIs)?;
    cursor.set_access(Access::Write);
    // For each folder entered: its name, and those of its folders that still hold something.
    let mut entered: Vec<(Vec<u8>, Vec<Vec<u8>>)> = Vec::new();
    let mut next = Some(name.to_vec());
    loop {
        if let Some(name) = next {
            cursor.enter(&name)?;
            let (folder, mut full) = (cursor.folder(), Vec::new());
            folder.for_each(|name, _| {
                budget.spend(1, folder.path)?;
                if !unlink(folder, name)? {
                    full.push(name.to_vec());
                }
                Ok(())
            })?;
            entered.push((name, full));
        } else {
            let Some((name, _)) = entered.pop() else { return Ok(()) };
            cursor.leave()?;
            if !unlink(cursor.folder(), &name)? {
                return Err(cursor.folder().fail("remove", &name, Errno::NOTEMPTY));
            }
        }
        next = entered.last_mut().and_then(|(_, full)| full.pop());
    }
}

/// Returns false for a folder that must be emptied first. The kernel reports a mount point as busy
/// before it looks inside, so none is ever entered.
fn unlink(folder: Folder<'_>, name: &[u8]) -> Result<bool, Error> {
    let removed = match rustix::fs::unlinkat(folder.handle, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => rustix::fs::unlinkat(folder.handle, name, AtFlags::REMOVEDIR),
        other => other,
    };
    match removed {
        Ok(()) | Err(Errno::NOENT) => Ok(true),
        Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(false),
        Err(cause) => Err(folder.fail("remove", name, cause)),
    }
}
