//! Builds the room's root out of a plan and moves into it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::MOUNT_ATTR_RDONLY;
use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, ResolveFlags, StatVfsMountFlags, fstat, mkdirat, openat,
    openat2, readlinkat, statat, statvfs, symlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, UnmountFlags,
    fsconfig_create, fsconfig_set_string, fsmount, fsopen, mount_change, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root};

use super::sources::{CLONE, Sources};
use super::{Checks, advice, landlock};
use crate::native::message::{Fault, Step};
use crate::native::plan::{Piece, Plan};
use crate::sys;

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// Where the originals of generated files live, on the root's own tmpfs.
const ORIGINALS: &str = "/run/examroom/.files";

pub(super) fn enter(plan: &Plan, mut sources: Sources, checks: &mut Checks) -> Result<(), Fault> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("detach from the host's mounts")?;
    let mut root = Root::new().step("make the new root")?;
    root.add_proc().map_err(|cause| Fault::new("mount /proc", cause).fix(advice::PROC))?;
    root.add_devices().step("make /dev")?;
    root.write(landlock::CANARY.as_ref(), b"").step("make the new root")?;
    for (target, piece) in &plan.root {
        root.add(target, piece, &mut sources).step(format_args!("put {} in the room", target.display()))?;
    }
    root.switch().step("switch to the new root")?;

    let mut read_only = vec![Path::new("/")];
    read_only.extend(plan.root.iter().filter_map(|(target, piece)| {
        matches!(piece, Piece::Bind { writable: false, .. }).then_some(target.as_path())
    }));
    let holds = read_only
        .iter()
        .all(|path| statvfs(*path).is_ok_and(|fs| fs.f_flag.contains(StatVfsMountFlags::RDONLY)));
    let detail = format!("a new root; it and {} host paths are read-only", read_only.len() - 1);
    checks.confirm("root", holds && Path::new(landlock::CANARY).exists(), detail)
}

/// The new root while it is being built. Every path is resolved as if it were already the root.
struct Root {
    top: OwnedFd,
    /// File systems that stay writable until the switch.
    drafts: Vec<OwnedFd>,
    originals: usize,
}

impl Root {
    fn new() -> io::Result<Self> {
        let top = tmpfs("755")?;
        // Any folder will do: the sources are open already, and only this namespace sees it.
        move_mount(&top, "", CWD, "/etc", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok(Self { drafts: vec![top.try_clone()?], top, originals: 0 })
    }

    fn add(&mut self, target: &Path, piece: &Piece, sources: &mut Sources) -> io::Result<()> {
        match piece {
            Piece::Bind { .. } => self.attach(&sources.take(target)?, target),
            Piece::Link(destination) => self.link(target, destination),
            Piece::File(bytes) => self.overlay_file(target, bytes),
            // What init cannot reach, nothing in the room can.
            Piece::Mask { .. } if matches!(self.open(target), Err(Errno::ACCESS | Errno::NOENT)) => Ok(()),
            Piece::Mask { folder: false } => self.overlay_file(target, b""),
            Piece::Mask { folder: true } => {
                let cover = tmpfs("755")?;
                self.attach(&cover, target)?;
                self.drafts.push(cover);
                Ok(())
            }
        }
    }

    fn add_proc(&mut self) -> io::Result<()> {
        let flags = MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        let proc = file_system("proc", &[], flags)?;
        self.attach(&proc, "/proc".as_ref())?;
        self.attach(&read_only(open_tree(&proc, "sys", CLONE)?)?, "/proc/sys".as_ref())?;
        // Keyrings have no namespace, and this lists the operator's.
        if statat(&proc, "keys", AtFlags::empty()).is_ok() {
            self.overlay_file("/proc/keys".as_ref(), b"")?;
        }
        Ok(())
    }

    fn add_devices(&mut self) -> io::Result<()> {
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

    fn switch(self) -> io::Result<()> {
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
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        loop {
            // A rename or mount anywhere on the host can make the kernel ask for another try.
            match openat2(&self.top, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) {
                Err(Errno::AGAIN) => {}
                other => return other,
            }
        }
    }

    /// Mounts at `target`, making the mount point. A file goes on top of a link, not where it leads.
    fn attach(&mut self, mount: &OwnedFd, target: &Path) -> io::Result<()> {
        let from = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
        if FileType::from_raw_mode(fstat(mount)?.st_mode).is_dir() {
            return Ok(move_mount(
                mount,
                "",
                self.folder(target)?,
                "",
                from | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
            )?);
        }
        let (parent, name) = self.create(target, |parent, name| new_file(parent, name).map(drop))?;
        Ok(move_mount(mount, "", parent, name, from)?)
    }

    fn folder(&mut self, path: &Path) -> io::Result<OwnedFd> {
        if self.open(path).is_err_and(|error| error == Errno::NOENT) {
            self.create(path, |parent, name| mkdirat(parent, name, Mode::from_raw_mode(0o755)))?;
        }
        Ok(self.open(path)?)
    }

    fn link(&mut self, path: &Path, destination: &Path) -> io::Result<()> {
        self.create(path, |parent, name| symlinkat(destination, parent, name)).map(drop)
    }

    fn write(&mut self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (parent, name) = split(path)?;
        File::from(new_file(&self.folder(parent)?, name)?).write_all(bytes)
    }

    fn overlay_file(&mut self, target: &Path, bytes: &[u8]) -> io::Result<()> {
        self.originals += 1;
        let original = Path::new(ORIGINALS).join(self.originals.to_string());
        self.write(&original, bytes)?;
        let mount =
            open_tree(self.open(&original)?, "", CLONE | rustix::mount::OpenTreeFlags::AT_EMPTY_PATH)?;
        self.attach(&read_only(mount)?, target)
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
        let both_empty = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        move_mount(&cover, "", folder, "", both_empty)?;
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

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::Error::other("the path has no last part"))
}

fn new_file(parent: &OwnedFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    openat(
        parent,
        name,
        OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC,
        Mode::from_raw_mode(0o644),
    )
}

fn read_only(mount: OwnedFd) -> io::Result<OwnedFd> {
    sys::set_mount_flags(mount.as_fd(), MOUNT_ATTR_RDONLY, true).map(|()| mount)
}

fn tmpfs(mode: &str) -> io::Result<OwnedFd> {
    file_system("tmpfs", &[("mode", mode)], MountAttrFlags::MOUNT_ATTR_NODEV)
}

fn file_system(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in [("source", kind)].iter().chain(options) {
        fsconfig_set_string(&context, *key, *value)?;
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}
