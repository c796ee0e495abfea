//! A workspace that is an overlay, and the reasons why one cannot be.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use examroom_trees::{CopyOptions, Marks, Overlay, Owner, Snapshot, Tree};

use super::Setup;
use crate::native::{Mountable, mount_overlay};
use crate::{Error, Layers, Site, interrupt};

pub(super) const UPPER: &str = "upper";

/// The layers over `base`, if this host can mount them and a room can use them.
pub(super) fn check(site: &Site, base: &Path, setup: &Setup) -> Result<Overlay, Error> {
    let refuse = |why: String| Error::NoOverlay { path: base.to_owned(), why };
    let as_root = site.identity().switched;
    if !as_root && !setup.is_watched {
        return Err(refuse("without the watcher, its folders could not be renamed".into()));
    }
    let mounts =
        fs::read("/proc/self/mountinfo").map_err(Error::file("read", "/proc/self/mountinfo".as_ref()))?;
    let is_shown = |point: &PathBuf| {
        point.strip_prefix(base).is_ok_and(|inside| {
            point != base && !setup.hidden.iter().any(|hidden| inside.starts_with(hidden))
        })
    };
    if let Some(point) = mount_points(&mounts).find(is_shown) {
        return Err(refuse(format!("another file system is mounted at {}", point.display())));
    }
    let marks = if as_root { Marks::Trusted } else { Marks::User };
    let overlay = Overlay { lower: base.to_owned(), upper: site.folder(UPPER)?, marks };
    marks.check(site.path()).map_err(|error| refuse(error.to_string()))?;
    match mount(site, &overlay) {
        Ok(_) => Ok(overlay),
        Err(Error::Unsealed { step, cause, .. }) => Err(refuse(format!("cannot {step}: {cause}"))),
        Err(other) => Err(other),
    }
}

pub(super) fn prepare(
    site: &Site,
    overlay: &Overlay,
    hidden: &[PathBuf],
    earlier: Option<Snapshot>,
) -> Result<Snapshot, Error> {
    let identity = site.identity();
    // Root's mount maps the owner of the tree to the room's user.
    let writable_as = if identity.switched {
        let root = overlay.lower.metadata().map_err(Error::file("open", &overlay.lower))?;
        Owner { uid: root.uid(), gid: root.gid() }
    } else {
        Owner { uid: identity.host_uid, gid: identity.host_gid }
    };
    let options = CopyOptions {
        owner: identity.owner(),
        blank: hidden.to_vec(),
        cancel: Some(interrupt::flag()),
        ..CopyOptions::default()
    };
    Ok(overlay.prepare(writable_as, &options, earlier)?)
}

/// The kernel uses a volatile overlay's work folder only once.
pub(super) fn layers(site: &Site, overlay: &Overlay) -> Result<Layers, Error> {
    let work = site.new_folder("work")?;
    Ok(Layers { lower: overlay.lower.clone(), upper: overlay.upper.clone(), work })
}

/// The merged view. It must be dropped before the layers are mounted again.
pub(super) fn mount(site: &Site, overlay: &Overlay) -> Result<Tree, Error> {
    let root = mount_overlay(Mountable::Workspace(layers(site, overlay)?), site)?;
    Ok(Tree::from_handle(Arc::new(root), &overlay.lower))
}

fn mount_points(mountinfo: &[u8]) -> impl Iterator<Item = PathBuf> {
    let fields =
        mountinfo.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(4));
    fields.map(|field| {
        let mut pieces = field.split(|&byte| byte == b'\\');
        let mut path = pieces.next().unwrap_or_default().to_vec();
        for (octal, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
            path.push(octal.iter().fold(0u8, |byte, digit| byte << 3 | digit & 7));
            path.extend(rest);
        }
        OsString::from_vec(path).into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        let table = b"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / /a\\040b/c\\134 rw - tmpfs tmpfs rw\n";
        assert_eq!(Vec::from_iter(mount_points(table)), [Path::new("/"), Path::new("/a b/c\\")]);
    }
}
