//! Detached copies of the host folders that the room will show.

use std::collections::{BTreeMap, btree_map};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, mknodat};
use rustix::mount::{
    MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, move_mount, open_tree,
};
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::advice;
use super::root::file_system;
use crate::Layers;
use crate::identity::Identity;
use crate::native::message::{Fault, Step};
use crate::native::plan::{Access, Piece, Plan};
use crate::sys::{self, SingleThreaded};

pub(super) const CLONE: OpenTreeFlags =
    OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC).union(OpenTreeFlags::AT_RECURSIVE);

/// One detached mount for each bind and overlay of the plan, by its path in the room.
pub(super) struct Sources(BTreeMap<PathBuf, OwnedFd>);

/// Opens sources, either as root or inside the room's new namespaces.
struct Opener<'a> {
    alone: SingleThreaded,
    identity: Identity,
    staging: &'a Path,
    /// By the owner that they map to the room's user.
    mappings: BTreeMap<(u32, u32), File>,
    staged: usize,
}

impl Sources {
    pub(super) fn open(alone: SingleThreaded, plan: &Plan) -> Result<Self, Fault> {
        let mut opener = Opener::new(alone, plan.identity, &plan.staging);
        let mut mounts = BTreeMap::new();
        for (target, piece) in &plan.root {
            let mount = match piece {
                Piece::Bind { source, access } => opener.bind(source, *access)?,
                Piece::Overlay(layers) => opener
                    .overlay(layers)
                    .map_err(|cause| Fault::new("mount the workspace", cause).fix(advice::OVERLAY))?,
                _ => continue,
            };
            mounts.insert(target.clone(), mount);
        }
        Ok(Self(mounts))
    }

    pub(super) fn take(&mut self, target: &Path) -> io::Result<OwnedFd> {
        self.0.remove(target).ok_or_else(|| io::Error::other("it was not opened"))
    }
}

/// Keeps this namespace's mounts and the host's from reaching each other.
pub(super) fn detach_mounts() -> io::Result<()> {
    Ok(mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?)
}

/// The detached mount of an overlay.
pub(super) fn open_overlay(
    alone: SingleThreaded,
    identity: Identity,
    staging: &Path,
    layers: &Layers,
) -> io::Result<OwnedFd> {
    Opener::new(alone, identity, staging).overlay(layers)
}

impl<'a> Opener<'a> {
    fn new(alone: SingleThreaded, identity: Identity, staging: &'a Path) -> Self {
        Self { alone, identity, staging, mappings: BTreeMap::new(), staged: 0 }
    }

    fn bind(&mut self, source: &Path, access: Access) -> Result<OwnedFd, Fault> {
        let (step, as_root) = (format!("open {}", source.display()), self.identity.switched);
        let source =
            if as_root && access == Access::Device { &self.copy_device(source).step(&step)? } else { source };
        let mount = open_tree(CWD, source, CLONE).map_err(|error| match error {
            rustix::io::Errno::PERM if as_root => Fault::new(&step, error).fix(advice::ROOT_WITHOUT_ADMIN),
            _ => Fault::new(&step, error),
        })?;
        let flags = match access {
            Access::Private | Access::Shared => MOUNT_ATTR_NODEV,
            Access::Read | Access::Socket => MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
            Access::Device => MOUNT_ATTR_RDONLY,
        };
        sys::set_mount_flags(mount.as_fd(), flags | MOUNT_ATTR_NOSUID, true).step(&step)?;
        if as_root && self.is_closed_to_strangers(&mount, access).step(&step)? {
            self.lend(&mount).map_err(|cause| {
                let fix = "Root's rooms run as another user, and this file system cannot map its owner to that user. \
                           Move it to one that can, such as ext4 or tmpfs, or run examroom as its owner.";
                Fault::new(&step, cause).fix(fix)
            })?;
        }
        Ok(mount)
    }

    /// Root's rooms run as a stranger, to whom such a grant would be of no use. A folder that all may read
    /// keeps its private files private.
    fn is_closed_to_strangers(&self, mount: &OwnedFd, access: Access) -> io::Result<bool> {
        let stat = fstat(mount)?;
        let others_may = |bits| stat.st_mode & bits == bits;
        Ok(stat.st_uid != self.identity.host_uid
            && match access {
                Access::Read => {
                    !others_may(if FileType::from_raw_mode(stat.st_mode).is_dir() { 0o005 } else { 0o004 })
                }
                Access::Socket => !others_may(0o002),
                Access::Shared => true,
                Access::Private | Access::Device => false,
            })
    }

