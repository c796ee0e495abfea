//! Mounts, files and covers in a root that has not been entered yet.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use libc::MOUNT_ATTR_RDONLY;
use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, fchmod, fstat, mkdirat, mknodat, openat, readlinkat, statat,
    symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, fsconfig_create,
    fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root};

use crate::image::open_in_root;
use crate::native::inside::sources::{CLONE, Sources};
use crate::native::plan::Piece;
use crate::{Seed, sys};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const ORIGINALS: &str = ".examroom";
const BOTH_HANDLES: MoveMountFlags =
    MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH.union(MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH);

/// The new root while it is being built. Every path is resolved as if it were already the root.
pub(super) struct Root {
    pub(super) top: OwnedFd,
    /// File systems that stay writable until the switch.
    drafts: Vec<OwnedFd>,
    /// A folder for the files that are mounted over others, and how many it holds.
    originals: OwnedFd,
    made: usize,
}

impl Root {
    /// `own` is a file system of examroom's, which is also the top unless that is an image.
    pub(super) fn new(top: OwnedFd, own: &OwnedFd) -> io::Result<Self> {
        mkdirat(own, ORIGINALS, Mode::from_raw_mode(0o700))?;
        let originals = openat(own, ORIGINALS, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { drafts: vec![own.try_clone()?], top, originals, made: 0 })
    }

    pub(super) fn add(&mut self, target: &Path, piece: &Piece, sources: &mut Sources) -> io::Result<()> {
        match piece {
            Piece::Bind { .. } | Piece::Overlay(_) => self.attach(&sources.take(target)?, target),
            Piece::Link(destination) => self.link(target, destination),
            Piece::File(bytes) => self.overlay_file(target, bytes),
            Piece::Mask => self.mask(target),
        }
    }

    /// A folder cannot be moved while it is a mount point anywhere in the namespace. These mounts lie under
    /// a second mount of `top`, so files can still be renamed into and out of the folders.
    pub(super) fn pin(&mut self, top: &Path, folders: &[PathBuf]) -> io::Result<()> {
        let clone = |folder| open_tree(folder, "", CLONE | OpenTreeFlags::AT_EMPTY_PATH);
        let second = clone(self.open(top)?)?;
        // Inner folders go first, since a mount hides them.
        for folder in folders.iter().rev() {
            move_mount(tmpfs("0")?, "", self.open(folder)?, "", BOTH_HANDLES)?;
        }
        self.attach(&second, top)
    }

