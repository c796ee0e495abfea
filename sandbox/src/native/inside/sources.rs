//! Detached copies of the host folders that the room will show.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, fstat};
use rustix::mount::{OpenTreeFlags, open_tree};
use rustix::process::{WaitOptions, waitpid};
use rustix::thread::UnshareFlags;

use super::advice;
use crate::identity::Identity;
use crate::native::message::{Fault, Step};
use crate::native::plan::{Piece, Plan};
use crate::sys::{self, SingleThreaded};

pub(super) const CLONE: OpenTreeFlags =
    OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC).union(OpenTreeFlags::AT_RECURSIVE);

/// One detached mount for each bind of the plan, by its path in the room.
pub(super) struct Sources(BTreeMap<PathBuf, OwnedFd>);

impl Sources {
    pub(super) fn open(alone: SingleThreaded, plan: &Plan) -> Result<Self, Fault> {
        let mut mounts = BTreeMap::new();
        for (target, piece) in &plan.root {
            let Piece::Bind { source, writable } = piece else { continue };
            let step = format!("open {}", source.display());
            let mount = open_tree(CWD, source, CLONE).map_err(|error| match error {
                rustix::io::Errno::PERM if plan.identity.switched => {
                    Fault::new(&step, error).fix(advice::ROOT_WITHOUT_ADMIN)
                }
                _ => Fault::new(&step, error),
            })?;
            let flags = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | if *writable { 0 } else { MOUNT_ATTR_RDONLY };
            sys::set_mount_flags(mount.as_fd(), flags, true).step(&step)?;
            if plan.identity.switched && !writable {
                lend_if_private(alone, &mount, plan.identity).map_err(|cause| {
                    Fault::new(&step, cause)
                        .fix("Only its owner may read it. Make it readable by others, or remove the grant.")
                })?;
            }
            mounts.insert(target.clone(), mount);
        }
        Ok(Self(mounts))
    }

    pub(super) fn take(&mut self, target: &Path) -> io::Result<OwnedFd> {
        self.0.remove(target).ok_or_else(|| io::Error::other("it was not opened"))
    }
}

/// A grant that only its owner can open would be of no use to the stranger that root's rooms run as, so
/// that owner's files are shown as the room's. Folders open to all keep their private files private.
fn lend_if_private(alone: SingleThreaded, mount: &OwnedFd, identity: Identity) -> io::Result<()> {
    let stat = fstat(mount)?;
    let needed = if FileType::from_raw_mode(stat.st_mode).is_dir() { 0o005 } else { 0o004 };
    if stat.st_mode & needed == needed || stat.st_uid == identity.host_uid {
        return Ok(());
    }
    let namespace = mapping_namespace(alone, (stat.st_uid, stat.st_gid), identity)?;
    sys::map_mount_ids(mount.as_fd(), namespace.as_fd())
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
