//! A walk in the order of names, for a caller that needs all that an entry holds.

use std::fs::File;
use std::path::Path;

use rustix::fs::{AtFlags, Stat};
use rustix::io::Errno;

use crate::cursor::{Access, Folder};
use crate::limits::Budget;
use crate::{Error, Kind, Limit, Tree, names};

/// An entry that [`Tree::visit`] has come to.
pub struct Visited<'a> {
    /// Relative to the tree.
    pub path: &'a Path,
    /// As it was before any mode was widened.
    pub stat: Stat,
    /// The entry itself if it is a folder, and otherwise the one that holds it.
    folder: Folder<'a>,
    name: &'a [u8],
}

impl Tree {
    /// Calls `visit` on each entry, a folder before its contents, and enters the folders that it approves.
    /// Paths may have any length. Meeting more than `max_entries` entries is an error. A path that `wanted` refuses is
    /// not even examined.
    pub fn visit<E: From<Error>>(
        &self,
        max_entries: u64,
        wanted: &dyn Fn(&Path) -> bool,
        visit: &mut dyn FnMut(&Visited<'_>) -> Result<bool, E>,
    ) -> Result<(), E> {
        let (mut cursor, mut budget) = (self.cursor(Access::Read)?, Budget::new(Limit::Entries, max_entries));
        let mut pending = vec![last_first(cursor.folder(), &mut budget)?];
        while let Some(rest) = pending.last_mut() {
            let Some(name) = rest.pop() else {
                pending.pop();
                cursor.leave()?;
                continue;
            };
            let (parent, path) = (cursor.folder(), names::join(cursor.path(), &name));
            if !wanted(names::as_path(&path)) {
                continue;
            }
            let stat = rustix::fs::statat(parent.handle, &name[..], AtFlags::SYMLINK_NOFOLLOW)
                .map_err(|cause| parent.fail("examine", &name, cause))?;
            let is_folder = cursor.try_enter(&name)? == Some(Kind::Folder);
            let folder = cursor.folder();
            let enters = visit(&Visited { path: names::as_path(&path), stat, folder, name: &name })?;
            if is_folder {
                pending.push(if enters { last_first(folder, &mut budget)? } else { Vec::new() });
            }
        }
        Ok(())
    }
}

impl Visited<'_> {
    /// Opens a regular file.
    pub fn open(&self) -> Result<File, Error> {
        self.folder.open(self.name)?.map(|(file, _)| file).ok_or_else(|| self.gone())
    }

    /// The target of a link.
    pub fn target(&self) -> Result<Vec<u8>, Error> {
        self.folder.read_link(self.name)?.ok_or_else(|| self.gone())
    }

    /// Whether a folder has this extended attribute, with this value.
    pub fn has_attribute(&self, attribute: &str, value: &[u8]) -> Result<bool, Error> {
        let mut found = vec![0; value.len()];
        match rustix::fs::fgetxattr(self.folder.reopen()?, attribute, &mut found[..]) {
            Ok(length) => Ok(found.get(..length) == Some(value)),
            Err(Errno::NODATA | Errno::RANGE | Errno::OPNOTSUPP) => Ok(false),
            Err(cause) => Err(self.folder.fail("read an attribute of", b"", cause)),
        }
    }

    fn gone(&self) -> Error {
        self.folder.fail("read", self.name, Errno::NOENT)
    }
}

fn last_first(folder: Folder<'_>, budget: &mut Budget) -> Result<Vec<Vec<u8>>, Error> {
    let mut names = Vec::new();
    folder.for_each(|name, _| {
        names.push(name.to_vec());
        budget.spend(1, folder.path)
    })?;
    names.sort_unstable_by(|a, b| b.cmp(a));
    Ok(names)
}