    /// Shows the files of the mount's owner as the room's user's.
    fn lend(&mut self, mount: &OwnedFd) -> io::Result<()> {
        let stat = fstat(mount)?;
        let namespace = match self.mappings.entry((stat.st_uid, stat.st_gid)) {
            btree_map::Entry::Occupied(known) => known.into_mut(),
            btree_map::Entry::Vacant(new) => {
                let namespace = mapping_namespace(self.alone, *new.key(), self.identity)?;
                new.insert(namespace)
            }
        };
        sys::map_mount_ids(mount.as_fd(), namespace.as_fd())
    }

    /// devtmpfs cannot map owners, so the room gets a node of its own for the same device.
    fn copy_device(&mut self, device: &Path) -> io::Result<PathBuf> {
        let Identity { host_uid, host_gid, .. } = self.identity;
        let node = self.stage(&file_system("tmpfs", &[], MountAttrFlags::empty())?)?.join("node");
        let original = device.metadata()?;
        mknodat(
            CWD,
            &node,
            FileType::from_raw_mode(original.mode()),
            Mode::RUSR | Mode::WUSR,
            original.rdev(),
        )?;
        chown(&node, Some(host_uid), Some(host_gid)).map(|()| node)
    }

    fn overlay(&mut self, layers: &Layers) -> io::Result<OwnedFd> {
        let mut lower = layers.lower.clone();
        // Only root's overlay may record the rename of a folder.
        let mut renames = ("userxattr", "");
        if self.identity.switched {
            let mount = open_tree(CWD, &lower, CLONE)?;
            if fstat(&mount)?.st_uid != self.identity.host_uid {
                self.lend(&mount)?;
            }
            (lower, renames) = (self.stage(&mount)?, ("redirect_dir", "on"));
        }
        // Options cannot hold every path, and the room can read them.
        let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let folders = [open(&lower)?, open(&layers.upper)?, open(&layers.work)?];
        let [lower, upper, work] =
            folders.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
        // Without `volatile`, unmounting syncs the whole disk. The other two keep the upper layer plain to read.
        let fixed = [("volatile", ""), ("index", "off"), ("metacopy", "off"), renames];
        let options =
            [&[("lowerdir", &lower[..]), ("upperdir", &upper), ("workdir", &work)][..], &fixed].concat();
        file_system("overlay", &options, MountAttrFlags::MOUNT_ATTR_NODEV)
    }

    /// Gives a detached mount a path, in a mount namespace that only root's monitor is in.
    fn stage(&mut self, mount: &OwnedFd) -> io::Result<PathBuf> {
        if self.staged == 0 {
            sys::unshare(self.alone, UnshareFlags::NEWNS).and_then(|()| detach_mounts())?;
        }
        self.staged += 1;
        let point = self.staging.join(format!("staged-{}", self.staged));
        fs::create_dir_all(&point)?;
        move_mount(mount, "", CWD, &point, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(point)
    }
}

/// A user namespace whose only use is its map, from a file owner to the room's user.
fn mapping_namespace(alone: SingleThreaded, (uid, gid): (u32, u32), identity: Identity) -> io::Result<File> {
    let (mut ours, mut theirs) = UnixStream::pair()?;
    let Some(child) = sys::fork(alone)? else {
        drop(ours);
        if sys::unshare(alone, UnshareFlags::NEWUSER).is_ok() && theirs.write_all(b"!").is_ok() {
            let _ = theirs.read(&mut [0]);
        }
        sys::exit(0);
    };
    drop(theirs);
    let process = PathBuf::from(format!("/proc/{}", child.as_raw_pid()));
    let namespace = ours.read_exact(&mut [0]).and_then(|()| {
        fs::write(process.join("uid_map"), format!("{uid} {} 1", identity.host_uid))?;
        fs::write(process.join("gid_map"), format!("{gid} {} 1", identity.host_gid))?;
        File::open(process.join("ns/user"))
    });
    drop(ours);
    waitpid(Some(child), WaitOptions::empty())?;
    namespace
}
