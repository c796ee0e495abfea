//! Detached copies of the host folders that the room will show.

use std::collections::{BTreeMap, btree_map};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, mknodat};
use rustix::mount::{
    MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, move_mount, open_tree,
};
use rustix::process::{WaitOptions, chdir, fchdir, waitpid};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use super::advice;
use super::root::{file_system, split};
use crate::Layers;
use crate::identity::Identity;
use crate::image::{Stack, open_in_root};
use crate::native::Mountable;
use crate::native::message::{Fault, Step};
use crate::native::plan::{Access, Piece, Plan};
use crate::sys::{self, SingleThreaded};

pub(super) const CLONE: OpenTreeFlags =
    OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC).union(OpenTreeFlags::AT_RECURSIVE);

const USER_MARKS: (&str, &str) = ("userxattr", "");
const MAX_OPTION_BYTES: usize = 255;

/// One detached mount for each bind and overlay of the plan, by its path in the room. An image is at `/`.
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
        if let Some(image) = &plan.image {
            let root = opener
                .stack(&image.stack)
                .map_err(|cause| Fault::new("mount the image", cause).fix(advice::IMAGE))?;
            mounts.insert("/".into(), root);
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
    layers: &Mountable,
) -> io::Result<OwnedFd> {
    let mut opener = Opener::new(alone, identity, staging);
    match layers {
        Mountable::Workspace(layers) => opener.overlay(layers),
        Mountable::Image(stack) => opener.stack(stack),
    }
}

/// Puts `binds` over what is at their paths in another mount namespace, which this process stays in.
pub(super) fn graft(
    alone: SingleThreaded,
    identity: Identity,
    staging: &Path,
    binds: &BTreeMap<PathBuf, Piece>,
    namespace: BorrowedFd,
) -> Result<(), Fault> {
    let (mut opener, mut mounts) = (Opener::new(alone, identity, staging), Vec::new());
    for (target, piece) in binds {
        if let Piece::Bind { source, access } = piece {
            mounts.push((target, opener.bind(source, *access)?));
        }
    }
    move_into_link_name_space(namespace, Some(LinkNameSpaceType::Mount)).step("enter the container")?;
    let root = File::open("/").step("enter the container")?.into();
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mounts.into_iter().try_for_each(|(target, mount)| {
        open_in_root(&root, target, OFlags::PATH)
            .and_then(|point| move_mount(mount, "", point, "", flags))
            .step(format_args!("put {} in the room", target.display()))
    })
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
        if as_root && access.is_closed(&fstat(&mount).step(&step)?, self.identity) {
            self.lend(&mount).map_err(|cause| {
                let fix = "Root's rooms run as another user, and this file system cannot map its owner to that user. \
                           Move it to one that can, such as ext4 or tmpfs, or run examroom as its owner.";
                Fault::new(&step, cause).fix(fix)
            })?;
        }
        Ok(mount)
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
        // Only root's overlay may record the rename of a folder.
        let renames = if self.identity.switched { ("redirect_dir", "on") } else { USER_MARKS };
        mount_layers(&[self.as_the_rooms(&layers.lower)?], &layers.upper, &layers.work, renames)
    }

    /// An image's layers have the same marks whoever mounts them.
    fn stack(&mut self, stack: &Stack) -> io::Result<OwnedFd> {
        let (mut parents, mut lowers) = (BTreeMap::new(), Vec::new());
        for lower in &stack.lowers {
            let (parent, name) = split(lower)?;
            if !parents.contains_key(parent) {
                parents.insert(parent, self.as_the_rooms(parent)?);
            }
            lowers.push(parents[parent].join(name));
        }
        mount_layers(&lowers, &stack.upper, &stack.work, USER_MARKS)
    }

    /// A path to `folder` under which its owner's files are the room's user's.
    fn as_the_rooms(&mut self, folder: &Path) -> io::Result<PathBuf> {
        if !self.identity.switched {
            return Ok(folder.into());
        }
        let mount = open_tree(CWD, folder, CLONE)?;
        if fstat(&mount)?.st_uid != self.identity.host_uid {
            self.lend(&mount)?;
        }
        self.stage(&mount)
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

fn mount_layers(lowers: &[PathBuf], upper: &Path, work: &Path, marks: (&str, &str)) -> io::Result<OwnedFd> {
    // Options cannot hold every path, and the room can read them. So folders are named by their descriptors.
    let open = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let all = [upper, work].into_iter().chain(lowers.iter().map(PathBuf::as_path));
    let folders = all.map(open).collect::<Result<Vec<_>, _>>()?;
    let names = Vec::from_iter(folders.iter().map(|folder| folder.as_raw_fd().to_string()));
    let joined = names[2..].join(":");
    // Without `volatile`, unmounting syncs the whole disk. The next two keep the upper layer plain to read.
    let mut options = vec![("volatile", ""), ("index", "off"), ("metacopy", "off"), marks];
    options.extend([("upperdir", &*names[0]), ("workdir", &names[1])]);
    if joined.len() <= MAX_OPTION_BYTES {
        options.push(("lowerdir", &joined));
    } else {
        // This needs Linux 6.8.
        options.extend(names[2..].iter().map(|name| ("lowerdir+", name.as_str())));
    }
    let here = open(".".as_ref());
    chdir("/proc/self/fd")?;
    let mounted = file_system("overlay", &options, MountAttrFlags::MOUNT_ATTR_NODEV);
    // A folder that it cannot return to was of no use anyway.
    here.and_then(fchdir).or_else(|_| chdir("/"))?;
    mounted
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
