//! The room's `/proc`, and init's view of itself before and without it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, statat};
use rustix::io::Errno;
use rustix::mount::{MountAttrFlags, OpenTreeFlags, open_tree};

use super::root::file_system;
use super::sources::CLONE;
use super::{Checks, advice};
use crate::Waiver;
use crate::native::message::{Fault, Step};
use crate::native::plan::Plan;

/// Dropping it closes init's last handle on the host's `/proc`.
pub(super) struct Proc {
    /// The room's own, not yet mounted anywhere.
    pub(super) fresh: Option<OwnedFd>,
    outer: OwnedFd,
    /// Whether `fresh` is a new one, whose sysctls can be set.
    is_own: bool,
    /// Opened before the room's view of it is made read-only.
    sysctls: Option<OwnedFd>,
}

impl Proc {
    pub(super) fn new(plan: &Plan, checks: &mut Checks) -> Result<Self, Fault> {
        let outer = open_proc()?;
        if checks.waives(plan, Waiver::Proc) {
            return Ok(Self::over(None, outer));
        }
        if plan.shares_pids {
            let given = open_tree(&outer, "", CLONE | OpenTreeFlags::AT_EMPTY_PATH).step("mount /proc")?;
            return Ok(Self { is_own: false, ..Self::over(Some(given), outer) });
        }
        let fresh =
            file_system("proc", &[], MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC);
        let fresh =
            fresh.map_err(|cause| Fault::new("mount /proc", cause).fix(advice::PROC).unless(Waiver::Proc))?;
        Ok(Self::over(Some(fresh), outer))
    }

    /// The one that an engine mounted.
    pub(super) fn given() -> Result<Self, Fault> {
        Ok(Self::over(None, open_proc()?))
    }

    fn over(fresh: Option<OwnedFd>, outer: OwnedFd) -> Self {
        let sysctls =
            openat(fresh.as_ref().unwrap_or(&outer), "sys", OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Self { is_own: fresh.is_some(), fresh, outer, sysctls: sysctls.ok() }
    }

    /// The id of one of init's namespaces.
    pub(super) fn namespace(&self, file: &str) -> Result<u64, Fault> {
        let stat =
            statat(self.fresh.as_ref().unwrap_or(&self.outer), format!("self/ns/{file}"), AtFlags::empty());
        stat.map(|stat| stat.st_ino).step(format_args!("find the {file} namespace"))
    }

    /// Sets a sysctl of the room's own namespaces. Returns whether that was possible: where the room can have
    /// no `/proc`, the outer one's `sys` is often read-only.
    pub(super) fn set(&self, name: &str, value: &str) -> Result<bool, Fault> {
        let open = |sysctls| openat(sysctls, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        let file = self.sysctls.as_ref().map_or(Err(Errno::NOENT), open);
        match file.and_then(|file| rustix::io::write(file, value.as_bytes())) {
            Err(_) if !self.is_own => Ok(false),
            written => written.map(|_| true).step(format_args!("set {name}")),
        }
    }

    pub(super) fn read(&self, path: &str) -> Result<String, Fault> {
        let mut text = String::with_capacity(4096);
        self.open(path, OFlags::RDONLY)
            .and_then(|mut file| file.read_to_string(&mut text))
            .step(format_args!("read /proc/{path}"))?;
        Ok(text)
    }

    /// The numbers of init's open descriptors.
    pub(super) fn descriptors(&self) -> Result<Vec<i32>, Fault> {
        let entries = self
            .open("self/fd", OFlags::DIRECTORY)
            .and_then(|folder| Ok(Dir::new(folder)?))
            .step("list descriptors")?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()).collect())
    }

    fn open(&self, path: &str, flags: OFlags) -> io::Result<File> {
        Ok(openat(self.fresh.as_ref().unwrap_or(&self.outer), path, flags | OFlags::CLOEXEC, Mode::empty())?
            .into())
    }
}

fn open_proc() -> Result<OwnedFd, Fault> {
    openat(CWD, "/proc", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).step("open /proc")
}
