//! Replaces a folder of a mounted overlay with a new one that has the same entries.
//!
//! Hostile processes may be using the overlay meanwhile. Every step names one entry of a folder that was
//! reached from the overlay's root, so the worst that they can do is spoil their own files.

use rustix::fs::{AtFlags, RenameFlags, renameat, renameat_with, unlinkat};
use rustix::io::Errno;

use crate::copy::set_attributes;
use crate::cursor::{Access, Cursor, Folder};
use crate::meta::Meta;
use crate::{Error, Kind, Tree, names};

/// Which of the folders inside are rebuilt too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Those that the kernel will not move.
    Needed,
    All,
}

pub(super) fn rebuild(merged: &Tree, path: &[u8], depth: Depth) -> Result<(), Error> {
    let (parent_path, name) = names::split(path);
    let mut cursor = merged.cursor(Access::AsIs)?;
    let device = cursor.id().0;
    let parent = cursor.reach(parent_path)?;
    let Some(original) = parent.stat(name)?.filter(|meta| meta.kind == Kind::Folder) else { return Ok(()) };
    if (parent.meta()?.id.0, original.id.0) != (device, device) {
        return Err(parent.fail("move", name, Errno::XDEV));
    }
    let draft = format!(".examroom-moving-{}", original.id.1).into_bytes();
    parent.make_folder(&draft, 0o700)?;
    parent.adopt(&draft)?;
    let moved = move_entries(parent, name, &draft, depth).and_then(|()| {
        let folder = parent.open_folder(&draft)?;
        renameat(parent.handle, &draft, parent.handle, name)
            .map_err(|cause| parent.fail("replace", name, cause))?;
        Ok(folder)
    });
    match moved {
        Ok(folder) => {
            set_attributes(folder, &original, None).map(drop).map_err(|e| parent.fail("set", name, e))
        }
        Err(error) => {
            // The first failure is the one worth reporting.
            let _ = move_entries(parent, &draft, name, Depth::Needed);
            let _ = unlinkat(parent.handle, &draft, AtFlags::REMOVEDIR);
            Err(error)
        }
    }
}

/// Empties one folder of `parent` into another.
fn move_entries(parent: Folder<'_>, from: &[u8], to: &[u8], depth: Depth) -> Result<(), Error> {
    let enter = |name| {
        let root = parent.root.join(names::as_path(parent.path));
        let mut cursor = Cursor::new(root.into(), parent.handle.clone(), Access::AsIs)?;
        cursor.set_access(Access::Write);
        cursor.enter(name).map(|()| cursor)
    };
    let (mut from, mut to) = (enter(from)?, enter(to)?);
    let device = parent.meta()?.id.0;
    // For each folder entered: its name and attributes, and those of its folders that are still to move.
    let mut entered = vec![(None::<(Vec<u8>, Meta)>, move_what_moves(&from, &to, depth)?)];
    while let Some((_, stuck)) = entered.last_mut() {
        if let Some(name) = stuck.pop() {
            let Some(meta) = from.folder().stat(&name)? else { continue };
            if meta.id.0 != device {
                return Err(from.folder().fail("move", &name, Errno::BUSY));
            }
            if to.folder().stat(&name)?.is_none() {
                to.folder().make_folder(&name, 0o700)?;
                to.folder().adopt(&name)?;
            }
            from.enter(&name)?;
            to.enter(&name)?;
            entered.push((Some((name, meta)), move_what_moves(&from, &to, depth)?));
        } else if let Some((Some((name, meta)), _)) = entered.pop() {
            let folder = to.folder().reopen()?;
            from.leave()?;
            to.leave()?;
            set_attributes(folder, &meta, None)
                .and_then(|_| unlinkat(from.folder().handle, &name, AtFlags::REMOVEDIR))
                .map_err(|cause| from.folder().fail("move", &name, cause))?;
        }
    }
    Ok(())
}

/// Returns the folders that are left.
fn move_what_moves(from: &Cursor, to: &Cursor, depth: Depth) -> Result<Vec<Vec<u8>>, Error> {
    let (from, to) = (from.folder(), to.folder());
    let (mut entries, mut stuck) = (Vec::new(), Vec::new());
    from.for_each(|name, kind| {
        entries.push((name.to_vec(), kind == Kind::Folder));
        Ok(())
    })?;
    for (name, is_folder) in entries {
        if is_folder && depth == Depth::All {
            stuck.push(name);
            continue;
        }
        match renameat_with(from.handle, &name, to.handle, &name, RenameFlags::NOREPLACE) {
            Ok(()) | Err(Errno::NOENT) => {}
            // It has a lower part, or is read-only, or was partly moved before a failure.
            Err(Errno::XDEV | Errno::ACCESS | Errno::EXIST) if is_folder => stuck.push(name),
            Err(cause) => return Err(from.fail("move", &name, cause)),
        }
    }
    Ok(stuck)
}