    fn mask(&mut self, target: &Path) -> io::Result<()> {
        let hidden = match self.open(target) {
            // What init cannot reach, nothing in the room can.
            Err(Errno::ACCESS | Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            other => other?,
        };
        let is_folder = FileType::from_raw_mode(fstat(&hidden)?.st_mode).is_dir();
        let cover = if is_folder { tmpfs("755")? } else { self.original(b"")? };
        move_mount(&cover, "", hidden, "", BOTH_HANDLES)?;
        self.drafts.push(cover);
        Ok(())
    }

    pub(super) fn add_proc(&mut self, proc: &OwnedFd) -> io::Result<()> {
        self.attach(proc, "/proc".as_ref())?;
        self.attach(&read_only(open_tree(proc, "sys", CLONE)?)?, "/proc/sys".as_ref())?;
        // Keyrings have no namespace, and this lists the operator's.
        self.mask("/proc/keys".as_ref())
    }

    pub(super) fn add_devices(&mut self) -> io::Result<()> {
        // An overlay would take their mount points for deletions.
        let folder = tmpfs("755")?;
        self.attach(&folder, "/dev".as_ref())?;
        self.drafts.push(folder);
        for name in DEVICES {
            let path = Path::new("/dev").join(name);
            self.attach(&open_tree(CWD, &path, CLONE)?, &path)?;
        }
        for (path, destination) in DEVICE_LINKS {
            self.link(path.as_ref(), destination.as_ref())?;
        }
        let options = [("ptmxmode", "0666"), ("mode", "0620"), ("max", "256")];
        self.attach(
            &file_system("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?,
            "/dev/pts".as_ref(),
        )?;
        self.attach(&tmpfs("1777")?, "/dev/shm".as_ref())
    }

    pub(super) fn switch(self) -> io::Result<()> {
        for draft in &self.drafts {
            sys::set_mount_flags(draft.as_fd(), MOUNT_ATTR_RDONLY, false)?;
        }
        // With both arguments the same, the old root ends up on top of the new one, to be unmounted.
        fchdir(&self.top)?;
        pivot_root(".", ".")?;
        unmount(".", UnmountFlags::DETACH)?;
        Ok(chdir("/")?)
    }

    fn open(&self, path: &Path) -> Result<OwnedFd, Errno> {
        open_in_root(&self.top, path, OFlags::PATH)
    }

    /// Mounts at `target`, making the mount point. A file goes on top of a link, not where it leads.
    fn attach(&mut self, mount: &OwnedFd, target: &Path) -> io::Result<()> {
        let kind = FileType::from_raw_mode(fstat(mount)?.st_mode);
        if kind.is_dir() {
            return Ok(move_mount(mount, "", self.folder(target)?, "", BOTH_HANDLES)?);
        }
        // A listing gives the mount point's type, and `find -type f` must not lead to /dev/zero. Anyone may
        // make the character device 0:0.
        let kind = if kind == FileType::BlockDevice { FileType::CharacterDevice } else { kind };
        let point =
            |parent: &OwnedFd, name: &OsStr| mknodat(parent, name, kind, Mode::from_raw_mode(0o644), 0);
        let (parent, name) = self.create(target, point)?;
        Ok(move_mount(mount, "", parent, name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }

    pub(super) fn folder(&mut self, path: &Path) -> io::Result<OwnedFd> {
        match self.open(path) {
            Err(Errno::NOENT) => {
                self.create(path, |parent, name| mkdirat(parent, name, Mode::from_raw_mode(0o755)))?
            }
            other => return Ok(other?),
        };
        Ok(self.open(path)?)
    }

    fn link(&mut self, path: &Path, destination: &Path) -> io::Result<()> {
        self.create(path, |parent, name| symlinkat(destination, parent, name)).map(drop)
    }

    pub(super) fn sow(&mut self, seed: &Seed) -> io::Result<()> {
        let file = File::from(match self.open(&seed.path) {
            Ok(found) if seed.replaces && FileType::from_raw_mode(fstat(&found)?.st_mode).is_file() => {
                open_in_root(&self.top, &seed.path, OFlags::WRONLY | OFlags::TRUNC)?
            }
            Ok(_) => return Ok(()),
            Err(_) => {
                split(&seed.path).and_then(|(parent, name)| Ok(new_file(&self.folder(parent)?, name)?))?
            }
        });
        fill_seed(&file, seed)
    }

    fn overlay_file(&mut self, target: &Path, bytes: &[u8]) -> io::Result<()> {
        let mount = self.original(bytes)?;
        self.attach(&mount, target)
    }

    /// A read-only mount of a new file.
    fn original(&mut self, bytes: &[u8]) -> io::Result<OwnedFd> {
        let name = self.made.to_string();
        self.made += 1;
        fill(&new_file(&self.originals, name.as_ref())?.into(), bytes)?;
        read_only(open_tree(&self.originals, name, CLONE)?)
    }

    /// Makes an entry unless there is one, even in a folder that is read-only. Returns its folder and name.
    fn create<'a>(
        &mut self,
        path: &'a Path,
        make: impl Fn(&OwnedFd, &OsStr) -> Result<(), Errno>,
    ) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (parent_path, name) = split(path)?;
        let mut parent = self.folder(parent_path)?;
        if statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW).is_err() {
            match make(&parent, name) {
                Err(Errno::ROFS) => {
                    parent = self.unfold(&parent)?;
                    make(&parent, name)?;
                }
                other => other?,
            }
        }
        Ok((parent, name))
    }

    /// Covers a read-only folder with a tmpfs that shows the same entries, so that one can be added.
    fn unfold(&mut self, folder: &OwnedFd) -> io::Result<OwnedFd> {
        let mut entries = Vec::new();
        for entry in Dir::new(openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)? {
            let name = OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned();
            if name != "." && name != ".." {
                entries.push(name);
            }
        }
        let cover = tmpfs("755")?;
        move_mount(&cover, "", folder, "", BOTH_HANDLES)?;
        // The handle still leads to the folder underneath the cover.
        for name in entries {
            if let Ok(destination) = readlinkat(folder, &name, Vec::new()) {
                symlinkat(destination, &cover, &name)?;
                continue;
            }
            let mount = open_tree(folder, &name, CLONE)?;
            match FileType::from_raw_mode(fstat(&mount)?.st_mode) {
                FileType::Directory => mkdirat(&cover, &name, Mode::from_raw_mode(0o755))?,
                _ => drop(new_file(&cover, &name)?),
            }
            move_mount(&mount, "", &cover, &name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        }
        self.drafts.push(cover.try_clone()?);
        Ok(cover)
    }
}

pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::Error::other("the path has no last part"))
}

pub(super) fn new_file(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    openat(
        parent,
        name,
        OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
        Mode::from_raw_mode(0o644),
    )
}

pub(super) fn fill_seed(file: &File, seed: &Seed) -> io::Result<()> {
    fill(file, &seed.bytes)?;
    // Any write by the room then shows, however soon.
    file.set_modified(UNIX_EPOCH)
}

/// What starts with `#!` is a program.
fn fill(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    if bytes.starts_with(b"#!") {
        fchmod(file, Mode::from_raw_mode(0o755))?;
    }
    file.write_all(bytes)
}

fn read_only(mount: OwnedFd) -> io::Result<OwnedFd> {
    sys::set_mount_flags(mount.as_fd(), MOUNT_ATTR_RDONLY, true).map(|()| mount)
}

pub(super) fn tmpfs(mode: &str) -> io::Result<OwnedFd> {
    file_system("tmpfs", &[("mode", mode)], MountAttrFlags::MOUNT_ATTR_NODEV)
}

pub(crate) fn file_system(
    kind: &str,
    options: &[(&str, &str)],
    flags: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in [("source", kind)].iter().chain(options) {
        match *value {
            "" => fsconfig_set_flag(&context, *key)?,
            value => fsconfig_set_string(&context, *key, value)?,
        }
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}
